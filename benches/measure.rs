//! Taking figures, and holding them against their budgets.

use std::process::{ExitCode, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::support::{Home, Terminal};

static OVER_BUDGET: AtomicU32 = AtomicU32::new(0);

pub fn report(what: &str, value: f64, unit: &str, budget: Option<f64>) {
    let note = match budget {
        Some(budget) if value > budget => {
            OVER_BUDGET.fetch_add(1, Ordering::Relaxed);
            format!("OVER its budget of {budget}")
        }
        Some(budget) => format!("budget {budget}"),
        None => String::new(),
    };
    println!("  {what:64} {value:9.2} {unit:3} {note}");
}

pub fn verdict() -> ExitCode {
    ExitCode::from(u8::from(OVER_BUDGET.load(Ordering::Relaxed) > 0))
}

/// Times in milliseconds, sorted.
pub struct Samples(Vec<f64>);

impl Samples {
    /// Each call returns the time of the part that counts.
    pub fn take(count: usize, sample: impl FnMut(usize) -> Duration) -> Self {
        let mut times: Vec<_> = (0..count).map(sample).map(|time| time.as_secs_f64() * 1000.0).collect();
        times.sort_by(f64::total_cmp);
        Self(times)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn p99(&self) -> f64 {
        self.0[(self.0.len() - 1) * 99 / 100]
    }
}

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// From start to exit, with the output thrown away.
pub fn command(home: &Home, args: &[&str]) -> Duration {
    let mut command = home.command(args);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    time(|| assert!(command.status().unwrap().success(), "{args:?}"))
}

/// Types into the composer at a person's pace, timing each key until it shows. Leaves the draft empty.
pub fn key_echo(terminal: &mut Terminal, keys: usize) -> Samples {
    Samples::take(keys, |key| {
        std::thread::sleep(Duration::from_millis(25 + key as u64 % 11));
        match key % 2 {
            0 => terminal.time("§", |screen| screen.contains('§')),
            _ => terminal.time("\x7f", |screen| !screen.contains('§')),
        }
    })
}

/// A process's proportional share of memory, in MB. Linux only.
pub fn memory(pid: u32) -> f64 {
    rollup(pid, "Pss:")
}

/// What a process has allocated, in MB. Unlike its share, that does not move as others come and go.
pub fn own_memory(pid: u32) -> f64 {
    rollup(pid, "Anonymous:")
}

fn rollup(pid: u32, field: &str) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let line = rollup.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
