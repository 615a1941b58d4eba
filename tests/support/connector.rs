//! An effect connector with a store of its own. It shares no code with Salaam, and can lose or delay a reply.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex};

use super::{Home, Value, json, wait_until};

/// A point at which the connector can be made to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Version,
    BeforeWrite,
    AfterWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Hangs up without writing.
    LoseRequest,
    /// Writes, then hangs up.
    LoseReply,
    /// Writes, then answers with the receipt for other arguments.
    WrongReceipt,
}

#[derive(Default)]
struct Store {
    versions: HashMap<String, u32>,
    receipts: HashMap<String, Value>,
    /// The idempotency key of each write request, applied or not.
    requests: Vec<Option<String>>,
    writes: usize,
    fault: Option<Fault>,
    hold: Option<Step>,
    holding: usize,
}

#[derive(Clone)]
pub struct Connector(Arc<(Mutex<Store>, Condvar)>);

impl Connector {
    /// Starts a connector, and a service that uses it.
    pub fn serve(home: &Home, flags: &[&str]) -> Self {
        let socket = home.path().join("effects.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        let connector = Self(Arc::default());
        let shared = connector.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let connector = shared.clone();
                std::thread::spawn(move || connector.answer(&stream));
            }
        });
        home.json(&[&["service", "start", "--effect-socket", socket.to_str().unwrap()], flags].concat());
        connector
    }

    fn store(&self) -> std::sync::MutexGuard<'_, Store> {
        self.0.0.lock().unwrap()
    }

    pub fn writes(&self) -> usize {
        self.store().writes
    }

    pub fn version(&self, target: &str) -> u32 {
        self.store().versions.get(target).copied().unwrap_or(0)
    }

    pub fn write_requests(&self) -> Vec<Option<String>> {
        self.store().requests.clone()
    }

    pub fn fail(&self, fault: Fault) {
        self.store().fault = Some(fault);
    }

    /// Someone else changes the target.
    pub fn touch(&self, target: &str) {
        *self.store().versions.entry(target.into()).or_default() += 1;
    }

    pub fn hold(&self, step: Step) {
        self.store().hold = Some(step);
    }

    pub fn wait_held(&self) {
        wait_until("a request to reach the held step", || self.store().holding > 0);
    }

    pub fn release(&self) {
        self.store().hold = None;
        self.0.1.notify_all();
    }

    fn pass(&self, step: Step) {
        let mut store = self.store();
        store.holding += 1;
        self.0.1.wait_while(store, |store| store.hold == Some(step)).unwrap().holding -= 1;
    }

    fn answer(&self, mut stream: &UnixStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            let mut fields = head.iter().filter_map(|line| line.split_once(": "));
            fields.find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1.to_owned())
        };
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let mut start = head.first()?.split(' ');
        let (method, (collection, name)) = (start.next()?, start.next()?[1..].split_once('/')?);
        let etag = |store: &Store| format!("\"v{}\"", store.versions.get(name).unwrap_or(&0));

        let (status, reply) = match (method, collection) {
            ("GET", "targets") => {
                self.pass(Step::Version);
                (200, json!({}))
            }
            ("GET", "receipts") => {
                self.store().receipts.get(name).map_or((404, json!({})), |receipt| (200, receipt.clone()))
            }
            ("PUT", "targets") => {
                self.store().requests.push(header("idempotency-key"));
                self.pass(Step::BeforeWrite);
                let mut store = self.store();
                let fault = store.fault;
                if fault == Some(Fault::LoseRequest) {
                    return None;
                } else if header("if-match") != Some(etag(&store)) {
                    (412, json!({}))
                } else {
                    let mut receipt: Value = serde_json::from_slice(&body).unwrap();
                    if fault == Some(Fault::WrongReceipt) {
                        receipt["arguments"] = json!({"target": "another"});
                    }
                    store.writes += 1;
                    *store.versions.entry(name.into()).or_default() += 1;
                    store.receipts.extend(header("idempotency-key").map(|key| (key, receipt.clone())));
                    drop(store);
                    self.pass(Step::AfterWrite);
                    (fault != Some(Fault::LoseReply)).then_some((200, receipt))?
                }
            }
            _ => (404, json!({})),
        };
        let (reply, etag) = (reply.to_string(), etag(&self.store()));
        write!(
            stream,
            "HTTP/1.1 {status} -\r\nETag: {etag}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{reply}",
            reply.len()
        )
        .ok()
    }
}
