//! The `commands` table: the answer that each request ID got.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Json, Tx};
use crate::protocol::{Code, Digest, Error, RequestId, Result, SessionId};

/// The saved answer, which may be a refusal. Fails if the ID was used for other content.
pub fn saved<T: DeserializeOwned>(tx: &Tx, id: RequestId, content: &Digest) -> Result<Option<Result<T>>> {
    let sql = "SELECT digest, reply FROM commands WHERE request_id = ?";
    match tx.optional(sql, (id,), |row| Ok((Digest(row.get(0)?), row.get::<_, String>(1)?)))? {
        None => Ok(None),
        Some((digest, reply)) if digest == *content => Ok(Some(serde_json::from_str(&reply)?)),
        Some(_) => Err(Error::new(
            Code::RequestConflict,
            format!("The request ID {id} was already used for a different request"),
            "Use a new request ID, or repeat the original request exactly.",
        )),
    }
}

pub fn exists(tx: &Tx, id: RequestId) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM commands WHERE request_id = ?)", (id,), |row| row.get(0))
}

pub fn save(
    tx: &Tx,
    id: RequestId,
    content: &Digest,
    session: Option<SessionId>,
    reply: &Result<impl Serialize>,
) -> Result<()> {
    let sql = "INSERT INTO commands (request_id, session_id, digest, reply) VALUES (?, ?, ?, ?)";
    tx.run(sql, (id, session, &content.0, Json(reply))).map(drop)
}

/// Erases what a deleted session's answers said, and keeps their IDs spent.
pub fn redact(tx: &Tx, session: SessionId) -> Result<()> {
    let message = "This request was answered, and its session has since been deleted";
    let gone = Err::<(), _>(Error::new(Code::NotFound, message, "Start a new session."));
    tx.run("UPDATE commands SET reply = ? WHERE session_id = ?", (Json(gone), session)).map(drop)
}
