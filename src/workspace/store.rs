//! The private object store: Git's blobs and trees, as rows of one SQLite database in the state folder.
//!
//! A file for each object would cost several times what reading the folder does.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use sha2::{Digest as _, Sha256};

use super::tree::{ObjectId, TreeBuilder};
use crate::protocol::{Code, Error, Result, create_private_dir};

const DATABASE: &str = "objects.db";
/// An empty file, last written when the store was made or swept.
const SWEPT: &str = "swept";
/// A commit is flushed, so the journal never names a copy that a power cut can take.
const SETUP: &str = "
    PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = FAST; PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 8388608;
    CREATE TABLE IF NOT EXISTS objects (
        id BLOB NOT NULL UNIQUE, is_tree INTEGER NOT NULL, deflated INTEGER NOT NULL, bytes BLOB NOT NULL
    ) STRICT;";
/// Below this, setting up the compressor costs more than it saves.
const WORTH_COMPRESSING: usize = 4096;
/// These bound one transaction, and so how long an edit waits behind a first snapshot or a sweep.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_REMOVALS: usize = 2000;

struct Object {
    id: ObjectId,
    is_tree: bool,
    deflated: bool,
    bytes: Vec<u8>,
}

fn id_of(is_tree: bool, bytes: &[u8]) -> ObjectId {
    let header = format!("{} {}\0", if is_tree { "tree" } else { "blob" }, bytes.len());
    ObjectId(Sha256::new().chain_update(header).chain_update(bytes).finalize().into())
}

impl Object {
    /// `None` if it is not what its ID says.
    fn content(self) -> Option<Vec<u8>> {
        let mut inflated = Vec::new();
        if self.deflated {
            DeflateDecoder::new(&self.bytes[..]).read_to_end(&mut inflated).ok()?;
        }
        Some(if self.deflated { inflated } else { self.bytes }).filter(|bytes| id_of(self.is_tree, bytes) == self.id)
    }
}

pub struct Store {
    folder: PathBuf,
    /// Opened, and made, on first use.
    database: Mutex<Option<Connection>>,
    sweeps: AtomicU64,
    /// During a sweep, what has been stored since it began.
    fresh: Mutex<Option<HashSet<ObjectId>>>,
}

/// Objects on their way into the store.
pub struct Batch<'a> {
    store: &'a Store,
    objects: Vec<Object>,
    size: usize,
}

impl Batch<'_> {
    pub fn put_blob(&mut self, bytes: &[u8]) -> Result<ObjectId> {
        self.put(false, bytes)
    }

    pub fn put_tree(&mut self, tree: &TreeBuilder) -> Result<ObjectId> {
        self.put(true, &tree.0)
    }

    fn put(&mut self, is_tree: bool, content: &[u8]) -> Result<ObjectId> {
        let id = id_of(is_tree, content);
        if let Some(fresh) = &mut *self.store.fresh.lock() {
            fresh.insert(id);
        }
        let (deflated, mut bytes) = (!is_tree && content.len() > WORTH_COMPRESSING, Vec::new());
        if !deflated {
            bytes.extend_from_slice(content);
        } else if self.store.is_tree(id)?.is_some() {
            return Ok(id);
        } else {
            DeflateEncoder::new(content, Compression::fast()).read_to_end(&mut bytes)?;
        }
        self.push(Object { id, is_tree, deflated, bytes }).map(|()| id)
    }

    fn push(&mut self, object: Object) -> Result<()> {
        self.size += size_of::<Object>() + object.bytes.len();
        self.objects.push(object);
        if self.size > BATCH_BYTES { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<()> {
        if std::mem::take(&mut self.size) == 0 {
            return Ok(());
        }
        // In the order of the index, each of its pages is written once.
        self.objects.sort_unstable_by_key(|object| object.id.0);
        self.store.with(|database| {
            let tx = database.unchecked_transaction()?;
            let mut insert = database.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?)")?;
            for Object { id, is_tree, deflated, bytes } in self.objects.drain(..) {
                insert.execute((&id.0[..], is_tree, deflated, &bytes[..]))?;
            }
            tx.commit()
        })
    }
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, database: Mutex::default(), sweeps: AtomicU64::new(0), fresh: Mutex::default() }
    }

    pub(super) fn exists(&self) -> bool {
        self.folder.join(DATABASE).exists()
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let failed = |cause: rusqlite::Error| {
            let hint = "Check the disk's free space. If the store is damaged, run `salaam service stop` and move \
                that folder aside: only undoing earlier changes needs it.";
            Error::new(Code::Storage, format!("The snapshots in {} failed: {cause}", self.folder.display()), hint)
        };
        match &mut *self.database.lock() {
            Some(database) => work(database).map_err(failed),
            unopened => {
                if !self.exists() {
                    create_private_dir(&self.folder)?;
                    self.mark_swept()?;
                }
                let database = Connection::open(self.folder.join(DATABASE)).map_err(failed)?;
                database.execute_batch(SETUP).map_err(failed)?;
                work(unopened.insert(database)).map_err(failed)
            }
        }
    }

    /// What `fill` puts is stored once this has succeeded.
    pub fn batch<T>(&self, fill: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        let mut batch = Batch { store: self, objects: Vec::new(), size: 0 };
        let filled = fill(&mut batch)?;
        batch.commit().map(|()| filled)
    }

    /// `None` if there is no such object.
    pub(super) fn is_tree(&self, id: ObjectId) -> Result<Option<bool>> {
        let sql = "SELECT is_tree FROM objects WHERE id = ?";
        self.with(|database| database.prepare_cached(sql)?.query_row((&id.0[..],), |row| row.get(0)).optional())
    }

    fn get(&self, id: ObjectId) -> Result<Option<Object>> {
        let sql = "SELECT is_tree, deflated, bytes FROM objects WHERE id = ?";
        let object =
            |row: &rusqlite::Row| Ok(Object { id, is_tree: row.get(0)?, deflated: row.get(1)?, bytes: row.get(2)? });
        self.with(|database| database.prepare_cached(sql)?.query_row((&id.0[..],), object).optional())
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.get(id)?.ok_or_else(|| damaged(id))?.content().ok_or_else(|| {
            // Out of the way, so that the next snapshot of the same content writes it afresh.
            let _ = self.delete([id]);
            damaged(id)
        })
    }

    fn delete(&self, ids: impl IntoIterator<Item = ObjectId>) -> Result<()> {
        self.with(|database| {
            let tx = database.unchecked_transaction()?;
            let mut delete = database.prepare_cached("DELETE FROM objects WHERE id = ?")?;
            ids.into_iter().try_for_each(|id| delete.execute((&id.0[..],)).map(drop))?;
            tx.commit()
        })
    }

    /// Passes over those that this store lacks.
    pub(super) fn copy_into(&self, other: &Self, mut ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        other.batch(|batch| ids.try_for_each(|id| self.get(id)?.map_or(Ok(()), |object| batch.push(object))))
    }

    /// How many sweeps have begun. An object is sure to be there only until the next one does.
    pub(super) fn sweeps(&self) -> u64 {
        self.sweeps.load(Ordering::SeqCst)
    }

    pub(super) fn begin_sweep(&self) {
        *self.fresh.lock() = Some(HashSet::new());
        self.sweeps.fetch_add(1, Ordering::SeqCst);
    }

    /// Leaves no byte of any object that is neither `kept` nor stored since the sweep began.
    pub(super) fn finish_sweep(&self, kept: impl Fn(&ObjectId) -> bool) -> Result<()> {
        if self.exists() {
            let mut all: Vec<_> = self.with(|database| {
                let mut ids = database.prepare("SELECT id FROM objects ORDER BY rowid")?;
                ids.query_map((), |row| row.get(0).map(ObjectId))?.collect()
            })?;
            all.retain(|id| !kept(id));
            // From the end, so that shrinking the file moves few pages.
            for unkept in all.rchunks(BATCH_REMOVALS) {
                if let Some(fresh) = &*self.fresh.lock() {
                    self.delete(unkept.iter().copied().filter(|id| !fresh.contains(id)))?;
                }
            }
            self.with(|database| database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))?;
            self.mark_swept()?;
        }
        *self.fresh.lock() = None;
        Ok(())
    }

    fn mark_swept(&self) -> Result<()> {
        let mark = self.folder.join(SWEPT);
        File::create(&mark).and_then(|file| file.set_modified(std::time::SystemTime::now())).map_err(Error::at(&mark))
    }

    pub(super) fn unswept_for(&self) -> Option<Duration> {
        self.folder.join(SWEPT).metadata().ok()?.modified().ok().filter(|_| self.exists())?.elapsed().ok()
    }
}

pub(super) fn damaged(id: ObjectId) -> Error {
    Error::new(
        Code::Storage,
        format!("The saved copy {:.12} is missing or damaged", id.to_string()),
        "Restore this file from version control or a backup; other files are not affected.",
    )
}
