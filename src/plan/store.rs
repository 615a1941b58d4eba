//! The `plans` table: what was frozen, and how far the work has got.

use std::time::Duration;

use super::guard::Baseline;
use super::receipt;
use crate::journal::{Json, Time, Tx};
use crate::protocol::{
    AttemptId, Cursor, Error, Findings, NewPlan, Plan, PlanId, PlanSpec, PlanState, Result, Retirement, ScheduleId,
    SessionId, StepReport, StepState,
};
use crate::session::{budget, store as sessions};
use crate::workspace::Snapshot;

/// The most runtime that passes between two ticks. Any more was a sleeping machine, or a dead service.
const LONGEST_TICK: Duration = Duration::from_secs(5);

/// Where a plan stands.
pub struct Standing {
    pub id: PlanId,
    pub session: SessionId,
    pub attempt: AttemptId,
    pub state: PlanState,
    pub resumable: bool,
    pub step: usize,
    pub checking: bool,
    pub revoked_at: Option<Cursor>,
    pub verified: Option<Snapshot>,
    pub retirement: Option<Retirement>,
    pub error: Option<Error>,
    pub spec: PlanSpec,
}

pub fn find(tx: &Tx, typed: &str) -> Result<PlanId> {
    tx.find_id("plans", "plan", typed)
}

pub fn standing(tx: &Tx, id: PlanId) -> Result<Standing> {
    let sql = "SELECT session_id, attempt_id, state, resumable, step, checking, revoked_at, verified, retirement, error, spec FROM plans WHERE id = ?";
    tx.one(sql, (id,), |row| {
        Ok(Standing {
            id,
            session: row.get(0)?,
            attempt: row.get(1)?,
            state: row.get(2)?,
            resumable: row.get(3)?,
            step: row.get::<_, u32>(4)? as usize,
            checking: row.get(5)?,
            revoked_at: row.get::<_, Option<_>>(6)?.map(Cursor),
            verified: row.get::<_, Json<_>>(7)?.0,
            retirement: row.get::<_, Json<_>>(8)?.0,
            error: row.get::<_, Json<_>>(9)?.0,
            spec: row.get::<_, Json<_>>(10)?.0,
        })
    })
}

pub fn latest(tx: &Tx, session: Option<SessionId>, limit: u32) -> Result<Vec<PlanId>> {
    let filter = if session.is_some() { "session_id = ?1" } else { "?1 IS NULL" };
    tx.all(&format!("SELECT id FROM plans WHERE {filter} ORDER BY rowid DESC LIMIT ?2"), (session, limit), |row| {
        row.get(0)
    })
}

/// `folder` is its snapshot now, if one was taken. Without it only a success has fresh receipts.
pub fn describe(tx: &Tx, id: PlanId, folder: Option<Snapshot>) -> Result<Plan> {
    let plan = standing(tx, id)?;
    let session = sessions::get(tx, plan.session)?;
    let state_of = |index: usize| match plan.state {
        _ if index > plan.step => StepState::Pending,
        _ if index < plan.step => StepState::Done,
        PlanState::Succeeded => StepState::Done,
        PlanState::Running if plan.checking => StepState::Checking,
        PlanState::Running => StepState::Working,
        _ => StepState::Stopped,
    };
    let steps = plan.spec.course().into_iter().enumerate();
    let steps = steps
        .map(|(index, step)| StepReport {
            key: step.key,
            instruction: step.instruction,
            checks: step.checks,
            state: state_of(index),
        })
        .collect();
    let (used, receipts) = (budget::used(tx, id)?, receipt::list(tx, id, plan.verified.or(folder))?);
    let sql = "SELECT schedule_id, limits, findings, created_at, coverage FROM plans JOIN plan_baselines ON plan_id = id WHERE id = ?";
    tx.one(sql, (id,), |row| {
        Ok(Plan {
            id,
            session_id: session.id,
            schedule_id: row.get(0)?,
            state: plan.state,
            error: plan.error,
            resumable: plan.resumable,
            objective: plan.spec.objective,
            cwd: session.cwd,
            access: session.access,
            route: session.route,
            steps,
            limits: row.get::<_, Json<_>>(1)?.0,
            used,
            receipts,
            protected: plan.spec.protected,
            coverage: row.get::<_, Json<_>>(4)?.0,
            findings: row.get::<_, Json<_>>(2)?.0,
            changed_since: Vec::new(),
            retirement: plan.retirement,
            created_at: row.get::<_, Time>(3)?.0,
        })
    })
}

pub(super) fn insert(
    tx: &Tx,
    id: PlanId,
    session: SessionId,
    attempt: AttemptId,
    new: &NewPlan,
    baseline: &Baseline,
    schedule: Option<ScheduleId>,
) -> Result<()> {
    let sql = "INSERT INTO plans (id, session_id, schedule_id, attempt_id, state, checking, ticked_at, created_at, limits, findings, spec)
               VALUES (?1, ?2, ?3, ?4, 'running', ?5, ?6, ?6, ?7, ?8, ?9)";
    tx.run(
        sql,
        (
            id,
            session,
            schedule,
            attempt,
            new.check_first,
            Time(tx.now),
            Json(new.spec.resolved_limits()),
            Json(Findings::default()),
            Json(&new.spec),
        ),
    )?;
    tx.run("INSERT INTO plan_baselines VALUES (?, ?, ?)", (id, Json(&baseline.coverage), Json(baseline))).map(drop)
}

pub(super) fn baseline(tx: &Tx, id: PlanId) -> Result<Baseline> {
    tx.one("SELECT baseline FROM plan_baselines WHERE plan_id = ?", (id,), |row| Ok(row.get::<_, Json<_>>(0)?.0))
}

pub(super) fn set_baseline(tx: &Tx, id: PlanId, baseline: &Baseline) -> Result<()> {
    tx.run("UPDATE plan_baselines SET baseline = ? WHERE plan_id = ?", (Json(baseline), id)).map(drop)
}

/// Spends a verification run, and returns its number.
pub(super) fn spend_run(tx: &Tx, id: PlanId) -> Result<u32> {
    tx.one(
        "UPDATE plans SET verification_runs = verification_runs + 1 WHERE id = ? RETURNING verification_runs",
        (id,),
        |row| row.get(0),
    )
}

pub(super) fn set_findings(tx: &Tx, id: PlanId, findings: &Findings) -> Result<()> {
    tx.run("UPDATE plans SET findings = ? WHERE id = ?", (Json(findings), id)).map(drop)
}

pub(super) fn next_step(tx: &Tx, id: PlanId) -> Result<()> {
    tx.run("UPDATE plans SET step = step + 1, checking = 0 WHERE id = ?", (id,)).map(drop)
}

pub(super) fn back_to_work(tx: &Tx, id: PlanId) -> Result<()> {
    tx.run("UPDATE plans SET checking = 0 WHERE id = ?", (id,)).map(drop)
}

pub(super) fn succeed(tx: &Tx, id: PlanId, snapshot: Snapshot) -> Result<()> {
    tx.run("UPDATE plans SET state = 'succeeded', checking = 0, verified = ? WHERE id = ?", (Json(snapshot), id))
        .map(drop)
}

pub(super) fn retire(tx: &Tx, id: PlanId, retirement: &Retirement) -> Result<()> {
    tx.run("UPDATE plans SET retirement = ?, resumable = 0 WHERE id = ?", (Json(retirement), id)).map(drop)
}

pub fn any_running(tx: &Tx) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM plans p JOIN attempts a ON a.id = p.attempt_id WHERE p.state = 'running' AND a.open)";
    tx.one(sql, (), |row| row.get(0))
}

/// Returns the attempts of the plans that are out of time. One that waits in a queue spends none.
pub(super) fn count_runtime(tx: &Tx) -> Result<Vec<AttemptId>> {
    let sql = "UPDATE plans SET runtime_micros = runtime_micros + min(max(?1 - ticked_at, 0), ?2), ticked_at = ?1
               WHERE state = 'running' AND (SELECT open FROM attempts WHERE id = attempt_id)
               RETURNING attempt_id, runtime_micros >= 1000000 * (limits ->> 'runtime_seconds')";
    let counted =
        tx.all(sql, (Time(tx.now), LONGEST_TICK.as_micros() as i64), |row| Ok((row.get(0)?, row.get::<_, bool>(1)?)))?;
    Ok(counted.into_iter().filter_map(|(attempt, over)| over.then_some(attempt)).collect())
}
