//! Amazon Bedrock's ConverseStream.

use serde_json::{Value, json};

use super::anthropic::{self, REDACTED};
use super::{Encoded, count, object, parsed, segment, text, unless_empty};
use crate::protocol::Tokens;
use crate::provider::catalog;
use crate::provider::reply::{Draft, Voice};
use crate::provider::request::{Part, Request, Role};

pub fn encode(request: &Request) -> Encoded {
    let route = request.route;
    let claude = route.model.contains("anthropic.");
    // A model with no cache refuses a cache point.
    let caches =
        claude && catalog::of(route).and_then(|model| model.price()).is_none_or(|price| price.cache_read > 0.0);
    let cache_point = || caches.then(|| json!({"cachePoint": {"type": "default"}}));
    let messages = request.messages.iter().enumerate().map(|(at, message)| {
        let end = cache_point().filter(|_| anthropic::is_breakpoint(request, at));
        let role = if message.role == Role::User { "user" } else { "assistant" };
        object([("role", role.into()), ("content", message.parts.iter().map(block).chain(end).collect())])
    });
    let system =
        (!request.system.is_empty()).then(|| [json!({"text": request.system})].into_iter().chain(cache_point()));
    let tools = request.tools.iter().map(|tool| {
        json!({"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.parameters}}})
    });
    let reasoning = route.effort.as_deref().map(|effort| {
        let (thinking, output_config) = anthropic::thinking(request);
        if claude {
            object([("thinking", thinking), ("output_config", output_config)])
        } else if route.model.contains("amazon.nova") {
            json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}})
        } else if route.model.contains("openai.") && !route.model.contains("gpt-oss") {
            json!({"reasoning": {"effort": effort}})
        } else {
            json!({"reasoning_effort": effort})
        }
    });
    let body = object([
        ("inferenceConfig", object([("maxTokens", request.max_output_tokens.into())])),
        ("additionalModelRequestFields", reasoning.into()),
        ("system", unless_empty(system.into_iter().flatten())),
        ("toolConfig", (!request.tools.is_empty()).then(|| object([("tools", tools.collect())])).into()),
        ("messages", messages.collect()),
    ]);
    Encoded {
        path: format!("/model/{}/converse-stream", segment(&route.model)),
        body,
        output_limit: "/inferenceConfig/maxTokens",
    }
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image { media_type, base64 } => {
            json!({"image": {"format": media_type.trim_start_matches("image/"), "source": {"bytes": base64}}})
        }
        Part::Reasoning { text, seal } => match seal.strip_prefix(REDACTED) {
            Some(data) => json!({"reasoningContent": {"redactedContent": data}}),
            None => {
                json!({"reasoningContent": {"reasoningText": {"text": text, "signature": seal}}})
            }
        },
        Part::Call { id, name, arguments, .. } => {
            json!({"toolUse": {"toolUseId": id, "name": name, "input": parsed(arguments)}})
        }
        Part::Result { id, text, is_error, .. } => {
            let status = is_error.then_some("error");
            object([(
                "toolResult",
                object([("toolUseId", (*id).into()), ("content", json!([{"text": text}])), ("status", status.into())]),
            )])
        }
    }
}

/// An event is an object with one field, named for its type.
pub fn decode(event: &Value, draft: &mut Draft) {
    let Some((kind, event)) = event.as_object().and_then(|event| event.iter().next()) else {
        return;
    };
    let slot = count(&event["contentBlockIndex"]);
    match kind.as_str() {
        "contentBlockStart" if event["start"]["toolUse"].is_object() => {
            let call = &event["start"]["toolUse"];
            draft.open_call(slot, text(&call["toolUseId"]), text(&call["name"]));
        }
        "contentBlockDelta" => {
            let (delta, reasoning) = (&event["delta"], &event["delta"]["reasoningContent"]);
            draft.say(Voice::Text, text(&delta["text"]));
            draft.say(Voice::Reasoning, text(&reasoning["text"]));
            draft.seal_reasoning(text(&reasoning["signature"]));
            if let Some(data) = reasoning["redactedContent"].as_str() {
                draft.seal_reasoning(&format!("{REDACTED}{data}"));
            }
            draft.add_arguments(slot, text(&delta["toolUse"]["input"]));
        }
        // After `malformed_tool_use` or `malformed_model_output`, what came before is no whole reply.
        "messageStop" if !text(&event["stopReason"]).starts_with("malformed") => {
            draft.stop = Some(anthropic::stop(text(&event["stopReason"])))
        }
        "metadata" if event["usage"].is_object() => {
            let usage = &event["usage"];
            draft.tokens = Some(Tokens {
                input: count(&usage["inputTokens"]),
                output: count(&usage["outputTokens"]),
                cache_read: count(&usage["cacheReadInputTokens"]),
                cache_write: count(&usage["cacheWriteInputTokens"]),
            });
        }
        _ => {}
    }
}
