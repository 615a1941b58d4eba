//! The `steps` and `recordings` tables: which attempt changed which file, from what and to what.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rusqlite::Row;

use super::tree::Step;
use super::{Baseline, RelPath};
use crate::journal::{Json, Tx};
use crate::protocol::{AttemptId, RequestId, Result, SessionId, Writer};

#[derive(Clone, Copy)]
pub enum Author {
    Edit(AttemptId),
    Command(AttemptId),
    Undo(RequestId),
}

/// Which of a session's steps.
#[derive(Clone, Copy)]
pub enum Span {
    Nothing,
    All,
    Attempt(AttemptId),
    Since(AttemptId),
    LastUndo,
}

/// An operation that may be changing files.
#[derive(Clone)]
pub struct Recording {
    pub id: i64,
    pub session: SessionId,
    pub attempt: AttemptId,
    pub folder: PathBuf,
    pub baseline: Baseline,
}

pub fn append(tx: &Tx, session: SessionId, author: Author, steps: &[Step]) -> Result<()> {
    let (attempt, undo) = match author {
        Author::Edit(attempt) | Author::Command(attempt) => (Some(attempt), None),
        Author::Undo(request) => (None, Some(request)),
    };
    let by_command = matches!(author, Author::Command(_));
    let sql = "INSERT INTO steps (session_id, attempt_id, undo, by_command, path, before, after)
               VALUES (?, ?, ?, ?, ?, ?, ?)";
    for Step { path, before, after } in steps {
        tx.run(sql, (session, attempt, undo, by_command, &path.0, Json(before), Json(after)))?;
    }
    Ok(())
}

pub fn steps(tx: &Tx, session: SessionId, span: Span) -> Result<Vec<Step>> {
    let (filter, attempt) = match span {
        Span::Nothing => return Ok(Vec::new()),
        Span::All => ("?2 IS NULL", None),
        Span::Attempt(attempt) => ("attempt_id = ?2", Some(attempt)),
        Span::Since(attempt) => (
            "id >= (SELECT min(s.id) FROM steps s JOIN attempts a ON a.id = s.attempt_id
                    WHERE s.session_id = ?1 AND a.started >= (SELECT started FROM attempts WHERE id = ?2))",
            Some(attempt),
        ),
        Span::LastUndo => (
            "?2 IS NULL AND undo = (SELECT undo FROM steps WHERE session_id = ?1 AND undo NOT NULL ORDER BY id DESC)",
            None,
        ),
    };
    let sql = format!("SELECT path, before, after FROM steps WHERE session_id = ?1 AND {filter} ORDER BY id");
    tx.all(&sql, (session, attempt), step)
}

fn step(row: &Row) -> rusqlite::Result<Step> {
    let entry = |column| row.get::<_, Json<_>>(column).map(|json| json.0);
    Ok(Step { path: RelPath(row.get(0)?), before: entry(1)?, after: entry(2)? })
}

/// The latest attempts that changed a file, oldest first.
pub fn writers(tx: &Tx, session: SessionId) -> Result<Vec<Writer>> {
    let sql = "SELECT id, substr(text, 1, 200) FROM attempts WHERE id IN (
                   SELECT attempt_id FROM steps WHERE session_id = ? AND attempt_id NOT NULL
                   GROUP BY attempt_id ORDER BY max(id) DESC LIMIT 100
               ) ORDER BY started";
    tx.all(sql, (session,), |row| Ok(Writer { attempt: row.get(0)?, text: row.get(1)? }))
}

/// Strikes out the steps of an undo that were not `taken`. For a redo, also those that were, each with the step that it
/// reversed exactly: the next redo then reaches the undo before.
pub fn settle_undo(tx: &Tx, session: SessionId, undo: RequestId, is_redo: bool, taken: &[Step]) -> Result<()> {
    let steps_of = |condition: &str| {
        let sql = format!("SELECT path, before, after, id FROM steps WHERE session_id = ?1 AND undo = {condition}");
        tx.all(&sql, (session, undo), |row| Ok((step(row)?, row.get::<_, i64>(3)?)))
    };
    let previous = "(SELECT undo FROM steps WHERE session_id = ?1 AND undo != ?2 ORDER BY id DESC)";
    let earlier: HashMap<_, _> = if is_redo { steps_of(previous)?.into_iter().collect() } else { HashMap::new() };
    let taken: HashSet<_> = taken.iter().collect();
    for (step, id) in steps_of("?2")? {
        let was_taken = taken.contains(&step);
        let reversed = earlier.get(&step.reversed()).filter(|_| was_taken);
        if !was_taken || reversed.is_some() {
            tx.run("DELETE FROM steps WHERE id IN (?, ?)", (id, reversed.copied()))?;
        }
    }
    Ok(())
}

/// Every file that the session's file tools wrote.
pub fn written(tx: &Tx, session: SessionId) -> Result<Vec<RelPath>> {
    let sql = "SELECT DISTINCT path FROM steps WHERE session_id = ? AND NOT by_command";
    tx.all(sql, (session,), |row| row.get(0).map(RelPath))
}

/// Gives a fork the steps up to the first one of an attempt that `renamed` does not know.
pub fn copy(tx: &Tx, from: SessionId, to: SessionId, renamed: impl Fn(AttemptId) -> Option<AttemptId>) -> Result<()> {
    let sql = "SELECT id, attempt_id FROM steps WHERE session_id = ? ORDER BY id";
    let rows: Vec<(i64, Option<AttemptId>)> = tx.all(sql, (from,), |row| Ok((row.get(0)?, row.get(1)?)))?;
    let sql = "INSERT INTO steps (session_id, attempt_id, undo, by_command, path, before, after)
               SELECT ?, ?, undo, by_command, path, before, after FROM steps WHERE id = ?";
    for (id, attempt) in rows {
        match attempt.map(&renamed) {
            Some(None) => break,
            attempt => tx.run(sql, (to, attempt.flatten(), id))?,
        };
    }
    Ok(())
}

/// For a session that leaves its folder: what it changed stays behind.
pub fn clear(tx: &Tx, session: SessionId) -> Result<()> {
    tx.run("DELETE FROM steps WHERE session_id = ?", (session,)).map(drop)
}

pub fn open(tx: &Tx, session: SessionId, attempt: AttemptId, folder: &Path, baseline: Baseline) -> Result<Recording> {
    let sql = "INSERT INTO recordings (session_id, attempt_id, folder, baseline) VALUES (?, ?, ?, ?) RETURNING id";
    let id = tx.one(sql, (session, attempt, folder.to_string_lossy(), Json(&baseline)), |row| row.get(0))?;
    Ok(Recording { id, session, attempt, folder: folder.into(), baseline })
}

/// Does nothing if the recording is gone, as when its session was deleted.
pub fn close(tx: &Tx, recording: &Recording, steps: &[Step]) -> Result<()> {
    if tx.run("DELETE FROM recordings WHERE id = ?", (recording.id,))? == 0 {
        return Ok(());
    }
    let author = match recording.baseline {
        Baseline::File { .. } => Author::Edit(recording.attempt),
        Baseline::Folder { .. } => Author::Command(recording.attempt),
    };
    append(tx, recording.session, author, steps)
}

pub fn recordings(tx: &Tx) -> Result<Vec<Recording>> {
    tx.all("SELECT id, session_id, attempt_id, folder, baseline FROM recordings ORDER BY id", (), recording)
}

fn recording(row: &Row) -> rusqlite::Result<Recording> {
    Ok(Recording {
        id: row.get(0)?,
        session: row.get(1)?,
        attempt: row.get(2)?,
        folder: row.get::<_, String>(3)?.into(),
        baseline: row.get::<_, Json<_>>(4)?.0,
    })
}
