//! The `attempts` table: one instruction's way from queued to its end.
//!
//! An attempt ends in two steps. [`stop`] decides its outcome and revokes its authority at once.
//! [`settle`] closes its history, once its worker and tools have let go.

use rusqlite::Row;

use super::queue::Instruction;
use super::{admission, queue, store};
use crate::journal::{Json, Tx, events, words};
use crate::operation;
use crate::protocol::{
    AdmissionId, Attachment, Attempt, AttemptId, AttemptState, Block, Code, Cursor, Error, EventKind, Result,
    SessionId, Stop, ToolCall, ToolOutput,
};

/// A page of attempts ends at this many, or with the one that takes its text past this many bytes.
const PAGE: usize = 200;
const PAGE_BYTES: usize = 1 << 20;

const SELECT: &str = "SELECT id, session_id, request_id, state, text, error, continues, accepted_after, started, ended, open, plan_id FROM attempts";

/// An attempt whose `reply` is still to be read from its span of events.
struct Stored {
    attempt: Attempt,
    started: Option<Cursor>,
    ended: Option<Cursor>,
    open: bool,
}

fn stored(row: &Row) -> rusqlite::Result<Stored> {
    let attempt = Attempt {
        id: row.get(0)?,
        session_id: row.get(1)?,
        request_id: row.get(2)?,
        state: row.get(3)?,
        text: row.get(4)?,
        reply: String::new(),
        error: row.get::<_, Json<_>>(5)?.0,
        continues: row.get(6)?,
        plan: row.get("plan_id")?,
        after: Cursor(row.get(7)?),
    };
    Ok(Stored {
        attempt,
        started: row.get::<_, Option<_>>(8)?.map(Cursor),
        ended: row.get::<_, Option<_>>(9)?.map(Cursor),
        open: row.get(10)?,
    })
}

fn load(tx: &Tx, id: AttemptId) -> Result<Stored> {
    tx.one(&format!("{SELECT} WHERE id = ?"), (id,), stored)
}

fn with_reply(tx: &Tx, Stored { mut attempt, started, ended, open }: Stored) -> Result<Attempt> {
    let Some(started) = started else {
        return Ok(attempt);
    };
    let mut replies = Vec::new();
    for event in events::of_type(tx, attempt.session_id, "reply", started, ended.unwrap_or(events::END))? {
        if let EventKind::Reply { blocks, .. } = event.kind {
            replies.push(Block::text_of(&blocks));
        }
    }
    if open && let Some(streaming) = admission::unanswered(tx, attempt.id)? {
        replies.push(Block::text_of(&admission::partial(tx, streaming)?));
    }
    replies.retain(|text| !text.is_empty());
    attempt.reply = replies.join("\n\n");
    Ok(attempt)
}

pub fn get(tx: &Tx, id: AttemptId) -> Result<Attempt> {
    with_reply(tx, load(tx, id)?)
}

pub fn find(tx: &Tx, typed: &str) -> Result<Attempt> {
    get(tx, tx.find_id("attempts", "attempt", typed)?)
}

pub fn find_in(tx: &Tx, session: SessionId, typed: &str) -> Result<Attempt> {
    let attempt = find(tx, typed)?;
    if attempt.session_id != session {
        let hint = format!("`salaam session inspect {}` shows this session's attempts.", session.short());
        return Err(Error::new(Code::NotFound, format!("The attempt {} belongs to another session", attempt.id), hint));
    }
    Ok(attempt)
}

pub fn list(tx: &Tx, session: SessionId) -> Result<Vec<Attempt>> {
    list_before(tx, session, None)
}

/// One page, oldest first: the latest attempts, or those just ahead of `before`.
pub fn list_before(tx: &Tx, session: SessionId, before: Option<AttemptId>) -> Result<Vec<Attempt>> {
    let sql = format!(
        "{SELECT} WHERE session_id = ? AND rowid < coalesce((SELECT rowid FROM attempts WHERE id = ?), 1 << 62)
        ORDER BY rowid DESC LIMIT {PAGE}"
    );
    let (mut page, mut bytes) = (Vec::new(), 0);
    for row in tx.all(&sql, (session, before), stored)? {
        if bytes < PAGE_BYTES {
            let attempt = with_reply(tx, row)?;
            bytes += attempt.text.len() + attempt.reply.len();
            page.push(attempt);
        }
    }
    page.reverse();
    Ok(page)
}

pub fn state(tx: &Tx, id: AttemptId) -> Result<AttemptState> {
    tx.one("SELECT state FROM attempts WHERE id = ?", (id,), |row| row.get(0))
}

/// The cursor of the event that started it.
pub fn started(tx: &Tx, id: AttemptId) -> Result<Option<Cursor>> {
    Ok(load(tx, id)?.started)
}

/// Gives a fork its own row for an attempt that has ended. An interruption does not block the fork.
pub(super) fn copy(
    tx: &Tx,
    original: AttemptId,
    to: SessionId,
    id: AttemptId,
    span: std::ops::Range<Cursor>,
) -> Result<()> {
    let sql = "INSERT INTO attempts (id, session_id, request_id, state, steer, accepted_after, started, ended, error, attachments, text)
               SELECT ?2, ?3, request_id, state, steer, ?4 - 1, ?4, ?5, error, attachments, text FROM attempts WHERE id = ?1";
    tx.run(sql, (original, id, to, span.start.0, span.end.0))?;
    store::set_latest(tx, to, id)
}

/// Refuses new work for an attempt that has been stopped.
pub fn require_running(tx: &Tx, id: AttemptId) -> Result<()> {
    match state(tx, id)? {
        AttemptState::Running => Ok(()),
        state => Err(Error::new(Code::Cancelled, format!("The attempt is {state}"), "Nothing more runs for it.")),
    }
}

pub fn open(tx: &Tx, session: SessionId) -> Result<Option<AttemptId>> {
    tx.optional("SELECT id FROM attempts WHERE session_id = ? AND open", (session,), |row| row.get(0))
}

pub fn all_open(tx: &Tx) -> Result<Vec<(SessionId, AttemptId)>> {
    tx.all("SELECT session_id, id FROM attempts WHERE open", (), |row| Ok((row.get(0)?, row.get(1)?)))
}

/// The interruption that nobody has continued yet.
pub fn blocking(tx: &Tx, session: SessionId) -> Result<Option<AttemptId>> {
    tx.optional("SELECT id FROM attempts WHERE session_id = ? AND blocks", (session,), |row| row.get(0))
}

pub(super) fn sessions_with_queue(tx: &Tx) -> Result<Vec<SessionId>> {
    tx.all("SELECT DISTINCT session_id FROM attempts WHERE state = 'queued'", (), |row| row.get(0))
}

/// The queued attempt whose turn is next, and whether it steers.
pub(super) fn next(tx: &Tx, session: SessionId) -> Result<Option<(AttemptId, bool)>> {
    let sql = "SELECT id, steer FROM attempts WHERE session_id = ? AND state = 'queued'
               ORDER BY continues IS NULL, NOT steer, rowid LIMIT 1";
    tx.optional(sql, (session,), |row| Ok((row.get(0)?, row.get(1)?)))
}

/// The instruction that joined the queue last, with its text and attachments.
pub fn last_queued(tx: &Tx, session: SessionId) -> Result<Option<(AttemptId, String, Vec<Attachment>)>> {
    let sql = "SELECT id, text, attachments FROM attempts WHERE session_id = ? AND state = 'queued' ORDER BY rowid DESC LIMIT 1";
    tx.optional(sql, (session,), |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, Json<_>>(2)?.0)))
}

/// Makes an attempt a `!command`. It belongs in the commit that accepts the attempt.
pub fn mark_command(tx: &Tx, id: AttemptId) -> Result<()> {
    tx.run("UPDATE attempts SET command = 1 WHERE id = ?", (id,)).map(drop)
}

/// The attempt's text, if it is a `!command`. This alone says that a call has the user's authority.
pub fn command(tx: &Tx, id: AttemptId) -> Result<Option<String>> {
    tx.optional("SELECT text FROM attempts WHERE id = ? AND command", (id,), |row| row.get(0))
}

pub fn command_in(text: &str) -> &str {
    text.strip_prefix('!').unwrap_or(text).trim()
}

/// Puts a `!command` in the history as a call of the shell tool, so that it runs and shows like one.
pub fn call_command(tx: &Tx, session: SessionId, attempt: AttemptId, text: &str) -> Result<()> {
    require_running(tx, attempt)?;
    // The user can stop it, so it gets all the time that the tool allows.
    let arguments = serde_json::json!({"command": command_in(text), "timeout_seconds": u32::MAX});
    let call = ToolCall { id: attempt.to_string(), name: "shell".into(), arguments: arguments.to_string(), seal: None };
    let reply = EventKind::Reply {
        attempt,
        id: AdmissionId::random(),
        blocks: vec![Block::ToolCall(call)],
        stop: Stop::ToolCalls,
    };
    events::append(tx, session, &reply).map(drop)
}

pub(super) fn insert(tx: &Tx, session: SessionId, instruction: &Instruction) -> Result<AttemptId> {
    let id = AttemptId::random();
    let sql =
        "INSERT INTO attempts (id, session_id, request_id, state, steer, continues, accepted_after, attachments, text)
               VALUES (?, ?, ?, 'queued', ?, ?, ?, ?, ?)";
    let Instruction { request_id, text, attachments, continues, steer } = instruction;
    tx.run(sql, (id, session, request_id, steer, continues, events::latest(tx, session)?.0, Json(attachments), text))?;
    if let Some(earlier) = *continues {
        unblock(tx, earlier)?;
        super::checked::continued(tx, session, earlier, id, text)?;
    }
    Ok(id)
}

/// Lets the queue past an interruption.
pub fn unblock(tx: &Tx, id: AttemptId) -> Result<()> {
    tx.run("UPDATE attempts SET blocks = 0 WHERE id = ? AND blocks", (id,)).map(drop)
}

pub(super) fn start(tx: &Tx, session: SessionId, id: AttemptId) -> Result<()> {
    let event = tx.one("SELECT text, attachments, continues FROM attempts WHERE id = ?", (id,), |row| {
        Ok(EventKind::AttemptStarted {
            attempt: id,
            text: row.get(0)?,
            attachments: row.get::<_, Json<_>>(1)?.0,
            continues: row.get(2)?,
        })
    })?;
    let started = store::record(tx, session, &event)?;
    tx.run("UPDATE attempts SET state = 'running', open = 1, started = ? WHERE id = ?", (started.0, id))?;
    store::set_latest(tx, session, id)
}

/// Decides the outcome, unless the attempt has one already.
pub fn stop(tx: &Tx, id: AttemptId, state: AttemptState, error: Option<Error>) -> Result<()> {
    let Stored { attempt, open, .. } = load(tx, id)?;
    if attempt.state.is_final() {
        return Ok(());
    }
    let sql = "UPDATE attempts SET state = ?, blocks = ?, error = ? WHERE id = ?";
    tx.run(sql, (state, state == AttemptState::Interrupted, Json(&error), id))?;
    tx.touch(attempt.session_id);
    super::checked::stopped(tx, attempt.session_id, id, state, error.as_ref())?;
    if open {
        operation::revoke(tx, attempt.session_id)?;
    } else {
        store::record(tx, attempt.session_id, &EventKind::AttemptEnded { attempt: id, state, error })?;
    }
    Ok(())
}

/// Stops an attempt whose worker or service is gone. `cause` begins a sentence.
pub fn interrupt(tx: &Tx, session: SessionId, id: AttemptId, cause: &str) -> Result<()> {
    let hint = format!(
        "Nothing is sent again by itself. Go on with `salaam session continue {} --attempt {} --text TEXT`.",
        session.short(),
        id.short()
    );
    stop(
        tx,
        id,
        AttemptState::Interrupted,
        Some(Error::new(Code::Interrupted, format!("{cause} before the attempt finished"), hint)),
    )
}

/// Closes a stopped attempt's history, keeping what had arrived, and starts the next one.
pub fn settle(tx: &Tx, id: AttemptId) -> Result<()> {
    let Stored { attempt, open: true, .. } = load(tx, id)? else {
        return Ok(());
    };
    let session = attempt.session_id;
    admission::abandon(tx, session, id)?;
    operation::abandon(tx, session)?;
    for call in unanswered_calls(tx, id)? {
        if let Some(output) = operation::account(tx, session, id, &call.id)? {
            answer(tx, session, id, call.id, output)?;
            continue;
        }
        let text = format!("This call has no result, because the attempt ended first ({}).", attempt.state);
        answer(
            tx,
            session,
            id,
            call.id,
            ToolOutput { is_error: true, ..ToolOutput::new(text, attempt.state.to_string()) },
        )?;
    }
    let ended = store::record(
        tx,
        session,
        &EventKind::AttemptEnded { attempt: id, state: attempt.state, error: attempt.error },
    )?;
    tx.run("UPDATE attempts SET open = 0, ended = ? WHERE id = ?", (ended.0, id))?;
    words::catch_up(tx)?;
    super::child::deliver(tx, session)?;
    queue::advance(tx, session)
}

/// Stops and settles, for when nothing of the attempt is still at work.
pub fn finish(tx: &Tx, id: AttemptId, state: AttemptState, error: Option<Error>) -> Result<()> {
    stop(tx, id, state, error)?;
    settle(tx, id)
}

/// An open attempt's tool calls that have no result yet.
pub fn unanswered_calls(tx: &Tx, id: AttemptId) -> Result<Vec<ToolCall>> {
    let sql = "SELECT session_id, started FROM attempts WHERE id = ? AND open";
    let Some((session, started)) = tx.optional(sql, (id,), |row| Ok((row.get(0)?, Cursor(row.get(1)?))))? else {
        return Ok(Vec::new());
    };
    let (replies, since) = match events::last_of_type(tx, session, "reply", started)? {
        None => return Ok(Vec::new()),
        // An external agent goes on talking while its calls run.
        Some(_) if store::get(tx, session)?.route.agent().is_some() => {
            (events::of_type(tx, session, "reply", started, events::END)?, started)
        }
        Some(last) => {
            let since = last.cursor;
            (vec![last], since)
        }
    };
    let mut calls = Vec::new();
    for reply in replies {
        if let EventKind::Reply { blocks, .. } = &reply.kind {
            calls.extend(Block::calls_of(blocks).cloned());
        }
    }
    for event in events::of_type(tx, session, "tool_result", since, events::END)? {
        calls.retain(|call| !matches!(&event.kind, EventKind::ToolResult { call_id, .. } if *call_id == call.id));
    }
    Ok(calls)
}

pub fn answer(tx: &Tx, session: SessionId, attempt: AttemptId, call_id: String, output: ToolOutput) -> Result<()> {
    events::append(tx, session, &EventKind::ToolResult { attempt, call_id, output }).map(drop)
}
