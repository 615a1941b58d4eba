//! The wire formats. Each spells a request and reads a stream: fields leniently, completion strictly.
//!
//! Streams are read as loose JSON, since servers that claim the same format disagree on every field.

mod anthropic;
mod bedrock;
mod chat;
mod frames;
mod gemini;
mod responses;

use serde_json::{Value, json};

use self::frames::{Frame, Frames};
use super::failure;
use super::registry::COPILOT;
use super::reply::{Draft, Reply};
use super::request::{Part, Request};
use crate::protocol::{Code, Error, Result, Route, Stop, Tokens, Wire};

pub struct Encoded {
    /// What follows the route's base URL.
    pub path: String,
    pub body: Value,
    /// A JSON pointer to the output limit in `body`.
    pub output_limit: &'static str,
}

pub fn encode(wire: Wire, request: &Request) -> Encoded {
    match wire {
        Wire::Anthropic => anthropic::encode(request),
        Wire::Responses => responses::encode(request),
        Wire::Chat => chat::encode(request),
        Wire::Gemini => gemini::encode(request),
        Wire::Bedrock => bedrock::encode(request),
    }
}

pub fn headers(wire: Wire, request: &Request) -> Vec<(&'static str, &'static str)> {
    let mut headers = match wire {
        Wire::Anthropic => vec![("accept", "text/event-stream"), ("anthropic-version", "2023-06-01")],
        Wire::Bedrock => vec![("accept", "application/vnd.amazon.eventstream")],
        _ => vec![("accept", "text/event-stream")],
    };
    if request.route.provider == COPILOT {
        // Copilot meters a person's requests apart from those that follow tool calls.
        let last = request.messages.last().and_then(|message| message.parts.last());
        let by_user = matches!(last, Some(Part::Text(_)));
        headers.push(("x-initiator", if by_user { "user" } else { "agent" }));
        let mut parts = request.messages.iter().flat_map(|message| &message.parts);
        if parts.any(|part| matches!(part, Part::Image { .. })) {
            headers.push(("copilot-vision-request", "true"));
        }
    }
    headers
}

/// What a request in a format must keep to.
#[derive(Clone, Copy)]
pub struct Limits {
    pub request_bytes: usize,
    pub images: usize,
    /// Whether sealed reasoning is refused once anything before it has changed.
    pub seals_bind_history: bool,
}

pub fn limits(wire: Wire) -> Limits {
    let (megabytes, images) = match wire {
        Wire::Anthropic => (32, 100),
        Wire::Responses | Wire::Chat => (50, 100),
        Wire::Gemini => (20, 100),
        Wire::Bedrock => (20, 20),
    };
    Limits {
        request_bytes: megabytes * 1_000_000,
        images,
        seals_bind_history: matches!(wire, Wire::Anthropic | Wire::Bedrock),
    }
}

/// Reads one response body, however it is split.
pub struct Decoder {
    wire: Wire,
    frames: Frames,
    chat: chat::State,
    had_events: bool,
    /// How many events have shown the model at work, as a keep-alive does not.
    pub progress: u64,
}

impl Decoder {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            frames: Frames::new(wire == Wire::Bedrock),
            chat: chat::State::default(),
            had_events: false,
            progress: 0,
        }
    }

    pub fn feed(&mut self, bytes: &[u8], route: &Route, draft: &mut Draft) -> Result<()> {
        self.frames.push(bytes);
        while !draft.ended
            && let Some(frame) = self.frames.next()
        {
            match frame {
                Frame::Event(event) => self.read(&event, route, draft)?,
                Frame::Done => {
                    draft.stop.get_or_insert(Stop::Finished);
                    draft.ended = true;
                }
                // It may have held part of a call's arguments, so the reply cannot be trusted.
                Frame::Broken if draft.stop.is_none() => {
                    return Err(failure::unfinished(route, self.had_events));
                }
                Frame::TooLong if draft.stop.is_none() => {
                    return Err(Error::new(
                        Code::ProviderError,
                        format!("The provider sent an event longer than {} MiB", frames::LONGEST >> 20),
                        "Try again, and check that the endpoint is a model server.",
                    ));
                }
                Frame::Broken | Frame::TooLong => draft.ended = true,
            }
        }
        Ok(())
    }

    fn read(&mut self, event: &Value, route: &Route, draft: &mut Draft) -> Result<()> {
        self.had_events = true;
        let failed = matches!(text(&event["type"]), "error" | "response.failed")
            || !event["error"].is_null()
            || event["choices"][0]["finish_reason"] == "error";
        if failed {
            // A failed response repeats the request, whose words must not be taken for the error's.
            let error = event.get("response").map_or(event, |response| &response["error"]);
            return Err(failure::refusal(route, None, None, &error.to_string()));
        }
        let size = draft.size();
        match self.wire {
            Wire::Anthropic => anthropic::decode(event, draft),
            Wire::Responses => responses::decode(event, draft),
            Wire::Chat => self.chat.decode(event, draft),
            Wire::Gemini => gemini::decode(event, draft),
            Wire::Bedrock => bedrock::decode(event, draft),
        }
        let is_idle = match self.wire {
            Wire::Chat => draft.size() == size && items(&event["choices"][0]["delta"]["reasoning_details"]).is_empty(),
            _ => matches!(text(&event["type"]), "ping" | "keepalive"),
        };
        self.progress += u64::from(!is_idle);
        Ok(())
    }

    /// The body has ended, perhaps without the blank line after its last event.
    pub fn close(&mut self, route: &Route, draft: &mut Draft) -> Result<()> {
        if self.wire != Wire::Bedrock {
            self.feed(b"\n\n", route, draft)?;
        }
        draft.ended = true;
        Ok(())
    }

    pub fn finish(self, route: &Route, mut draft: Draft) -> Result<Reply> {
        self.chat.finish(&mut draft);
        draft.finish().ok_or_else(|| failure::unfinished(route, self.had_events))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Bounded, so that no sum of a server's figures can overflow.
fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}

/// For formats whose prompt count includes what the cache served and stored.
fn tokens_within(prompt: &Value, output: u64, cache_read: u64, cache_write: u64) -> Option<Tokens> {
    let input = count(prompt).saturating_sub(cache_read + cache_write);
    prompt.is_u64().then_some(Tokens { input, output, cache_read, cache_write })
}

/// An object that takes its values over, where `json!` would copy a whole conversation at each level.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Leaves a field out, as several servers refuse an empty list.
fn unless_empty(list: impl IntoIterator<Item = Value>) -> Value {
    let list: Vec<_> = list.into_iter().collect();
    if list.is_empty() { Value::Null } else { list.into() }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json!({}))
}

fn data_url(media_type: &str, base64: &str) -> Value {
    format!("data:{media_type};base64,{base64}").into()
}

/// An effort for a model that takes a number of reasoning tokens.
fn reasoning_budget(effort: &str) -> u32 {
    match effort {
        "none" => 0,
        "minimal" => 1024,
        "low" => 2048,
        "medium" => 8192,
        _ => 16384,
    }
}

/// A model's name as one segment of a path; Bedrock's may be an ARN.
fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}
