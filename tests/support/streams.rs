//! The streams in `fixtures/wire`, as bytes on the wire. In each format, `calls` reasons, speaks and
//! reads two files, and `answer` follows it with most of its prompt cached.

use std::path::{Path, PathBuf};

pub fn folder(format: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/wire").join(format)
}

pub fn stream(format: &str, name: &str) -> Vec<u8> {
    if format != "bedrock" {
        return std::fs::read(folder(format).join(format!("{name}.sse"))).unwrap();
    }
    let lines = std::fs::read_to_string(folder(format).join(format!("{name}.jsonl"))).unwrap();
    let frames = lines.lines().map(|line| {
        let event: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        let (kind, payload) = event.iter().next().unwrap();
        aws_frame(
            &[(":message-type", "event"), (":event-type", kind), (":content-type", "application/json")],
            &payload.to_string(),
        )
    });
    frames.flatten().collect()
}

pub fn aws_frame(fields: &[(&str, &str)], payload: &str) -> Vec<u8> {
    const STRING: u8 = 7;
    let header = |(name, value): &(&str, &str)| {
        [&[name.len() as u8], name.as_bytes(), &[STRING], &(value.len() as u16).to_be_bytes(), value.as_bytes()]
            .concat()
    };
    let headers: Vec<_> = fields.iter().flat_map(header).collect();
    let mut frame =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.into_iter().chain(payload.bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
