//! Finds what a sandbox must hide or protect in a tree. A folder is listed again only when it has
//! changed, so a later scan costs one `stat` a folder, and on Linux not even that in a large tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::{DirEntryExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

#[cfg(target_os = "linux")]
use super::quiet;
use crate::protocol::{Code, Error, Result};
use crate::workspace::secret;

const MAX_FOLDERS: usize = 200_000;
/// Up to this many folders of a tree, a `stat` of each is cheap enough.
#[cfg(target_os = "linux")]
const UNWATCHED_FOLDERS: usize = 200;
const MAX_TREES: usize = 512;
/// These hold other people's sample keys and certificates, which their code needs, and many folders.
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];
const BUILD_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Secret,
    RunsLater,
}

#[derive(Clone)]
pub struct Found {
    pub path: PathBuf,
    pub kind: Kind,
    inode: u64,
}

#[derive(Default)]
struct Listing {
    /// Inode and change time, which no command can forge. `None` while a change could leave it the same.
    stamp: Option<(u64, i64, i64)>,
    folders: Vec<(PathBuf, Listing)>,
    found: Vec<Found>,
    is_generated: bool,
    #[cfg(target_os = "linux")]
    watch: Option<quiet::Watch>,
}

#[derive(Default)]
struct Tree {
    root: Listing,
    /// The inodes of the last scan's secrets, so that moving one into a skipped folder does not reveal it.
    secrets: HashSet<u64>,
}

struct Walk<'a> {
    found: Vec<Found>,
    folders: usize,
    /// If given, generated folders are searched too, for these inodes only.
    missed: Option<&'a HashSet<u64>>,
}

static TREES: Mutex<BTreeMap<PathBuf, Arc<Mutex<Tree>>>> = Mutex::new(BTreeMap::new());

pub fn find(root: &Path) -> Result<Vec<Found>> {
    if !root.is_dir() {
        return Ok(Vec::new());
    }
    let mut trees = TREES.lock();
    if trees.len() >= MAX_TREES && !trees.contains_key(root) {
        trees.pop_last();
    }
    let tree = trees.entry(root.into()).or_default().clone();
    drop(trees);
    let tree = &mut *tree.lock();
    #[cfg(target_os = "linux")]
    quiet::catch_up();

    let secrets_of = |walk: &Walk| -> HashSet<u64> {
        walk.found.iter().filter(|found| found.kind == Kind::Secret).map(|found| found.inode).collect()
    };
    let mut walk = Walk { found: Vec::new(), folders: 0, missed: None };
    walk.visit(root, &mut tree.root, false, true);
    if !tree.secrets.is_subset(&secrets_of(&walk)) {
        walk = Walk { found: Vec::new(), folders: 0, missed: Some(&tree.secrets) };
        walk.visit(root, &mut tree.root, false, true);
    }
    if walk.folders > MAX_FOLDERS {
        tree.root = Listing::default();
        let message = format!("{} has over {MAX_FOLDERS} folders, too many to search for secret files", root.display());
        return Err(Error::new(Code::TooLarge, message, "Work in a smaller folder, or ask for unsandboxed."));
    }
    let secrets = secrets_of(&walk);
    let found = walk.found;
    tree.secrets = secrets;
    Ok(found)
}

impl Walk<'_> {
    /// `may_differ` says that the path may lead to another folder than before, as its parent has changed.
    fn visit(&mut self, folder: &Path, listing: &mut Listing, in_generated: bool, may_differ: bool) {
        self.folders += 1;
        if self.folders > MAX_FOLDERS {
            return;
        }
        let changed = match listing.check(folder, may_differ, self.folders) {
            Ok(changed) => changed,
            Err(cause) => {
                *listing = Listing::default();
                // A command could make it readable again, and what it holds is unknown.
                if cause.kind() != std::io::ErrorKind::NotFound {
                    self.found.push(Found { path: folder.into(), kind: Kind::Secret, inode: 0 });
                }
                return;
            }
        };
        let in_generated = in_generated || listing.is_generated && self.folders > 1;
        if in_generated && self.missed.is_none() {
            return;
        }
        let counts = |found: &&Found| !in_generated || self.missed.is_some_and(|missed| missed.contains(&found.inode));
        let found: Vec<Found> = listing.found.iter().filter(counts).cloned().collect();
        self.found.extend(found);
        for (path, below) in &mut listing.folders {
            self.visit(path, below, in_generated, changed || self.missed.is_some());
        }
    }
}

impl Listing {
    #[cfg(target_os = "linux")]
    fn check(&mut self, folder: &Path, may_differ: bool, number: usize) -> std::io::Result<bool> {
        if !may_differ && self.watch.is_some_and(quiet::Watch::is_quiet) {
            return Ok(false);
        }
        let watch = (number > UNWATCHED_FOLDERS).then(|| quiet::Watch::start(folder)).flatten();
        let changed = self.refresh(folder)?;
        self.watch = watch;
        Ok(changed)
    }

    #[cfg(not(target_os = "linux"))]
    fn check(&mut self, folder: &Path, _: bool, _: usize) -> std::io::Result<bool> {
        self.refresh(folder)
    }

    /// Says whether it had to be listed again.
    fn refresh(&mut self, folder: &Path) -> std::io::Result<bool> {
        let metadata = folder.symlink_metadata()?;
        let stamp = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        if self.stamp == Some(stamp) {
            return Ok(false);
        }
        // Nothing can be mounted in a folder that can be listed but not entered.
        rustix::fs::access(folder, rustix::fs::Access::EXEC_OK)?;
        let age_ms = jiff::Timestamp::now().as_millisecond() - (stamp.1 * 1000 + stamp.2 / 1_000_000);
        let clock_step_ms = if stamp.2 == 0 { 2000 } else { 20 };
        let mut known: HashMap<PathBuf, Listing> = std::mem::take(self).folders.into_iter().collect();
        self.is_generated = PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name));
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (path, name, kind) = (entry.path(), entry.file_name(), entry.file_type()?);
            self.is_generated |= BUILD_MARKS.iter().any(|mark| name == *mark);
            let kind = if kind.is_socket() || secret::is_secret_entry(&path, kind.is_dir()) {
                Kind::Secret
            } else if secret::runs_later(Path::new(&name)) {
                Kind::RunsLater
            } else {
                if kind.is_dir() {
                    let below = known.remove(&path).unwrap_or_default();
                    self.folders.push((path, below));
                }
                continue;
            };
            self.found.push(Found { path, kind, inode: entry.ino() });
        }
        self.stamp = (age_ms > clock_step_ms).then_some(stamp);
        Ok(true)
    }
}
