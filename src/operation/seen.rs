//! The `seen_files` table: what a session's model knows of a file, and so may overwrite.

use std::path::Path;

use crate::journal::Tx;
use crate::protocol::{Digest, Result, SessionId};
use crate::workspace::file::MAX_FILE;

/// `None` unless it is a regular file that an edit could change. Blocks.
pub fn digest_of(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE as u64)?;
    Some(Digest::of(&std::fs::read(path).ok()?))
}

pub fn get(tx: &Tx, session: SessionId, path: &Path) -> Result<Option<Digest>> {
    tx.optional(
        "SELECT digest FROM seen_files WHERE session_id = ? AND path = ?",
        (session, path.to_string_lossy()),
        |row| row.get(0).map(Digest),
    )
}

pub fn set(tx: &Tx, session: SessionId, path: &Path, digest: &Digest) -> Result<()> {
    tx.run("INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?)", (session, path.to_string_lossy(), &digest.0)).map(drop)
}

/// For a fork, whose model has the same history.
pub fn copy(tx: &Tx, from: SessionId, to: SessionId) -> Result<()> {
    let sql = "INSERT INTO seen_files SELECT ?, path, digest FROM seen_files WHERE session_id = ?";
    tx.run(sql, (to, from)).map(drop)
}

/// For when the history that showed the files is gone.
pub fn forget(tx: &Tx, session: SessionId) -> Result<()> {
    tx.run("DELETE FROM seen_files WHERE session_id = ?", (session,)).map(drop)
}
