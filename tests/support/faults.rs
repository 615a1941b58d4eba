//! Orders to the fault points of a home's processes, and finding those processes.

use std::fs::File;
use std::path::PathBuf;

use super::Home;

pub struct Faults(PathBuf);

impl Faults {
    /// Only processes that start after this obey.
    pub fn of(home: &Home) -> Self {
        let folder = home.path().join("faults");
        std::fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    /// Kills whichever process reaches the `nth` point, from 1, whose name starts with `prefix`.
    pub fn kill_at(&self, nth: u32, prefix: &str) {
        self.replace("countdown", &format!("{nth} {prefix}"));
    }

    /// The name of the point at which a process died, if one has.
    pub fn hit(&self) -> Option<String> {
        hit_in(&self.countdown()?)
    }

    /// For the full-screen client, after its next frame.
    pub fn panic(&self) {
        self.replace("panic", "");
    }

    /// Returns what [`Self::hit`] would. No process dies after that.
    pub fn disarm(&self) -> Option<String> {
        let file = self.countdown()?;
        let hit = hit_in(&file);
        file.set_len(0).unwrap();
        hit
    }

    /// A process holds its lock while it counts, and until it is dead.
    fn countdown(&self) -> Option<File> {
        let file = File::options().read(true).write(true).open(self.0.join("countdown")).ok()?;
        file.lock().unwrap();
        Some(file)
    }

    pub fn shift_clock(&self, seconds: i64) {
        self.replace("clock", &seconds.to_string());
    }

    fn replace(&self, name: &str, content: &str) {
        let next = self.0.join(format!("{name}.next"));
        std::fs::write(&next, content).unwrap();
        std::fs::rename(next, self.0.join(name)).unwrap();
    }
}

fn hit_in(countdown: &File) -> Option<String> {
    std::io::read_to_string(countdown).unwrap().strip_prefix("0 ").map(String::from)
}

impl Home {
    /// The ID and arguments of each living process that descends from a command of this home. Linux only.
    pub fn processes(&self) -> Vec<(u32, Vec<String>)> {
        let own = format!("HOME={}", self.path().display());
        let words = |path: PathBuf| {
            let bytes = std::fs::read(path).ok()?;
            Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect::<Vec<_>>())
        };
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let found = entries.filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            words(entry.path().join("environ")).filter(|env| env.contains(&own))?;
            Some((pid, words(entry.path().join("cmdline"))?))
        });
        found.collect()
    }
}
