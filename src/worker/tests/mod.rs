//! The way from a journal to a request, and from a stream back, with no process and no socket.

#[path = "../../../tests/support/streams.rs"]
mod fixtures;
mod golden;
mod projecting;
mod streams;

use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::history::History;
use crate::protocol::bridge::{Setup, ToolSpec};
use crate::protocol::{
    AdmissionId, Attachment, AttemptId, Block, Digest, EventKind, Image, Result, Route, Stop, ToolOutput,
};
use crate::provider::reply::{Draft, Reply};
use crate::provider::route;
use crate::provider::wire::Decoder;

const ATTEMPT: AttemptId = AttemptId(uuid::Uuid::nil());

/// A provider and a model for each wire format.
const FORMATS: [(&str, &str); 5] = [
    ("anthropic", "claude-sonnet-5-5"),
    ("openai", "gpt-6.2-sol"),
    ("moonshotai", "kimi-k3"),
    ("google", "gemini-3.8-flash"),
    ("amazon-bedrock", "anthropic.claude-fable-5"),
];

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn route_to((provider, model): (&str, &str)) -> Route {
    Route {
        provider: provider.into(),
        model: model.into(),
        effort: Some("high".into()),
        max_output_tokens: None,
        base_url: None,
        settings: Default::default(),
    }
}

fn format_of(route: &Route) -> String {
    route::wire(route).unwrap().to_string()
}

fn setup() -> Setup {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    Setup {
        system: "You are careful.".into(),
        tools: vec![ToolSpec::new("read", "Reads a file.", &parameters)],
        max_output_tokens: Some(4096),
    }
}

fn decode<'a>(route: &Route, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Reply> {
    let (mut decoder, mut draft) = (Decoder::new(route::wire(route).unwrap()), Draft::default());
    for piece in pieces {
        decoder.feed(piece, route, &mut draft)?;
    }
    decoder.close(route, &mut draft)?;
    decoder.finish(route, draft)
}

fn image(size: u64) -> Image {
    Image { artifact: Digest::of(b""), media_type: "image/png".into(), width: 1, height: 1, size }
}

fn instruction(text: &str, images: &[u64]) -> EventKind {
    let attachments = images.iter().map(|size| Attachment::Image { label: "shot.png".into(), image: image(*size) });
    EventKind::AttemptStarted {
        attempt: ATTEMPT,
        text: text.into(),
        attachments: attachments.collect(),
        continues: None,
    }
}

fn reply(blocks: Vec<Block>, stop: Stop) -> EventKind {
    EventKind::Reply { attempt: ATTEMPT, id: AdmissionId(uuid::Uuid::nil()), blocks, stop }
}

fn result(call_id: &str, output: ToolOutput) -> EventKind {
    EventKind::ToolResult { attempt: ATTEMPT, call_id: call_id.into(), output }
}

fn load(history: &mut History, route: &Route) {
    history.unloaded(route).into_iter().for_each(|attached| attached.load(Some(b"image".into())));
}
