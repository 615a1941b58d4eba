//! The `approvals` table: a question about one operation, answerable once.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Row;

use super::policy::Question;
use super::store::{self, Step};
use super::{require_reviewed, rule, statement};
use crate::journal::{Json, Time, Tx, events};
use crate::protocol::{
    Approval, ApprovalId, ApprovalState, Code, Decide, Digest, Error, EventKind, Operation, OperationId, Result,
    RuleScope, Session, SessionId, Verdict,
};

const SELECT: &str =
    "SELECT a.id, a.operation_id, a.session_id, o.attempt_id, a.state, o.digest, a.revision, a.expires_at,
                          o.tool, o.arguments, o.action, o.summary, a.reason, a.offer, a.message
                      FROM approvals a JOIN operations o ON o.id = a.operation_id";

fn approval(row: &Row) -> rusqlite::Result<Approval> {
    Ok(Approval {
        id: row.get(0)?,
        operation_id: row.get(1)?,
        session_id: row.get(2)?,
        attempt_id: row.get(3)?,
        state: row.get(4)?,
        digest: Digest(row.get(5)?),
        revision: row.get::<_, u32>(6)?.into(),
        expires_at: row.get::<_, Time>(7)?.0,
        tool: row.get(8)?,
        arguments: row.get::<_, Json<_>>(9)?.0,
        action: row.get::<_, Json<_>>(10)?.0,
        summary: row.get(11)?,
        reason: row.get(12)?,
        offer: row.get::<_, Json<_>>(13)?.0,
        message: row.get(14)?,
    })
}

pub fn find(tx: &Tx, typed: &str) -> Result<Approval> {
    let id: ApprovalId = tx.find_id("approvals", "approval", typed)?;
    tx.one(&format!("{SELECT} WHERE a.id = ?"), (id,), approval)
}

pub fn of(tx: &Tx, operation: OperationId) -> Result<Approval> {
    tx.one(&format!("{SELECT} WHERE a.operation_id = ?"), (operation,), approval)
}

/// `None` for an operation that never asked.
pub fn state(tx: &Tx, operation: OperationId) -> Result<Option<ApprovalState>> {
    tx.optional("SELECT state FROM approvals WHERE operation_id = ?", (operation,), |row| row.get(0))
}

pub fn pending(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Approval>> {
    let chosen = "SELECT rowid FROM approvals WHERE state = 'pending' AND (?1 IS NULL OR session_id = ?1)";
    tx.all(&format!("{SELECT} WHERE a.rowid IN ({chosen}) ORDER BY a.rowid"), (session,), approval)
}

/// The pending ones, then the first that expired in each session that has done nothing since.
pub fn pending_or_renewable(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Approval>> {
    let chosen = "SELECT min(a.rowid) FROM approvals a
                  JOIN operations o ON o.id = a.operation_id JOIN sessions s ON s.id = a.session_id
                  WHERE a.state = 'expired' AND o.attempt_id = s.latest_attempt AND NOT s.archived AND (?1 IS NULL OR s.id = ?1)
                  GROUP BY a.session_id";
    let expired = tx.all(&format!("{SELECT} WHERE a.rowid IN ({chosen}) ORDER BY a.rowid"), (session,), approval)?;
    Ok([pending(tx, session)?, expired].concat())
}

pub fn latest(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Approval>> {
    let chosen = "SELECT rowid FROM approvals WHERE ?1 IS NULL OR session_id = ?1 ORDER BY rowid DESC LIMIT 1000";
    tx.all(&format!("{SELECT} WHERE a.rowid IN ({chosen}) ORDER BY a.rowid"), (session,), approval)
}

pub(super) fn request(tx: &Tx, operation: &Operation, question: Question, timeout: Duration) -> Result<()> {
    let (id, expires_at) = (ApprovalId::random(), tx.now.checked_add(timeout).unwrap_or(Timestamp::MAX));
    let sql = "INSERT INTO approvals (id, operation_id, session_id, state, expires_at, reason, offer) VALUES (?, ?, ?, 'pending', ?, ?, ?)";
    tx.run(sql, (id, operation.id, operation.session_id, Time(expires_at), question.reason, Json(question.offer)))?;
    let event = EventKind::ApprovalRequested {
        approval: id,
        call_id: operation.call_id.clone(),
        summary: operation.summary.clone(),
    };
    events::append(tx, operation.session_id, &event).map(drop)
}

pub(super) fn end(tx: &Tx, approval: &Approval, state: ApprovalState, message: Option<String>) -> Result<()> {
    tx.run(
        "UPDATE approvals SET state = ?, message = ?, revision = revision + 1 WHERE id = ?",
        (state, message, approval.id),
    )?;
    let operation = store::get(tx, approval.operation_id)?;
    if state != ApprovalState::Approved {
        store::advance(tx, &operation, Step::Cancel)?;
    }
    events::append(
        tx,
        approval.session_id,
        &EventKind::ApprovalEnded { approval: approval.id, call_id: operation.call_id, state },
    )
    .map(drop)
}

pub(super) fn end_pending(tx: &Tx, session: SessionId, state: ApprovalState) -> Result<()> {
    pending(tx, Some(session))?.iter().try_for_each(|approval| end(tx, approval, state, None))
}

pub fn expired(session: SessionId) -> Error {
    let hint =
        format!("Nothing was done. Ask again, with no model request: `salaam approvals renew {}`.", session.short());
    Error::new(Code::ApprovalExpired, "The approval expired", hint)
}

pub fn decide(tx: &Tx, session: &Session, approval: &Approval, decision: Decide) -> Result<Approval> {
    match approval.state {
        ApprovalState::Pending if tx.now < approval.expires_at => {}
        ApprovalState::Pending | ApprovalState::Expired => return Err(expired(session.id)),
        state => {
            return Err(Error::new(
                Code::InvalidState,
                format!("The approval is {state} already"),
                "`salaam approvals list` shows those that wait.",
            ));
        }
    }
    let inspect = format!("Review it with `salaam approvals inspect {}`.", approval.id.short());
    require_reviewed(
        "approval",
        (&approval.digest, approval.revision),
        (&decision.digest, decision.revision),
        inspect,
    )?;
    if let Some(scope) = decision.save {
        if approval.offer.is_empty() {
            return Err(Error::new(
                Code::InvalidInput,
                "No rule can cover this operation",
                "Decide it without saving a rule.",
            ));
        }
        for pattern in &approval.offer {
            rule::add(
                tx,
                &session.cwd,
                (scope == RuleScope::Session).then_some(session.id),
                decision.verdict,
                pattern.clone(),
            )?;
        }
    }
    match decision.verdict {
        Verdict::Allow => end(tx, approval, ApprovalState::Approved, None)?,
        Verdict::Deny => end(tx, approval, ApprovalState::Denied, statement(&decision.message.unwrap_or_default())?)?,
    }
    of(tx, approval.operation_id)
}
