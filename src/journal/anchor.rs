//! Files that a service holds open. Once one is deleted or replaced, a write to it would be lost.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::protocol::{Code, Error, Result};

/// A device and an inode. Neither is reused while the file is open.
type Identity = (u64, u64);

#[derive(Clone)]
pub struct Anchors(Arc<[(PathBuf, Identity)]>);

fn identity(path: &Path) -> std::io::Result<Identity> {
    path.metadata().map(|file| (file.dev(), file.ino()))
}

impl Anchors {
    pub fn at(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let anchor = |path: PathBuf| {
            let identity = identity(&path).map_err(Error::at(&path))?;
            Ok((path, identity))
        };
        let anchors: Result<_> = paths.into_iter().map(anchor).collect();
        anchors.map(Self)
    }

    pub fn check(&self) -> Result<()> {
        let is_lost = |(path, known): &&(PathBuf, Identity)| match identity(path) {
            Ok(found) => found != *known,
            Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
        };
        let Some((path, _)) = self.0.iter().find(is_lost) else {
            return Ok(());
        };
        Err(Error::new(
            Code::Storage,
            format!("{} was deleted or replaced, so the service is stopping and has changed nothing", path.display()),
            "Try again: a new service starts from what the folder holds now.",
        ))
    }
}
