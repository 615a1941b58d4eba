//! Sessions and attempts, and the calls that read and change them.
//!
//! Where a call names an object by a `String`, any unique prefix of its ID works, and so does a session's name.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{
    AttemptId, ClientId, Cursor, Delta, Digest, Error, Event, RequestId, Result, Route, RouteOptions, SessionId,
    ToolOutput, states,
};

/// The longest instruction, in bytes.
pub const MAX_INSTRUCTION: usize = 8 << 20;
pub const LEASE: std::time::Duration = std::time::Duration::from_secs(15);
pub const LEASE_RENEWAL: std::time::Duration = std::time::Duration::from_secs(5);

states! {
    /// What a session may do in its folder, from least to most.
    #[derive(Default)]
    Access { #[default] Read, Ask, Auto, Full }
}

states! {
    SessionState {
        Ready,
        Running,
        /// For an approval.
        Waiting,
        /// Queued work is held.
        Paused,
        /// By an interruption or an unknown outcome.
        Blocked,
        Archived,
    }
}

states! {
    AttemptState { Queued, Running, Completed, Failed, Cancelled, Interrupted }
}

impl Session {
    /// Whether its latest attempt stopped for want of room in the model's window.
    pub fn is_full(&self) -> bool {
        let error = self.latest.as_ref().and_then(|latest| latest.error.as_ref());
        error.is_some_and(|error| error.code == super::Code::ContextFull)
    }
}

impl AttemptState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    /// Empty until it is given one, or gets its first instruction.
    pub name: String,
    pub cwd: PathBuf,
    /// If `cwd` is in a worktree that Salaam made, the same folder in the checkout that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<PathBuf>,
    pub access: Access,
    pub route: Route,
    /// Set for a child, which can only be observed.
    pub parent: Option<SessionId>,
    pub state: SessionState,
    pub revision: u64,
    pub worker: Option<Worker>,
    pub controller: Option<Controller>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The cursor of its latest event.
    pub cursor: Cursor,
    /// The attempt that runs, or else the one that ran last.
    pub latest: Option<Latest>,
    pub plan: Option<super::PlanMark>,
    pub queued: u32,
    /// While there are any, the session starts no new work.
    pub unknown_operations: u32,
    pub cost_usd: f64,
    /// How many requests have no cost, and so are missing from `cost_usd`.
    pub unpriced: u32,
    /// The size of the latest request and its reply.
    pub context_tokens: u64,
    pub context_window: Option<u64>,
    /// The latest page of them, in the replies to `session.create`, `inspect`, `resume` and `fork`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Vec<Attempt>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latest {
    pub id: AttemptId,
    pub state: AttemptState,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub pid: u32,
    pub epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controller {
    pub client: ClientId,
    pub pid: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub session_id: SessionId,
    pub request_id: RequestId,
    pub state: AttemptState,
    pub text: String,
    /// What arrived, finished or not.
    pub reply: String,
    pub error: Option<Error>,
    pub continues: Option<AttemptId>,
    /// The plan that it works on.
    pub plan: Option<super::PlanId>,
    /// Its events all come after this.
    pub after: Cursor,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewSession {
    /// Absolute.
    pub cwd: PathBuf,
    pub name: Option<String>,
    pub access: Access,
    pub route: RouteOptions,
    /// Whether a route that nothing names is the first provider with a credential, and not offline.
    pub pick_provider: bool,
    /// Whether it works in a new Git worktree of `cwd`, on a branch of its own.
    pub worktree: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateSession(pub NewSession);

/// The session that [`Submit::create`] would make, with a fresh ID. Stores nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreviewSession(pub NewSession);

/// Most recently active first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListSessions {
    pub cwd: Option<PathBuf>,
    pub archived: bool,
    pub children: bool,
    pub limit: Option<u32>,
    /// Adds every session that works or waits, whatever the other fields say.
    pub unsettled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectSession {
    pub session: String,
    #[serde(default)]
    pub attempts: bool,
}

/// A page of attempts, oldest first: the latest, or those just ahead of `before`. Empty once there are no more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListAttempts {
    pub session: String,
    pub before: Option<AttemptId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectAttempt {
    pub attempt: String,
}

/// Runs one fixed `salaam_probe` call through a worker, with no model request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub session: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probed {
    pub ok: bool,
    pub worker: Worker,
    pub output: ToolOutput,
}

/// Needs the controller. While the session is blocked, only a continuation runs; anything else is queued.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Submit {
    pub session: String,
    /// Creates `session`, which must then be a whole ID, in the same commit, unless it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create: Option<NewSession>,
    pub text: String,
    /// The attempt that this goes on from, ahead of the queue. The text may then be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
    /// Delivers at the running attempt's next tool boundary, ahead of the queue.
    pub steer: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uploads: Vec<super::Upload>,
    /// Byte ranges of `text` that are pasted data, where an `@` mentions nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verbatim: Vec<std::ops::Range<usize>>,
    /// Runs `text`, after any `!`, as the user's own command: with no sandbox, at any access, and with no model request.
    pub command: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<super::NewPlan>>,
}

/// Needs the controller. Cancelling the running attempt, which is the default, pauses the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cancel {
    pub session: String,
    pub attempt: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cancelled {
    pub attempt: Attempt,
    pub unresolved_operations: Vec<String>,
}

/// Readies a worker and releases queued work that no interruption holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    pub session: String,
}

/// Changes the fields that are given. Access and folder need the controller.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UpdateSession {
    pub session: String,
    pub name: Option<String>,
    pub archived: Option<bool>,
    pub access: Option<Access>,
    /// Where its folder has moved to.
    pub cwd: Option<PathBuf>,
}

/// Needs the controller, and no running attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteSession {
    pub session: String,
}

/// Takes or renews the lease. A new interactive controller lends the session its environment.
///
/// The session need not exist yet, so that a client controls what it is about to create.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Control {
    pub session: SessionId,
    pub takeover: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub session: SessionId,
}

/// Says that an instruction is being typed, so that a worker is ready for it. Repeat it every few seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Warm {
    pub session: SessionId,
}

/// Events in order: those after a cursor, else the latest (before a cursor, if one is given).
///
/// A page is also bounded in bytes, and may begin in the middle of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadEvents {
    pub session: String,
    pub after: Option<Cursor>,
    pub before: Option<Cursor>,
    pub limit: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub events: Vec<Event>,
    /// Whether there are more in the direction that was read.
    pub more: bool,
}

/// Starts [`Update`]s for the events after a cursor, and replaces this connection's earlier following.
///
/// The session need not exist yet. Deltas start over, so a client drops the live text that it has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Follow {
    pub session: SessionId,
    pub after: Cursor,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfollow {
    pub session: SessionId,
}

/// A notification for a follower, to be applied in the order of its fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    pub session_id: SessionId,
    pub events: Vec<Event>,
    pub deltas: Vec<Delta>,
    /// Present in the first update and when it has changed. Its `cursor` is ahead while events are being paged.
    pub session: Option<Session>,
    pub deleted: bool,
}

/// Starts [`SessionsChanged`] for every session. List them afterwards, so that nothing is missed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchSessions {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionsChanged {
    pub changed: Vec<Session>,
    pub deleted: Vec<SessionId>,
}

/// Reads at most 512 KiB of an artifact. Workers call it too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadArtifact {
    pub artifact: Digest,
    pub offset: u64,
}

impl ReadArtifact {
    /// All of an artifact, through as many of these calls as that takes.
    pub async fn whole(artifact: Digest, mut call: impl AsyncFnMut(Self) -> Result<Chunk>) -> Result<Vec<u8>> {
        let (mut bytes, mut next) = (Vec::new(), Some(0));
        while let Some(offset) = next {
            let chunk = call(Self { artifact: artifact.clone(), offset }).await?;
            BASE64_STANDARD.decode_vec(chunk.base64, &mut bytes).map_err(Error::internal)?;
            next = chunk.next;
        }
        Ok(bytes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub base64: String,
    /// The offset of the next chunk, if there is one.
    pub next: Option<u64>,
}

calls! { Command:
    CreateSession = "session.create" -> Session;
    Submit = "session.submit" -> Attempt;
    Cancel = "session.cancel" -> Cancelled;
    Resume = "session.resume" -> Session;
    UpdateSession = "session.update" -> Session;
    DeleteSession = "session.delete" -> Session;
}

calls! { Method:
    PreviewSession = "session.preview" -> Session;
    ListSessions = "session.list" -> Vec<Session>;
    InspectSession = "session.inspect" -> Session;
    ListAttempts = "attempt.list" -> Vec<Attempt>;
    InspectAttempt = "attempt.inspect" -> Attempt;
    Probe = "session.probe" -> Probed;
    Control = "lease.control" -> ();
    Release = "lease.release" -> ();
    Warm = "session.warm" -> ();
    ReadEvents = "session.events" -> Page;
    Follow = "session.follow" -> ();
    Unfollow = "session.unfollow" -> ();
    Update = "session.updated" -> ();
    WatchSessions = "sessions.watch" -> ();
    SessionsChanged = "sessions.changed" -> ();
    ReadArtifact = "artifact.read" -> Chunk;
}
