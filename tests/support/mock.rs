//! A scriptable model server on loopback. It speaks Anthropic Messages or Chat Completions, as the path asks.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Value, json, wait_for};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// A body that is not JSON is a string.
    pub body: Value,
}

impl Request {
    pub fn text(&self) -> String {
        self.body.to_string()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    /// Each piece of each message with its role; a plain string is one text piece.
    fn pieces(&self) -> Vec<(String, Value)> {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        let pieces = messages.flat_map(|message| {
            let content = &message["content"];
            let pieces = content.as_array().cloned().unwrap_or_else(|| vec![json!({"text": content})]);
            pieces.into_iter().map(|piece| (super::text(&message["role"]).to_owned(), piece))
        });
        pieces.collect()
    }

    pub fn tool_results(&self) -> Vec<String> {
        let results = self.pieces().into_iter().filter_map(|(role, piece)| {
            let text = if role == "tool" { &piece["text"] } else { &piece["content"] };
            text.as_str().map(str::to_owned)
        });
        results.collect()
    }

    pub fn last_user_text(&self) -> String {
        let last = self.pieces().into_iter().rfind(|(role, piece)| role == "user" && piece["text"].is_string());
        last.map(|(_, piece)| super::text(&piece["text"]).into()).unwrap_or_default()
    }

    pub fn tool_names(&self) -> Vec<String> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| super::text(&tool.get("function").unwrap_or(tool)["name"]).into()).collect()
    }
}

/// Holds a stream until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open));
    }
}

#[derive(Clone)]
enum Step {
    Text(String),
    Reasoning(String),
    Tool(String, String),
    Raw(Vec<u8>),
    Wait(Gate),
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Finished,
    Limit,
    Cut,
    /// The steps are the whole body.
    Bare,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    steps: Vec<Step>,
    usage: (u64, u64),
    end: End,
}

impl Reply {
    fn new(step: Step) -> Self {
        Self { status: 200, headers: String::new(), steps: vec![step], usage: (10, 5), end: End::Finished }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Step::Text(text.into()))
    }

    pub fn reasoning(text: impl Into<String>) -> Self {
        Self::new(Step::Reasoning(text.into()))
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::raw_tool(name, &arguments.to_string())
    }

    pub fn raw_tool(name: &str, arguments: &str) -> Self {
        Self::new(Step::Tool(name.into(), arguments.into()))
    }

    pub fn raw(body: impl Into<Vec<u8>>) -> Self {
        Self { end: End::Bare, ..Self::new(Step::Raw(body.into())) }
    }

    pub fn status(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, ..Self::raw(body) }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.then(Step::Text(text.into()))
    }

    pub fn and_tool(self, name: &str, arguments: Value) -> Self {
        self.then(Step::Tool(name.into(), arguments.to_string()))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    /// Closes the connection after the last step.
    pub fn cut(self) -> Self {
        Self { end: End::Cut, ..self }
    }

    /// Ends at the output limit.
    pub fn limit(self) -> Self {
        Self { end: End::Limit, ..self }
    }

    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: (input, output), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    fn send(&self, anthropic: bool, number: usize, out: &mut impl Write) -> std::io::Result<()> {
        let Self { status, headers, .. } = self;
        write!(out, "HTTP/1.1 {status} Mock\r\ncontent-type: text/event-stream\r\nconnection: close\r\n{headers}\r\n")?;
        if anthropic && self.end != End::Bare {
            events(
                out,
                [
                    json!({"type": "message_start", "message": {"usage": {"input_tokens": self.usage.0, "output_tokens": 1}}}),
                ],
            )?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            let id = format!("call_{number}_{index}");
            match step {
                Step::Raw(bytes) => out.write_all(bytes)?,
                Step::Wait(gate) => gate.pass(),
                step if anthropic => events(out, anthropic_block(step, index, &id))?,
                step => events(out, [json!({"choices": [{"index": 0, "delta": chat_delta(step, index, &id)}]})])?,
            }
        }
        let calls = self.steps.iter().any(|step| matches!(step, Step::Tool(..)));
        let (stop_reason, finish_reason) = match self.end {
            End::Cut | End::Bare => return Ok(()),
            End::Limit => ("max_tokens", "length"),
            End::Finished if calls => ("tool_use", "tool_calls"),
            End::Finished => ("end_turn", "stop"),
        };
        let (input, output) = self.usage;
        if anthropic {
            let last = json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": output}});
            return events(out, [last, json!({"type": "message_stop"})]);
        }
        let usage = json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": output}});
        events(out, [json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}), usage])?;
        out.write_all(b"data: [DONE]\n\n")
    }
}

fn events(out: &mut impl Write, events: impl IntoIterator<Item = Value>) -> std::io::Result<()> {
    let text: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    out.write_all(text.as_bytes())
}

fn anthropic_block(step: &Step, index: usize, id: &str) -> Vec<Value> {
    let (start, deltas) = match step {
        Step::Text(text) => (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})]),
        Step::Reasoning(text) => (
            json!({"type": "thinking", "thinking": ""}),
            vec![
                json!({"type": "thinking_delta", "thinking": text}),
                json!({"type": "signature_delta", "signature": format!("signed-{id}")}),
            ],
        ),
        Step::Tool(name, arguments) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": arguments})],
        ),
        Step::Raw(_) | Step::Wait(_) => unreachable!(),
    };
    let mut events = vec![json!({"type": "content_block_start", "index": index, "content_block": start})];
    events.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
    events.push(json!({"type": "content_block_stop", "index": index}));
    events
}

fn chat_delta(step: &Step, index: usize, id: &str) -> Value {
    match step {
        Step::Text(text) => json!({"content": text}),
        Step::Reasoning(text) => json!({"reasoning_content": text}),
        Step::Tool(name, arguments) => {
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}]})
        }
        Step::Raw(_) | Step::Wait(_) => unreachable!(),
    }
}

struct Shared {
    /// The requests so far and the replies to come, under one lock so that they pair up in order.
    exchange: Mutex<(Vec<Request>, VecDeque<Reply>)>,
    otherwise: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    stopped: AtomicBool,
    tls: OnceLock<Arc<ServerConfig>>,
}

pub struct Mock {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Mock {
    /// Answers with these in order, and with `Mock reply` after them.
    pub fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let mock = Self::with(|_| Reply::text("Mock reply"));
        script.into_iter().for_each(|reply| mock.push(reply));
        mock
    }

    pub fn with(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            exchange: Mutex::default(),
            otherwise: Box::new(answer),
            stopped: false.into(),
            tls: OnceLock::new(),
        });
        let mock = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                std::thread::spawn(move || serve(stream, &shared));
            }
        });
        mock
    }

    /// Serves HTTPS instead, with a certificate from the CA in `fixtures/tls`.
    #[expect(deprecated, reason = "the other way to a config needs a deprecated call too")]
    pub fn secure(self) -> Self {
        let pem = include_bytes!("../../fixtures/tls/server.pem");
        let (chain, key) =
            (vec![CertificateDer::from_pem_slice(pem).unwrap()], PrivateKeyDer::from_pem_slice(pem).unwrap());
        self.shared
            .tls
            .get_or_init(|| ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap().into());
        self
    }

    pub fn push(&self, reply: Reply) {
        self.shared.exchange.lock().unwrap().1.push_back(reply);
    }

    pub fn url(&self) -> String {
        let scheme = self.shared.tls.get().map_or("http", |_| "https");
        format!("{scheme}://{}", self.address)
    }

    /// Flags for a session on this server, with no key.
    pub fn flags(&self) -> Vec<String> {
        let url = format!("{}/v1", self.url());
        ["--provider", "openai-compatible", "--base-url", &url, "--model", "mock"].map(String::from).into()
    }

    pub fn anthropic_env(&self) -> [(&'static str, String); 2] {
        [("ANTHROPIC_BASE_URL", self.url()), ("ANTHROPIC_API_KEY", "sk-ant-mock-key".into())]
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.exchange.lock().unwrap().0.clone()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests to the mock"), || {
            Some(self.requests()).filter(|requests| requests.len() >= count)
        })
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: TcpStream, shared: &Shared) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let Some(config) = shared.tls.get() else {
        return answer(&mut stream, shared);
    };
    let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).ok()?, stream);
    answer(&mut stream, shared)?;
    stream.conn.send_close_notify();
    stream.flush().ok()
}

fn answer(stream: &mut (impl Read + Write), shared: &Shared) -> Option<()> {
    let request = read_request(stream)?;
    let (number, scripted) = {
        let (requests, script) = &mut *shared.exchange.lock().unwrap();
        requests.push(request.clone());
        (requests.len(), script.pop_front())
    };
    let reply = scripted.unwrap_or_else(|| (shared.otherwise)(&request));
    reply.send(request.path.ends_with("/messages"), number, stream).ok()
}

pub(super) fn read_request(stream: &mut impl Read) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = head.next()?.split(' ').nth(1)?.to_owned();
    let headers = head
        .filter_map(|line| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())));
    let mut request = Request { path, headers: headers.collect(), body: Value::Null };
    let mut body = vec![0; request.header("content-length").unwrap_or("0").parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    request.body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
    Some(request)
}
