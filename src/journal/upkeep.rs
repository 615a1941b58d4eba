//! The journal as a whole: checking it, copying it, and finding which stored files it still names.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::{FILE, Journal, Tx, schema, words};
use crate::protocol::{Error, Result, StateDir};

/// The SHA-256 digests that name artifacts and snapshot objects.
pub type Digests = HashSet<[u8; 32]>;

/// Reads every page and changes none, with or without a service. Returns the size, if there is a journal.
pub fn verify(state: &StateDir) -> Result<Option<u64>> {
    let path = state.join(FILE);
    let Ok(file) = path.metadata() else {
        return Ok(None);
    };
    let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    schema::format(&connection, &path)?;
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", (), |row| row.get(0))?;
    match verdict.as_str() {
        "ok" => Ok(Some(file.len())),
        fault => Err(Error::damaged_journal(fault.replace('\n', " "))),
    }
}

impl Journal {
    /// Writes the state of one moment as a journal in `folder`, and returns what that names. Blocks.
    pub fn copy_into(&self, folder: &Path) -> Result<Digests> {
        let path = folder.join(FILE);
        let source = Connection::open(&self.readers.path)?;
        source.execute("VACUUM INTO ?", (path.to_string_lossy(),))?;
        digests(&Tx::new(&Connection::open(&path)?, &self.artifacts))
    }

    /// Erases what is left of deleted rows and gives their pages back, a few at a time so that commands get their turn.
    ///
    /// False if a reader kept the log, which still holds them, from being emptied.
    pub async fn shrink(&self) -> Result<bool> {
        let mut is_first = true;
        while self.write(move |tx| words::merge(tx, is_first)).await? {
            is_first = false;
        }
        let step = |tx: &Tx| tx.all("PRAGMA incremental_vacuum(512)", (), |_| Ok(()));
        while !self.write(step).await?.is_empty() {}
        let path = self.readers.path.clone();
        let fold = move || {
            let connection = Connection::open(path)?;
            // Emptying the log waits for readers while it holds the writer up, so it must not wait long.
            connection
                .execute_batch("PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE); PRAGMA busy_timeout = 50")?;
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", (), |row| row.get(0).map(|busy: bool| !busy))
        };
        Ok(tokio::task::spawn_blocking(fold).await??)
    }
}

/// Every digest in any text column. Taking too many is safe, and no new table can be forgotten.
pub fn digests(tx: &Tx) -> Result<Digests> {
    let sql = "SELECT name FROM pragma_table_list
               WHERE schema = 'main' AND type = 'table' AND name != 'commands'";
    let mut found = Digests::new();
    for table in tx.all(sql, (), |row| row.get::<_, String>(0))? {
        tx.each(&format!("SELECT * FROM {table}"), (), |row| {
            for column in 0..row.as_ref().column_count() {
                if let ValueRef::Text(text) = row.get_ref(column)? {
                    let words = text.split(|byte| !byte.is_ascii_hexdigit());
                    found.extend(words.filter_map(parse_digest));
                }
            }
            Ok(true)
        })?;
    }
    Ok(found)
}

pub fn parse_digest(hex: impl AsRef<[u8]>) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(hex).ok()
}

/// The latest deletion whose files have yet to be freed.
pub fn unswept(tx: &Tx) -> Result<Option<i64>> {
    tx.one("SELECT max(id) FROM deletions", (), |row| row.get(0))
}

pub fn swept(tx: &Tx, through: Option<i64>) -> Result<()> {
    tx.run("DELETE FROM deletions WHERE id <= ?", (through,)).map(drop)
}
