//! The one way that a model causes an effect: prepared, approved if policy asks, intent committed, receipt.

pub mod approval;
pub mod connector;
pub mod policy;
pub mod rule;
mod script;
pub mod seen;
pub mod store;

use std::time::Duration;

use serde::Serialize;

use crate::journal::Tx;
use crate::protocol::{
    Access, Action, ApprovalState, AttemptId, Attestation, Code, Digest, Effect, Error, MAX_STATEMENT, Operation,
    OperationId, OperationState, Receipt, ReceiptSource, Resolution, Resolve, Result, Session, SessionId, ToolOutput,
};
use policy::Ruling;
use store::Step;

/// What a tool call wants done.
#[derive(Serialize)]
pub struct Proposal {
    pub attempt: AttemptId,
    pub epoch: u64,
    pub call_id: String,
    pub tool: String,
    pub arguments: serde_json::Value,
    pub action: Action,
    /// A `!command`, in which policy has no say.
    pub by_user: bool,
}

pub fn judge(tx: &Tx, session: &Session, action: &Action) -> Result<Ruling> {
    policy::judge(session.access, &session.cwd, action, &rule::applying(tx, session)?)
}

/// Records an operation: `prepared` with a pending approval if policy asks, else `dispatching` at once.
pub fn propose(tx: &Tx, session: &Session, proposal: Proposal, timeout: Duration) -> Result<Operation> {
    require_known(tx, session.id)?;
    let ruling = match proposal.by_user {
        true => Ruling::Run,
        false => judge(tx, session, &proposal.action)?,
    };
    if session.parent.is_some() {
        let hint = "Do without it, and say so in your answer.";
        return Err(Error::new(Code::Denied, "A child cannot ask for approval", hint));
    }
    let id = OperationId::random();
    let policy: (Access, _) = (session.access, &session.cwd);
    let digest = Digest::of_json(&(id, session.id, policy, &proposal))?;
    let state = if ruling == Ruling::Run { OperationState::Dispatching } else { OperationState::Prepared };
    let operation = store::insert(tx, id, session, proposal, digest, state)?;
    if let Ruling::Ask(question) = ruling {
        approval::request(tx, &operation, question, timeout)?;
    }
    Ok(operation)
}

/// Commits the intent of an approved operation, if nothing has taken its authority away since.
pub fn dispatch(tx: &Tx, session: &Session, id: OperationId) -> Result<Result<()>> {
    let operation = store::get(tx, id)?;
    let approved = approval::of(tx, id)?.state == ApprovalState::Approved;
    if operation.state != OperationState::Prepared || !approved {
        return Ok(Err(withdrawn()));
    }
    let allowed = judge(tx, session, &operation.action).map(drop);
    store::advance(tx, &operation, if allowed.is_ok() { Step::Dispatch } else { Step::Cancel })?;
    Ok(allowed)
}

pub fn withdrawn() -> Error {
    Error::new(
        Code::Cancelled,
        "Withdrawn before it ran",
        "The attempt was stopped or access was lowered. Nothing was done.",
    )
}

pub fn receipt(tx: &Tx, source: ReceiptSource, summary: impl Into<String>, effect: Option<Effect>) -> Receipt {
    Receipt { source, summary: summary.into(), effect, at: tx.now }
}

/// Cancels what a session has not dispatched yet. Its pending approvals end as `why`.
pub fn withdraw(tx: &Tx, session: SessionId, why: ApprovalState) -> Result<()> {
    approval::end_pending(tx, session, why)?;
    store::open(tx, session)?.iter().try_for_each(|operation| store::advance(tx, operation, Step::Cancel))
}

/// For a stopped attempt. An effect in flight is unknown from now on, as its transport is about to be cut.
pub fn revoke(tx: &Tx, session: SessionId) -> Result<()> {
    withdraw(tx, session, ApprovalState::Invalidated)?;
    for operation in store::open(tx, session)? {
        if matches!(operation.action, Action::Effect { .. }) {
            store::advance(tx, &operation, Step::Lose)?;
        }
    }
    Ok(())
}

/// Takes an external agent's word that a call no longer waits for leave, and perhaps on how it ended.
pub fn conclude(tx: &Tx, session: SessionId, call_id: &str, end: Option<(Resolution, &str)>) -> Result<()> {
    for operation in store::open(tx, session)?.iter().filter(|open| open.call_id == call_id) {
        if approval::state(tx, operation.id)? == Some(ApprovalState::Pending) {
            approval::end(tx, &approval::of(tx, operation.id)?, ApprovalState::Invalidated, None)?;
        } else if operation.state == OperationState::Prepared {
            store::advance(tx, operation, Step::Cancel)?;
        } else if let Some((resolution, summary)) = end {
            store::advance(tx, operation, Step::Settle(resolution, receipt(tx, ReceiptSource::Agent, summary, None)))?;
        }
    }
    Ok(())
}

/// Settles the operations of a closing attempt whose end nobody saw.
pub fn abandon(tx: &Tx, session: SessionId) -> Result<()> {
    for operation in store::open(tx, session)? {
        let failed = |source, summary| Step::Settle(Resolution::FailedDefinite, receipt(tx, source, summary, None));
        let step = match &operation.action {
            Action::Agent { .. } | Action::Command { .. } | Action::Mcp { .. } | Action::Effect { .. } => Step::Lose,
            Action::Edit { path, before, after, .. } => match seen::digest_of(path) {
                now if now.as_ref() == Some(after) => Step::Settle(
                    Resolution::Succeeded,
                    receipt(tx, ReceiptSource::FileHash, "the file has the new content", None),
                ),
                now if now == *before => failed(ReceiptSource::FileHash, "the file is unchanged"),
                _ => failed(ReceiptSource::FileHash, "the file has neither its old content nor the new"),
            },
            Action::Read { .. } | Action::Fetch { .. } | Action::Review { .. } => {
                failed(ReceiptSource::Dispatch, "its result was lost")
            }
        };
        store::advance(tx, &operation, step)?;
    }
    Ok(())
}

/// The result for a call that was cut off, if it had got as far as an operation.
pub fn account(tx: &Tx, session: SessionId, attempt: AttemptId, call_id: &str) -> Result<Option<ToolOutput>> {
    let Some(operation) = store::of_call(tx, session, attempt, call_id)? else {
        return Ok(None);
    };
    let (text, summary) = match (&operation.receipt, operation.state) {
        (Some(receipt), state) => (
            format!("The call's output was lost. On record: {}, {state}: {}.", operation.summary, receipt.summary),
            "output lost",
        ),
        (None, OperationState::Cancelled) => ("The call never ran: the attempt ended first.".into(), "cancelled"),
        (None, _) => (
            "The call started, and its outcome is unknown. Do not repeat it without checking.".into(),
            "outcome unknown",
        ),
    };
    Ok(Some(ToolOutput { is_error: operation.state != OperationState::Succeeded, ..ToolOutput::new(text, summary) }))
}

/// Refuses new work while an outcome is unknown.
pub fn require_known(tx: &Tx, session: SessionId) -> Result<()> {
    store::unknown(tx, Some(session))?.first().map_or(Ok(()), |operation| Err(operation.blockage()))
}

/// Records a person's word on an unknown outcome.
pub fn resolve(tx: &Tx, operation: &Operation, command: Resolve) -> Result<Operation> {
    let inspect = format!("`salaam operations inspect {}` shows it as it is now.", operation.id.short());
    if operation.state != OperationState::OutcomeUnknown {
        return Err(Error::new(
            Code::InvalidState,
            format!("The operation is {}, so there is nothing to resolve", operation.state),
            inspect,
        ));
    }
    require_reviewed(
        "operation",
        (&operation.digest, operation.revision),
        (&command.digest, command.revision),
        inspect,
    )?;
    let evidence = statement(&command.evidence)?
        .ok_or_else(|| Error::new(Code::InvalidInput, "The evidence is empty", "Say how you know the outcome."))?;
    store::advance(tx, operation, Step::Attest(Attestation { outcome: command.outcome, evidence, at: tx.now }))?;
    store::get(tx, operation.id)
}

/// A decision counts only for the digest and revision that its maker saw.
fn require_reviewed(noun: &str, actual: (&Digest, u64), given: (&Digest, u64), hint: String) -> Result<()> {
    if !actual.0.0.eq_ignore_ascii_case(given.0.0.trim()) {
        return Err(Error::new(Code::DigestMismatch, format!("That is not this {noun}'s digest"), hint));
    }
    if actual.1 != given.1 {
        return Err(Error::new(
            Code::RevisionConflict,
            format!("The {noun} is at revision {}, not {}", actual.1, given.1),
            hint,
        ));
    }
    Ok(())
}

/// What a person wrote with a decision; `None` if it is blank.
fn statement(text: &str) -> Result<Option<String>> {
    if text.len() > MAX_STATEMENT {
        return Err(Error::new(Code::TooLarge, format!("The text is over {} KiB", MAX_STATEMENT >> 10), "Shorten it."));
    }
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}
