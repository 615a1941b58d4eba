//! Schedules: a frozen plan and route, run in a new session at each due time.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Access, Limits, NewSession, PlanId, PlanSpec, Route, SessionId, ids, states};

ids! { ScheduleId }

states! {
    ScheduleState { Active, Paused, Deleted }
}

states! {
    /// What becomes of the due times that pass while the service is down or the machine sleeps.
    Missed {
        Skip,
        /// The latest of them runs.
        CatchUp,
    }
}

states! {
    /// From `running` on, the state of the run's plan.
    RunState { Skipped, Starting, Running, Succeeded, Failed, Cancelled, Interrupted }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Timing {
    Interval { seconds: u32 },
    Cron { expression: String, timezone: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub name: String,
    pub state: ScheduleState,
    pub timing: Timing,
    pub missed: Missed,
    /// `None` unless it is active.
    pub next_at: Option<Timestamp>,
    pub cwd: PathBuf,
    pub worktree: bool,
    pub access: Access,
    pub route: Route,
    pub limits: Limits,
    /// An interrupted run. No other starts until a person continues or cancels it.
    pub waiting_on: Option<PlanId>,
    /// The latest, oldest first.
    pub runs: Vec<ScheduledRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledRun {
    /// The due time, which is the run's key.
    pub occurrence: Timestamp,
    pub state: RunState,
    pub plan_id: Option<PlanId>,
    pub session_id: Option<SessionId>,
    /// Why it was skipped, late or unable to start.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateSchedule {
    pub session: NewSession,
    pub spec: PlanSpec,
    pub timing: Timing,
    pub missed: Missed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListSchedules {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectSchedule {
    /// Its name, or a prefix of its ID.
    pub schedule: String,
    pub runs: u32,
}

/// Pauses, resumes or deletes. A run that has begun goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetSchedule {
    pub schedule: String,
    pub state: ScheduleState,
}

calls! { Method:
    ListSchedules = "schedules.list" -> Vec<Schedule>;
    InspectSchedule = "schedules.inspect" -> Schedule;
}

calls! { Command:
    CreateSchedule = "schedules.create" -> Schedule;
    SetSchedule = "schedules.set" -> Schedule;
}
