//! The demo's effect connector: the three requests of the contract, over a store in memory.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

#[derive(Default)]
struct Store {
    versions: HashMap<String, u32>,
    /// By idempotency key.
    receipts: HashMap<String, String>,
}

/// Answers one request after another, for as long as the process lasts.
pub fn serve(listener: UnixListener) {
    let mut store = Store::default();
    for stream in listener.incoming().flatten() {
        store.answer(&stream);
    }
}

impl Store {
    fn answer(&mut self, mut stream: &UnixStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let start = lines.next()?;
        let field = |line: String| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_lowercase(), value.trim().to_owned()))
        };
        let mut headers: HashMap<_, _> = lines.map_while(field).collect();
        let length = headers.get("content-length").map_or(Ok(0), |n| n.parse());
        let mut body = String::new();
        reader.take(length.ok()?).read_to_string(&mut body).ok()?;

        let (method, target) = start.split_once(" /")?;
        let (collection, name) = target.split(' ').next()?.split_once('/')?;
        let version = self.versions.entry(name.into()).or_default();
        let tag = format!("\"v{version}\"");
        let (status, body) = match (method, collection) {
            ("GET", "targets") => (200, String::new()),
            ("PUT", "targets") if headers.get("if-match") == Some(&tag) => {
                *version += 1;
                let key = headers.remove("idempotency-key")?;
                self.receipts.insert(key, body.clone());
                (200, body)
            }
            ("PUT", "targets") => (412, String::new()),
            _ => match self.receipts.get(name) {
                Some(receipt) => (200, receipt.clone()),
                None => (404, String::new()),
            },
        };
        let head = format!("ETag: {tag}\r\nContent-Length: {}\r\nConnection: close", body.len());
        write!(stream, "HTTP/1.1 {status} \r\n{head}\r\n\r\n{body}").ok()
    }
}
