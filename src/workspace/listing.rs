//! The names in a folder that are not ignored, kept fresh by its watcher.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ignore::{IncrementalIgnore, WalkBuilder};
use tokio::sync::watch;

use super::RelPath;
use super::watch::{Dirty, Watcher};
use crate::protocol::{Error, Result, create_private_dir};

/// Files and folders together.
pub const MAX_NAMES: usize = 500_000;
/// The watchers' scratch space, in the state folder.
pub const WATCHERS: &str = "watchers";
const NEVER_LISTED: [&str; 5] = [".git", ".hg", ".jj", "node_modules", "__pycache__"];
/// A folder that holds one of these is build output or a virtual environment.
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// How stale a listing may get when no watcher covers it.
const UNWATCHED_AGE: Duration = Duration::from_secs(2);

/// Whether a file can be rebuilt by a tool, judging by a folder that holds it.
pub fn is_cache(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    NEVER_LISTED.iter().any(|never| name == *never) || CACHE_MARKERS.iter().any(|marker| folder.join(marker).exists())
}

fn decides_what_is_ignored(name: &[u8]) -> bool {
    name == b".gitignore" || CACHE_MARKERS.iter().any(|marker| marker.as_bytes() == name)
}

/// How much a refresh has to be sure of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// What the watcher has reported so far.
    Heard,
    /// Every change made before now that the kernel reports.
    Current,
    /// Every file, whatever the watcher says.
    Verified,
}

pub struct Listing {
    root: PathBuf,
    state: PathBuf,
    changed: watch::Sender<()>,
    watcher: Option<Watcher>,
    rules: Option<IncrementalIgnore>,
    /// When the whole folder was last walked, and its inode then.
    walked: Option<(Instant, u64)>,
    names: BTreeSet<RelPath>,
    as_text: Option<Arc<Vec<String>>>,
    /// What the next snapshot has to look at.
    pub touched: Dirty,
    pub truncated: bool,
}

impl Listing {
    pub fn new(root: PathBuf, state: PathBuf, changed: watch::Sender<()>) -> Self {
        Self {
            root,
            state,
            changed,
            watcher: None,
            rules: None,
            walked: None,
            names: BTreeSet::new(),
            as_text: None,
            touched: Dirty::default(),
            truncated: false,
        }
    }

    pub fn refresh(&mut self, freshness: Freshness) -> Result<()> {
        let inode = self.root.metadata().map_err(Error::at(&self.root))?.ino();
        let walked = self.walked.filter(|(_, known)| *known == inode);
        if walked.is_none() {
            self.start_watching()?;
        }
        let trusted = walked.is_some_and(|(at, _)| match freshness {
            Freshness::Heard => self.is_watched() || at.elapsed() < UNWATCHED_AGE,
            Freshness::Current => self.watcher.as_mut().is_some_and(Watcher::catch_up),
            Freshness::Verified => false,
        });
        let mut dirty = if trusted { Dirty::default() } else { Dirty::everything() };
        for path in self.watcher.as_mut().map(Watcher::take).unwrap_or_default() {
            if decides_what_is_ignored(path.name()) {
                self.rules = None;
                dirty.insert(path.parent());
            }
            dirty.insert(path);
        }
        for path in dirty.take() {
            if path.is_root() {
                self.walked = Some((Instant::now(), inode));
                self.truncated = false;
            }
            self.look_at(&path);
            self.touched.insert(path);
        }
        Ok(())
    }

    fn start_watching(&mut self) -> Result<()> {
        let scratch = self.state.join(WATCHERS);
        create_private_dir(&scratch)?;
        self.state = self.state.canonicalize()?;
        self.watcher = Watcher::start(&self.root, &scratch, self.changed.clone());
        Ok(())
    }

    pub fn is_watched(&self) -> bool {
        self.watcher.as_ref().is_some_and(|watcher| !watcher.is_deaf())
    }

    /// Replaces what is known of a path, and of all inside it, with what is on disk.
    fn look_at(&mut self, path: &RelPath) {
        let parent = path.parent();
        if !parent.is_root() && !self.names.contains(&parent.as_folder()) {
            return;
        }
        let mut old: Vec<_> = self.names.take(path).into_iter().collect();
        old.extend(self.names.extract_if(path.below(), |_| true));
        let others = self.names.len();
        match self.root.join(path.as_path()).symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {
                // A folder that was replaced may hold other rules than those that were read.
                self.rules = None;
                self.walk(path.clone());
            }
            Ok(_) if !self.is_ignored(path, false) => drop(self.names.insert(path.clone())),
            _ => {}
        }
        let same = self.names.len() - others == old.len() && old.iter().all(|name| self.names.contains(name));
        if !same {
            self.as_text = None;
        }
    }

    fn walk(&mut self, top: RelPath) {
        // Breadth first, so that a folder over the limit loses its deepest names.
        let mut pending = std::collections::VecDeque::from([top]);
        while let Some(folder) = pending.pop_front() {
            let absolute = match folder.is_root() {
                true => self.root.clone(),
                false => self.root.join(folder.as_path()),
            };
            if !folder.is_root() && (absolute == self.state || self.is_ignored(&folder, true)) {
                continue;
            }
            if let Some(watcher) = &mut self.watcher {
                watcher.add(&absolute);
            }
            if !folder.is_root() {
                if is_cache(&absolute) {
                    continue;
                }
                self.names.insert(folder.as_folder());
            }
            for entry in absolute.read_dir().into_iter().flatten().flatten() {
                if self.names.len() + pending.len() >= MAX_NAMES {
                    self.truncated = true;
                    return;
                }
                let path = folder.join(&entry.file_name());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back(path);
                } else if !self.is_ignored(&path, false) {
                    self.names.insert(path);
                }
            }
        }
    }

    fn is_ignored(&mut self, path: &RelPath, is_folder: bool) -> bool {
        if NEVER_LISTED.iter().any(|never| never.as_bytes() == path.name()) {
            return true;
        }
        if self.rules.is_none() {
            // A parent's rules reach only a folder in the same repository.
            let in_repository = super::git::is_in_repository(&self.root);
            self.rules = WalkBuilder::new(&self.root)
                .current_dir(&self.root)
                .hidden(false)
                .ignore(false)
                .parents(in_repository)
                .require_git(in_repository)
                .build_matchers()
                .pop();
        }
        let rules = self.rules.as_mut();
        rules.is_some_and(|rules| rules.matched(path.as_path(), is_folder).is_ignore())
    }

    /// The file at a path, or the files inside it.
    pub fn files_at(&self, path: &RelPath) -> impl Iterator<Item = &RelPath> {
        let inside = self.names.range(path.below());
        let all = self.names.get(path).into_iter().chain(inside);
        all.filter(|name| !name.is_folder())
    }

    pub fn as_text(&mut self) -> Arc<Vec<String>> {
        let text = |name: &RelPath| String::from_utf8(name.0.clone()).ok();
        let all = || Arc::new(self.names.iter().filter_map(text).collect());
        self.as_text.get_or_insert_with(all).clone()
    }
}
