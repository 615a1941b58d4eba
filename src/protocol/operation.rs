//! Operations, the approvals that they wait for, and the saved rules that spare the question.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Attempt, AttemptId, Code, Digest, Error, ServiceOptions, Session, SessionId, ids, states};

ids! { OperationId, ApprovalId, RuleId }

/// The longest message with a denial, and the longest evidence, in bytes.
pub const MAX_STATEMENT: usize = 16 << 10;

states! {
    OperationState { Prepared, Dispatching, Succeeded, FailedDefinite, OutcomeUnknown, Cancelled }
}

states! {
    ApprovalState { Pending, Approved, Denied, Expired, Invalidated }
}

states! {
    /// Why a path asks at every access level short of `full`.
    Concern { Outside, Secret, RunsLater }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Sandboxed,
    Unsandboxed,
    /// The sandbox cannot start, for this reason.
    Unavailable(String),
}

/// All that an operation will do: what policy judges, a person reads and the digest binds.
///
/// Paths are absolute, with symlinks resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Read {
        path: PathBuf,
        concern: Option<Concern>,
    },
    Edit {
        path: PathBuf,
        concern: Option<Concern>,
        diff: String,
        /// `None` for a new file.
        before: Option<Digest>,
        after: Digest,
    },
    Command {
        command: String,
        cwd: PathBuf,
        background: bool,
        network: bool,
        write_paths: Vec<PathBuf>,
        sandbox: Confinement,
    },
    Fetch {
        url: String,
    },
    Mcp {
        server: String,
        tool: String,
        /// As indented JSON.
        arguments: String,
    },
    Review {
        target: String,
    },
    /// What an external agent asks leave for, in its own words, other than a command or a fetch.
    Agent {
        title: String,
        /// Whether it says that it only edits `paths`.
        edits: bool,
        paths: Vec<PathBuf>,
        concern: Option<Concern>,
        /// The diff, or else the call's input.
        detail: String,
        is_diff: bool,
    },
    Effect {
        target: String,
        version: String,
        connector: Connector,
    },
}

impl Action {
    /// A verb and its object, with a path relative to `folder`.
    pub fn summary(&self, folder: &std::path::Path) -> String {
        let near = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
        match self {
            Self::Read { path, .. } => format!("read {}", near(path)),
            Self::Edit { path, before: None, .. } => format!("create {}", near(path)),
            Self::Edit { path, .. } => format!("edit {}", near(path)),
            Self::Command { command, .. } => format!("run {}", opening(command)),
            Self::Fetch { url } => format!("fetch {}", opening(url)),
            Self::Mcp { server, tool, .. } => {
                format!("call {} of {}", opening(tool), opening(server))
            }
            Self::Agent { edits: true, paths, .. } => {
                format!("edit {}", opening(&paths.iter().map(near).collect::<Vec<_>>().join(", ")))
            }
            Self::Agent { title, .. } => opening(title),
            Self::Review { target } => format!("review {target}"),
            Self::Effect { target, .. } => format!("change {target}"),
        }
    }

    /// What a command has beyond the plain sandbox.
    pub fn reach(&self) -> Reach {
        match self {
            Self::Command { sandbox: Confinement::Sandboxed, network, write_paths, .. } => {
                Reach { network: *network, write_paths: write_paths.clone(), unsandboxed: false }
            }
            Self::Command { .. } => Reach { unsandboxed: true, ..Reach::default() },
            _ => Reach::default(),
        }
    }
}

fn opening(text: &str) -> String {
    let text = text.trim();
    let start: String = text.chars().take_while(|&c| c != '\n').take(120).collect();
    if start.len() < text.len() { start + " …" } else { start }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connector {
    pub socket: PathBuf,
    /// It takes no idempotency key and has no receipts to look up.
    pub opaque: bool,
}

impl ServiceOptions {
    pub fn connector(&self) -> Option<Connector> {
        Some(Connector { socket: self.effect_socket.clone()?, opaque: self.effect_opaque })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub id: OperationId,
    pub session_id: SessionId,
    pub attempt_id: AttemptId,
    pub call_id: String,
    pub tool: String,
    pub arguments: serde_json::Value,
    pub action: Action,
    pub summary: String,
    pub state: OperationState,
    pub digest: Digest,
    /// Grows with each change of state.
    pub revision: u64,
    pub receipt: Option<Receipt>,
    pub attestation: Option<Attestation>,
    pub created_at: Timestamp,
}

impl Operation {
    /// The refusal of new work while this one's outcome is unknown, with the commands that clear it.
    pub fn blockage(&self) -> Error {
        let id = self.id.short();
        let resolve = format!(
            "`salaam operations resolve {id} --digest {} --revision {} --outcome succeeded|failed_definite --evidence TEXT`",
            self.digest, self.revision
        );
        let hint = if self.has_lookup() {
            format!("Ask for its receipt with `salaam operations reconcile {id}`, or say what happened: {resolve}.")
        } else {
            format!("Check it, then say what happened: {resolve}.")
        };
        Error::new(Code::Blocked, format!("The outcome of \"{}\" is unknown", self.summary), hint)
    }

    /// Whether reconciling could find a receipt.
    pub fn has_lookup(&self) -> bool {
        matches!(&self.action, Action::Effect { connector, .. } if !connector.opaque)
    }
}

/// What the service itself saw of an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub source: ReceiptSource,
    pub summary: String,
    /// The connector's own words, which matched the operation.
    #[serde(flatten)]
    pub effect: Option<Effect>,
    pub at: Timestamp,
}

states! {
    ReceiptSource {
        /// The operation was seen to end.
        Dispatch,
        /// The connector was asked afterwards.
        Lookup,
        /// The file was hashed after a crash.
        FileHash,
        /// An external agent ran it, and reported this or ended its turn.
        Agent,
    }
}

/// The body of a connector's write, and of the receipt for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub action_key: String,
    pub arguments: serde_json::Value,
}

/// A person's word on an outcome. It is never a receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attestation {
    pub outcome: Resolution,
    pub evidence: String,
    pub at: Timestamp,
}

states! {
    Resolution { Succeeded, FailedDefinite }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub operation_id: OperationId,
    pub session_id: SessionId,
    pub attempt_id: AttemptId,
    pub state: ApprovalState,
    pub digest: Digest,
    pub revision: u64,
    pub expires_at: Timestamp,
    pub tool: String,
    pub arguments: serde_json::Value,
    pub action: Action,
    pub summary: String,
    /// Why it asks.
    pub reason: String,
    /// What a decision saves if it is told to.
    pub offer: Vec<Pattern>,
    /// What a denial told the model.
    pub message: Option<String>,
}

impl Session {
    /// Whether [`RenewApproval`] has something to renew.
    pub fn has_expired_approval(&self) -> bool {
        let error = self.latest.as_ref().and_then(|latest| latest.error.as_ref());
        error.is_some_and(|error| error.code == Code::ApprovalExpired)
    }
}

/// What a command may have beyond the plain sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    pub network: bool,
    pub write_paths: Vec<PathBuf>,
    pub unsandboxed: bool,
}

/// The operations that a rule is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Pattern {
    /// Simple commands that start with these words.
    Command {
        words: Vec<String>,
        reach: Reach,
    },
    /// One whole command line, letter for letter.
    Script {
        text: String,
        reach: Reach,
    },
    /// A file, or all that is under a folder.
    Read {
        path: PathBuf,
    },
    Edit {
        path: PathBuf,
    },
    /// Scheme, host and port.
    Fetch {
        origin: String,
    },
    /// One tool of an MCP server, or all of them.
    Mcp {
        server: String,
        tool: Option<String>,
    },
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.unsandboxed.then(|| "no sandbox".to_owned()));
        parts.extend(self.network.then(|| "the network".to_owned()));
        parts.extend(self.write_paths.iter().map(|path| format!("write access to {}", path.display())));
        f.write_str(&parts.join(" and "))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { words, .. } => write!(f, "run {} …", words.join(" "))?,
            Self::Script { text, .. } => write!(f, "run exactly {}", opening(text))?,
            Self::Read { path } => write!(f, "read {}", path.display())?,
            Self::Edit { path } => write!(f, "edit {}", path.display())?,
            Self::Fetch { origin } => write!(f, "fetch {origin}")?,
            Self::Mcp { server, tool } => write!(f, "call {} of {server}", tool.as_deref().unwrap_or("any tool"))?,
        }
        match self {
            Self::Command { reach, .. } | Self::Script { reach, .. } if *reach != Reach::default() => {
                write!(f, " with {reach}")
            }
            _ => Ok(()),
        }
    }
}

states! {
    Verdict { Allow, Deny }
}

states! {
    /// How far a rule applies.
    RuleScope { Session, Folder }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub id: RuleId,
    pub verdict: Verdict,
    pub pattern: Pattern,
    pub folder: PathBuf,
    /// `None`: every session of the folder.
    pub session_id: Option<SessionId>,
}

/// Oldest first: the pending ones, or with `all` the latest thousand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListApprovals {
    pub session: Option<String>,
    pub all: bool,
    /// Adds to the pending ones those that expired, and that [`RenewApproval`] would ask again.
    pub renewable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectApproval {
    pub approval: String,
}

/// Needs no lease: an observer may decide.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decide {
    pub approval: String,
    pub digest: Digest,
    pub revision: u64,
    pub verdict: Verdict,
    /// For the model, with a denial.
    #[serde(default)]
    pub message: Option<String>,
    /// Saves the approval's offer as rules with this verdict.
    #[serde(default)]
    pub save: Option<RuleScope>,
}

impl Decide {
    pub fn on(approval: &Approval, verdict: Verdict) -> Self {
        let (digest, revision) = (approval.digest.clone(), approval.revision);
        Self { approval: approval.id.to_string(), digest, revision, verdict, message: None, save: None }
    }
}

/// Needs the controller. Starts an attempt with the calls that an expiry left unanswered, and no model request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RenewApproval {
    pub session: String,
}

/// The latest thousand, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListOperations {
    pub session: Option<String>,
    /// Only those whose outcome is unknown.
    pub unknown: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectOperation {
    pub operation: String,
}

/// Asks the connector for the receipt. Each call is a fresh look, and none sends the effect again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reconcile {
    pub operation: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolve {
    pub operation: String,
    pub digest: Digest,
    pub revision: u64,
    pub outcome: Resolution,
    pub evidence: String,
}

/// The rules of a folder and of its sessions, or of every folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListRules {
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddRule {
    pub verdict: Verdict,
    pub pattern: Pattern,
    pub folder: PathBuf,
    /// Narrows the rule to a session, in that session's own folder.
    pub session: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoveRule {
    pub rule: String,
}

calls! { Command:
    Decide = "approval.decide" -> Approval;
    RenewApproval = "approval.renew" -> Attempt;
    Resolve = "operation.resolve" -> Operation;
    AddRule = "rule.add" -> Rule;
    RemoveRule = "rule.remove" -> Rule;
}

calls! { Method:
    ListApprovals = "approval.list" -> Vec<Approval>;
    InspectApproval = "approval.inspect" -> Approval;
    ListOperations = "operation.list" -> Vec<Operation>;
    InspectOperation = "operation.inspect" -> Operation;
    Reconcile = "operation.reconcile" -> Operation;
    ListRules = "rule.list" -> Vec<Rule>;
}
