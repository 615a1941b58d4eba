//! Which objects of the snapshot store the journal still leads to: keeping those, and freeing the rest.
//!
//! Every method blocks on the disk.

use std::time::Duration;

use super::store::{Store, damaged};
use super::tree::{Mode, ObjectId};
use super::{STORE, Workspaces};
use crate::journal::upkeep::Digests;
use crate::protocol::{Result, StateDir};

/// After a sweep each folder is stored anew, so one is not made for its own sake more often than this.
const SWEEP_EVERY: Duration = Duration::from_hours(7 * 24);

impl Workspaces {
    pub fn is_due_a_sweep(&self) -> bool {
        self.store.unswept_for().is_some_and(|age| age > SWEEP_EVERY)
    }

    /// Call it while no operation holds a snapshot that it has yet to commit, and then [`Self::sweep`].
    pub fn begin_sweep(&self) {
        self.store.begin_sweep();
    }

    /// Removes every object that `named` does not lead to, unless it was stored since the sweep began.
    pub fn sweep(&self, named: &Digests) -> Result<()> {
        let kept = self.reachable(named)?;
        self.store.finish_sweep(|id| kept.contains(&id.0))
    }

    /// Gives a copy of the journal the objects that it needs.
    pub fn copy_into(&self, state: &StateDir, named: &Digests) -> Result<()> {
        self.store.copy_into(&Store::new(state.join(STORE)), self.reachable(named)?.into_iter().map(ObjectId))
    }

    fn reachable(&self, named: &Digests) -> Result<Digests> {
        let (mut reached, mut trees) = (Digests::new(), Vec::new());
        if !self.store.exists() {
            return Ok(reached);
        }
        for id in named.iter().copied().map(ObjectId) {
            if let Some(is_tree) = self.store.is_tree(id)? {
                reached.insert(id.0);
                trees.extend(is_tree.then_some(id));
            }
        }
        while let Some(tree) = trees.pop() {
            let entries = match self.store.read_tree(tree) {
                // Nothing below a damaged tree can be reached by anyone. One that failed to be read may yet be whole.
                Err(error) if error == damaged(tree) => continue,
                entries => entries?,
            };
            for entry in entries.values() {
                if reached.insert(entry.id.0) && entry.mode == Mode::Tree {
                    trees.push(entry.id);
                }
            }
        }
        Ok(reached)
    }
}
