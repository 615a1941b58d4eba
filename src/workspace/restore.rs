//! Puts files back as they were before some work, leaving alone what anyone changed since.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use super::changes::Change;
use super::file::copy_attributes;
use super::tree::{Mode, Step};
use super::{Folder, place};
use crate::protocol::{ChangeStatus, FileChange};

/// An undo that has been worked out, with every file that it will replace already in the store.
pub struct Reversal(Vec<(Step, FileChange)>);

impl Reversal {
    pub fn plan(folder: &Folder, changes: Vec<Change>) -> Self {
        let plan = |change: Change| {
            let mut file = change.describe(folder.store());
            if file.reason.is_some() {
                file.status = ChangeStatus::Skipped;
            }
            (change.step.reversed(), file)
        };
        Self(changes.into_iter().map(plan).collect())
    }

    /// Those that are not skipped.
    pub fn steps(&self) -> Vec<Step> {
        let taken = self.0.iter().filter(|(_, file)| file.reason.is_none());
        taken.map(|(step, _)| step.clone()).collect()
    }

    pub fn into_files(self) -> Vec<FileChange> {
        self.0.into_iter().map(|(_, file)| file).collect()
    }

    /// A file that cannot be put back becomes skipped, and the others go on.
    pub fn apply(&mut self, folder: &Folder) {
        let taken = self.0.iter_mut().filter(|(_, file)| file.reason.is_none());
        let mut taken: Vec<_> = taken.collect();
        // Deletions come first: they may make room for a file where a folder is now, or the reverse.
        taken.sort_by_key(|(step, _)| step.after.is_some());
        for (step, file) in taken {
            match take(folder, step) {
                Ok(()) => folder.note_written(step.path.clone(), step.after),
                Err(cause) => {
                    file.status = ChangeStatus::Skipped;
                    file.reason = Some(cause.to_string());
                }
            }
        }
    }
}

fn take(folder: &Folder, step: &Step) -> io::Result<()> {
    if !folder.is_direct(&step.path) {
        return Err(io::Error::other("now behind a symbolic link"));
    }
    if folder.capture(&step.path).map_err(io::Error::other)? != step.before {
        return Err(io::Error::other("changed since"));
    }
    let file = folder.root().join(step.path.as_path());
    let Some(entry) = step.after else {
        fs::remove_file(&file)?;
        let above = step.path.ancestors().filter(|above| !above.is_root());
        let _ = { above }.try_for_each(|above| fs::remove_dir(folder.root().join(above.as_path())));
        return Ok(());
    };
    let bytes = folder.store().read(entry.id).map_err(io::Error::other)?;
    let parent = file.parent().unwrap_or(folder.root());
    fs::create_dir_all(parent)?;
    // An empty folder may stand where the file was.
    let _ = fs::remove_dir(&file);
    match entry.mode {
        Mode::Link => {
            let link = |path: &Path| symlink(OsStr::from_bytes(&bytes), path);
            tempfile::Builder::new().make_in(parent, link)?.persist(&file)?;
            Ok(())
        }
        mode => replace(&file, parent, &bytes, mode.bits() & 0o777),
    }
}

fn replace(file: &Path, parent: &Path, bytes: &[u8], permissions: u32) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(parent)?;
    if let Ok(present) = place::open(file) {
        let owner = present.metadata()?;
        // Only root may give a file away; anyone else keeps it.
        let _ = std::os::unix::fs::fchown(copy.as_file(), Some(owner.uid()), Some(owner.gid()));
        let _ = copy_attributes(&present, copy.as_file());
    }
    copy.as_file().set_permissions(Permissions::from_mode(permissions))?;
    copy.write_all(bytes)?;
    copy.as_file().sync_all()?;
    copy.persist(file)?;
    Ok(())
}
