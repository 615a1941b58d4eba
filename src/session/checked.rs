//! How a plan's state follows its attempts. It runs exactly as long as its newest attempt has no outcome.
//!
//! Nothing here can make a success: only a verdict on fresh receipts does.

use super::{attempt, child, queue, store};
use crate::journal::{Json, Time, Tx};
use crate::protocol::{AttemptId, AttemptState, Code, Error, EventKind, PlanId, PlanState, Result, SessionId};

/// Has the model's last word lead to the checks. False for an attempt that no plan is waiting for.
pub fn hand_to_checks(tx: &Tx, session: SessionId, attempt: AttemptId) -> Result<bool> {
    tx.touch(session);
    Ok(tx.run("UPDATE plans SET checking = 1 WHERE attempt_id = ? AND state = 'running'", (attempt,))? > 0)
}

pub fn is_checking(tx: &Tx, attempt: AttemptId) -> Result<bool> {
    tx.one(
        "SELECT EXISTS (SELECT 1 FROM plans WHERE attempt_id = ? AND state = 'running' AND checking)",
        (attempt,),
        |row| row.get(0),
    )
}

/// Puts an attempt under a plan's limits.
pub fn enlist(tx: &Tx, plan: PlanId, attempt: AttemptId) -> Result<()> {
    tx.run("UPDATE attempts SET plan_id = ? WHERE id = ?", (plan, attempt)).map(drop)
}

/// Passes a plan on to the attempt that continues its newest one, however a person asked for that.
pub(super) fn continued(tx: &Tx, session: SessionId, earlier: AttemptId, next: AttemptId, text: &str) -> Result<()> {
    let sql = "SELECT id, state, (SELECT id FROM plans WHERE schedule_id = p.schedule_id AND state = 'running' AND id != p.id)
               FROM plans p WHERE attempt_id = ? AND (state = 'running' OR resumable)";
    let found = tx.optional(sql, (earlier,), |row| {
        Ok((row.get::<_, PlanId>(0)?, row.get::<_, PlanState>(1)?, row.get::<_, Option<PlanId>>(2)?))
    })?;
    let Some((plan, state, other_run)) = found else {
        return Ok(());
    };
    if let Some(other) = other_run {
        let hint = format!("Wait for it, or stop it with `salaam plans cancel {}`.", other.short());
        return Err(Error::new(Code::InvalidState, "Another run of this plan's schedule is under way", hint));
    }
    if state != PlanState::Running {
        let sql = "UPDATE plans SET state = 'running', resumable = 0, revoked_at = NULL, error = NULL, ticked_at = ? WHERE id = ?";
        tx.run(sql, (Time(tx.now), plan))?;
        announce(tx, session, plan, PlanState::Running, "The plan goes on with the budget that is left".into(), None)?;
    }
    // With nothing new to tell the model, checks that were cut off simply run again.
    pass_to(tx, plan, next, text == queue::CONTINUE)
}

fn pass_to(tx: &Tx, plan: PlanId, attempt: AttemptId, keep_checking: bool) -> Result<()> {
    tx.run("UPDATE plans SET attempt_id = ?, checking = checking AND ? WHERE id = ?", (attempt, keep_checking, plan))?;
    enlist(tx, plan, attempt)
}

/// Ends the plan, if any, that was waiting for this attempt.
pub(super) fn stopped(
    tx: &Tx,
    session: SessionId,
    id: AttemptId,
    state: AttemptState,
    error: Option<&Error>,
) -> Result<()> {
    let sql = "SELECT id FROM plans WHERE attempt_id = ? AND state = 'running'";
    let Some(plan) = tx.optional(sql, (id,), |row| row.get::<_, PlanId>(0))? else {
        return Ok(());
    };
    let (state, code, words) = match (state, attempt::next(tx, session)?) {
        (AttemptState::Completed, Some((steering, true))) => {
            return pass_to(tx, plan, steering, false);
        }
        (AttemptState::Failed, _) => (PlanState::Failed, Code::Internal, "The attempt failed"),
        (AttemptState::Cancelled, _) => (PlanState::Cancelled, Code::Cancelled, "The attempt was stopped"),
        _ => (PlanState::Interrupted, Code::Interrupted, "The attempt ended before its checks"),
    };
    let mut error = error.cloned().unwrap_or_else(|| Error::new(code, words, ""));
    let resumable = !matches!(error.code, Code::BudgetExhausted | Code::CheckFailed);
    let go_on = format!("`salaam plans continue {}` goes on with the budget that is left.", plan.short());
    match error.code {
        Code::Interrupted | Code::Cancelled => error.hint = go_on,
        Code::BudgetExhausted | Code::CheckFailed | Code::ApprovalExpired | Code::ContextFull => {}
        _ => error.hint = format!("{} Then {go_on}", error.hint),
    }
    end(tx, session, plan, state, error, resumable)
}

/// Ends a plan short of success. Its children go too, except after a crash, which they may outlive.
pub fn end(tx: &Tx, session: SessionId, plan: PlanId, state: PlanState, error: Error, resumable: bool) -> Result<()> {
    let text = match state {
        PlanState::Failed => "The plan failed".into(),
        _ => format!("The plan was {state}"),
    };
    let cursor = announce(tx, session, plan, state, text, Some(error.clone()))?;
    let sql = "UPDATE plans SET state = ?1, error = ?2, resumable = ?3, revoked_at = iif(?1 = 'cancelled', coalesce(revoked_at, ?4), NULL) WHERE id = ?5";
    tx.run(sql, (state, Json(error), resumable, cursor.0, plan))?;
    if state == PlanState::Interrupted { Ok(()) } else { cancel_children(tx, session, plan) }
}

pub fn cancel_children(tx: &Tx, session: SessionId, plan: PlanId) -> Result<()> {
    for child in child::active(tx, session)? {
        if super::budget::of(tx, child.attempt_id)?.is_some_and(|budget| budget.plan == plan) {
            attempt::stop(tx, child.attempt_id, AttemptState::Cancelled, None)?;
        }
    }
    Ok(())
}

pub fn announce(
    tx: &Tx,
    session: SessionId,
    plan: PlanId,
    state: PlanState,
    text: String,
    error: Option<Error>,
) -> Result<crate::protocol::Cursor> {
    store::record(tx, session, &EventKind::PlanChanged { plan, state, text, error })
}

/// Its own and its children's, for as long as their history is not closed.
pub fn open_attempts(tx: &Tx, plan: PlanId) -> Result<Vec<(SessionId, AttemptId)>> {
    tx.all("SELECT session_id, id FROM attempts WHERE plan_id = ? AND open", (plan,), |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}
