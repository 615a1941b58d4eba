//! The `operations` table.

use rusqlite::Row;

use super::Proposal;
use crate::journal::{Json, Time, Tx, events};
use crate::protocol::{
    AttemptId, Attestation, Digest, EventKind, Operation, OperationId, OperationState, Receipt, Resolution, Result,
    Session, SessionId,
};

const SELECT: &str = "SELECT id, session_id, attempt_id, call_id, tool, state, digest, revision, created_at, summary,
                          receipt, attestation, arguments, action FROM operations";

fn operation(row: &Row) -> rusqlite::Result<Operation> {
    Ok(Operation {
        id: row.get(0)?,
        session_id: row.get(1)?,
        attempt_id: row.get(2)?,
        call_id: row.get(3)?,
        tool: row.get(4)?,
        state: row.get(5)?,
        digest: Digest(row.get(6)?),
        revision: row.get::<_, u32>(7)?.into(),
        created_at: row.get::<_, Time>(8)?.0,
        summary: row.get(9)?,
        receipt: row.get::<_, Json<_>>(10)?.0,
        attestation: row.get::<_, Json<_>>(11)?.0,
        arguments: row.get::<_, Json<_>>(12)?.0,
        action: row.get::<_, Json<_>>(13)?.0,
    })
}

pub fn get(tx: &Tx, id: OperationId) -> Result<Operation> {
    tx.one(&format!("{SELECT} WHERE id = ?"), (id,), operation)
}

pub fn find(tx: &Tx, typed: &str) -> Result<Operation> {
    get(tx, tx.find_id("operations", "operation", typed)?)
}

pub fn latest(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Operation>> {
    let chosen = "SELECT rowid FROM operations WHERE ?1 IS NULL OR session_id = ?1 ORDER BY rowid DESC LIMIT 1000";
    tx.all(&format!("{SELECT} WHERE rowid IN ({chosen}) ORDER BY rowid"), (session,), operation)
}

pub fn unknown(tx: &Tx, session: Option<SessionId>) -> Result<Vec<Operation>> {
    let sql = format!(
        "{SELECT} INDEXED BY operations_unknown WHERE state = 'outcome_unknown' AND (?1 IS NULL OR session_id = ?1) ORDER BY rowid"
    );
    tx.all(&sql, (session,), operation)
}

/// Those that are prepared or dispatching.
pub(super) fn open(tx: &Tx, session: SessionId) -> Result<Vec<Operation>> {
    let sql =
        format!("{SELECT} INDEXED BY operations_open WHERE session_id = ? AND state IN ('prepared', 'dispatching')");
    tx.all(&sql, (session,), operation)
}

pub fn of_attempt(tx: &Tx, session: SessionId, attempt: AttemptId) -> Result<Vec<Operation>> {
    tx.all(&format!("{SELECT} WHERE session_id = ? AND attempt_id = ? ORDER BY rowid"), (session, attempt), operation)
}

/// The last operation of a tool call.
pub fn of_call(tx: &Tx, session: SessionId, attempt: AttemptId, call_id: &str) -> Result<Option<Operation>> {
    let sql = format!("{SELECT} WHERE session_id = ? AND call_id = ? AND attempt_id = ? ORDER BY rowid DESC LIMIT 1");
    tx.optional(&sql, (session, call_id, attempt), operation)
}

pub(super) fn insert(
    tx: &Tx,
    id: OperationId,
    session: &Session,
    proposal: Proposal,
    digest: Digest,
    state: OperationState,
) -> Result<Operation> {
    let Proposal { attempt, call_id, tool, arguments, action, .. } = proposal;
    let sql = "INSERT INTO operations (id, session_id, attempt_id, call_id, tool, state, digest, created_at, summary, arguments, action)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let summary = action.summary(&session.cwd);
    tx.run(
        sql,
        (id, session.id, attempt, call_id, tool, state, digest.0, Time(tx.now), summary, Json(arguments), Json(action)),
    )?;
    get(tx, id)
}

pub enum Step {
    Dispatch,
    Cancel,
    /// Nobody will see its end.
    Lose,
    Settle(Resolution, Receipt),
    Attest(Attestation),
}

/// Takes the step if it may follow the state: the loser of a race with a cancellation changes nothing.
pub fn advance(tx: &Tx, operation: &Operation, step: Step) -> Result<()> {
    use OperationState::*;
    let ended = |resolution| {
        if resolution == Resolution::Succeeded { Succeeded } else { FailedDefinite }
    };
    let (state, receipt, attestation) = match (operation.state, step) {
        (Prepared, Step::Dispatch) => (Dispatching, None, None),
        (Prepared, Step::Cancel) => (Cancelled, None, None),
        (Dispatching, Step::Lose) => (OutcomeUnknown, None, None),
        (Prepared, Step::Settle(Resolution::FailedDefinite, receipt)) => (FailedDefinite, Some(receipt), None),
        (Dispatching | OutcomeUnknown, Step::Settle(resolution, receipt)) => (ended(resolution), Some(receipt), None),
        (OutcomeUnknown, Step::Attest(attestation)) => (ended(attestation.outcome), None, Some(attestation)),
        _ => return Ok(()),
    };
    let attested = attestation.is_some();
    let sql = "UPDATE operations SET state = ?, receipt = ?, attestation = ?, revision = revision + 1 WHERE id = ?";
    tx.run(sql, (state, receipt.map(Json), attestation.map(Json), operation.id))?;
    if [operation.state, state].contains(&OutcomeUnknown) {
        let event = EventKind::OperationChanged {
            operation: operation.id,
            summary: operation.summary.clone(),
            state,
            attested,
        };
        events::append(tx, operation.session_id, &event)?;
    }
    Ok(())
}
