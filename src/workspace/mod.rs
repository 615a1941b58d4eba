//! The folders that sessions work in: their files, snapshots, changes and worktrees.

pub mod changes;
pub mod file;
mod folder;
pub mod git;
pub mod index;
pub mod ledger;
mod listing;
mod path;
pub mod place;
pub mod record;
pub mod restore;
pub mod secret;
mod snapshot;
mod store;
mod sweep;
#[cfg(test)]
mod tests;
mod tree;
mod watch;
pub mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use folder::{Baseline, Folder, Snapshot};
pub use listing::is_cache;
pub use path::RelPath;
use store::Store;
pub use tree::Step;

use crate::protocol::StateDir;

const STORE: &str = "snapshots";
/// How many folders stay watched while nothing uses them.
const IDLE_FOLDERS: usize = 16;

#[derive(Clone)]
pub struct Workspaces {
    state: PathBuf,
    store: Arc<Store>,
    /// Least recently used first.
    folders: Arc<Mutex<Vec<Arc<Folder>>>>,
}

impl Workspaces {
    pub fn new(state: &StateDir) -> Self {
        Self { state: state.path().into(), store: Arc::new(Store::new(state.join(STORE))), folders: Arc::default() }
    }

    /// Reads nothing yet: a folder is walked and watched from its first listing or snapshot.
    pub fn folder(&self, cwd: &Path) -> Arc<Folder> {
        let root = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
        let mut folders = self.folders.lock();
        let folder = match folders.iter().position(|folder| folder.root() == root) {
            Some(known) => folders.remove(known),
            None => Arc::new(Folder::new(root, self.state.clone(), self.store.clone())),
        };
        let idle = |folder: &Arc<Folder>| Arc::strong_count(folder) == 1;
        if folders.len() >= IDLE_FOLDERS
            && let Some(oldest) = folders.iter().position(idle)
        {
            folders.remove(oldest);
        }
        folders.push(folder.clone());
        folder
    }
}
