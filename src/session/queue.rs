//! The order in which a session's instructions run, and what holds them back.

use super::store::Hold;
use super::{attempt, store};
use crate::journal::Tx;
use crate::protocol::{
    Attachment, AttemptId, AttemptState, Code, Error, EventKind, RequestId, Result, Session, SessionId, SessionState,
};

pub const CONTINUE: &str = "Continue.";
const MAX_QUEUED: u32 = 1000;

pub struct Instruction {
    pub request_id: RequestId,
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub continues: Option<AttemptId>,
    pub steer: bool,
}

impl Instruction {
    /// Goes on from an attempt, with nothing new to say.
    pub fn continuing(request_id: RequestId, attempt: AttemptId) -> Self {
        Self { request_id, text: CONTINUE.into(), attachments: Vec::new(), continues: Some(attempt), steer: false }
    }
}

/// Accepts an instruction. If nothing is ahead of it, the same commit starts it.
pub fn enqueue(tx: &Tx, session: &Session, instruction: Instruction) -> Result<AttemptId> {
    require_unarchived(session)?;
    if session.queued >= MAX_QUEUED {
        return Err(Error::new(
            Code::TooLarge,
            format!("{MAX_QUEUED} instructions are queued already"),
            "Wait for some to finish, or cancel them.",
        ));
    }
    if session.name.is_empty() {
        store::rename(tx, session.id, &store::name_from(&instruction.text))?;
    }
    let id = attempt::insert(tx, session.id, &instruction)?;
    release(tx, session.id)?;
    if attempt::state(tx, id)? == AttemptState::Queued {
        store::record(
            tx,
            session.id,
            &EventKind::AttemptQueued { attempt: id, text: instruction.text, steer: instruction.steer },
        )?;
    }
    Ok(id)
}

pub fn require_unarchived(session: &Session) -> Result<()> {
    if session.state == SessionState::Archived {
        let hint = format!("Bring it back with `salaam session archive {} --undo`.", session.id.short());
        return Err(Error::new(Code::InvalidState, "The session is archived", hint));
    }
    Ok(())
}

/// The attempt that `typed` names, if a new one may go on from it.
pub fn continuable(tx: &Tx, session: &Session, typed: &str) -> Result<AttemptId> {
    let named = attempt::find_in(tx, session.id, typed)?;
    let (problem, hint) = match attempt::blocking(tx, session.id)? {
        Some(blocking) if blocking == named.id => return Ok(named.id),
        Some(blocking) => {
            ("is not the one that was interrupted", format!("Continue it with `--attempt {}`.", blocking.short()))
        }
        None => {
            let problem = match named.state {
                AttemptState::Failed | AttemptState::Cancelled => return Ok(named.id),
                AttemptState::Interrupted => "has been continued already",
                AttemptState::Completed => "has completed",
                AttemptState::Queued | AttemptState::Running => "has not ended",
            };
            (
                problem,
                format!("Send a new instruction with `salaam session submit {} --text TEXT`.", session.id.short()),
            )
        }
    };
    Err(Error::new(Code::InvalidState, format!("The attempt {} {problem}", named.id.short()), hint))
}

/// Starts the next attempt, if the session is free to.
pub fn advance(tx: &Tx, session: SessionId) -> Result<()> {
    if let Some((next, _)) = attempt::next(tx, session)?
        && store::hold(tx, session)?.is_none()
        && store::get(tx, session)?.state == SessionState::Paused
    {
        super::compaction::finish(tx, session)?;
        attempt::start(tx, session, next)?;
    }
    Ok(())
}

/// Lets held work go. An interruption still keeps it back.
pub fn release(tx: &Tx, session: SessionId) -> Result<()> {
    store::set_hold(tx, session, None)?;
    advance(tx, session)
}

/// Cancels one attempt. Stopping the running one also holds the queue, which was written for another outcome.
pub fn cancel(tx: &Tx, session: SessionId, id: AttemptId) -> Result<()> {
    if attempt::state(tx, id)? == AttemptState::Running {
        store::set_hold(tx, session, Some(Hold::Cancel))?;
        super::child::cancel_all(tx, session)?;
    }
    attempt::stop(tx, id, AttemptState::Cancelled, None)
}

/// Whether the running attempt should give way at this tool boundary.
pub fn is_steered(tx: &Tx, session: SessionId) -> Result<bool> {
    Ok(attempt::next(tx, session)?.is_some_and(|(_, steer)| steer))
}

/// Keeps every queue waiting until a person comes back to it.
pub fn hold_for_restart(tx: &Tx) -> Result<()> {
    for session in attempt::sessions_with_queue(tx)? {
        if store::hold(tx, session)?.is_none() {
            store::set_hold(tx, session, Some(Hold::Restart))?;
        }
    }
    Ok(())
}

/// A controller has arrived, which ends a restart's hold but not a cancellation's.
pub fn release_after_restart(tx: &Tx, session: SessionId) -> Result<()> {
    if store::hold(tx, session)? == Some(Hold::Restart) { release(tx, session) } else { Ok(()) }
}
