//! A session's history as committed events, and the live text that runs ahead of them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Access, AdmissionId, ApprovalId, ApprovalState, AttemptId, AttemptState, Cursor, Digest, Error, OperationId,
    OperationState, states,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub cursor: Cursor,
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// Attachments and long output are artifacts, named by their digests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    SessionCreated {
        name: String,
    },
    SessionRenamed {
        name: String,
    },
    SessionArchived {
        archived: bool,
    },
    AccessChanged {
        access: Access,
    },
    /// Accepted, but not yet part of the conversation.
    AttemptQueued {
        attempt: AttemptId,
        text: String,
        steer: bool,
    },
    /// The instruction enters the conversation. If it steers, the attempt before it has just completed.
    AttemptStarted {
        attempt: AttemptId,
        text: String,
        attachments: Vec<Attachment>,
        continues: Option<AttemptId>,
    },
    /// All that one model request yielded. It replaces the deltas of the same `id`.
    Reply {
        attempt: AttemptId,
        id: AdmissionId,
        blocks: Vec<Block>,
        stop: Stop,
    },
    /// Every call of a reply gets exactly one before its attempt ends. It replaces that call's output deltas.
    ToolResult {
        attempt: AttemptId,
        call_id: String,
        output: ToolOutput,
    },
    /// Also ends an attempt that was cancelled while queued.
    AttemptEnded {
        attempt: AttemptId,
        state: AttemptState,
        error: Option<Error>,
    },
    ApprovalRequested {
        approval: ApprovalId,
        call_id: String,
        summary: String,
    },
    ApprovalEnded {
        approval: ApprovalId,
        call_id: String,
        state: ApprovalState,
    },
    /// An outcome became unknown, or an unknown one was settled. The model is told of the latter.
    OperationChanged {
        operation: OperationId,
        summary: String,
        state: OperationState,
        attested: bool,
    },
    /// The user undid, committed or moved the session's work. The model is told too.
    WorkspaceChanged {
        text: String,
    },
    FactAdded {
        fact: super::Fact,
    },
    /// From here on, a model's history is `kept` and what follows.
    Compacted {
        id: super::CompactionId,
        outcome: String,
        kept: Vec<EventKind>,
    },
    /// A child was spawned, ended with a result for the inbox, or was acknowledged.
    ChildChanged {
        child: super::Child,
    },
    /// A plan began, reached a step, ended or was retired. No model sees it, nor the three below.
    PlanChanged {
        plan: super::PlanId,
        state: super::PlanState,
        text: String,
        error: Option<Error>,
    },
    /// Shown like a tool call, though the service makes it.
    CheckStarted {
        attempt: AttemptId,
        call: ToolCall,
    },
    CheckEnded {
        call_id: String,
        output: ToolOutput,
    },
    /// The digest of the history that a retirement audited.
    PlanAudited {
        sha256: Digest,
    },
    /// For people; no model sees it.
    Notice {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text { text: String },
    Reasoning { text: String, seal: Option<Seal> },
    ToolCall(ToolCall),
}

impl Block {
    /// The text of a reply, without its reasoning and calls.
    pub fn text_of(blocks: &[Block]) -> String {
        let texts = blocks.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls_of(blocks: &[Block]) -> impl Iterator<Item = &ToolCall> {
        blocks.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

/// What a provider needs to take its own reasoning back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// Who may see it again: the worker's digest of the route and of the request that it answered.
    pub origin: String,
    pub data: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within its reply.
    pub id: String,
    pub name: String,
    /// As the model wrote them, so perhaps not JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
}

impl ToolCall {
    /// Whether this is a `!command`, which the user ran and no model asked for.
    pub fn is_users(&self, attempt: AttemptId) -> bool {
        self.id.parse() == Ok(attempt)
    }
}

states! {
    /// Why a reply ended.
    Stop {
        Finished,
        ToolCalls,
        OutputLimit,
        Refused,
        /// Cut off by a failure, a cancellation or a crash. It has no tool calls.
        Incomplete,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolOutput {
    /// What the model reads.
    pub text: String,
    pub is_error: bool,
    /// A few words for the transcript, such as `84 lines`.
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The whole output, when `text` is only its head and tail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Digest>,
    /// A unified diff of what an edit changed, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl ToolOutput {
    pub fn new(text: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { text: text.into(), summary: summary.into(), ..Self::default() }
    }
}

impl From<Error> for ToolOutput {
    fn from(error: Error) -> Self {
        let text = format!("{}\n{}", error.message, error.hint);
        Self { is_error: true, ..Self::new(text, error.message.lines().next().unwrap_or_default()) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub artifact: Digest,
    pub media_type: String,
    pub width: u32,
    pub height: u32,
    pub size: u64,
}

/// Content that was captured when its instruction was accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Attachment {
    Text { label: String, artifact: Digest, size: u64 },
    Image { label: String, image: Image },
}

impl Attachment {
    pub fn label(&self) -> &str {
        let (Self::Text { label, .. } | Self::Image { label, .. }) = self;
        label
    }
}

/// Text that is shown before it is committed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    pub source: Source,
    pub text: String,
}

/// A late delta may follow the event that replaced its source; a client drops it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Text(AdmissionId),
    Reasoning(AdmissionId),
    /// The output of the running tool call with this ID.
    Output(String),
}
