//! The `schedules` and `occurrences` tables. A due time is claimed in one commit, and so runs at most once.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::timing::Calendar;
use crate::journal::{Json, Time, Tx, only};
use crate::protocol::{
    Code, Env, Error, Missed, PlanId, PlanSpec, PlanState, Result, RunState, Schedule, ScheduleId, ScheduleState,
    ScheduledRun, Session, SessionId, SessionState, Timing,
};
use crate::session::store as sessions;

/// A due time that is noticed later than this was missed, as on a machine that slept.
const GRACE: SignedDuration = SignedDuration::from_secs(60);
/// How many due times of one gap get a row each. One more row stands for the rest.
const MAX_RECORDED: usize = 100;
const MISSED: &str = "missed while the service was down or the machine slept";

/// What every run of a schedule gets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    /// The pattern of each run's session, with its route resolved.
    pub session: Session,
    pub worktree: bool,
    pub spec: PlanSpec,
    pub timing: Timing,
    pub missed: Missed,
}

/// An occurrence that is this service's to start.
pub struct Claim {
    pub schedule: ScheduleId,
    pub due: Timestamp,
    /// The name of the run's session.
    pub name: String,
    pub terms: Terms,
    /// Without its secrets.
    pub env: Env,
}

pub fn create(tx: &Tx, name: &str, terms: &Terms, env: &Env) -> Result<ScheduleId> {
    let first = Calendar::of(&terms.timing)?.after(tx.now).ok_or_else(|| {
        Error::new(Code::InvalidInput, "That time never comes", "Check the expression's day and month.")
    })?;
    let id = ScheduleId::random();
    let sql = "INSERT INTO schedules (id, name, state, next_at, terms, variables) VALUES (?, ?, 'active', ?, ?, ?)";
    tx.run(sql, (id, name, Time(first), Json(terms), Json(env.without_secrets())))?;
    Ok(id)
}

/// By name, else by a prefix of the ID.
pub fn find(tx: &Tx, typed: &str) -> Result<ScheduleId> {
    let named = tx.all("SELECT id FROM schedules WHERE name = ? LIMIT 4", (typed,), |row| row.get(0))?;
    if named.is_empty() { tx.find_id("schedules", "schedule", typed) } else { only(named, "schedule", typed) }
}

pub fn all(tx: &Tx) -> Result<Vec<ScheduleId>> {
    tx.all("SELECT id FROM schedules ORDER BY rowid", (), |row| row.get(0))
}

pub fn describe(tx: &Tx, id: ScheduleId, runs: u32) -> Result<Schedule> {
    let sql = "SELECT o.due_at, o.state, o.plan_id, p.session_id, coalesce(o.note, p.error ->> 'message') FROM occurrences o LEFT JOIN plans p ON p.id = o.plan_id
               WHERE o.schedule_id = ? ORDER BY o.due_at DESC LIMIT ?";
    let mut runs = tx.all(sql, (id, runs), |row| {
        Ok(ScheduledRun {
            occurrence: row.get::<_, Time>(0)?.0,
            state: row.get(1)?,
            plan_id: row.get(2)?,
            session_id: row.get(3)?,
            note: row.get(4)?,
        })
    })?;
    runs.reverse();
    let waiting_on = run_that_is(tx, id, PlanState::Interrupted)?;
    tx.one("SELECT name, state, next_at, terms FROM schedules WHERE id = ?", (id,), |row| {
        let Json(Terms { session, worktree, spec, timing, missed }) = row.get(3)?;
        Ok(Schedule {
            id,
            name: row.get(0)?,
            state: row.get(1)?,
            timing,
            missed,
            next_at: row.get::<_, Option<Time>>(2)?.map(|time| time.0),
            cwd: session.cwd,
            worktree,
            access: session.access,
            route: session.route,
            limits: spec.resolved_limits(),
            waiting_on,
            runs,
        })
    })
}

fn run_that_is(tx: &Tx, id: ScheduleId, state: PlanState) -> Result<Option<PlanId>> {
    tx.optional("SELECT id FROM plans WHERE schedule_id = ? AND state = ? LIMIT 1", (id, state), |row| row.get(0))
}

/// A schedule that resumes owes nothing for its pause.
pub fn set_state(tx: &Tx, schedule: &Schedule, state: ScheduleState) -> Result<Schedule> {
    let next_at = match state {
        _ if state == schedule.state => return Ok(schedule.clone()),
        ScheduleState::Active => {
            // Even after the clock was set back, no due time comes twice.
            let last = schedule.runs.last().map_or(tx.now, |run| run.occurrence);
            Calendar::of(&schedule.timing)?.after(last.max(tx.now))
        }
        ScheduleState::Paused | ScheduleState::Deleted => None,
    };
    if state == ScheduleState::Deleted {
        tx.run("DELETE FROM schedules WHERE id = ?", (schedule.id,))?;
    } else {
        tx.run("UPDATE schedules SET state = ?, next_at = ? WHERE id = ?", (state, next_at.map(Time), schedule.id))?;
    }
    Ok(Schedule { state, next_at, ..schedule.clone() })
}

pub fn next_due(tx: &Tx) -> Result<Option<Timestamp>> {
    tx.optional("SELECT next_at FROM schedules WHERE next_at IS NOT NULL ORDER BY next_at LIMIT 1", (), |row| {
        Ok(row.get::<_, Time>(0)?.0)
    })
}

pub fn any_starting(tx: &Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM occurrences WHERE state = 'starting')", (), |row| row.get(0))
}

/// Records every due time that has come, and returns those that are to run. `awake_since` is when the service started.
pub fn claim_due(tx: &Tx, awake_since: Timestamp) -> Result<Vec<Claim>> {
    let sql = "SELECT id, next_at, name, terms, variables FROM schedules WHERE next_at <= ?";
    let due = tx.all(sql, (Time(tx.now),), |row| {
        Ok(Claim {
            schedule: row.get(0)?,
            due: row.get::<_, Time>(1)?.0,
            name: row.get(2)?,
            terms: row.get::<_, Json<_>>(3)?.0,
            env: row.get::<_, Json<_>>(4)?.0,
        })
    })?;
    let mut claims = Vec::new();
    for first in due {
        match Calendar::of(&first.terms.timing) {
            Ok(calendar) => claims.extend(claim_latest(tx, first, &calendar, awake_since)?),
            // Its time zone has left the system's database. The other schedules must go on.
            Err(error) => {
                record(tx, first.schedule, first.due, RunState::Failed, Some(&error.message))?;
                tx.run("UPDATE schedules SET state = 'paused', next_at = NULL WHERE id = ?", (first.schedule,))?;
            }
        }
    }
    Ok(claims)
}

fn claim_latest(tx: &Tx, first: Claim, calendar: &Calendar, awake_since: Timestamp) -> Result<Option<Claim>> {
    let (id, latest) = (first.schedule, calendar.latest(first.due, tx.now));
    let passed = std::iter::successors(Some(first.due), |due| calendar.after(*due)).take_while(|due| *due < latest);
    for (count, due) in passed.take(MAX_RECORDED + 1).enumerate() {
        let note = if count < MAX_RECORDED {
            MISSED.into()
        } else {
            format!("{MISSED}, as was each due time before {latest}")
        };
        record(tx, id, due, RunState::Skipped, Some(&note))?;
    }
    tx.run("UPDATE schedules SET next_at = ? WHERE id = ?", (calendar.after(latest).map(Time), id))?;
    let late = latest < awake_since || tx.now.duration_since(latest) > GRACE;
    let skipped = if late && first.terms.missed == Missed::Skip { Some(MISSED.into()) } else { obstacle(tx, id)? };
    if let Some(note) = skipped {
        return record(tx, id, latest, RunState::Skipped, Some(&note)).map(|()| None);
    }
    record(tx, id, latest, RunState::Starting, late.then_some("caught up after it was missed"))?;
    let name = format!("{:.180} {}", first.name, latest.to_zoned_datetime(calendar.zone()).strftime("%m-%d %H:%M"));
    Ok(Some(Claim { due: latest, name, ..first }))
}

/// Why no run may start now.
fn obstacle(tx: &Tx, id: ScheduleId) -> Result<Option<String>> {
    if let Some(plan) = run_that_is(tx, id, PlanState::Interrupted)? {
        return Ok(Some(format!("plan {} was interrupted, and waits to be continued or cancelled", plan.short())));
    }
    // A plan that was stopped may still be winding down.
    let sql = "SELECT EXISTS (SELECT 1 FROM occurrences WHERE schedule_id = ?1 AND state = 'starting')
                   OR EXISTS (SELECT 1 FROM attempts a CROSS JOIN plans p ON p.id = a.plan_id WHERE a.open AND p.schedule_id = ?1)";
    let busy = tx.one(sql, (id,), |row| row.get(0))? || run_that_is(tx, id, PlanState::Running)?.is_some();
    Ok(busy.then(|| "the run before it had not ended".into()))
}

fn record(tx: &Tx, id: ScheduleId, due: Timestamp, state: RunState, note: Option<&str>) -> Result<()> {
    tx.run(
        "INSERT INTO occurrences (schedule_id, due_at, state, note) VALUES (?, ?, ?, ?)",
        (id, Time(due), state, note),
    )
    .map(drop)
}

/// False if the schedule was deleted since the claim.
pub fn is_claimed(tx: &Tx, claim: &Claim) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM occurrences WHERE schedule_id = ? AND due_at = ? AND state = 'starting')";
    tx.one(sql, (claim.schedule, Time(claim.due)), |row| row.get(0))
}

/// The session of the run before this one, if it is at rest and nobody has used it since.
pub fn superseded(tx: &Tx, claim: &Claim) -> Result<Option<Session>> {
    let sql = "SELECT p.session_id, p.id FROM occurrences o JOIN plans p ON p.id = o.plan_id WHERE o.schedule_id = ? ORDER BY o.due_at DESC LIMIT 1";
    let Some((session, plan)) = tx.optional(sql, (claim.schedule,), |row| <(SessionId, PlanId)>::try_from(row))? else {
        return Ok(None);
    };
    let is_unused =
        |session: &Session| session.state == SessionState::Ready && session.plan.is_some_and(|mark| mark.id == plan);
    Ok(Some(sessions::get(tx, session)?).filter(is_unused))
}

pub fn started(tx: &Tx, claim: &Claim, plan: PlanId) -> Result<()> {
    let sql = "UPDATE occurrences SET state = 'running', plan_id = ? WHERE schedule_id = ? AND due_at = ?";
    tx.run(sql, (plan, claim.schedule, Time(claim.due))).map(drop)
}

pub fn give_up(tx: &Tx, schedule: ScheduleId, why: &str) -> Result<()> {
    tx.run(
        "UPDATE occurrences SET state = 'failed', note = ? WHERE schedule_id = ? AND state = 'starting'",
        (why, schedule),
    )
    .map(drop)
}

pub(super) fn recover(tx: &Tx) -> Result<()> {
    tx.run("UPDATE occurrences SET state = 'skipped', note = 'the service ended while it was starting' WHERE state = 'starting'", ()).map(drop)
}
