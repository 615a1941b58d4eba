//! JSON-RPC on standard input and output. Nothing else in the adapter may print to stdout.

use std::io::{BufRead, Read, Write};

use agent_client_protocol_schema::v1::{Error as Failure, RequestId};
use salaam::protocol::rpc::MAX_LINE;
use salaam::protocol::{Code, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

/// How many messages may wait before the editor's writes do.
const BACKLOG: usize = 16;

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
    let (messages, inbox) = mpsc::channel(BACKLOG);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let message = match (&mut stdin).take(MAX_LINE as u64).read_until(b'\n', &mut line) {
                Ok(0) | Err(_) => return,
                Ok(MAX_LINE) if !line.ends_with(b"\n") => {
                    let _ = stdin.skip_until(b'\n');
                    let cause = format!("A message is longer than {} MiB", MAX_LINE >> 20);
                    Err(Failure::invalid_request().data(cause))
                }
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)),
            };
            if messages.blocking_send(message).is_err() {
                return;
            }
        }
    });
    inbox
}

fn parse(line: &[u8]) -> Result<Message, Failure> {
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
    failure.message = explain(&error);
    failure.data(json!(error))
}

pub fn explain(error: &Error) -> String {
    format!("{}. {}", error.message.trim_end_matches('.'), error.hint)
}

fn send(mut message: serde_json::Value) {
    message["jsonrpc"] = "2.0".into();
    // An editor that no longer reads has gone, and its closed stdin ends the adapter.
    let _ = std::io::stdout().write_all(format!("{message}\n").as_bytes());
}
