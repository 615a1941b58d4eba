//! Earlier instructions, in one file that every pane and terminal shares.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use salaam::protocol::Digest;

use super::Instruction;

const MAX_WITH_PASTES: usize = 100;
const MAX_ENTRY: usize = 64 << 10;
/// At this size the file becomes the older half of the history, and the half before it goes.
const MAX_FILE: u64 = 512 << 10;

#[derive(Default)]
pub struct History {
    pub file: Option<PathBuf>,
    /// Where the collapsed pastes were in the latest instructions that this composer sent.
    pastes: VecDeque<(Digest, Vec<Range<usize>>)>,
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("old")
}

impl History {
    /// Newest first, each once. A line that is damaged is passed over.
    pub fn load(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for path in self.file.iter().flat_map(|path| [path.clone(), older(path)]) {
            let bytes = std::fs::read(path).unwrap_or_default();
            let lines =
                bytes.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<String>(line).ok());
            entries.extend(lines.filter(|entry| seen.insert(entry.clone())));
        }
        entries
    }

    /// So that a paste that comes back as plain text is a chip again, and its `@` still mentions nothing.
    pub fn with_pastes(&self, mut instruction: Instruction) -> Instruction {
        let digest = Digest::of(instruction.text.as_bytes());
        if let Some((_, pastes)) = self.pastes.iter().find(|(sent, _)| *sent == digest)
            && instruction.verbatim.is_empty()
        {
            instruction.verbatim.clone_from(pastes);
        }
        instruction
    }

    pub fn record(&mut self, Instruction { text, verbatim, .. }: &Instruction) -> std::io::Result<()> {
        if !verbatim.is_empty() {
            self.pastes.truncate(MAX_WITH_PASTES - 1);
            self.pastes.push_front((Digest::of(text.as_bytes()), verbatim.clone()));
        }
        let Some(path) = self.file.as_ref().filter(|_| !text.trim().is_empty() && text.len() <= MAX_ENTRY) else {
            return Ok(());
        };
        let mut line = serde_json::to_vec(text)?;
        line.push(b'\n');
        let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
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
