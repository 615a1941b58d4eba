//! JSON-RPC on standard input and output. Nothing else in the adapter may print to stdout.

use std::io::Write;

use crate::invocation::input;
use crate::text;
use agent_client_protocol_schema::v1::{Error as Failure, RequestId};
use salaam::protocol::rpc::MAX_LINE;
use salaam::protocol::{Code, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

/// A request (`method` and `id`), a notification (`method`) or an answer (`id`).
#[derive(Deserialize)]
pub struct Message {
    pub id: Option<RequestId>,
    pub method: Option<String>,
    params: Option<Box<RawValue>>,
    pub result: Option<Box<RawValue>>,
}

impl Message {
    pub fn params<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.params.as_deref().map_or("{}", RawValue::get);
        serde_json::from_str(text).map_err(|cause| {
            Error::new(
                Code::InvalidInput,
                format!("Malformed parameters: {cause}"),
                "Salaam speaks version 1 of the Agent Client Protocol.",
            )
        })
    }
}

/// The editor's messages, until it closes its end. A line that is no message is an `Err`.
pub fn listen() -> mpsc::Receiver<Result<Message, Failure>> {
    input::lines(MAX_LINE, |line| (!line.trim_ascii().is_empty()).then(|| parse(&line)))
}

fn parse(line: &[u8]) -> Result<Message, Failure> {
    if line.len() > MAX_LINE {
        return Err(Failure::invalid_request().data(format!("A message is longer than {} MiB", MAX_LINE >> 20)));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let whole: &RawValue =
        serde_json::from_slice(line).map_err(|cause| Failure::parse_error().data(cause.to_string()))?;
    let message = serde_json::from_str::<Message>(whole.get()).ok();
    let is_call = |message: &Message| message.id.is_some() || message.method.is_some();
    let message = message.filter(|message| whole.get().starts_with('{') && is_call(message));
    message.ok_or_else(Failure::invalid_request)
}

pub fn respond(id: &RequestId, outcome: Result<impl Serialize>) {
    match outcome {
        Ok(result) => send(json!({"id": id, "result": result})),
        Err(error) => refuse(id, failure(error)),
    }
}

pub fn refuse(id: &RequestId, failure: Failure) {
    send(json!({"id": id, "error": failure}));
}

pub fn notify(method: &str, params: impl Serialize) {
    send(json!({"method": method, "params": params}));
}

pub fn ask(id: &RequestId, method: &str, params: impl Serialize) {
    send(json!({"id": id, "method": method, "params": params}));
}

/// Editors show only the message, so it carries the next step too.
fn failure(error: Error) -> Failure {
    let mut failure = match error.code {
        Code::InvalidInput | Code::TooLarge | Code::Ambiguous => Failure::invalid_params(),
        Code::NotFound => Failure::resource_not_found(None),
        _ => Failure::internal_error(),
    };
    failure.message = text::explain(&error);
    failure.data(json!(error))
}

fn send(mut message: serde_json::Value) {
    message["jsonrpc"] = "2.0".into();
    // An editor that no longer reads has gone, and its closed stdin ends the adapter.
    let _ = std::io::stdout().write_all(format!("{message}\n").as_bytes());
}
