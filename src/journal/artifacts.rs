//! Bytes named by their digest. They are on disk before the journal may refer to them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::protocol::{Chunk, Code, Digest, Error, ReadArtifact, Result, create_private_dir};

const CHUNK: u64 = 512 << 10;

#[derive(Clone)]
pub struct Artifacts(Arc<Path>);

impl Artifacts {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self(folder.into())
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let path = self.path(&digest)?;
        if !self.0.exists() {
            create_private_dir(&self.0)?;
            File::open(self.0.join(".."))?.sync_all()?;
        }
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&self.0).map_err(Error::at(&self.0))?;
            file.write_all(bytes)
                .and_then(|()| file.as_file().sync_all())
                .map_err(Error::at(&path))?;
            file.persist(&path)
                .map_err(|failure| Error::at(&path)(failure.error))?;
        }
        File::open(&self.0)?.sync_all()?;
        crate::fault::point("artifact after");
        Ok(digest)
    }

    pub fn path(&self, digest: &Digest) -> Result<PathBuf> {
        let well_formed =
            digest.0.len() == 64 && digest.0.bytes().all(|byte| byte.is_ascii_hexdigit());
        well_formed
            .then(|| self.0.join(&digest.0))
            .ok_or_else(|| missing(digest))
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

    pub fn chunk(&self, read: &ReadArtifact) -> Result<Chunk> {
        let (mut file, mut bytes) = (self.open(&read.artifact)?, Vec::new());
        file.seek(SeekFrom::Start(read.offset))?;
        let end = read.offset + (&file).take(CHUNK).read_to_end(&mut bytes)? as u64;
        Ok(Chunk {
            base64: BASE64_STANDARD.encode(bytes),
            next: (end < file.metadata()?.len()).then_some(end),
        })
    }
}

fn missing(digest: &Digest) -> Error {
    Error::new(
        Code::NotFound,
        format!("The artifact {digest} is missing"),
        "If it was removed from the state folder, restore it from a backup.",
    )
}
