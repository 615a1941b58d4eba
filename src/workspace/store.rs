//! The private object store: a bare SHA-256 Git repository in the state folder, written without Git.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::RelPath;
use crate::protocol::{Code, Error, Result, create_private_dir};

const CONFIG: &str = "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = sha256\n";

/// Below one disk block, compressing saves nothing.
const WORTH_COMPRESSING: usize = 4096;
const DAY: Duration = Duration::from_hours(24);
/// How long a content that no session changed stays after the last snapshot that read it.
const UNUSED: Duration = Duration::from_hours(14 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ObjectId(pub(super) [u8; 32]);

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ObjectId {
    type Error = hex::FromHexError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// With all of its permissions, where Git keeps one, so that an undo does not publish a private file.
    File(u32),
    Link,
    Tree,
}

const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const TREE: u32 = 0o40_000;

impl Mode {
    pub fn bits(self) -> u32 {
        match self {
            Self::File(permissions) => FILE | permissions,
            Self::Link => LINK,
            Self::Tree => TREE,
        }
    }

    /// As Git would have it.
    pub fn usual(self) -> Self {
        match self {
            Self::File(permissions) => Self::File(if permissions & 0o100 == 0 { 0o644 } else { 0o755 }),
            other => other,
        }
    }
}

/// What a name in a tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: Mode,
    pub id: ObjectId,
}

/// One file that differs between two moments. `None` is a file that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// The bytes of a tree object. Names must be pushed in Git's order.
#[derive(Default)]
pub struct TreeBuilder(Vec<u8>);

impl TreeBuilder {
    pub fn push(&mut self, name: &[u8], entry: Entry) {
        for part in [format!("{:o}", entry.mode.bits()).as_bytes(), b" ", name, b"\0", &entry.id.0] {
            self.0.extend_from_slice(part);
        }
    }
}

pub struct Store {
    root: PathBuf,
    /// Keeps pruning from removing an object between the look that finds it and the touch that renews it.
    pruning: RwLock<()>,
    /// During a sweep, what has been stored since it began.
    fresh: Mutex<Option<HashSet<ObjectId>>>,
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root, pruning: RwLock::new(()), fresh: Mutex::default() }
    }

    pub fn put_blob(&self, bytes: &[u8]) -> Result<ObjectId> {
        self.put("blob", bytes, bytes.len() > WORTH_COMPRESSING)
    }

    pub fn put_tree(&self, tree: &TreeBuilder) -> Result<ObjectId> {
        self.put("tree", &tree.0, false)
    }

    pub(super) fn path_of(&self, id: ObjectId) -> PathBuf {
        let name = id.to_string();
        self.root.join("objects").join(&name[..2]).join(&name[2..])
    }

    /// Objects are not flushed, which would cost a sync for each file; `read` checks them instead.
    fn put(&self, kind: &str, bytes: &[u8], compress: bool) -> Result<ObjectId> {
        let header = format!("{kind} {}\0", bytes.len());
        let hash = Sha256::new().chain_update(&header).chain_update(bytes);
        let id = ObjectId(hash.finalize().into());
        if let Some(fresh) = &mut *self.fresh.lock() {
            fresh.insert(id);
        }
        let path = self.path_of(id);
        if self.renew(&path) {
            return Ok(id);
        }
        let folder = path.parent().unwrap_or(&self.root);
        if !folder.exists() {
            self.create()?;
            create_private_dir(folder)?;
        }
        let level = Compression::new(compress.into());
        let write = || {
            let mut encoder = ZlibEncoder::new(tempfile::NamedTempFile::new_in(folder)?, level);
            encoder.write_all(header.as_bytes())?;
            encoder.write_all(bytes)?;
            encoder.finish()?.persist(&path)?;
            Ok(id)
        };
        write().map_err(Error::at(&path))
    }

    /// Whether the object is stored. It then has at least half of its time left.
    fn renew(&self, path: &Path) -> bool {
        let _kept = self.pruning.read();
        let touch = || File::open(path)?.set_modified(SystemTime::now());
        path.metadata().is_ok_and(|stored| stored.len() > 0) && (!is_older(path, UNUSED / 2) || touch().is_ok())
    }

    /// Removes the contents that no snapshot has held for a while, except those that `needed` lists. Trees stay.
    ///
    /// It looks at most once a day. Run it soon after the start: a folder remembers files that it read long ago.
    pub fn prune(&self, needed: impl FnOnce() -> Result<HashSet<ObjectId>>) -> Result<()> {
        let mark = self.root.join("HEAD");
        if !is_older(&mark, DAY) {
            return Ok(());
        }
        let needed: HashSet<_> = needed()?.into_iter().map(|id| self.path_of(id)).collect();
        let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for path in inside(self.root.join("objects")).flat_map(inside).filter(|path| !needed.contains(path)) {
            let _alone = self.pruning.write();
            let mut kind = [0; 4];
            if is_older(&path, UNUSED) {
                let _ = ZlibDecoder::new(File::open(&path)?).read_exact(&mut kind);
                if kind != *b"tree" {
                    std::fs::remove_file(path)?;
                }
            }
        }
        Ok(File::open(mark)?.set_modified(SystemTime::now())?)
    }

    fn create(&self) -> Result<()> {
        if !self.root.join("HEAD").exists() {
            create_private_dir(&self.root.join("refs"))?;
            std::fs::write(self.root.join("config"), CONFIG)?;
            std::fs::write(self.root.join("HEAD"), "ref: refs/heads/main\n")?;
        }
        Ok(())
    }

    pub(super) fn fixed_files(&self) -> [PathBuf; 2] {
        ["config", "HEAD"].map(|name| self.root.join(name))
    }

    pub(super) fn note_puts(&self) {
        *self.fresh.lock() = Some(HashSet::new());
    }

    pub(super) fn objects(&self) -> Result<Vec<ObjectId>> {
        let mut ids = Vec::new();
        for folder in self.root.join("objects").read_dir().into_iter().flatten() {
            let folder = folder?;
            for file in folder.path().read_dir().into_iter().flatten() {
                let name = format!("{}{}", folder.file_name().display(), file?.file_name().display());
                ids.extend(ObjectId::try_from(name));
            }
        }
        Ok(ids)
    }

    /// Leaves those that were stored since [`Self::note_puts`].
    pub(super) fn remove(&self, mut ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let removed = ids.try_for_each(|id| match &*self.fresh.lock() {
            Some(fresh) if !fresh.contains(&id) => std::fs::remove_file(self.path_of(id)),
            _ => Ok(()),
        });
        *self.fresh.lock() = None;
        removed.map_err(Error::at(&self.root))
    }

    pub(super) fn is_tree(&self, id: ObjectId) -> bool {
        let mut kind = [0; 5];
        let file = File::open(self.path_of(id));
        let read = file.and_then(|file| ZlibDecoder::new(file).read_exact(&mut kind));
        read.is_ok() && &kind == b"tree "
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        let path = self.path_of(id);
        let file = File::open(&path).map_err(|_| damaged(id))?;
        let mut bytes = Vec::new();
        let whole = ZlibDecoder::new(file).read_to_end(&mut bytes).is_ok() && Sha256::digest(&bytes)[..] == id.0;
        let header = bytes.iter().position(|&byte| byte == 0);
        let Some(header) = header.filter(|_| whole) else {
            // Out of the way, so that the next snapshot of the same content writes it afresh.
            let _ = std::fs::remove_file(path);
            return Err(damaged(id));
        };
        bytes.drain(..=header);
        Ok(bytes)
    }

    /// A folder's name ends in a slash, so that it differs from a file of the same name.
    pub fn read_tree(&self, id: ObjectId) -> Result<BTreeMap<Vec<u8>, Entry>> {
        let bytes = self.read(id)?;
        let mut rest = &bytes[..];
        let mut entries = BTreeMap::new();
        while !rest.is_empty() {
            let (name, entry, after) = parse_entry(rest).ok_or_else(|| damaged(id))?;
            let slash: &[u8] = if entry.mode == Mode::Tree { b"/" } else { b"" };
            entries.insert([name, slash].concat(), entry);
            rest = after;
        }
        Ok(entries)
    }

    /// The files that differ between two trees, by path. Equal subtrees are never opened.
    pub fn diff(&self, before: ObjectId, after: ObjectId) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let mut pending = vec![(Vec::new(), Some(before), Some(after))];
        while let Some((folder, before, after)) = pending.pop() {
            if before == after {
                continue;
            }
            let open = |id: Option<_>| id.map_or(Ok(BTreeMap::new()), |id| self.read_tree(id));
            let (before, after) = (open(before)?, open(after)?);
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                let (before, after) = (before.get(name).copied(), after.get(name).copied());
                if before == after {
                    continue;
                }
                let path = [&folder[..], name].concat();
                if name.ends_with(b"/") {
                    pending.push((path, before.map(|tree| tree.id), after.map(|tree| tree.id)));
                } else {
                    let path = RelPath(path);
                    steps.push(Step { path, before, after });
                }
            }
        }
        steps.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(steps)
    }
}

fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|elapsed| elapsed > age))
}

fn parse_entry(bytes: &[u8]) -> Option<(&[u8], Entry, &[u8])> {
    let space = bytes.iter().position(|&byte| byte == b' ')?;
    let end = bytes.iter().position(|&byte| byte == 0)?;
    let mode = match u32::from_str_radix(str::from_utf8(&bytes[..space]).ok()?, 8).ok()? {
        LINK => Mode::Link,
        TREE => Mode::Tree,
        file => Mode::File(file & 0o777),
    };
    let (id, rest) = bytes[end + 1..].split_first_chunk()?;
    let id = ObjectId(*id);
    Some((bytes.get(space + 1..end)?, Entry { mode, id }, rest))
}

fn damaged(id: ObjectId) -> Error {
    Error::new(
        Code::Storage,
        format!("The saved copy {:.12} is missing or damaged", id.to_string()),
        "Restore this file from version control or a backup; other files are not affected.",
    )
}
