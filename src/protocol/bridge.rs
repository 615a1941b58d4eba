//! The private bridge between the service and a worker. The worker calls; the service decides.
//!
//! The service sends [`Run`], and [`Prepared`] ahead of each request. The worker repeats [`Admit`], [`Streamed`],
//! [`Replied`] and [`RunTools`] until an answer says [`Next::Done`], or it reports [`Failed`]. To cancel, the
//! service kills it. It exits when the bridge closes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::rpc::calls;
use super::{AdmissionId, AttemptId, Block, Delta, Digest, Error, Event, Route, Stop, Tokens, ToolCall, ToolOutput};

pub const MAX_FRAME: usize = 1 << 20;
/// The most that a message in pieces adds up to: the longest reply, with every byte escaped.
pub const MAX_MESSAGE: usize = 32 << 20;

/// A notification from the worker: part of the line of a message that is too long for a frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub text: String,
    pub last: bool,
}

/// A notification from the service: work on this attempt. A worker serves one session for life.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub attempt: AttemptId,
    pub route: Route,
    pub network: Network,
    /// How long the provider may be silent.
    pub patience: Duration,
}

/// A notification from the service: send this call back as [`RunProbe`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartProbe(pub ToolCall);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunProbe(pub ToolCall);

/// The proxy and certificate variables of the session's environment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network(pub super::Env);

impl Network {
    pub fn of(env: &super::Env) -> Self {
        const NAMES: [&str; 6] =
            ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];
        let mut env = env.clone();
        env.0.retain(|name, _| NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)));
        Self(env)
    }
}

/// A notification from the service: events that the worker lacks, and the setup of the next request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prepared {
    pub events: Vec<Event>,
    /// One more event, too large for a frame: an artifact that holds its JSON.
    pub large: Option<Digest>,
    /// `None` while more pages follow.
    pub setup: Option<Setup>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// `None` on a route that cannot cap its output.
    pub max_output_tokens: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema. It goes with every request, and stays text until one is spelled.
    pub parameters: Box<RawValue>,
}

impl ToolSpec {
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: &serde_json::Value) -> Self {
        let parameters = to_raw_value(schema).unwrap_or_default();
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// The request as it will be sent, with its controls read from the final body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Admit {
    /// Empty for the offline provider.
    pub url: String,
    pub model: String,
    pub max_output_tokens: Option<u32>,
    pub size: u64,
    pub digest: Digest,
}

/// Leave to send that request, once.
#[derive(Clone, Serialize, Deserialize)]
pub struct Admitted {
    pub id: AdmissionId,
    pub auth: Auth,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Auth {
    pub headers: Vec<(String, String)>,
}

/// A notification: text that has arrived, in batches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Streamed {
    pub deltas: Vec<Delta>,
}

/// A whole reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replied {
    pub id: AdmissionId,
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub tokens: Option<Tokens>,
}

/// The provider turned the request away as too busy, so nothing ran. The service decides whether another follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refused {
    pub error: Error,
    /// How long the provider asked us to stay away.
    pub wait: Option<Duration>,
}

/// Runs the calls of the reply that was just committed; [`Prepared`] then brings their results.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunTools {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Tools,
    Request,
    /// The attempt is over: wait for the next [`Run`].
    Done,
}

/// Ends the attempt, also after an error from any other call. The service keeps what was streamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failed {
    pub error: Error,
}

calls! { Method:
    Run = "run" -> ();
    Piece = "piece" -> ();
    StartProbe = "probe.start" -> ();
    RunProbe = "probe.run" -> ToolOutput;
    Prepared = "prepared" -> ();
    Admit = "admit" -> Admitted;
    Streamed = "streamed" -> ();
    Replied = "replied" -> Next;
    Refused = "refused" -> Next;
    RunTools = "tools.run" -> Next;
    Failed = "failed" -> ();
}
