//! Plans as they run: steps, budgets, receipts and retirement. A plan starts with a [`Submit`](super::Submit).

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Access, Digest, Error, Limits, PlanSpec, Route, ScheduleId, SessionId, ids, states};

ids! { PlanId }

states! {
    PlanState { Running, Succeeded, Failed, Cancelled, Interrupted }
}

states! {
    StepState { Pending, Working, Checking, Done, Stopped }
}

/// Makes an instruction the first step of a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewPlan {
    pub spec: PlanSpec,
    /// Runs the step's checks at once, and asks the model only if they fail.
    #[serde(default)]
    pub check_first: bool,
}

/// What a session says of the plan that its latest attempt worked on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanMark {
    pub id: PlanId,
    pub state: PlanState,
    pub checking: bool,
    pub resumable: bool,
    pub scheduled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub session_id: SessionId,
    pub schedule_id: Option<ScheduleId>,
    pub state: PlanState,
    /// Why it stopped short.
    pub error: Option<Error>,
    /// Whether [`ContinuePlan`] can go on with it.
    pub resumable: bool,
    pub objective: String,
    pub cwd: PathBuf,
    pub access: Access,
    pub route: Route,
    pub steps: Vec<StepReport>,
    pub limits: Limits,
    pub used: Used,
    /// Oldest first.
    pub receipts: Vec<CheckReceipt>,
    pub protected: Vec<String>,
    #[serde(flatten)]
    pub coverage: Coverage,
    #[serde(flatten)]
    pub findings: Findings,
    /// The first files that differ now from what the latest checks saw.
    pub changed_since: Vec<String>,
    pub retirement: Option<Retirement>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepReport {
    pub key: String,
    pub instruction: String,
    pub checks: Vec<String>,
    pub state: StepState,
}

/// Children are included. A request whose usage is unknown counts at its bound.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Used {
    /// Made by the parent, or reserved for children.
    pub requests: u32,
    pub runtime_seconds: u32,
    pub verification_runs: u32,
    pub token_units: u64,
    /// `None` on a route with no known price.
    pub cost_usd: Option<f64>,
}

/// What the service saw of one run of one check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckReceipt {
    pub check: String,
    pub command: String,
    /// The verification run, counted from 1.
    pub run: u32,
    /// `None` unless the command exited by itself.
    pub exit_code: Option<i32>,
    /// How it ended, in words; `None` while it runs.
    pub outcome: Option<String>,
    /// The folder when the check began.
    pub snapshot: String,
    /// Whether the folder is as the check saw it: now, or for a plan that succeeded, at that moment.
    pub fresh: bool,
    /// The first files that changed while it ran, apart from those that checks created.
    pub disturbed: Vec<String>,
    /// The artifact that holds its output.
    pub output: Option<Digest>,
    pub tail: String,
    pub at: Timestamp,
    pub milliseconds: u32,
}

impl CheckReceipt {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}

/// What the protected patterns matched at the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub protected_files: usize,
    /// Patterns that matched nothing. They still forbid adding a file, but may be mistyped.
    pub unmatched: Vec<String>,
}

/// The folder as the latest verification run found it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub deliverables: Vec<Deliverable>,
    /// The first files that differ from the start of the plan.
    pub changed: Vec<String>,
    pub changed_count: usize,
    /// Those that a check's command names, as a change to them may be a change to the check.
    pub changed_in_checks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deliverable {
    pub path: String,
    /// `None` for one that is missing.
    pub sha256: Option<Digest>,
}

states! {
    /// The histories with which a plan can be retired.
    RetirementProfile { ConcurrencyDenial, ReadOnly, ApprovedEdit, InvalidatedEdit, ExpiredEdit }
}

states! {
    RetirementReceipt { KnownEffectsPreserved, ExpiredApprovalUnapplied }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    pub profile: RetirementProfile,
    pub receipt: RetirementReceipt,
    /// Of the plan, its end and all the history that was audited.
    pub digest: Digest,
    pub at: Timestamp,
}

/// The latest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListPlans {
    pub session: Option<String>,
    pub limit: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectPlan {
    pub plan: String,
}

/// Revokes a plan for good, and answers once its work has stopped. Needs the controller while it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CancelPlan {
    pub plan: String,
}

/// Goes on from the step that stopped, with the budget that is left. Needs the controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContinuePlan {
    pub plan: String,
}

/// Audits a cancelled plan's history, and closes it if every effect is accounted for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetirePlan {
    pub plan: String,
}

calls! { Method:
    ListPlans = "plans.list" -> Vec<Plan>;
    InspectPlan = "plans.inspect" -> Plan;
}

calls! { Command:
    CancelPlan = "plans.cancel" -> Plan;
    ContinuePlan = "plans.continue" -> Plan;
    RetirePlan = "plans.retire" -> Plan;
}
