//! Children: read-only work that a session's model hands out, and the inbox of their results.

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{ArtifactId, AttemptId, AttemptState, Error, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    /// A child is a session with one attempt, so it can be followed like any other.
    pub id: SessionId,
    pub parent_id: SessionId,
    pub step_key: String,
    pub attempt_id: AttemptId,
    pub state: AttemptState,
    pub tools: Vec<String>,
    /// Reserved from the budget of the attempt that spawned it.
    pub requests: u32,
    /// The artifact that holds its [`ChildResult`].
    pub result_id: Option<ArtifactId>,
    pub acknowledged: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildResult {
    pub schema_version: u32,
    pub child_id: SessionId,
    pub attempt_id: AttemptId,
    pub state: AttemptState,
    pub text: String,
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListChildren {
    pub session: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectChild {
    pub child: String,
}

/// Reading does not acknowledge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadChildResult {
    pub child: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcknowledgeChild {
    pub child: String,
    pub result: String,
}

calls! { Command:
    AcknowledgeChild = "child.acknowledge" -> Child;
}

calls! { Method:
    ListChildren = "child.list" -> Vec<Child>;
    InspectChild = "child.inspect" -> Child;
    ReadChildResult = "child.result" -> ChildResult;
}
