//! Copies a session's history into a new one. The queue, approvals and usage stay with the original.

use std::collections::HashMap;

use super::{attempt, store};
use crate::journal::{Tx, events, words};
use crate::protocol::{AttemptId, Cursor, EventKind, Result, Session, SessionId};
use crate::workspace::ledger;

/// Copies every event ahead of the attempt `before`, or else ahead of the attempt that is still open.
pub fn copy(tx: &Tx, from: &Session, to: SessionId, before: Option<AttemptId>) -> Result<()> {
    let end = match before.map_or_else(|| attempt::open(tx, from.id), |before| Ok(Some(before)))? {
        Some(first_left_out) => attempt::started(tx, first_left_out)?,
        None => None,
    };
    let mut fork = Fork { tx, to, attempts: HashMap::new(), started: Cursor::default() };
    let mut cursor = Cursor::default();
    loop {
        let page = events::after(tx, from.id, cursor, u32::MAX)?;
        for event in page.events {
            cursor = event.cursor;
            if end.is_none_or(|end| cursor < end) {
                fork.take(event.at, event.kind)?;
            }
        }
        if !page.more || end.is_some_and(|end| cursor >= end) {
            break;
        }
    }
    ledger::copy(tx, from.id, to, |attempt| fork.attempts.get(&attempt).copied())?;
    super::task::copy(tx, from.id, to)?;
    words::catch_up(tx)?;
    let text = format!("Forked from {} ({})", from.name, from.id.short());
    store::record(tx, to, &EventKind::Notice { text }).map(drop)
}

struct Fork<'a> {
    tx: &'a Tx<'a>,
    to: SessionId,
    /// The copy of each attempt: an ID belongs to one session.
    attempts: HashMap<AttemptId, AttemptId>,
    started: Cursor,
}

impl Fork<'_> {
    fn take(&mut self, at: jiff::Timestamp, mut kind: EventKind) -> Result<()> {
        // A `!command` is known by having its attempt's ID.
        let rename = |call: &mut String| {
            if let Some(copy) = call.parse().ok().and_then(|id| self.attempts.get(&id)) {
                *call = copy.to_string();
            }
        };
        match &mut kind {
            EventKind::Reply { blocks, .. } => {
                if let [crate::protocol::Block::ToolCall(call)] = &mut blocks[..] {
                    rename(&mut call.id)
                }
            }
            EventKind::ToolResult { call_id, .. } => rename(call_id),
            _ => {}
        }
        let original = match &mut kind {
            EventKind::AttemptStarted { attempt, continues, .. } => {
                *continues = continues.and_then(|earlier| self.attempts.get(&earlier).copied());
                self.attempts.insert(*attempt, AttemptId::random());
                Some(attempt)
            }
            EventKind::Reply { attempt, .. }
            | EventKind::ToolResult { attempt, .. }
            | EventKind::AttemptEnded { attempt, .. } => Some(attempt),
            EventKind::SessionCreated { .. }
            | EventKind::SessionRenamed { .. }
            | EventKind::SessionArchived { .. }
            | EventKind::AccessChanged { .. }
            | EventKind::ChildChanged { .. }
            | EventKind::AttemptQueued { .. }
            | EventKind::ApprovalRequested { .. }
            | EventKind::ApprovalEnded { .. } => return Ok(()),
            _ => None,
        };
        let original = match original {
            Some(attempt) => match self.attempts.get(attempt) {
                Some(&copy) => Some(std::mem::replace(attempt, copy)),
                // Cancelled while it was queued.
                None => return Ok(()),
            },
            None => None,
        };
        let cursor = events::append_at(self.tx, self.to, at, &kind)?;
        match (kind, original) {
            (EventKind::AttemptStarted { .. }, _) => self.started = cursor,
            (EventKind::AttemptEnded { attempt, .. }, Some(original)) => {
                attempt::copy(self.tx, original, self.to, attempt, self.started..cursor)?;
            }
            _ => {}
        }
        Ok(())
    }
}
