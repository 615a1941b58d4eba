//! Earlier instructions, in one file that every pane and terminal shares.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAX_ENTRY: usize = 64 << 10;
/// At this size the file becomes the older half of the history, and the half before it goes.
const MAX_FILE: u64 = 512 << 10;

#[derive(Default)]
pub struct History(pub Option<PathBuf>);

fn older(path: &Path) -> PathBuf {
    path.with_extension("old")
}

impl History {
    /// Newest first, each once. A line that is damaged is passed over.
    pub fn load(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for path in self.0.iter().flat_map(|path| [path.clone(), older(path)]) {
            let bytes = std::fs::read(path).unwrap_or_default();
            let lines = bytes
                .rsplit(|&byte| byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<String>(line).ok());
            entries.extend(lines.filter(|entry| seen.insert(entry.clone())));
        }
        entries
    }

    pub fn record(&self, text: &str) -> std::io::Result<()> {
        let Some(path) = self
            .0
            .as_ref()
            .filter(|_| !text.trim().is_empty() && text.len() <= MAX_ENTRY)
        else {
            return Ok(());
        };
        let mut line = serde_json::to_vec(text)?;
        line.push(b'\n');
        let mut file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        file.write_all(&line)?;
        if file.metadata()?.len() > MAX_FILE {
            std::fs::rename(path, older(path))?;
        }
        Ok(())
    }
}

/// A walk back through the history, and the draft to return to.
pub struct Browsing {
    pub entries: Vec<String>,
    /// How many steps back; at none, the draft shows.
    pub depth: usize,
    pub draft: String,
    /// The buffer's version while the entry is as it was recalled.
    pub version: u64,
}
