//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Encoded, count, object, parsed, reasoning_budget, text, unless_empty};
use crate::protocol::{Stop, Tokens};
use crate::provider::catalog;
use crate::provider::reply::{Draft, Voice};
use crate::provider::request::{Part, Request, Role};

/// Marks a seal that is the reasoning itself, encrypted, and not a signature of it.
pub(super) const REDACTED: &str = "redacted:";
const LEAST_BUDGET: u32 = 1024;

pub fn encode(request: &Request) -> Encoded {
    let cached = || json!({"type": "ephemeral"});
    let messages = request.messages.iter().enumerate().map(|(at, message)| {
        let mut content: Vec<_> = message.parts.iter().map(block).collect();
        if is_breakpoint(request, at)
            && let Some(last) = content.last_mut()
        {
            last["cache_control"] = cached();
        }
        let role = if message.role == Role::User { "user" } else { "assistant" };
        object([("role", role.into()), ("content", content.into())])
    });
    let tools = request
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    let system = (!request.system.is_empty())
        .then(|| json!({"type": "text", "text": request.system, "cache_control": cached()}));
    let (thinking, output_config) = thinking(request);
    let body = object([
        ("model", request.route.model.as_str().into()),
        ("max_tokens", request.max_output_tokens.into()),
        ("stream", true.into()),
        ("thinking", thinking),
        ("output_config", output_config),
        ("system", unless_empty(system)),
        ("tools", unless_empty(tools)),
        ("messages", messages.collect()),
    ]);
    Encoded { path: "/v1/messages".into(), body, output_limit: "/max_tokens" }
}

/// The end of this request, for the next to read, and the end of the last, however many blocks ago.
pub(super) fn is_breakpoint(request: &Request, message: usize) -> bool {
    matches!(request.messages.len() - message, 1 | 3)
}

/// The `thinking` and `output_config` fields.
pub(super) fn thinking(request: &Request) -> (Value, Value) {
    let adaptive = catalog::of(request.route).is_none_or(|model| model.adaptive);
    match request.route.effort.as_deref() {
        None => (Value::Null, Value::Null),
        Some("none") => (json!({"type": "disabled"}), Value::Null),
        Some(effort) if adaptive => (json!({"type": "adaptive"}), json!({"effort": effort})),
        Some(effort) => {
            // The budget is part of the output limit, and must leave room for the answer.
            let budget = reasoning_budget(effort).min(request.max_output_tokens.map_or(u32::MAX, |limit| limit / 2));
            let enabled = (budget >= LEAST_BUDGET).then(|| json!({"type": "enabled", "budget_tokens": budget}));
            (enabled.into(), Value::Null)
        }
    }
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
        Part::Reasoning { text, seal } => match seal.strip_prefix(REDACTED) {
            Some(data) => json!({"type": "redacted_thinking", "data": data}),
            None => json!({"type": "thinking", "thinking": text, "signature": seal}),
        },
        Part::Call { id, name, arguments, .. } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": parsed(arguments)})
        }
        Part::Result { id, text, is_error, .. } => {
            json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error})
        }
    }
}

pub fn decode(event: &Value, draft: &mut Draft) {
    let slot = count(&event["index"]);
    match text(&event["type"]) {
        "message_start" => usage(&event["message"]["usage"], draft),
        "content_block_start" => content(slot, &event["content_block"], draft),
        "content_block_delta" => content(slot, &event["delta"], draft),
        "message_delta" => {
            usage(&event["usage"], draft);
            draft.stop = event["delta"]["stop_reason"].as_str().map(stop).or(draft.stop);
        }
        "message_stop" => {
            draft.stop.get_or_insert(Stop::Finished);
            draft.ended = true;
        }
        _ => {}
    }
}

fn content(slot: u64, piece: &Value, draft: &mut Draft) {
    match text(&piece["type"]) {
        "text" | "text_delta" => draft.say(Voice::Text, text(&piece["text"])),
        "thinking" | "thinking_delta" | "signature_delta" => {
            draft.say(Voice::Reasoning, text(&piece["thinking"]));
            draft.seal_reasoning(text(&piece["signature"]));
        }
        "redacted_thinking" => draft.seal_reasoning(&format!("{REDACTED}{}", text(&piece["data"]))),
        "tool_use" => {
            draft.open_call(slot, text(&piece["id"]), text(&piece["name"]));
            if piece["input"].as_object().is_some_and(|input| !input.is_empty()) {
                draft.add_arguments(slot, &piece["input"].to_string());
            }
        }
        "input_json_delta" => draft.add_arguments(slot, text(&piece["partial_json"])),
        _ => {}
    }
}

/// Bedrock has the same reasons, and two for its filters.
pub(super) fn stop(reason: &str) -> Stop {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Stop::OutputLimit,
        "refusal" | "guardrail_intervened" | "content_filtered" => Stop::Refused,
        _ => Stop::Finished,
    }
}

/// Figures are running totals, and a later event may leave some out.
fn usage(usage: &Value, draft: &mut Draft) {
    if !usage["input_tokens"].is_u64() && !usage["output_tokens"].is_u64() {
        return;
    }
    let before = draft.tokens.unwrap_or_default();
    let latest = |name: &str, before: u64| {
        if usage[name].is_u64() { count(&usage[name]) } else { before }
    };
    draft.tokens = Some(Tokens {
        input: latest("input_tokens", before.input),
        output: latest("output_tokens", before.output),
        cache_read: latest("cache_read_input_tokens", before.cache_read),
        cache_write: latest("cache_creation_input_tokens", before.cache_write),
    });
}
