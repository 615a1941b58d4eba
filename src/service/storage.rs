//! The files beside the journal: freeing those that nothing needs, and backing everything up.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify};

use super::connection::Peer;
use super::{Service, log};
use crate::journal::UNCOMMITTED_FOR;
use crate::journal::upkeep;
use crate::protocol::{BackUp, BackedUp, Code, Error, Result, StateDir, create_private_dir};

/// How often a sweep that had to spare something looks for a quiet moment.
const RETRY: Duration = Duration::from_secs(2);
/// How often a service in which nothing is deleted asks whether the snapshots are due a sweep.
const ROUND: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct Storage {
    /// Told when a session has been deleted.
    pub deleted: Notify,
    /// Cloned by each command for its duration, as it may store an artifact ahead of its commit.
    pub commands: Arc<()>,
    /// Held by a sweep or a backup, so that the one never removes what the other has yet to copy.
    files: Mutex<()>,
}

/// Runs for the service's life. The journal remembers what is owed, so a crash only delays it.
pub async fn keep_swept(service: Arc<Service>) {
    loop {
        if let Err(error) = sweep(&service).await {
            log("freeing unneeded files", &error);
        }
        let _ = tokio::time::timeout(ROUND, service.storage.deleted.notified()).await;
    }
}

async fn sweep(service: &Arc<Service>) -> Result<()> {
    loop {
        let (deletion, began) = (service.journal.read(upkeep::unswept)?, Instant::now());
        if deletion.is_none() && !service.workspaces.is_due_a_sweep() {
            return Ok(());
        }
        let spared = free_files(service).await?;
        let is_erased = deletion.is_none() || service.journal.shrink().await?;
        if is_erased && !spared {
            service.journal.write(move |tx| upkeep::swept(tx, deletion)).await?;
            continue;
        }
        loop {
            tokio::time::sleep(RETRY).await;
            let another = service.journal.read(upkeep::unswept)? != deletion;
            if another || is_quiet(service)? || began.elapsed() > UNCOMMITTED_FOR {
                break;
            }
        }
    }
}

/// Whether nothing can be between storing a file and committing its name.
fn is_quiet(service: &Service) -> Result<bool> {
    Ok(Arc::strong_count(&service.storage.commands) == 1 && !service.journal.read(|tx| service.is_busy(tx))?)
}

/// Returns whether anything was spared, because a commit may be about to name it.
async fn free_files(service: &Arc<Service>) -> Result<bool> {
    let _files = service.storage.files.lock().await;
    let quiet = is_quiet(service)?;
    if quiet {
        service.journal.artifacts.all_committed();
        service.workspaces.begin_sweep();
    }
    let service = service.clone();
    let free = move || {
        let named = service.journal.read(upkeep::digests)?;
        if quiet {
            service.workspaces.sweep(&named)?;
        }
        Ok(service.journal.artifacts.sweep(&named)? || !quiet)
    };
    tokio::task::spawn_blocking(free).await?
}

pub async fn back_up(peer: Peer, BackUp { to }: BackUp) -> Result<BackedUp> {
    let service = peer.service.clone();
    let _files = peer.service.storage.files.lock().await;
    tokio::task::spawn_blocking(move || write_backup(&service, to)).await?
}

/// Built under another name and renamed when it is on disk, so that a backup that exists is whole.
fn write_backup(service: &Service, to: PathBuf) -> Result<BackedUp> {
    let parent = destination(&to)?;
    let partial = tempfile::Builder::new().prefix(".salaam-backup-").tempdir_in(parent).map_err(Error::at(parent))?;
    let copy = StateDir::locate(Some(partial.path().into()), &service.env)?;
    copy.create()?;
    let named = service.journal.copy_into(copy.path())?;
    service.workspaces.copy_into(&copy, &named)?;
    let options = Some(service.state.saved_options()).filter(|path| path.exists());
    for file in service.journal.artifacts.named(&named)?.into_iter().chain(options) {
        let inside = file.strip_prefix(service.state.path()).unwrap_or(&file);
        let target = copy.join(inside);
        create_private_dir(target.parent().unwrap_or(copy.path()))?;
        std::fs::copy(&file, &target).map_err(Error::at(&target))?;
    }
    let bytes = flush_tree(copy.path()).map_err(Error::at(&to))?;
    std::fs::rename(partial.path(), &to).map_err(Error::at(&to))?;
    File::open(parent)?.sync_all()?;
    Ok(BackedUp { path: to, bytes })
}

/// The folder that will hold the backup.
fn destination(to: &Path) -> Result<&Path> {
    let is_free = !to.exists() || to.read_dir().is_ok_and(|mut names| names.next().is_none());
    let problem = match to.parent() {
        _ if to.is_relative() || to.to_str().is_none() => "it is not an absolute UTF-8 path",
        _ if !is_free => "it exists, and a backup overwrites nothing",
        Some(parent) if parent.is_dir() => return Ok(parent),
        _ => "the folder above it does not exist",
    };
    Err(Error::new(
        Code::InvalidInput,
        format!("{} cannot hold the backup: {problem}", to.display()),
        "Name a new or empty folder, inside one that exists.",
    ))
}

/// Returns the size of the files.
fn flush_tree(path: &Path) -> std::io::Result<u64> {
    let file = File::open(path)?;
    file.sync_all()?;
    if !path.is_dir() {
        return Ok(file.metadata()?.len());
    }
    let entries = path.read_dir()?;
    entries.map(|entry| flush_tree(&entry?.path())).sum()
}
