//! The `artifacts` table: stored bytes that have an ID, so that people and facts can cite them.

use rusqlite::Row;

use crate::journal::{Time, Tx};
use crate::protocol::{Artifact, ArtifactId, Digest, Result, SessionId};

const SELECT: &str = "SELECT id, session_id, name, sha256, size, created_at FROM artifacts";

fn artifact(row: &Row) -> rusqlite::Result<Artifact> {
    Ok(Artifact {
        id: row.get(0)?,
        session_id: row.get(1)?,
        name: row.get(2)?,
        sha256: Digest(row.get(3)?),
        size: row.get::<_, i64>(4)? as u64,
        created_at: row.get::<_, Time>(5)?.0,
    })
}

/// The bytes must be on disk already.
pub fn register(tx: &Tx, session: SessionId, name: &str, sha256: &Digest, size: usize) -> Result<Artifact> {
    let id = ArtifactId::random();
    let sql = "INSERT INTO artifacts (id, session_id, name, sha256, size, created_at) VALUES (?, ?, ?, ?, ?, ?)";
    tx.run(sql, (id, session, name, &sha256.0, size as i64, Time(tx.now)))?;
    get(tx, id)
}

pub fn get(tx: &Tx, id: ArtifactId) -> Result<Artifact> {
    tx.one(&format!("{SELECT} WHERE id = ?"), (id,), artifact)
}

pub fn find(tx: &Tx, typed: &str) -> Result<Artifact> {
    get(tx, tx.find_id("artifacts", "artifact", typed)?)
}

pub fn list(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Artifact>> {
    tx.all(&format!("{SELECT} WHERE ?1 IS NULL OR session_id = ?1 ORDER BY rowid"), (session,), artifact)
}
