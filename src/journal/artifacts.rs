//! Bytes named by their digest. They are on disk before the journal may refer to them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::upkeep::{Digests, parse_digest};
use crate::protocol::{Chunk, Code, Digest, Error, ReadArtifact, Result, create_private_dir, replace_file};

const CHUNK: u64 = 512 << 10;
/// How long after it was stored an artifact may still be waiting for the commit that names it.
pub const UNCOMMITTED_FOR: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Artifacts {
    folder: Arc<Path>,
    /// When each was stored, for those that the journal may not name yet.
    recent: Arc<Mutex<HashMap<Digest, Instant>>>,
}

impl Artifacts {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into(), recent: Arc::default() }
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let path = self.path(&digest)?;
        let mut recent = self.recent.lock();
        if recent.len() == recent.capacity() {
            recent.retain(|_, stored| stored.elapsed() < UNCOMMITTED_FOR);
        }
        recent.insert(digest.clone(), Instant::now());
        drop(recent);
        if !self.folder.exists() {
            create_private_dir(&self.folder)?;
            File::open(self.folder.join(".."))?.sync_all()?;
        }
        if !path.exists() {
            replace_file(&path, bytes)?;
        }
        File::open(&self.folder)?.sync_all()?;
        crate::fault::point("artifact after");
        Ok(digest)
    }

    pub fn path(&self, digest: &Digest) -> Result<PathBuf> {
        let well_formed = digest.0.len() == 64 && digest.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        well_formed.then(|| self.folder.join(&digest.0)).ok_or_else(|| missing(digest))
    }

    fn open(&self, digest: &Digest) -> Result<File> {
        let path = self.path(digest)?;
        File::open(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => missing(digest),
            _ => Error::at(&path)(cause),
        })
    }

    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(digest)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Says that nothing is between storing an artifact and committing its name.
    pub fn all_committed(&self) {
        self.recent.lock().clear();
    }

    /// Removes what is not `named`. Returns whether it spared any for being recent.
    pub fn sweep(&self, named: &Digests) -> Result<bool> {
        let mut spared = false;
        for (digest, path) in self.files()? {
            if named.contains(&digest) {
                continue;
            }
            let recent = self.recent.lock();
            match recent.get(&Digest(hex::encode(digest))) {
                Some(stored) if stored.elapsed() < UNCOMMITTED_FOR => spared = true,
                _ => std::fs::remove_file(&path).map_err(Error::at(&path))?,
            }
        }
        Ok(spared)
    }

    pub fn named(&self, named: &Digests) -> Result<Vec<PathBuf>> {
        let files = self.files()?.into_iter();
        let kept = files.filter(|(digest, _)| named.contains(digest));
        Ok(kept.map(|(_, path)| path).collect())
    }

    fn files(&self) -> Result<Vec<([u8; 32], PathBuf)>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let mut files = Vec::new();
        for entry in self.folder.read_dir().map_err(Error::at(&self.folder))? {
            let entry = entry?;
            let digest = parse_digest(entry.file_name().as_encoded_bytes());
            files.extend(digest.map(|digest| (digest, entry.path())));
        }
        Ok(files)
    }

    pub fn chunk(&self, read: &ReadArtifact) -> Result<Chunk> {
        let (mut file, mut bytes) = (self.open(&read.artifact)?, Vec::new());
        file.seek(SeekFrom::Start(read.offset))?;
        let end = read.offset + (&file).take(CHUNK).read_to_end(&mut bytes)? as u64;
        Ok(Chunk { base64: BASE64_STANDARD.encode(bytes), next: (end < file.metadata()?.len()).then_some(end) })
    }
}

fn missing(digest: &Digest) -> Error {
    Error::new(
        Code::NotFound,
        format!("The artifact {digest} is missing"),
        "If it was removed from the state folder, restore it from a backup.",
    )
}
