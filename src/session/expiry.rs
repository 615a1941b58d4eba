//! An approval that nobody answered ends its attempt, and one command picks the work up again.

use super::queue::{self, Instruction};
use super::store::Hold;
use super::{attempt, store};
use crate::journal::{Tx, events};
use crate::operation::{self, approval};
use crate::protocol::{
    AdmissionId, ApprovalState, AttemptId, AttemptState, Block, Code, Error, EventKind, OperationId, OperationState,
    RequestId, Result, Session, Stop, ToolCall,
};

const RENEWAL: &str = "The approval expired before I saw it. Ask me again.";

/// Cancels the attempt if the operation's approval is overdue. Those that wait beside it expire with it.
pub fn expire(tx: &Tx, operation: OperationId) -> Result<()> {
    let waiting = approval::of(tx, operation)?;
    if waiting.state != ApprovalState::Pending || tx.now < waiting.expires_at {
        return Ok(());
    }
    let session = waiting.session_id;
    operation::withdraw(tx, session, ApprovalState::Expired)?;
    store::set_hold(tx, session, Some(Hold::Cancel))?;
    attempt::stop(tx, waiting.attempt_id, AttemptState::Cancelled, Some(approval::expired(session)))
}

/// Starts an attempt whose first reply is the saved calls, so that they are judged and bound afresh.
pub fn renew(tx: &Tx, session: &Session, request_id: RequestId) -> Result<AttemptId> {
    let latest = session.latest.as_ref().filter(|_| session.has_expired_approval());
    let Some(expired) = latest.map(|latest| latest.id) else {
        let hint = format!("Send a new instruction with `salaam session submit {} --text TEXT`.", session.id.short());
        return Err(Error::new(
            Code::InvalidState,
            "The session's last attempt did not end with an expired approval",
            hint,
        ));
    };
    store::require_idle(session, "renewed")?;
    operation::require_known(tx, session.id)?;
    let calls = saved_calls(tx, session, expired)?;
    let instruction = Instruction {
        request_id,
        text: RENEWAL.into(),
        attachments: Vec::new(),
        continues: Some(expired),
        steer: false,
    };
    let id = queue::enqueue(tx, session, instruction)?;
    attempt::require_running(tx, id)?;
    // Only the agent can make its own call again.
    if session.route.agent().is_some() {
        return Ok(id);
    }
    let fresh = |(index, call)| Block::ToolCall(ToolCall { id: format!("again_{}_{index}", id.short()), ..call });
    let blocks = calls.into_iter().enumerate().map(fresh).collect();
    events::append(
        tx,
        session.id,
        &EventKind::Reply { attempt: id, id: AdmissionId::random(), blocks, stop: Stop::ToolCalls },
    )?;
    Ok(id)
}

/// From the first call whose approval expired: each one that neither ran nor was denied.
fn saved_calls(tx: &Tx, session: &Session, id: AttemptId) -> Result<Vec<ToolCall>> {
    let reply = events::last_of_type(tx, session.id, "reply", attempt::get(tx, id)?.after)?;
    let Some(EventKind::Reply { blocks, .. }) = reply.map(|event| event.kind) else {
        return Ok(Vec::new());
    };
    let mut calls = Vec::new();
    for call in Block::calls_of(&blocks) {
        let again = match operation::store::of_call(tx, session.id, id, &call.id)? {
            Some(operation) => {
                operation.state == OperationState::Cancelled
                    && approval::state(tx, operation.id)? != Some(ApprovalState::Denied)
            }
            None => !calls.is_empty(),
        };
        calls.extend(again.then(|| call.clone()));
    }
    Ok(calls)
}
