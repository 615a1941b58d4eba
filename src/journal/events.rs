//! The `events` table: each session's history, append-only.

use rusqlite::Row;

use super::{Json, Time, Tx};
use crate::protocol::{Cursor, Event, EventKind, Page, Result, SessionId};

/// A page stops short of this many bytes, unless its first event alone is larger.
pub const PAGE_BYTES: usize = 512 << 10;
/// What the cursor and the time add to an event's stored body.
const ENVELOPE_BYTES: usize = 80;
pub const END: Cursor = Cursor(i64::MAX);
const BACKWARDS: &str = "SELECT cursor, at, body FROM events WHERE session_id = ? AND cursor < ? ORDER BY cursor DESC";

pub fn append(tx: &Tx, session: SessionId, kind: &EventKind) -> Result<Cursor> {
    append_at(tx, session, tx.now, kind)
}

pub fn append_at(tx: &Tx, session: SessionId, at: jiff::Timestamp, kind: &EventKind) -> Result<Cursor> {
    tx.touch(session);
    let sql = "INSERT INTO events (session_id, at, type, body) VALUES (?, ?, ?, ?) RETURNING cursor";
    tx.one(sql, (session, Time(at), <&str>::from(kind), Json(kind)), |row| row.get(0).map(Cursor))
}

/// The latest cursor of any session.
pub fn newest(tx: &Tx) -> Result<Cursor> {
    tx.one("SELECT coalesce(max(cursor), 0) FROM events", (), |row| row.get(0).map(Cursor))
}

/// The sessions in which work has ended or begun to wait since a cursor. A fork's copied history does not count.
pub fn sessions_with_news(tx: &Tx, after: Cursor) -> Result<Vec<SessionId>> {
    let sql = "SELECT DISTINCT session_id FROM events NOT INDEXED CROSS JOIN sessions ON id = session_id
               WHERE cursor > ? AND type IN ('attempt_ended', 'approval_requested') AND at >= created_at";
    tx.all(sql, (after.0,), |row| row.get(0))
}

pub fn latest(tx: &Tx, session: SessionId) -> Result<Cursor> {
    tx.one("SELECT coalesce(max(cursor), 0) FROM events WHERE session_id = ?", (session,), |row| row.get(0).map(Cursor))
}

/// The cursors of a session's first event and its latest.
pub fn span(tx: &Tx, session: SessionId) -> Result<(Cursor, Cursor)> {
    let sql = "SELECT coalesce(min(cursor), 0) FROM events WHERE session_id = ?";
    Ok((tx.one(sql, (session,), |row| row.get(0).map(Cursor))?, latest(tx, session)?))
}

pub fn after(tx: &Tx, session: SessionId, cursor: Cursor, limit: u32) -> Result<Page> {
    let sql = "SELECT cursor, at, body FROM events WHERE session_id = ? AND cursor > ? ORDER BY cursor";
    page(tx, sql, session, cursor, limit)
}

pub fn before(tx: &Tx, session: SessionId, cursor: Cursor, limit: u32) -> Result<Page> {
    let mut page = page(tx, BACKWARDS, session, cursor, limit)?;
    page.events.reverse();
    Ok(page)
}

fn page(tx: &Tx, sql: &str, session: SessionId, from: Cursor, limit: u32) -> Result<Page> {
    let (mut page, mut bytes) = (Page::default(), 0);
    tx.each(sql, (session, from.0), |row| {
        bytes += row.get_ref(2)?.as_bytes()?.len() + ENVELOPE_BYTES;
        page.more = !page.events.is_empty() && (page.events.len() >= limit as usize || bytes > PAGE_BYTES);
        if !page.more {
            page.events.push(event(row)?);
        }
        Ok(!page.more)
    })?;
    Ok(page)
}

/// The events whose `type` is `kind`, after one cursor and up to another.
pub fn of_type(tx: &Tx, session: SessionId, kind: &str, after: Cursor, until: Cursor) -> Result<Vec<Event>> {
    let sql = "SELECT cursor, at, body FROM events
               WHERE session_id = ? AND cursor > ? AND cursor <= ? AND type = ? ORDER BY cursor";
    tx.all(sql, (session, after.0, until.0, kind), event)
}

/// The latest event whose `type` is `kind`, if it is after `after`.
pub fn last_of_type(tx: &Tx, session: SessionId, kind: &str, after: Cursor) -> Result<Option<Event>> {
    let sql = "SELECT cursor, at, body FROM events
               WHERE session_id = ? AND cursor > ? AND type = ? ORDER BY cursor DESC LIMIT 1";
    tx.optional(sql, (session, after.0, kind), event)
}

pub fn last_compaction(tx: &Tx, session: SessionId) -> Result<Option<Cursor>> {
    let sql = "SELECT cursor FROM events INDEXED BY events_compacted WHERE session_id = ? AND type = 'compacted' ORDER BY cursor DESC LIMIT 1";
    tx.optional(sql, (session,), |row| row.get(0).map(Cursor))
}

/// Visits the events before a cursor, newest first, for as long as `visit` returns true.
pub fn each_back(tx: &Tx, session: SessionId, before: Cursor, mut visit: impl FnMut(Event) -> bool) -> Result<()> {
    tx.each(BACKWARDS, (session, before.0), |row| Ok(visit(event(row)?)))
}

/// [`each_back`] with the JSON unparsed, for a search that passes over most of it.
pub fn each_body_back(
    tx: &Tx,
    session: SessionId,
    before: Cursor,
    mut visit: impl FnMut(Cursor, &str) -> bool,
) -> Result<()> {
    tx.each(BACKWARDS, (session, before.0), |row| Ok(visit(Cursor(row.get(0)?), row.get_ref(2)?.as_str()?)))
}

fn event(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event { cursor: Cursor(row.get(0)?), at: row.get::<_, Time>(1)?.0, kind: row.get::<_, Json<_>>(2)?.0 })
}
