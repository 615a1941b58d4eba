//! The `compactions` table. A compaction is a function of the journal, so after a crash it is simply finished.

use super::{context, store, task};
use crate::journal::{Tx, events};
use crate::protocol::{Block, Compaction, CompactionId, CompactionState, EventKind, Result, SessionId, ToolOutput};

/// The most that the kept turn's replies and output may take; a small window gives them a quarter of itself.
const KEPT_TOKENS: u64 = 16_000;
const LEFT_OUT: &str = "[Left out by a compaction. salaam_history has it.]";

pub fn get(tx: &Tx, id: CompactionId) -> Result<Compaction> {
    let sql =
        "SELECT session_id, state, task_version, tokens_before, tokens_after, outcome FROM compactions WHERE id = ?";
    tx.one(sql, (id,), |row| {
        let count = |index| row.get::<_, Option<i64>>(index).map(|tokens| tokens.map(i64::unsigned_abs));
        Ok(Compaction {
            id,
            session_id: row.get(0)?,
            state: row.get(1)?,
            task_version: row.get(2)?,
            tokens_before: count(3)?,
            tokens_after: count(4)?,
            outcome: row.get(5)?,
            cost_usd: 0.0,
        })
    })
}

pub fn start(tx: &Tx, session: SessionId, window: Option<u64>) -> Result<Compaction> {
    finish(tx, session)?;
    let id = CompactionId::random();
    let sql =
        "INSERT INTO compactions (id, session_id, state, task_version, context_window) VALUES (?, ?, 'running', ?, ?)";
    tx.run(sql, (id, session, task::get(tx, session)?.version, window.map(|tokens| tokens as i64)))?;
    get(tx, id)
}

/// Ends every compaction that a crash left running.
pub fn recover(tx: &Tx) -> Result<()> {
    let sessions = tx.all("SELECT session_id FROM compactions WHERE state = 'running'", (), |row| row.get(0))?;
    sessions.into_iter().try_for_each(|session| finish(tx, session))
}

/// Ends the session's running compaction, if it has one.
pub fn finish(tx: &Tx, session: SessionId) -> Result<()> {
    let sql = "SELECT id, context_window FROM compactions WHERE session_id = ? AND state = 'running'";
    let Some((id, window)) = tx.optional(sql, (session,), |row| Ok((row.get(0)?, row.get::<_, Option<i64>>(1)?)))?
    else {
        return Ok(());
    };
    let room = window.map_or(KEPT_TOKENS, |window| KEPT_TOKENS.min(window.unsigned_abs() / 4));
    let (state, sizes, outcome) = match tx.atomically(|| compact(tx, session, id, room)) {
        Ok((before, after, outcome)) => (CompactionState::Completed, Some((before as i64, after as i64)), outcome),
        Err(error) => (CompactionState::Failed, None, error.message),
    };
    let (before, after) = sizes.unzip();
    tx.touch(session);
    let sql = "UPDATE compactions SET state = ?, tokens_before = ?, tokens_after = ?, outcome = ? WHERE id = ?";
    tx.run(sql, (state, before, after, outcome, id)).map(drop)
}

fn compact(tx: &Tx, session: SessionId, id: CompactionId, room: u64) -> Result<(u64, u64, String)> {
    let (turn, dropped_earlier) = latest_turn(tx, session)?;
    let whole = context::weigh(&turn);
    let kept = shorten(turn, room);
    let after = context::weigh(&kept);
    let (before, outcome) = if dropped_earlier || after < whole {
        let before = context::next_request(tx, &store::get(tx, session)?, 0)?.max(whole);
        (before, "Compacted to the facts and the latest turn. Older entries stay searchable.".to_owned())
    } else {
        (after, "Compaction gained no room: only the facts and the latest turn are left. Retract facts, or send a shorter instruction.".to_owned())
    };
    store::record(tx, session, &EventKind::Compacted { id, outcome: outcome.clone(), kept })?;
    store::add_usage(tx, session, Some(0.0), Some(after))?;
    crate::operation::seen::forget(tx, session)?;
    Ok((before, after, outcome))
}

/// The conversation from the latest instruction that continues no other, and whether anything comes before that.
fn latest_turn(tx: &Tx, session: SessionId) -> Result<(Vec<EventKind>, bool)> {
    let (mut backwards, mut whole, mut earlier) = (Vec::new(), false, false);
    events::each_back(tx, session, events::END, |event| {
        let (kinds, more) = match event.kind {
            EventKind::Compacted { kept, .. } => (kept, false),
            kind @ (EventKind::AttemptStarted { .. }
            | EventKind::Reply { .. }
            | EventKind::ToolResult { .. }
            // Without these the kept turn would mislead: an edit since undone, an outcome since settled.
            | EventKind::WorkspaceChanged { .. }
            | EventKind::OperationChanged { .. }) => (vec![kind], true),
            _ => return true,
        };
        for kind in kinds.into_iter().rev() {
            earlier |= whole;
            if !whole {
                whole = matches!(kind, EventKind::AttemptStarted { continues: None, .. });
                backwards.push(kind);
            }
        }
        more && !earlier
    })?;
    backwards.reverse();
    Ok((backwards, earlier))
}

/// Keeps every instruction word for word, and as many of the latest replies as fit in `room` tokens.
fn shorten(turn: Vec<EventKind>, mut room: u64) -> Vec<EventKind> {
    let (mut backwards, mut results) = (Vec::new(), Vec::new());
    let mut is_latest = true;
    for mut event in turn.into_iter().rev() {
        match &mut event {
            EventKind::ToolResult { .. } => results.push(event),
            EventKind::Reply { blocks, .. } => {
                // Reasoning is bound to the history before it, which has just changed.
                blocks.retain(|block| !matches!(block, Block::Reasoning { .. }));
                let mut step = std::mem::take(&mut results);
                step.push(event);
                // The model has yet to read the latest output, so that alone may stay.
                if !std::mem::take(&mut is_latest) || context::weigh(&step) > room {
                    step.iter_mut().for_each(leave_out);
                }
                match room.checked_sub(context::weigh(&step)) {
                    Some(left) => {
                        room = left;
                        backwards.extend(step);
                    }
                    None => room = 0,
                }
            }
            _ => backwards.push(event),
        }
    }
    backwards.reverse();
    // With the replies between them gone, a continuation may only repeat the one before it.
    backwards.dedup_by(|next, previous| match (next, previous) {
        (
            EventKind::AttemptStarted { text, attachments, continues: Some(_), .. },
            EventKind::AttemptStarted { text: said, .. },
        ) => text == said && attachments.is_empty(),
        _ => false,
    });
    backwards
}

fn leave_out(event: &mut EventKind) {
    if let EventKind::ToolResult { output, .. } = event
        && (output.text.len() > 4 * LEFT_OUT.len() || !output.images.is_empty())
    {
        *output = ToolOutput { is_error: output.is_error, ..ToolOutput::new(LEFT_OUT, "") };
    }
}
