//! One folder that sessions work in: its listing, its snapshots, and what an operation changed there.
//!
//! Every method blocks on the disk.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::listing::{Freshness, Listing};
use super::snapshot::{self, Contents, Origin};
use super::store::Store;
use super::tree::{Entry, ObjectId, Step};
use super::watch::Dirty;
use super::{RelPath, git};
use crate::protocol::{Code, Error, Result, SessionId};

/// The ID of a Git tree in the private store.
pub type Snapshot = ObjectId;

/// The last write that Salaam itself made to a file.
#[derive(Clone, Copy)]
struct Written {
    at: SystemTime,
    entry: Option<Entry>,
}

/// The state that an operation found. It is stored, so that a crash does not lose what it changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Baseline {
    File { path: Vec<u8>, entry: Option<Entry> },
    Folder { snapshot: Snapshot, at: SystemTime },
}

pub struct Folder {
    root: PathBuf,
    store: Arc<Store>,
    changed: watch::Sender<()>,
    /// Ends the calls that wait for a change here.
    pub release: Notify,
    /// Apart from `contents`, so that completing a name never waits for files to be read.
    listing: Mutex<Listing>,
    contents: Mutex<Contents>,
    /// These are in every snapshot, ignored or not.
    written: Mutex<BTreeMap<RelPath, Written>>,
    /// The sessions whose earlier writes are in `written`.
    included: Mutex<HashSet<SessionId>>,
    /// Adds the ignored files that Git tracks to `written`.
    tracked: Once,
    warmed: Mutex<Option<u64>>,
    failure: Mutex<Option<Error>>,
}

impl Folder {
    pub(super) fn new(root: PathBuf, state: PathBuf, store: Arc<Store>) -> Self {
        let changed = watch::Sender::new(());
        Self {
            listing: Mutex::new(Listing::new(root.clone(), state, changed.clone())),
            release: Notify::new(),
            contents: Mutex::default(),
            written: Mutex::default(),
            included: Mutex::default(),
            tracked: Once::new(),
            warmed: Mutex::default(),
            failure: Mutex::default(),
            root,
            store,
            changed,
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Sorted and relative; a folder ends in a slash. The same `Arc` until a name changes.
    pub fn paths(&self) -> Result<Arc<Vec<String>>> {
        let mut listing = self.listing.lock();
        listing.refresh(Freshness::Heard)?;
        Ok(listing.as_text())
    }

    /// Starts or extends watching, and says whether [`subscribe`](Self::subscribe) hears everything.
    pub fn watch(&self) -> Result<bool> {
        let mut listing = self.listing.lock();
        listing.refresh(Freshness::Heard)?;
        Ok(listing.is_watched())
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// True the first time that it is asked, and the first after each sweep.
    pub fn needs_warming(&self) -> bool {
        let sweeps = Some(self.store.sweeps());
        std::mem::replace(&mut *self.warmed.lock(), sweeps) != sweeps
    }

    /// Why the latest snapshot failed, if it did.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.take_snapshot(Freshness::Current)
    }

    /// Looks at every file, and so also sees writes that no watcher reports, such as through a hard link.
    pub fn verified_snapshot(&self) -> Result<Snapshot> {
        self.take_snapshot(Freshness::Verified)
    }

    fn take_snapshot(&self, freshness: Freshness) -> Result<Snapshot> {
        let snapshot = self.update(freshness);
        *self.failure.lock() = snapshot.as_ref().err().cloned();
        snapshot
    }

    fn update(&self, freshness: Freshness) -> Result<Snapshot> {
        let mut contents = self.contents.lock();
        if contents.expire(&self.store) {
            self.listing.lock().touched = Dirty::everything();
        }
        for (path, files) in self.touched(freshness)? {
            if let Err(error) = contents.update(&self.store, &self.root, &path, files) {
                self.listing.lock().touched = Dirty::everything();
                return Err(error);
            }
        }
        contents.snapshot(&self.store)
    }

    /// Each path that may have changed since the last snapshot, with the files that it now holds.
    fn touched(&self, freshness: Freshness) -> Result<Vec<(RelPath, BTreeSet<RelPath>)>> {
        if std::env::home_dir().is_some_and(|home| home.starts_with(&self.root)) {
            return Err(Error::new(
                Code::TooLarge,
                "A home folder gets no snapshots",
                "Work in a project's own folder.",
            ));
        }
        self.tracked.call_once(|| self.keep(git::tracked_but_ignored(&self.root)));
        let mut listing = self.listing.lock();
        listing.refresh(freshness)?;
        if listing.truncated {
            return Err(snapshot::too_large(&self.root));
        }
        let written = self.written.lock();
        for file in written.keys() {
            // Nothing watches an ignored folder.
            if listing.files_at(file).next().is_none() {
                listing.touched.insert(file.clone());
            }
        }
        let paths = listing.touched.take();
        let with_files = |path: RelPath| {
            let own = written.get_key_value(&path).into_iter();
            let own = own.chain(written.range(path.below())).map(|(file, _)| file);
            let own = own.filter(|file| self.is_direct(file));
            let files = listing.files_at(&path).chain(own).cloned().collect();
            (path, files)
        };
        Ok(paths.into_iter().map(with_files).collect())
    }

    /// Whether no symbolic link lies on the way to a file, so that it is really inside the folder.
    pub fn is_direct(&self, file: &RelPath) -> bool {
        let is_link = |above: RelPath| !above.is_root() && self.root.join(above.as_path()).is_symlink();
        !file.ancestors().any(is_link)
    }

    /// Stores one file as it is now.
    pub fn capture(&self, file: &RelPath) -> Result<Option<Entry>> {
        if !self.is_direct(file) {
            return Ok(None);
        }
        snapshot::capture(&self.store, &self.root.join(file.as_path()))
    }

    /// Notes that Salaam wrote a file, so that no command running meanwhile is blamed for it.
    pub fn note_written(&self, file: RelPath, entry: Option<Entry>) {
        let at = SystemTime::now();
        self.written.lock().insert(file, Written { at, entry });
        self.changed.send_replace(());
    }

    /// Keeps the files that a session wrote before the service started in the snapshots.
    pub fn include(&self, session: SessionId, files: impl FnOnce() -> Result<Vec<RelPath>>) -> Result<()> {
        if !self.included.lock().insert(session) {
            return Ok(());
        }
        files().map(|files| self.keep(files))
    }

    fn keep(&self, files: Vec<RelPath>) {
        let (at, entry) = (SystemTime::UNIX_EPOCH, None);
        let mut written = self.written.lock();
        for file in files {
            written.entry(file).or_insert(Written { at, entry });
        }
    }

    /// What an edit starts from. It reads that one file, so it never waits for a first snapshot.
    pub fn file_baseline(&self, file: &Path) -> Result<Option<Baseline>> {
        let Some(path) = RelPath::inside(&self.root, file) else {
            return Ok(None);
        };
        let entry = self.capture(&path)?;
        Ok(Some(Baseline::File { path: path.0, entry }))
    }

    /// What a command starts from.
    pub fn baseline(&self) -> Result<Baseline> {
        let snapshot = self.snapshot()?;
        let at = SystemTime::now();
        Ok(Baseline::Folder { snapshot, at })
    }

    /// What has changed since a baseline, leaving out what Salaam wrote for other operations.
    pub fn steps_since(&self, baseline: &Baseline) -> Result<Vec<Step>> {
        let mut steps = match baseline {
            Baseline::File { path, entry } => {
                let path = RelPath(path.clone());
                let after = self.capture(&path)?;
                vec![Step { path, before: *entry, after }]
            }
            Baseline::Folder { snapshot, at } => self.steps_of_command(*snapshot, *at)?,
        };
        steps.retain(|step| step.before != step.after);
        Ok(steps)
    }

    /// The steps of an operation that has ended.
    pub fn conclude(&self, baseline: &Baseline) -> Result<Vec<Step>> {
        let steps = self.steps_since(baseline)?;
        if let (Baseline::File { .. }, [step]) = (baseline, &steps[..]) {
            self.note_written(step.path.clone(), step.after);
        }
        Ok(steps)
    }

    fn steps_of_command(&self, before: Snapshot, started: SystemTime) -> Result<Vec<Step>> {
        let mut steps = self.store.diff(before, self.snapshot()?)?;
        let departed = self.contents.lock().departed_since(started);
        // After a restart, only its content leaving another path shows that a file was renamed.
        let moved = steps.iter().filter(|step| step.after.is_none());
        let moved: HashSet<_> = moved.filter_map(|step| Some(step.before?.id)).collect();
        for step in &mut steps {
            let written = self.written.lock().get(&step.path).copied();
            match (written.filter(|write| write.at >= started), step.before, step.after) {
                (Some(write), ..) => step.before = write.entry,
                // It may only have become ignored.
                (None, Some(_), None) => step.after = self.capture(&step.path)?,
                (None, None, Some(new)) if !moved.contains(&new.id) => {
                    // Undoing must not delete a file that was there all along, ignored or elsewhere.
                    step.before = match snapshot::origin(&self.root.join(step.path.as_path()), started, &departed) {
                        Origin::New => None,
                        Origin::Untouched => Some(new),
                        Origin::Altered => Some(snapshot::stand_in_for(&self.store, new)?),
                    };
                }
                _ => {}
            }
        }
        Ok(steps)
    }
}
