//! What the screen remembers between runs: layouts, each folder's access, and what has been read.
//!
//! All of it is a convenience, so a file that cannot be read or written counts as empty. A change of focus
//! writes here, so unlike `replace_file` nothing waits for the disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use salaam::protocol::{Access, Digest, SessionId, StateDir, create_private_dir};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::roster::Seen;

const MAX_LAYOUTS: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedLayout {
    pub layout: Layout,
    pub observed: Vec<SessionId>,
    pub sidebar: Option<bool>,
}

pub struct Saved {
    folder: PathBuf,
    /// What this client last wrote or restored, which its next layout replaces.
    layout: Option<SavedLayout>,
}

impl Saved {
    pub fn new(state: &StateDir, host: Option<&str>) -> Self {
        let host = host.map_or("local".into(), |host| Digest::of(host.as_bytes()).0);
        Self { folder: state.join("screen").join(host), layout: None }
    }

    fn read<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        std::fs::read(self.folder.join(name))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn update<T: Serialize + DeserializeOwned + Default>(&self, name: &str, change: impl FnOnce(&mut T)) -> Option<()> {
        let mut value = self.read(name);
        change(&mut value);
        create_private_dir(&self.folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder).ok()?;
        std::io::Write::write_all(&mut file, &serde_json::to_vec(&value).ok()?).ok()?;
        file.persist(self.folder.join(name)).ok().map(drop)
    }

    pub fn access(&self, folder: &Path) -> Access {
        let access = self.read::<HashMap<PathBuf, Access>>("access.json").remove(folder);
        access.filter(|&access| access != Access::Full).unwrap_or_default()
    }

    pub fn keep_access(&self, folder: &Path, access: Access) {
        self.update("access.json", |all: &mut HashMap<PathBuf, Access>| {
            all.insert(folder.into(), access);
        });
    }

    pub fn seen(&self) -> Seen {
        self.read("seen.json")
    }

    pub fn keep_seen(&self, seen: &Seen) {
        self.update("seen.json", |all: &mut Seen| all.merge(seen));
    }

    /// The latest layout that holds this session.
    pub fn restore(&mut self, id: SessionId) -> Option<SavedLayout> {
        self.layout = self
            .read::<Vec<SavedLayout>>("layouts.json")
            .into_iter()
            .find(|saved| saved.layout.sessions().contains(&id));
        let saved = self.layout.clone()?;
        Some(SavedLayout { layout: saved.layout.only(|_| true)?, ..saved })
    }

    pub fn keep_layout(&mut self, now: SavedLayout) {
        let now = Some(now).filter(|now| now.layout.sessions().len() > 1 || now.sidebar.is_some());
        if now != self.layout {
            let before = std::mem::replace(&mut self.layout, now.clone());
            self.update("layouts.json", |all: &mut Vec<SavedLayout>| {
                all.retain(|saved| Some(saved) != before.as_ref());
                all.splice(..0, now);
                all.truncate(MAX_LAYOUTS);
            });
        }
    }
}
