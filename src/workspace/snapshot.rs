//! Turns files into Git trees, reading only those that changed and writing only their folders.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::RelPath;
use super::store::{Batch, Store};
use super::tree::{Entry, Mode, ObjectId, TreeBuilder};
use crate::protocol::{Code, Error, Result};

const MAX_FILE: u64 = super::file::MAX_FILE as u64;
const MAX_TOTAL: u64 = 4 << 30;
/// Fewer files are not worth a thread of their own.
const FILES_PER_THREAD: usize = 256;

/// Opens the blob that stands in for a file which is too large to keep, cannot be read, or was ignored.
const NOT_KEPT: &[u8] = b"\0salaam: not kept\0";

pub fn stand_in_for(store: &Store, entry: Entry) -> Result<Entry> {
    Ok(Entry { id: store.batch(|batch| batch.put_blob(NOT_KEPT))?, ..entry })
}

pub fn is_stand_in(blob: &[u8]) -> bool {
    blob.starts_with(NOT_KEPT)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stat {
    inode: u64,
    size: u64,
    mode: u32,
    changed: SystemTime,
}

impl Stat {
    fn of(metadata: &Metadata) -> Self {
        let since = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Self { inode: metadata.ino(), size: metadata.size(), mode: metadata.mode(), changed: UNIX_EPOCH + since }
    }
}

/// How far a file's timestamps may lag the clock: a kernel tick, or two seconds where they are whole.
fn tick(metadata: &Metadata) -> Duration {
    Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 })
}

/// Where a file comes from that an earlier snapshot lacks.
#[derive(Debug, PartialEq, Eq)]
pub enum Origin {
    /// It was made since, or is a renamed file of that snapshot.
    New,
    /// It was there as it is now, but ignored.
    Untouched,
    /// It was ignored or elsewhere, and has been moved or changed since.
    Altered,
}

/// `departed` holds the inodes that have left their paths since `moment`.
pub fn origin(file: &Path, moment: SystemTime, departed: &HashSet<u64>) -> Origin {
    let Ok(metadata) = file.symlink_metadata() else {
        return Origin::New;
    };
    let changed = Stat::of(&metadata).changed;
    let is_earlier = |time: SystemTime| time + tick(&metadata) < moment;
    if departed.contains(&metadata.ino()) || !is_earlier(metadata.created().unwrap_or(changed)) {
        Origin::New
    } else if is_earlier(changed) {
        Origin::Untouched
    } else {
        Origin::Altered
    }
}

pub fn changed_after(file: &Path, moment: SystemTime) -> bool {
    file.symlink_metadata()
        .is_ok_and(|metadata| Stat::of(&metadata).changed > moment || metadata.modified().is_ok_and(|at| at > moment))
}

/// Stores the file at a path. Folders, sockets and devices count as absent.
pub fn capture(store: &Store, file: &Path) -> Result<Option<Entry>> {
    match file.symlink_metadata() {
        Ok(metadata) => store.batch(|batch| capture_known(batch, file, &metadata)),
        Err(_) => Ok(None),
    }
}

fn capture_known(batch: &mut Batch, file: &Path, metadata: &Metadata) -> Result<Option<Entry>> {
    let (mode, content) = if metadata.is_symlink() {
        let target = file.read_link().ok();
        (Mode::Link, target.map(|target| target.into_os_string().into_vec()))
    } else if !metadata.is_file() {
        return Ok(None);
    } else {
        (Mode::File(metadata.mode() & 0o777), read(file, metadata.size()))
    };
    let stand_in = || [NOT_KEPT, format!("{:?}", Stat::of(metadata)).as_bytes()].concat();
    let id = batch.put_blob(&content.unwrap_or_else(stand_in))?;
    Ok(Some(Entry { mode, id }))
}

fn capture_all(store: &Store, root: &Path, files: &[(RelPath, Metadata)]) -> Result<Vec<Option<Entry>>> {
    let capture = |share: &[(RelPath, Metadata)]| -> Result<Vec<_>> {
        store.batch(|batch| {
            share.iter().map(|(file, metadata)| capture_known(batch, &root.join(file.as_path()), metadata)).collect()
        })
    };
    if files.len() <= FILES_PER_THREAD {
        return capture(files);
    }
    let size = files.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let shares = files.chunks(size.max(FILES_PER_THREAD));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || capture(share))).collect();
        let mut entries = Vec::with_capacity(files.len());
        for thread in threads {
            entries.extend(thread.join().map_err(|_| Error::internal("A snapshot's thread panicked"))??);
        }
        Ok(entries)
    })
}

fn read(file: &Path, size: u64) -> Option<Vec<u8>> {
    if size > MAX_FILE {
        return None;
    }
    // A command may have put a link or a pipe here since the file was looked at.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(file).ok()?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(MAX_FILE + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= MAX_FILE).then_some(bytes)
}

pub fn too_large(root: &Path) -> Error {
    Error::new(
        Code::TooLarge,
        format!(
            "{} is too large for snapshots: over {} names or {} GiB",
            root.display(),
            super::listing::MAX_NAMES,
            MAX_TOTAL >> 30
        ),
        "Work in a smaller folder, or list its bulky parts in .gitignore.",
    )
}

struct Known {
    entry: Entry,
    stat: Stat,
    /// False if the file could be written again without its timestamps moving.
    settled: bool,
}

/// The content of a folder's files as of its last snapshot.
#[derive(Default)]
pub struct Contents {
    /// [`Store::sweeps`] when these were stored.
    sweeps: u64,
    files: BTreeMap<RelPath, Known>,
    trees: HashMap<RelPath, ObjectId>,
    /// The inodes that were last seen to leave their paths, oldest first.
    departed: VecDeque<(SystemTime, u64)>,
}

impl Contents {
    /// Forgets everything if a sweep may have removed some of it, and says whether it did.
    pub fn expire(&mut self, store: &Store) -> bool {
        let sweeps = store.sweeps();
        let is_stale = self.sweeps != sweeps;
        if is_stale {
            *self = Self { sweeps, ..Self::default() };
        }
        is_stale
    }

    /// Makes `files` the only ones at or inside `path`.
    pub fn update(&mut self, store: &Store, root: &Path, path: &RelPath, files: BTreeSet<RelPath>) -> Result<()> {
        let now = SystemTime::now();
        let look = |file: RelPath| {
            let metadata = root.join(file.as_path()).symlink_metadata().ok()?;
            (!metadata.is_dir()).then_some((file, metadata))
        };
        let mut present = BTreeSet::new();
        let mut unread = Vec::new();
        for (file, metadata) in files.into_iter().filter_map(look) {
            let known = self.files.get(&file);
            if !known.is_some_and(|known| known.settled && known.stat == Stat::of(&metadata)) {
                unread.push((file.clone(), metadata));
            }
            present.insert(file);
        }
        let sizes = unread.iter().map(|(_, metadata)| metadata.size());
        if sizes.filter(|&size| size <= MAX_FILE).sum::<u64>() > MAX_TOTAL {
            return Err(too_large(root));
        }
        let known = self.files.range(path.below()).map(|(file, _)| file);
        let gone = known.chain([path]).filter(|file| !present.contains(file));
        for file in gone.cloned().collect::<Vec<_>>() {
            self.set(file, None);
        }
        let entries = capture_all(store, root, &unread)?;
        for ((file, metadata), entry) in unread.into_iter().zip(entries) {
            let stat = Stat::of(&metadata);
            let settled = stat.changed + tick(&metadata) < now;
            self.set(file, entry.map(|entry| Known { entry, stat, settled }));
        }
        Ok(())
    }

    pub fn departed_since(&self, moment: SystemTime) -> HashSet<u64> {
        let recent = self.departed.iter().rev().take_while(|(at, _)| *at >= moment);
        recent.map(|(_, inode)| *inode).collect()
    }

    fn set(&mut self, file: RelPath, known: Option<Known>) {
        let inode = |known: &Known| known.stat.inode;
        if let Some(old) = self.files.get(&file).map(inode)
            && Some(old) != known.as_ref().map(inode)
        {
            self.departed.push_back((SystemTime::now(), old));
            if self.departed.len() > super::listing::MAX_NAMES {
                self.departed.pop_front();
            }
        }
        let entry = |known: &Known| known.entry;
        if self.files.get(&file).map(entry) != known.as_ref().map(entry) {
            for folder in file.ancestors() {
                self.trees.remove(&folder);
            }
        }
        match known {
            Some(known) => self.files.insert(file, known),
            None => self.files.remove(&file),
        };
    }

    pub fn snapshot(&mut self, store: &Store) -> Result<ObjectId> {
        store.batch(|batch| self.tree(batch, &RelPath::default())).inspect_err(|_| self.trees.clear())
    }

    fn tree(&mut self, batch: &mut Batch, folder: &RelPath) -> Result<ObjectId> {
        if let Some(&id) = self.trees.get(folder) {
            return Ok(id);
        }
        let mut tree = TreeBuilder::default();
        let mut rest = folder.below();
        let prefix = rest.start.0.len();
        loop {
            let subfolder = self.files.range(rest.clone()).find_map(|(file, known)| {
                let name = &file.0[prefix..];
                let slash = name.iter().position(|&byte| byte == b'/');
                if slash.is_none() {
                    tree.push(name, known.entry);
                }
                slash.map(|slash| RelPath(file.0[..prefix + slash].to_vec()))
            });
            let Some(subfolder) = subfolder else { break };
            let id = self.tree(batch, &subfolder)?;
            tree.push(subfolder.name(), Entry { mode: Mode::Tree, id });
            rest.start = subfolder.below().end;
        }
        let id = batch.put_tree(&tree)?;
        self.trees.insert(folder.clone(), id);
        Ok(id)
    }
}
