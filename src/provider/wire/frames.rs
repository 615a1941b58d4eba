//! Splits a response body into events: server-sent events, or the binary frames of AWS.

use serde_json::{Value, json};

/// The longest event. The last one of a Responses stream repeats the whole reply.
pub const LONGEST: usize = 16 << 20;

pub enum Frame {
    Event(Value),
    /// `[DONE]`.
    Done,
    Broken,
    TooLong,
}

pub struct Frames {
    binary: bool,
    buffer: Vec<u8>,
    /// How much of `buffer` has been taken, and how much is known to hold no line's end.
    taken: usize,
    scanned: usize,
    after_return: bool,
    /// The `data:` lines of the event that is being read.
    data: Vec<u8>,
}

impl Frames {
    pub fn new(binary: bool) -> Self {
        Self { binary, buffer: Vec::new(), taken: 0, scanned: 0, after_return: false, data: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.taken);
        self.scanned = self.scanned.saturating_sub(self.taken);
        self.taken = 0;
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next(&mut self) -> Option<Frame> {
        let frame = if self.binary { self.next_binary() } else { self.next_text() };
        let held = self.buffer.len() - self.taken + self.data.len();
        frame.or((held > LONGEST).then_some(Frame::TooLong))
    }

    fn next_text(&mut self) -> Option<Frame> {
        loop {
            let Some(offset) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.scanned..]) else {
                self.scanned = self.buffer.len();
                return None;
            };
            let end = self.scanned + offset;
            let line = &self.buffer[self.taken..end];
            let ends_crlf = self.after_return && line.is_empty() && self.buffer[end] == b'\n';
            self.after_return = self.buffer[end] == b'\r';
            (self.taken, self.scanned) = (end + 1, end + 1);
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if let Some(data) = line.strip_prefix(b"data:") {
                // Some servers put no blank line between events, so one that is whole in a line is taken at once.
                match data.trim_ascii() {
                    b"" => continue,
                    _ if !self.data.is_empty() => {}
                    b"[DONE]" => return Some(Frame::Done),
                    data if data.ends_with(b"}")
                        && let Some(event) = parse(data) =>
                    {
                        return Some(Frame::Event(event));
                    }
                    _ => {}
                }
                self.data.extend_from_slice(data);
                self.data.push(b'\n');
            } else if line.is_empty() && !ends_crlf {
                let data = std::mem::take(&mut self.data);
                if data.trim_ascii().starts_with(b"{") {
                    return Some(parse(&data).map_or(Frame::Broken, Frame::Event));
                }
            }
        }
    }

    /// A frame is its length, its headers' length, a checksum, the headers, a payload and a checksum.
    fn next_binary(&mut self) -> Option<Frame> {
        let rest = &self.buffer[self.taken..];
        let number = |at: usize| Some(u32::from_be_bytes(*rest.get(at..)?.first_chunk()?));
        let (length, headers) = (number(0)? as usize, number(4)? as usize);
        if number(8)? != crc32fast::hash(&rest[..8]) || length < headers + 16 {
            return Some(Frame::Broken);
        }
        let end = length - 4;
        if number(end)? != crc32fast::hash(&rest[..end]) {
            return Some(Frame::Broken);
        }
        let (headers, payload) = rest[12..end].split_at(headers);
        let frame = match (header(headers, ":event-type"), parse(payload)) {
            (Some(kind), Some(payload)) => Frame::Event([(kind, payload)].into_iter().collect()),
            (Some(_), None) => Frame::Broken,
            (None, payload) => Frame::Event(json!({"error": [header(headers, ":exception-type"), payload]})),
        };
        self.taken += length;
        Some(frame)
    }
}

fn header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a str> {
    loop {
        let (length, rest) = headers.split_first()?;
        let (name, rest) = rest.split_at_checked((*length).into())?;
        let (kind, rest) = rest.split_first()?;
        let (length, rest) = match kind {
            0 | 1 => (0, rest),
            2 => (1, rest),
            3 => (2, rest),
            4 => (4, rest),
            5 | 8 => (8, rest),
            9 => (16, rest),
            _ => rest.split_first_chunk().map(|(length, rest)| (u16::from_be_bytes(*length).into(), rest))?,
        };
        let (value, rest) = rest.split_at_checked(length)?;
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
        headers = rest;
    }
}

fn parse(data: &[u8]) -> Option<Value> {
    let repaired = || serde_json::from_str(&without_lone_surrogates(&String::from_utf8_lossy(data))).ok();
    serde_json::from_slice(data).ok().or_else(repaired)
}

/// A server that counts in UTF-16 may cut a character in two, which JSON parsers refuse.
fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        repaired.push_str(&json[..at]);
        json = &json[at..];
        let (length, replacement) = match (unit(json), json.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (12, None),
            (Some(0xD800..0xE000), _) => (6, Some("\u{fffd}")),
            _ => (json.ceil_char_boundary(2), None),
        };
        repaired.push_str(replacement.unwrap_or(&json[..length]));
        json = &json[length..];
    }
    repaired + json
}
