//! The only store of session state: SQLite, with one writer, and the artifacts beside it.

mod anchor;
mod artifacts;
pub mod commands;
pub mod events;
mod hub;
mod schema;
mod tx;
pub mod upkeep;
pub mod words;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;

use anchor::Anchors;
pub use artifacts::{Artifacts, UNCOMMITTED_FOR};
pub use hub::{Hub, Subscription};
pub use tx::{Json, Time, Tx, only};

use crate::protocol::{Result, SessionId, StateDir};

const FILE: &str = "journal.db";
const IDLE_READERS: usize = 2;

#[derive(Clone)]
pub struct Journal {
    /// Names the sessions that each commit touched, once it is on disk.
    pub changes: Hub,
    pub artifacts: Artifacts,
    /// The journal's files and the lock. Nothing is committed once one of them is gone.
    pub anchors: Anchors,
    writer: writer::Writer,
    readers: Arc<Readers>,
}

struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

impl Journal {
    /// The caller holds the state folder's lock.
    pub fn open(state: &StateDir) -> Result<Self> {
        let path = state.join(FILE);
        let mut connection = connect(&path)?;
        let format = schema::format(&connection, &path)?;
        if format == 0 {
            connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -1024;
             PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = FAST;",
        )?;
        schema::migrate(&mut connection, &path, format)?;
        let (changes, artifacts) = (Hub::default(), Artifacts::new(state.join("artifacts")));
        // Only a read makes SQLite open its log.
        schema::format(&connection, &path)?;
        let anchors = Anchors::at([path.clone(), path.with_extension("db-wal"), state.lock()])?;
        Ok(Self {
            writer: writer::Writer::start(connection, artifacts.clone(), changes.clone(), anchors.clone())?,
            anchors,
            changes,
            artifacts,
            readers: Arc::new(Readers { path, idle: Mutex::default() }),
        })
    }

    /// Applies `change` whole or not at all, and resolves once it is on disk.
    ///
    /// Changes apply in the order of these calls, even if the future is dropped.
    pub fn write<T: Send + 'static, F>(&self, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&Tx) -> Result<T> + Send + 'static,
    {
        self.writer.submit(change)
    }

    /// Reads one consistent state on this thread. It never waits for the writer.
    pub fn read<T>(&self, query: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let idle = self.readers.idle.lock().pop();
        let connection = idle.map_or_else(|| self.new_reader(), Ok)?;
        let tx = Tx::new(&connection, &self.artifacts);
        tx.run("BEGIN", ())?;
        let outcome = query(&tx);
        tx.run("ROLLBACK", ())?;
        let mut idle = self.readers.idle.lock();
        if idle.len() < IDLE_READERS {
            idle.push(connection);
        }
        outcome
    }

    fn new_reader(&self) -> Result<Connection> {
        self.anchors.check()?;
        let connection = connect(&self.readers.path)?;
        connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -1024;")?;
        Ok(connection)
    }

    /// [`read`](Self::read) on another thread, for a query whose cost grows with the journal.
    pub async fn scan<T: Send + 'static>(&self, query: impl FnOnce(&Tx) -> Result<T> + Send + 'static) -> Result<T> {
        let journal = self.clone();
        tokio::task::spawn_blocking(move || journal.read(query)).await?
    }

    /// Reads now, and after each change to the session, until `condition` yields something.
    pub async fn wait<T>(&self, session: SessionId, mut condition: impl FnMut(&Tx) -> Result<Option<T>>) -> Result<T> {
        let changes = self.changes.subscribe(Some(session));
        loop {
            if let Some(found) = self.read(&mut condition)? {
                return Ok(found);
            }
            changes.next().await;
        }
    }

    /// Commits what waits and folds the log into the database, so that the next start has none to replay.
    pub async fn close(&self) {
        self.readers.idle.lock().clear();
        self.writer.close().await;
    }
}
