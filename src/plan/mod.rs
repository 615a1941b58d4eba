//! Checked tasks: a plan succeeds on fresh check receipts, and on nothing else.
//!
//! A step is an attempt. When the model stops, the attempt stays open and [`verify`] runs the checks in it. The
//! verdict ends that attempt and opens the next in one commit, so a crash at any moment finds an open attempt, and
//! interrupts the plan with it.

mod brief;
pub mod guard;
pub mod receipt;
pub mod retire;
pub mod schedule;
pub mod store;
mod timing;
mod verdict;
mod verify;

pub use verify::verify;

use self::guard::Baseline;
use crate::journal::Tx;
use crate::operation;
use crate::protocol::{
    Access, AttemptId, AttemptState, Code, Error, NewPlan, PlanId, PlanSpec, PlanState, RequestId, Result, Route,
    ScheduleId, Session, StateDir, TokenLimit, Tokens, bad_plan,
};
use crate::provider;
use crate::session::queue::{self, Instruction};
use crate::session::{attempt, budget, checked};
use crate::tools::sandbox;

/// Refuses a plan that could not be kept to in this session.
pub async fn vet(spec: &PlanSpec, session: &Session, state: &StateDir) -> Result<()> {
    crate::session::agent::require_own_worker(session, "held to a plan")?;
    spec.validate()?;
    require_enforceable(spec, &session.route)?;
    if session.access == Access::Full {
        return Ok(());
    }
    sandbox::available(state).await.map_err(|error| Error {
        hint: format!("Checks run in the sandbox, unless you pass `--access full`. {}", error.hint),
        ..error
    })
}

fn require_enforceable(spec: &PlanSpec, route: &Route) -> Result<()> {
    if !provider::limits(route).caps_output {
        let why = format!("cannot be kept to, as {} cannot cap a reply's length on this route", route.model);
        if spec.limits.token_units != TokenLimit::Lifted {
            return Err(bad_plan(
                "limits.token_units",
                why,
                "Set it to \"none\" (null in JSON); the other limits still apply.",
            ));
        }
        if matches!(spec.output_token_bound, TokenLimit::At(_)) {
            return Err(bad_plan("output_token_bound", why, "Remove the line."));
        }
    }
    if spec.limits.cost_usd.is_some() && provider::cost(route, &Tokens::default()).is_none() {
        let why = format!("cannot be kept to, as the price of {} on this route is unknown", route.model);
        return Err(bad_plan(
            "limits.cost_usd",
            why,
            "Remove the line, and limit `token_units` or `requests` instead.",
        ));
    }
    Ok(())
}

/// Freezes a plan, with `first` as the instruction of its first step.
pub fn start(
    tx: &Tx,
    session: &Session,
    new: &NewPlan,
    baseline: &Baseline,
    schedule: Option<ScheduleId>,
    mut first: Instruction,
) -> Result<AttemptId> {
    if first.continues.is_some() || first.steer {
        return Err(Error::new(
            Code::InvalidInput,
            "A plan cannot begin by continuing or steering an attempt",
            "Send it as an instruction of its own.",
        ));
    }
    let plan = PlanId::random();
    first.attachments.push(brief::terms(tx, &new.spec, 0, &first.text)?);
    let attempt = queue::enqueue(tx, session, first)?;
    store::insert(tx, plan, session.id, attempt, new, baseline, schedule)?;
    checked::enlist(tx, plan, attempt)?;
    let mut text = format!("Plan {} has begun", plan.short());
    if !baseline.coverage.unmatched.is_empty() {
        text += &format!(". No file matches the protected {}", baseline.coverage.unmatched.join(", "));
    }
    checked::announce(tx, session.id, plan, PlanState::Running, text, None)?;
    Ok(attempt)
}

pub fn resume(tx: &Tx, id: PlanId, session: &Session, request_id: RequestId) -> Result<()> {
    let plan = store::standing(tx, id)?;
    if !plan.resumable {
        let (problem, hint) = match (plan.state, &plan.error) {
            (PlanState::Running, _) => {
                ("is running".into(), format!("Watch it with `salaam attach {}`.", session.id.short()))
            }
            (PlanState::Succeeded, _) => ("has succeeded".into(), "There is nothing left to do.".into()),
            (_, error) => (
                format!("is over for good{}", error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()),
                "Its changes stay; `salaam plans run FILE` starts a new plan from them.".into(),
            ),
        };
        return Err(Error::new(Code::InvalidState, format!("The plan {problem}"), hint));
    }
    operation::require_known(tx, session.id)?;
    if attempt::blocking(tx, session.id)?.is_some_and(|blocking| blocking != plan.attempt) {
        let hint = format!("`salaam session continue {}` settles that first.", session.id.short());
        return Err(Error::new(Code::Blocked, "Later work in the plan's session was interrupted", hint));
    }
    queue::enqueue(tx, session, Instruction::continuing(request_id, plan.attempt)).map(drop)
}

/// Revokes a plan for good, however it has stopped short. Idempotent.
pub fn cancel(tx: &Tx, id: PlanId) -> Result<()> {
    let plan = store::standing(tx, id)?;
    match plan.state {
        PlanState::Succeeded => {
            let hint = format!("`salaam session undo {}` reverses its last attempt.", plan.session.short());
            return Err(Error::new(Code::InvalidState, "The plan has succeeded already", hint));
        }
        PlanState::Cancelled if !plan.resumable => return Ok(()),
        _ => {}
    }
    let earlier = plan.error.map(|error| format!(" after it had stopped: {error}")).unwrap_or_default();
    let hint = format!("Its changes stay. `salaam plans retire {}` audits and closes it.", id.short());
    checked::end(
        tx,
        plan.session,
        id,
        PlanState::Cancelled,
        Error::new(Code::Cancelled, format!("The plan was cancelled{earlier}"), hint),
        false,
    )?;
    queue::cancel(tx, plan.session, plan.attempt)?;
    // Nobody can continue it now, so its interruption must not hold the session.
    attempt::unblock(tx, plan.attempt)
}

/// Counts the time since the last tick, and stops each plan that has had all of its own.
pub fn tick(tx: &Tx) -> Result<()> {
    for attempt in store::count_runtime(tx)? {
        attempt::stop(tx, attempt, AttemptState::Failed, Some(budget::required(tx, attempt)?.out_of_time()))?;
    }
    Ok(())
}

/// Closes what the last service left half done. It comes before its attempts are interrupted.
pub fn recover(tx: &Tx) -> Result<()> {
    store::count_runtime(tx)?;
    receipt::lose_open(tx, None)?;
    schedule::recover(tx)
}
