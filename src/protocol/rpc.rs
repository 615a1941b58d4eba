//! JSON-RPC 2.0, one message a line. Clients and the worker's bridge both speak it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::{Code, Error, RequestId, Result};

/// The longest line between a client and the service; images travel inside one.
pub const MAX_LINE: usize = 64 << 20;

/// The parameters of a call. A notification is a method that is sent without an ID.
pub trait Method: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// A mutation. It travels in an [`Envelope`], and its reply is saved under the request ID.
pub trait Command: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// Only `command` is a request's content: a retry may change the revision or add takeover.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope<C> {
    pub request_id: RequestId,
    /// The session revision that the sender saw, if it wants that checked.
    #[serde(default)]
    pub revision: Option<u64>,
    #[serde(default)]
    pub takeover: bool,
    pub command: C,
}

impl<C> Envelope<C> {
    pub fn new(command: C) -> Self {
        Self { request_id: RequestId::random(), revision: None, takeover: false, command }
    }
}

impl<C: Command> Method for Envelope<C> {
    const NAME: &'static str = C::NAME;
    type Reply = C::Reply;
}

/// Implements [`Method`] or [`Command`]: `calls!(Method: Inspect = "session.inspect" -> Session;)`.
macro_rules! calls {
    ($kind:ident: $($type:ty = $name:literal -> $reply:ty;)*) => {$(
        impl $crate::protocol::$kind for $type {
            const NAME: &'static str = $name;
            type Reply = $reply;
        }
    )*};
}
pub(crate) use calls;

/// Any message: a call (`method` and `id`), a notification (`method`) or a response (`id`).
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Message {
    #[serde(default)]
    jsonrpc: Version,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<CallId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CallId {
    Number(u64),
    Text(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
enum Version {
    #[default]
    #[serde(rename = "2.0")]
    Two,
}

#[derive(Debug, Serialize, Deserialize)]
struct Failure {
    code: i32,
    message: String,
    data: Error,
}

const SERVER_ERROR: i32 = -32000;

impl Message {
    /// A call, or a notification if it has no `id`.
    pub fn call<M: Method>(id: Option<u64>, params: &M) -> Result<Self> {
        Ok(Self::raw_call(id, M::NAME, to_raw_value(params)?))
    }

    pub fn raw_call(id: Option<u64>, method: &str, params: Box<RawValue>) -> Self {
        Self { id: id.map(CallId::Number), method: Some(method.into()), params: Some(params), ..Self::default() }
    }

    pub fn response(id: Option<CallId>, outcome: Result<impl Serialize>) -> Self {
        match outcome.and_then(|reply| Ok(to_raw_value(&reply)?)) {
            Ok(result) => Self { id, result: Some(result), ..Self::default() },
            Err(data) => {
                let failure = Failure { code: SERVER_ERROR, message: data.message.clone(), data };
                Self { id, error: Some(failure), ..Self::default() }
            }
        }
    }

    pub fn is<M: Method>(&self) -> bool {
        self.method.as_deref() == Some(M::NAME)
    }

    pub fn params<M: Method>(&self) -> Result<M> {
        let text = self.params.as_deref().map_or("{}", RawValue::get);
        serde_json::from_str(text).map_err(|cause| malformed(&format!("parameters for {}", M::NAME), &cause))
    }

    /// A response's reply or error.
    pub fn outcome<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(self.undecoded()?.get())?)
    }

    pub fn undecoded(self) -> Result<Box<RawValue>> {
        self.error.map_or(Ok(self.result.unwrap_or_default()), |failure| Err(failure.data))
    }

    pub fn to_line(&self) -> Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}

fn malformed(what: &str, cause: &serde_json::Error) -> Error {
    Error::new(Code::InvalidInput, format!("Malformed {what}: {cause}"), "docs/protocol.md describes the messages.")
}

/// Splits a byte stream into messages of bounded size.
pub struct Reader<R> {
    stream: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R, limit: usize) -> Self {
        Self { stream: BufReader::with_capacity(64 << 10, stream), line: Vec::new(), limit }
    }

    /// The next message, or `None` once the stream has ended or broken. Cancel safe.
    ///
    /// Reading may go on after `invalid_input` (a line that is no message), but not after `too_large`.
    pub async fn next(&mut self) -> Option<Result<Message>> {
        self.next_as().await
    }

    /// [`next`](Self::next), for a peer whose messages are not ours.
    pub async fn next_as<T: DeserializeOwned>(&mut self) -> Option<Result<T>> {
        let room = (self.limit - self.line.len()) as u64;
        (&mut self.stream).take(room).read_until(b'\n', &mut self.line).await.ok()?;
        let line = std::mem::take(&mut self.line);
        if line.ends_with(b"\n") {
            return Some(serde_json::from_slice(&line).map_err(|cause| malformed("message", &cause)));
        }
        let message = format!("A message is longer than {} MiB", self.limit >> 20);
        (line.len() == self.limit).then(|| Err(Error::new(Code::TooLarge, message, "Send less at once.")))
    }
}
