//! The one task that watches the time: it counts plans' runtime, and starts scheduled runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::handlers::{admit_plan, place_in_worktree};
use super::{Service, log};
use crate::fault;
use crate::plan::guard::Baseline;
use crate::plan::schedule::{self, Claim};
use crate::plan::{self, store as plans};
use crate::protocol::{
    AttemptState, Env, Error, ListSessions, NewPlan, PlanState, RequestId, Result, Schedule, ScheduleId, ScheduleState,
    Session, SessionId,
};
use crate::session::queue::Instruction;
use crate::session::{attempt, budget, checked, store};
use crate::workspace::worktree;

const TICK: Duration = Duration::from_secs(1);
/// Timers stand still while a laptop sleeps, so a due time is compared with the wall clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(5);
/// Commits are gathered for this long, so that a busy service pays little for being watched.
const PACE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Clock {
    wake: Notify,
    /// The secrets of the terminal that created or last resumed each schedule. They are never stored.
    secrets: Mutex<HashMap<ScheduleId, Env>>,
}

impl Clock {
    pub fn changed(&self, schedule: &Schedule, env: &Env) {
        let mut secrets = self.secrets.lock();
        if schedule.state == ScheduleState::Deleted {
            secrets.remove(&schedule.id);
        } else if schedule.state == ScheduleState::Active {
            secrets.entry(schedule.id).or_default().0.extend(env.only_secrets().0);
        }
        self.wake.notify_one();
    }
}

/// With no plan running and no schedule active, it sleeps until a commit.
pub async fn run(service: Arc<Service>) {
    let (awake_since, commits) = (fault::now(), service.journal.changes.subscribe(None));
    while service.stop.borrow().is_none() {
        commits.take();
        let pause = tick(&service, awake_since).await.unwrap_or_else(|error| {
            log("keeping time", &error);
            Some(CLOCK_CHECK)
        });
        let news = async {
            tokio::select! {
                () = commits.ready(), if pause != Some(TICK) => {}
                () = service.clock.wake.notified() => {}
            }
            sleep(PACE).await;
        };
        let _ = tokio::time::timeout(pause.unwrap_or(Duration::MAX), news).await;
    }
}

/// Returns how long the next one can wait.
async fn tick(service: &Arc<Service>, awake_since: Timestamp) -> Result<Option<Duration>> {
    let (running, due) = service.journal.read(|tx| Ok((plans::any_running(tx)?, schedule::next_due(tx)?)))?;
    let until_due = due.map(|due| Duration::try_from(due.duration_since(fault::now())).unwrap_or_default());
    if running || until_due == Some(Duration::ZERO) {
        let claimed =
            service.journal.write(move |tx| plan::tick(tx).and_then(|()| schedule::claim_due(tx, awake_since)));
        for claim in claimed.await? {
            tokio::spawn(launch(service.clone(), claim));
        }
    }
    let longest = if running { Some(TICK) } else { due.map(|_| CLOCK_CHECK) };
    Ok(longest.map(|longest| longest.min(until_due.unwrap_or(longest))))
}

async fn launch(service: Arc<Service>, claim: Claim) {
    fault::point("occurrence claimed");
    let id = claim.schedule;
    if let Err(error) = start(&service, claim).await {
        log("starting a scheduled run", &error);
        drop(service.journal.write(move |tx| schedule::give_up(tx, id, &error.message)));
    }
}

/// A run that cannot start still gets its session, which is how a person hears of it.
async fn start(service: &Arc<Service>, claim: Claim) -> Result<()> {
    let mut env = claim.env.clone();
    env.0.extend(service.clock.secrets.lock().get(&claim.schedule).cloned().unwrap_or_default().0);
    let mut session = Session { id: SessionId::random(), name: claim.name.clone(), ..claim.terms.session.clone() };
    let prepared = async {
        if claim.terms.worktree {
            session = place_in_worktree(service, &env, session.clone(), "").await?;
        }
        admit_plan(service, &session, &claim.terms.spec).await
    };
    let (baseline, failure) = match prepared.await {
        Ok(baseline) => (baseline, None),
        Err(error) => (
            Baseline::default(),
            Some(Error { message: format!("The scheduled run could not start: {}", error.message), ..error }),
        ),
    };
    let holds_work = claim.terms.worktree
        && !drop_last_worktree(service, &claim, &env)
            .await
            .inspect_err(|error| log("removing a worktree", error))
            .unwrap_or(false);
    let owner = service.clone();
    let started = service.journal.write(move |tx| {
        if owner.stop.borrow().is_some() || !schedule::is_claimed(tx, &claim)? {
            return Ok(());
        }
        if let Some(before) = schedule::superseded(tx, &claim)?.filter(|_| !holds_work) {
            store::set_archived(tx, &before, true)?;
        }
        let session = store::create(tx, &session)?;
        owner.environments.lend(tx, session.id, &env)?;
        let new = NewPlan { spec: claim.terms.spec.clone(), check_first: false };
        let first = Instruction {
            request_id: RequestId::random(),
            text: new.spec.first_instruction().into(),
            attachments: Vec::new(),
            continues: None,
            steer: false,
        };
        let first = plan::start(tx, &session, &new, &baseline, Some(claim.schedule), first)?;
        let plan = budget::required(tx, first)?.plan;
        schedule::started(tx, &claim, plan)?;
        failure.map_or(Ok(()), |error| {
            checked::end(tx, session.id, plan, PlanState::Failed, error.clone(), false)?;
            attempt::finish(tx, first, AttemptState::Failed, Some(error))
        })
    });
    started.await
}

/// Removes the worktree of the run before, if that holds nothing and is no other session's. Says whether it did.
async fn drop_last_worktree(service: &Service, claim: &Claim, env: &Env) -> Result<bool> {
    let unused = service.journal.read(|tx| {
        let Some(before) = schedule::superseded(tx, claim)? else {
            return Ok(None);
        };
        let sharing = ListSessions { cwd: Some(before.cwd.clone()), archived: true, ..ListSessions::default() };
        // A run that could not make its own is left in the schedule's folder, which may be someone's worktree.
        let is_own = before.cwd != claim.terms.session.cwd && store::list(tx, &sharing)?.len() == 1;
        Ok(worktree::holding(tx, &before.cwd)?.filter(|_| is_own))
    });
    let Some(own) = unused? else { return Ok(false) };
    let (checked, env) = (own.clone(), env.clone());
    let removed = tokio::task::spawn_blocking(move || worktree::remove_if_unchanged(&checked, &env)).await??;
    if removed {
        service.journal.write(move |tx| worktree::forget(tx, &own)).await?;
    }
    Ok(removed)
}
