//! Where a test may kill the process or move the clock. Without the `faults` feature, neither is possible.

use jiff::Timestamp;

/// Marks a moment at which a crash must lose and repeat nothing.
pub fn point(_name: &str) {
    #[cfg(feature = "faults")]
    let _ = injected::count_down(_name);
}

/// Panics once a test has ordered it, which shows what a bug would leave behind.
pub fn may_panic() {
    #[cfg(feature = "faults")]
    assert!(!injected::orders_panic(), "ordered by a test");
}

/// The wall clock that sessions, approvals and schedules go by.
pub fn now() -> Timestamp {
    #[cfg(feature = "faults")]
    if let Some(shift) = injected::clock_shift() {
        return Timestamp::now() + shift;
    }
    Timestamp::now()
}

/// Orders come through files in `$HOME/faults`, so that client, service and workers share one count.
#[cfg(feature = "faults")]
mod injected {
    use std::io::Read;
    use std::os::unix::fs::FileExt;
    use std::path::PathBuf;
    use std::sync::LazyLock;

    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| Some(std::env::home_dir()?.join("faults")).filter(|folder| folder.is_dir()));

    /// `countdown` holds `N PREFIX`. The Nth point whose name has that prefix writes `0 NAME`, and dies.
    pub fn count_down(name: &str) -> Option<()> {
        let path = FOLDER.as_ref()?.join("countdown");
        let mut file = std::fs::File::options().read(true).write(true).open(path).ok()?;
        file.lock().ok()?;
        let mut order = String::new();
        file.read_to_string(&mut order).ok()?;
        let (left, prefix) = order.split_once(' ').filter(|(_, prefix)| name.starts_with(prefix))?;
        let left = left.parse::<u32>().ok()?.checked_sub(1)?;
        let order = format!("{left} {}", if left == 0 { name } else { prefix });
        file.write_all_at(order.as_bytes(), 0).ok()?;
        file.set_len(order.len() as u64).ok()?;
        if left == 0 {
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL).ok()?;
        }
        Some(())
    }

    pub fn orders_panic() -> bool {
        FOLDER.as_ref().is_some_and(|folder| folder.join("panic").exists())
    }

    /// `clock` holds a number of seconds.
    pub fn clock_shift() -> Option<jiff::SignedDuration> {
        let seconds = std::fs::read_to_string(FOLDER.as_ref()?.join("clock")).ok()?;
        seconds.parse().ok().map(jiff::SignedDuration::from_secs)
    }
}
