//! JSON-RPC with an agent's process.

use agent_client_protocol_schema::v1 as acp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::protocol::rpc::{MAX_LINE, Reader};
use crate::protocol::{Code, Error, Result};

const MAX_CAUSE: usize = 2 << 10;

pub struct Link {
    pub name: String,
    reader: Reader<OwnedReadHalf>,
    /// A task writes, so that an agent that is not reading never stops us from reading it.
    outgoing: mpsc::UnboundedSender<String>,
    requests: i64,
}

#[derive(Deserialize)]
struct Message {
    id: Option<acp::RequestId>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<acp::Error>,
}

pub enum Heard {
    Update(Box<acp::SessionNotification>),
    Permission(Permission, Box<acp::ToolCallUpdate>),
    /// The agent no longer waits for the answer to this request.
    Withdrawn(acp::RequestId),
    /// To our latest request.
    Answer(Answer),
}

pub struct Answer(Result<Option<Box<RawValue>>>);

/// A permission request that has yet to be answered.
pub struct Permission {
    pub request: acp::RequestId,
    options: Vec<acp::PermissionOption>,
}

impl Permission {
    fn option(&self, kind: acp::PermissionOptionKind) -> Option<&acp::PermissionOption> {
        self.options.iter().find(|option| option.kind == kind)
    }

    pub fn can_allow_once(&self) -> bool {
        self.option(acp::PermissionOptionKind::AllowOnce).is_some()
    }
}

fn parse<T: DeserializeOwned>(json: Option<&RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(json.map_or("null", RawValue::get))
}

impl Link {
    pub fn new(name: String, stream: UnixStream) -> Self {
        let (reader, mut writer) = stream.into_split();
        let (outgoing, mut lines) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && writer.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        Self { name, reader: Reader::new(reader, MAX_LINE), outgoing, requests: 0 }
    }

    /// Fails with `interrupted` once the agent is gone. Cancel safe.
    ///
    /// Agents print logs among their messages and add kinds of update, so what is not understood is skipped.
    pub async fn next(&mut self) -> Result<Heard> {
        loop {
            // A flood is read from the buffer, where nothing else would let the service's other work run.
            tokio::task::coop::consume_budget().await;
            let cause = match self.reader.next_as::<Message>().await {
                Some(Ok(message)) => match self.understand(message) {
                    Some(heard) => return Ok(heard),
                    None => continue,
                },
                Some(Err(error)) if error.code != Code::TooLarge => continue,
                Some(Err(_)) => format!("{} sent a message of over {} MiB", self.name, MAX_LINE >> 20),
                None => format!("{} ended unexpectedly", self.name),
            };
            return Err(Error::new(Code::Interrupted, cause, "Try again."));
        }
    }

    fn understand(&self, message: Message) -> Option<Heard> {
        let params = message.params.as_deref();
        let (id, refusal) = match (message.id, message.method.as_deref()) {
            (None, Some("session/update")) => return parse(params).ok().map(Heard::Update),
            (None, Some("$/cancel_request")) => {
                let cancel: acp::CancelRequestNotification = parse(params).ok()?;
                return Some(Heard::Withdrawn(cancel.request_id));
            }
            (None, _) => return None,
            (Some(id), None) => {
                let outcome = message.error.map_or(Ok(message.result), |error| Err(self.failure(error)));
                return (id == acp::RequestId::Number(self.requests)).then_some(Heard::Answer(Answer(outcome)));
            }
            (Some(id), Some("session/request_permission")) => match parse::<acp::RequestPermissionRequest>(params) {
                Ok(asked) => {
                    let permission = Permission { request: id, options: asked.options };
                    return Some(Heard::Permission(permission, asked.tool_call.into()));
                }
                Err(cause) => (id, acp::Error::invalid_params().data(cause.to_string())),
            },
            (Some(id), Some(_)) => (id, acp::Error::method_not_found()),
        };
        self.send(json!({"id": id, "error": refusal}));
        None
    }

    fn failure(&self, error: acp::Error) -> Error {
        let data = error.data.unwrap_or_default();
        let detail = [&data, &data["details"], &data["message"]].into_iter().find_map(Value::as_str);
        let mut cause = match detail.filter(|detail| !error.message.contains(detail)) {
            Some(detail) => format!("{} says: {}: {detail}", self.name, error.message),
            None => format!("{} says: {}", self.name, error.message),
        };
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE));
        match error.code {
            acp::ErrorCode::AuthRequired => {
                Error::new(Code::NoCredential, cause, crate::provider::agent::sign_in(&self.name))
            }
            _ => Error::new(Code::ProviderError, cause, "Try again, or run the agent by itself to see more."),
        }
    }

    pub fn read<T: DeserializeOwned>(&self, Answer(answer): Answer) -> Result<T> {
        parse(answer?.as_deref()).map_err(|cause| {
            Error::new(
                Code::ProviderError,
                format!("{} gave a malformed answer: {cause}", self.name),
                "Check that its command starts an Agent Client Protocol agent.",
            )
        })
    }

    /// For when no turn runs: updates are dropped, and nothing is permitted.
    pub async fn next_answer(&mut self) -> Result<Answer> {
        loop {
            match self.next().await? {
                Heard::Answer(answer) => return Ok(answer),
                Heard::Permission(permission, _) => self.decide(&permission, None),
                Heard::Update(_) | Heard::Withdrawn(_) => {}
            }
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<T> {
        self.request(method, params);
        let answer = self.next_answer().await?;
        self.read(answer)
    }

    pub fn request(&mut self, method: &str, params: impl Serialize) {
        self.requests += 1;
        self.send(json!({"id": self.requests, "method": method, "params": params}));
    }

    pub(super) fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({"method": method, "params": params}));
    }

    /// `None` cancels. An "always" option is never chosen: the agent would keep a rule that nobody was shown.
    pub fn decide(&self, permission: &Permission, allowed: Option<bool>) {
        let option = allowed.and_then(|allowed| {
            permission.option(match allowed {
                true => acp::PermissionOptionKind::AllowOnce,
                false => acp::PermissionOptionKind::RejectOnce,
            })
        });
        let outcome = option.map_or(acp::RequestPermissionOutcome::Cancelled, |option| {
            acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(option.option_id.clone()))
        });
        self.send(json!({"id": permission.request, "result": acp::RequestPermissionResponse::new(outcome)}));
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // That the agent is gone shows on the reading side.
        let _ = self.outgoing.send(format!("{message}\n"));
    }
}
