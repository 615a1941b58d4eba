//! Which objects of the snapshot store the journal still leads to, and freeing the rest.
//!
//! Every method blocks on the disk.

use std::path::PathBuf;

use super::Workspaces;
use super::store::{Mode, ObjectId};
use crate::journal::upkeep::Digests;
use crate::protocol::Result;

impl Workspaces {
    /// Call it while no operation holds a snapshot that it has yet to commit, and then [`Self::sweep`].
    pub fn begin_sweep(&self) {
        self.store.note_puts();
    }

    /// Removes every object that `named` does not lead to, unless it was stored since the sweep began.
    pub fn sweep(&self, named: &Digests) -> Result<()> {
        let folders = self.folders.lock().clone();
        // A folder assumes that what it stored once is still there.
        folders.iter().for_each(|folder| folder.forget_contents());
        let (all, kept) = (self.store.objects()?, self.reachable(named));
        self.store.remove(all.into_iter().filter(|id| !kept.contains(&id.0)))
    }

    /// The files of the store that a copy of the journal needs.
    pub fn named(&self, named: &Digests) -> Vec<PathBuf> {
        let ids = self.reachable(named).into_iter().map(ObjectId);
        let files = ids.map(|id| self.store.path_of(id));
        let files = files.chain(self.store.fixed_files());
        files.filter(|file| file.exists()).collect()
    }

    fn reachable(&self, named: &Digests) -> Digests {
        let ids = named.iter().copied().map(ObjectId);
        let mut trees: Vec<_> = ids.filter(|id| self.store.is_tree(*id)).collect();
        let mut reached = named.clone();
        while let Some(tree) = trees.pop() {
            // Nothing below a damaged tree can be reached by anyone.
            for entry in self.store.read_tree(tree).unwrap_or_default().values() {
                if reached.insert(entry.id.0) && entry.mode == Mode::Tree {
                    trees.push(entry.id);
                }
            }
        }
        reached
    }
}
