//! A draft on disk, written after every edit so that a killed client loses nothing.
//!
//! The file has a line for each chip, written once, and then the text. Its pane holds a lock on it, so two
//! panes with the same key keep two drafts, and a draft whose owner is gone goes to the next that asks.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::chip::Chip;

/// How many drafts one key may have.
const SLOTS: usize = 8;
/// Writing out a longer draft would hold up the next key, so a thread does it, now and then.
pub const SAVED_AT_ONCE: usize = 64 << 10;

pub struct Store {
    /// The path of its files, but for their slot number.
    key: PathBuf,
    held: Option<Held>,
}

struct Held {
    file: Arc<File>,
    path: PathBuf,
    chips: usize,
    chips_end: u64,
    writing: Option<JoinHandle<io::Result<()>>>,
}

impl Held {
    fn open(path: PathBuf, new: bool) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(new).mode(0o600).open(&path)?;
        file.try_lock()?;
        Ok(Self { file: file.into(), path, chips: 0, chips_end: 0, writing: None })
    }

    /// Waits for the write that is under way. If it failed, no chip counts as written.
    fn settle(&mut self) -> io::Result<()> {
        let outcome = self.writing.take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()));
        outcome.inspect_err(|_| (self.chips, self.chips_end) = (0, 0))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.settle();
    }
}

impl Store {
    pub fn new(key: PathBuf) -> Self {
        Self { key, held: None }
    }

    pub fn key(&self) -> &Path {
        &self.key
    }

    fn slots(&self) -> impl Iterator<Item = PathBuf> {
        (0..SLOTS).map(|slot| self.key.with_extension(slot.to_string()))
    }

    /// Takes over a draft that nobody holds. Of a torn one, what can be read comes back.
    pub fn load(&mut self) -> Option<(String, Vec<Chip>)> {
        let mut held = self.slots().find_map(|path| Held::open(path, false).ok())?;
        let (mut text, mut chips) = (Vec::new(), Vec::new());
        let mut reader = BufReader::new(&*held.file);
        while reader.read_until(b'\n', &mut text).ok()? > 0
            && let Ok(chip) = serde_json::from_slice(&text)
        {
            chips.push(chip);
            held.chips_end += std::mem::take(&mut text).len() as u64;
        }
        held.chips = chips.len();
        self.held = Some(held);
        let text = serde_json::from_slice(&text).unwrap_or_else(|_| String::from_utf8_lossy(&text).into());
        Some((text, chips))
    }

    pub fn save(&mut self, text: &str, chips: &[Chip]) -> io::Result<()> {
        if text.is_empty() {
            return self.discard();
        }
        let held = match self.held.take() {
            Some(held) => held,
            None => self.create()?,
        };
        let held = self.held.insert(held);
        let (earlier, mut bytes) = (held.settle(), Vec::new());
        for chip in &chips[held.chips..] {
            serde_json::to_writer(&mut bytes, chip)?;
            bytes.push(b'\n');
        }
        let chips_end = held.chips_end + bytes.len() as u64;
        let (file, at, owned) = (held.file.clone(), held.chips_end, text.to_owned());
        let mut write = move || {
            serde_json::to_writer(&mut bytes, &owned)?;
            bytes.push(b'\n');
            // What a longer text leaves after the newline is never read, so the file need not be cut.
            file.write_all_at(&bytes, at)
        };
        match text.len() <= SAVED_AT_ONCE {
            true => write()?,
            false => held.writing = Some(std::thread::Builder::new().spawn(write)?),
        }
        (held.chips, held.chips_end) = (chips.len(), chips_end);
        earlier
    }

    fn create(&self) -> io::Result<Held> {
        if let Some(folder) = self.key.parent() {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mut failure = io::ErrorKind::AlreadyExists.into();
        for path in self.slots() {
            match Held::open(path, true) {
                Ok(held) => return Ok(held),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    pub fn discard(&mut self) -> io::Result<()> {
        self.held.take().map_or(Ok(()), |held| std::fs::remove_file(&held.path))
    }

    /// Has the next save write every chip, since their numbering has started over.
    pub fn forget_chips(&mut self) {
        if let Some(held) = &mut self.held {
            (held.chips, held.chips_end) = (0, 0);
        }
    }
}
