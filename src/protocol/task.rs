//! A session's task context: facts, stored artifacts and compaction.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Digest, SessionId, ids, states};

pub const MAX_ARTIFACT: usize = 32 << 20;

ids! { FactId, ArtifactId, CompactionId }

states! {
    FactKind { Objective, Constraint, Correction, Completed, Outstanding, Evidence }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub id: FactId,
    pub kind: FactKind,
    pub text: String,
    pub supersedes: Option<FactId>,
    pub artifact: Option<ArtifactId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewFact {
    pub kind: FactKind,
    /// Empty only to retract the fact that it supersedes.
    pub text: String,
    pub supersedes: Option<String>,
    pub artifact: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub session_id: SessionId,
    /// How many facts were ever added; independent of the session's revision.
    pub version: u32,
    /// These go with every request.
    pub facts: Vec<Fact>,
    pub superseded: Vec<Fact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectTask {
    pub session: String,
}

/// Needs the controller and an idle session, as do [`PutArtifact`] and [`Compact`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpdateTask {
    pub session: String,
    pub task_version: Option<u32>,
    pub fact: NewFact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectContext {
    pub session: String,
}

/// What the next request holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextReport {
    pub task: Task,
    pub window: Option<u64>,
    /// Estimated from sizes, largest first.
    pub shares: Vec<Share>,
    /// Facts that would preserve what a compaction drops.
    pub suggestions: Vec<NewFact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    pub label: String,
    pub tokens: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub id: ArtifactId,
    pub session_id: SessionId,
    pub name: String,
    pub sha256: Digest,
    pub size: u64,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PutArtifact {
    pub session: String,
    pub name: String,
    pub base64: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListArtifacts {
    pub session: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectArtifact {
    pub artifact: String,
}

states! {
    CompactionState { Running, Completed, Failed }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub id: CompactionId,
    pub session_id: SessionId,
    pub state: CompactionState,
    pub task_version: u32,
    /// Estimates of the conversation's size, once it has completed.
    pub tokens_before: Option<u64>,
    pub tokens_after: Option<u64>,
    /// What it achieved, or why it failed.
    pub outcome: Option<String>,
    /// Always zero: no model takes part.
    pub cost_usd: f64,
}

/// Adds `facts`, and starts a compaction that ends before any later instruction starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compact {
    pub session: String,
    pub task_version: Option<u32>,
    /// `None` adds those that [`ContextReport`] suggests.
    pub facts: Option<Vec<NewFact>>,
    /// Then goes on from the attempt that stopped, if one did.
    #[serde(default)]
    pub then_continue: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectCompaction {
    pub compaction: String,
    #[serde(default)]
    pub wait: bool,
}

calls! { Command:
    UpdateTask = "task.update" -> Task;
    PutArtifact = "artifact.put" -> Artifact;
    Compact = "session.compact" -> Compaction;
}

calls! { Method:
    InspectTask = "task.inspect" -> Task;
    InspectContext = "task.context" -> ContextReport;
    ListArtifacts = "artifact.list" -> Vec<Artifact>;
    InspectArtifact = "artifact.inspect" -> Artifact;
    InspectCompaction = "compaction.inspect" -> Compaction;
}
