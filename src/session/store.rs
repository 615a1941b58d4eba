//! The `sessions` table. A session's state is derived from its attempts and never stored.

use std::path::{Path, PathBuf};

use rusqlite::Row;

use crate::journal::{Json, Time, Tx, commands, events, only};
use crate::operation;
use crate::protocol::{
    Access, ApprovalState, Code, Cursor, Error, EventKind, Latest, ListSessions, Result, Route, Session, SessionId,
    SessionState, states,
};

const MAX_NAME: usize = 200;
const DERIVED_NAME: usize = 48;

states! {
    /// Why queued work is held.
    Hold { Cancel, Restart }
}

const SELECT: &str = "
    SELECT s.id, s.name, s.cwd, s.access, s.route, s.revision, s.created_at, s.updated_at, s.cost_usd, s.context_tokens,
        (SELECT max(cursor) FROM events WHERE session_id = s.id),
        (SELECT count(*) FROM attempts WHERE session_id = s.id AND state = 'queued'),
        s.archived,
        latest.id, latest.state, latest.error,
        (SELECT count(*) FROM operations WHERE session_id = s.id AND state = 'outcome_unknown'),
        s.unpriced, s.parent_id, s.context_window,
        p.id, p.state, p.state = 'running' AND p.checking, p.resumable, p.schedule_id IS NOT NULL,
        EXISTS (SELECT 1 FROM approvals WHERE session_id = s.id AND state = 'pending'), latest.open IS TRUE,
        EXISTS (SELECT 1 FROM attempts WHERE session_id = s.id AND blocks),
        (SELECT origin || substr(s.cwd, length(path) + 1) FROM worktrees
            WHERE path <= s.cwd AND instr(s.cwd || '/', path || '/') = 1)
    FROM sessions s LEFT JOIN attempts latest ON latest.id = s.latest_attempt
        LEFT JOIN plans p ON p.id = latest.plan_id AND p.session_id = s.id";

const UNSETTLED: &str = "
    UNION SELECT rowid FROM sessions WHERE id IN (
        SELECT session_id FROM attempts WHERE open
        UNION SELECT session_id FROM attempts WHERE blocks
        UNION SELECT session_id FROM attempts WHERE state = 'queued'
        UNION SELECT session_id FROM operations WHERE state = 'outcome_unknown')";

fn session(row: &Row) -> rusqlite::Result<Session> {
    let latest = match row.get(13)? {
        Some(id) => Some(Latest { id, state: row.get(14)?, error: row.get::<_, Json<_>>(15)?.0 }),
        None => None,
    };
    let plan = match row.get(20)? {
        Some(id) => Some(crate::protocol::PlanMark {
            id,
            state: row.get(21)?,
            checking: row.get(22)?,
            resumable: row.get(23)?,
            scheduled: row.get(24)?,
        }),
        None => None,
    };
    let (queued, unknown_operations) = (row.get(11)?, row.get(16)?);
    let (archived, waits, runs, interrupted) = (row.get(12)?, row.get(25)?, row.get(26)?, row.get(27)?);
    let state = match (archived, waits, runs) {
        (true, _, _) => SessionState::Archived,
        (_, true, _) => SessionState::Waiting,
        (_, _, true) => SessionState::Running,
        _ if unknown_operations > 0 || interrupted => SessionState::Blocked,
        _ if queued > 0 => SessionState::Paused,
        _ => SessionState::Ready,
    };
    Ok(Session {
        plan,
        id: row.get(0)?,
        name: row.get(1)?,
        cwd: row.get::<_, String>(2)?.into(),
        checkout: row.get::<_, Option<String>>(28)?.map(PathBuf::from),
        access: row.get(3)?,
        route: row.get::<_, Json<_>>(4)?.0,
        revision: row.get::<_, i64>(5)? as u64,
        created_at: row.get::<_, Time>(6)?.0,
        updated_at: row.get::<_, Time>(7)?.0,
        cost_usd: row.get(8)?,
        unpriced: row.get(17)?,
        context_tokens: row.get::<_, i64>(9)? as u64,
        cursor: Cursor(row.get(10)?),
        queued,
        unknown_operations,
        state,
        latest,
        worker: None,
        controller: None,
        parent: row.get(18)?,
        context_window: row.get::<_, Option<i64>>(19)?.map(i64::unsigned_abs),
        attempts: None,
    })
}

pub fn optional(tx: &Tx, id: SessionId) -> Result<Option<Session>> {
    tx.optional(&format!("{SELECT} WHERE s.id = ?"), (id,), session)
}

pub fn get(tx: &Tx, id: SessionId) -> Result<Session> {
    optional(tx, id)?.ok_or_else(|| {
        Error::new(Code::NotFound, format!("There is no session {id}"), "`salaam session list` shows the sessions.")
    })
}

/// By whole ID, else by name, else by a prefix of the ID.
pub fn find(tx: &Tx, typed: &str) -> Result<Session> {
    if let Ok(id) = typed.parse() {
        return get(tx, id);
    }
    let named = tx.all(
        "SELECT id FROM sessions WHERE name = ?1 AND ?1 != '' AND parent_id IS NULL LIMIT 4",
        (typed,),
        |row| row.get(0),
    )?;
    get(tx, if named.is_empty() { tx.find_id("sessions", "session", typed)? } else { only(named, "session", typed)? })
}

pub fn list(tx: &Tx, filter: &ListSessions) -> Result<Vec<Session>> {
    let folder = if filter.cwd.is_some() { "cwd = ?1" } else { "?1 IS NULL" };
    let wanted = format!("{folder} AND (?2 OR NOT archived) AND (?4 OR parent_id IS NULL)");
    let chosen = if filter.limit.is_none() && !filter.unsettled {
        format!("{wanted} LIMIT ?3")
    } else {
        // The latest are picked first, so that no other is described.
        let latest = format!("SELECT rowid FROM sessions WHERE {wanted} ORDER BY updated_at DESC LIMIT ?3");
        format!("s.rowid IN (SELECT * FROM ({latest}) {})", if filter.unsettled { UNSETTLED } else { "" })
    };
    let params = (
        filter.cwd.as_deref().map(Path::to_string_lossy),
        filter.archived,
        filter.limit.map_or(-1, i64::from),
        filter.children,
    );
    let mut sessions = tx.all(&format!("{SELECT} WHERE {chosen}"), params, session)?;
    sessions.sort_by_cached_key(|session| std::cmp::Reverse((session.updated_at, session.cursor)));
    Ok(sessions)
}

/// Visits the name and folder of each session but children, newest first.
pub fn each_name(tx: &Tx, mut visit: impl FnMut(SessionId, &str, &str)) -> Result<()> {
    let sql = "SELECT id, name, cwd FROM sessions WHERE parent_id IS NULL ORDER BY rowid DESC";
    tx.each(sql, (), |row| {
        visit(row.get(0)?, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?);
        Ok(true)
    })
}

/// Whether any session works in this folder or below it.
pub fn any_inside(tx: &Tx, folder: &Path) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM sessions WHERE instr(cwd || '/', ? || '/') = 1)";
    tx.one(sql, (folder.to_string_lossy(),), |row| row.get(0))
}

/// A session that is not stored yet.
pub fn draft(
    id: SessionId,
    name: &str,
    cwd: PathBuf,
    access: Access,
    route: Route,
    now: jiff::Timestamp,
) -> Result<Session> {
    Ok(Session {
        id,
        name: tidy_name(name)?,
        cwd,
        checkout: None,
        access,
        route,
        state: SessionState::Ready,
        revision: 1,
        worker: None,
        controller: None,
        created_at: now,
        updated_at: now,
        cursor: Cursor::default(),
        latest: None,
        plan: None,
        queued: 0,
        unknown_operations: 0,
        cost_usd: 0.0,
        unpriced: 0,
        context_tokens: 0,
        parent: None,
        context_window: None,
        attempts: None,
    })
}

pub fn create(tx: &Tx, draft: &Session) -> Result<Session> {
    let sql = "INSERT INTO sessions (id, name, cwd, access, route, created_at, updated_at, parent_id, context_window)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7, ?8)";
    tx.run(
        sql,
        (
            draft.id,
            &draft.name,
            draft.cwd.to_string_lossy(),
            draft.access,
            Json(&draft.route),
            Time(tx.now),
            draft.parent,
            draft.context_window.map(|tokens| tokens as i64),
        ),
    )?;
    events::append(tx, draft.id, &EventKind::SessionCreated { name: draft.name.clone() })?;
    get(tx, draft.id)
}

/// Appends an event that changes the session, and moves it to its next revision.
pub fn record(tx: &Tx, id: SessionId, event: &EventKind) -> Result<Cursor> {
    tx.run("UPDATE sessions SET revision = revision + 1, updated_at = ? WHERE id = ?", (Time(tx.now), id))?;
    events::append(tx, id, event)
}

fn tidy_name(name: &str) -> Result<String> {
    if name.chars().count() > MAX_NAME {
        return Err(Error::new(
            Code::TooLarge,
            format!("A session's name has at most {MAX_NAME} characters"),
            "Choose a shorter one.",
        ));
    }
    let words: Vec<_> =
        name.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    Ok(words.join(" "))
}

/// The start of an instruction's first line, cut between words where it can be.
pub fn name_from(instruction: &str) -> String {
    let mut line = instruction.trim().lines().next().unwrap_or_default();
    // The words after an image's label say more than the label does.
    while let Some((_, words)) = (line.strip_prefix("[Image ")).and_then(|rest| rest.split_once("] ")) {
        line = words.trim_start();
    }
    match line.char_indices().nth(DERIVED_NAME) {
        Some((end, _)) => line[..end].rsplit_once(' ').map_or(&line[..end], |(words, _)| words).to_owned(),
        None => line.to_owned(),
    }
}

pub fn rename(tx: &Tx, id: SessionId, name: &str) -> Result<()> {
    let name = tidy_name(name)?;
    tx.run("UPDATE sessions SET name = ? WHERE id = ?", (&name, id))?;
    record(tx, id, &EventKind::SessionRenamed { name }).map(drop)
}

pub fn set_access(tx: &Tx, id: SessionId, access: Access) -> Result<()> {
    if access < get(tx, id)?.access {
        operation::withdraw(tx, id, ApprovalState::Invalidated)?;
    }
    tx.run("UPDATE sessions SET access = ? WHERE id = ?", (access, id))?;
    record(tx, id, &EventKind::AccessChanged { access }).map(drop)
}

pub fn set_folder(tx: &Tx, session: &Session, cwd: &Path) -> Result<()> {
    require_idle(session, "moved")?;
    tx.run("UPDATE sessions SET cwd = ? WHERE id = ?", (cwd.to_string_lossy(), session.id))?;
    record(tx, session.id, &EventKind::Notice { text: format!("The folder is now {}", cwd.display()) }).map(drop)
}

pub fn set_archived(tx: &Tx, session: &Session, archived: bool) -> Result<()> {
    if archived {
        require_idle(session, "archived")?;
    }
    tx.run("UPDATE sessions SET archived = ? WHERE id = ?", (archived, session.id))?;
    record(tx, session.id, &EventKind::SessionArchived { archived }).map(drop)
}

pub fn delete(tx: &Tx, session: &Session) -> Result<()> {
    require_parent(session)?;
    require_idle(session, "deleted")?;
    for child in super::child::list(tx, session.id)? {
        require_idle(&get(tx, child.id)?, "deleted")?;
        tx.touch(child.id);
        commands::redact(tx, child.id)?;
    }
    tx.touch(session.id);
    tx.run("DELETE FROM sessions WHERE id = ?", (session.id,))?;
    commands::redact(tx, session.id)
}

pub fn require_parent(session: &Session) -> Result<()> {
    let Some(parent) = session.parent else {
        return Ok(());
    };
    let hint = format!("A child does one task for its parent. Use the session {} instead.", parent.short());
    Err(Error::new(Code::InvalidState, "This session is a child", hint))
}

pub fn set_context_window(tx: &Tx, id: SessionId, window: Option<u64>) -> Result<()> {
    let sql = "UPDATE sessions SET context_window = ?1 WHERE id = ?2 AND context_window IS NOT ?1";
    tx.run(sql, (window.map(|tokens| tokens as i64), id)).map(drop)
}

/// `done` completes "cannot be …".
pub fn require_idle(session: &Session, done: &str) -> Result<()> {
    if matches!(session.state, SessionState::Running | SessionState::Waiting) {
        let hint = format!("Wait for it, or stop it with `salaam session cancel {}`.", session.id.short());
        return Err(Error::new(Code::InvalidState, format!("The session is working, so it cannot be {done}"), hint));
    }
    Ok(())
}

pub(super) fn hold(tx: &Tx, id: SessionId) -> Result<Option<Hold>> {
    tx.one("SELECT hold FROM sessions WHERE id = ?", (id,), |row| row.get(0))
}

pub(super) fn set_hold(tx: &Tx, id: SessionId, hold: Option<Hold>) -> Result<()> {
    tx.run("UPDATE sessions SET hold = ?1 WHERE id = ?2 AND hold IS NOT ?1", (hold, id)).map(drop)
}

pub(super) fn set_latest(tx: &Tx, id: SessionId, attempt: crate::protocol::AttemptId) -> Result<()> {
    tx.run("UPDATE sessions SET latest_attempt = ? WHERE id = ?", (attempt, id)).map(drop)
}

pub fn add_usage(tx: &Tx, id: SessionId, cost_usd: Option<f64>, context_tokens: Option<u64>) -> Result<()> {
    let sql = "UPDATE sessions SET cost_usd = cost_usd + coalesce(?1, 0), unpriced = unpriced + (?1 IS NULL),
               context_tokens = coalesce(?2, context_tokens) WHERE id = ?3 RETURNING parent_id";
    match tx.one(sql, (cost_usd, context_tokens.map(|tokens| tokens as i64), id), |row| row.get(0))? {
        Some(parent) => add_usage(tx, parent, cost_usd, None).map(|()| tx.touch(parent)),
        None => Ok(()),
    }
}
