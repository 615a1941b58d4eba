//! Gemini's `streamGenerateContent`, at Google AI and at Vertex.

use serde_json::{Value, json};

use super::{Encoded, count, items, object, parsed, reasoning_budget, segment, text, tokens_within, unless_empty};
use crate::protocol::Stop;
use crate::provider::catalog;
use crate::provider::reply::{Draft, Voice, seal};
use crate::provider::request::{Message, Part, Request, Role};
use crate::provider::route::setting;

/// Google's stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn encode(request: &Request) -> Encoded {
    let route = request.route;
    let by_level = catalog::of(route).is_none_or(|model| model.adaptive);
    let thinking = route.effort.as_deref().map(|effort| match effort {
        "none" => json!({"thinkingBudget": 0}),
        _ if by_level => json!({"includeThoughts": true, "thinkingLevel": effort.to_uppercase()}),
        _ => json!({"includeThoughts": true, "thinkingBudget": reasoning_budget(effort)}),
    });
    let declarations: Vec<_> = (request.tools.iter())
        .map(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
        )
        .collect();
    let tools = (!declarations.is_empty()).then(|| object([("functionDeclarations", declarations.into())]));
    let body = object([
        (
            "generationConfig",
            object([("maxOutputTokens", request.max_output_tokens.into()), ("thinkingConfig", thinking.into())]),
        ),
        (
            "systemInstruction",
            (!request.system.is_empty()).then(|| json!({"parts": [{"text": request.system}]})).into(),
        ),
        ("tools", unless_empty(tools)),
        ("contents", request.messages.iter().map(|message| content(message, by_level)).collect()),
    ]);
    let publisher = match (route.settings.get(setting::PROJECT), route.settings.get(setting::LOCATION)) {
        (Some(project), Some(location)) => {
            format!("/projects/{project}/locations/{location}/publishers/google")
        }
        _ => String::new(),
    };
    let model = segment(route.model.trim_start_matches("models/"));
    let path = format!("{publisher}/models/{model}:streamGenerateContent?alt=sse");
    Encoded { path, body, output_limit: "/generationConfig/maxOutputTokens" }
}

/// Since Gemini 3, calls have IDs and must be signed. Before it, results pair with calls by their order.
fn content(message: &Message, since_3: bool) -> Value {
    let shown = |id: &str| Value::from(since_3.then_some(id));
    let mut parts: Vec<Value> = Vec::new();
    let mut stand_in = since_3.then_some(UNSIGNED);
    let mut signature = None;
    for part in &message.parts {
        let mut out = match part {
            Part::Text(text) => json!({"text": text}),
            Part::Image { media_type, base64 } => {
                json!({"inlineData": {"mimeType": media_type, "data": base64}})
            }
            Part::Reasoning { seal, .. } => {
                signature = Some(*seal);
                continue;
            }
            Part::Call { id, name, arguments, seal } => {
                // Only the first of parallel calls is signed.
                signature = seal.or(signature).or(stand_in.take());
                let call = [("id", shown(id)), ("name", (*name).into()), ("args", parsed(arguments))];
                object([("functionCall", object(call))])
            }
            Part::Result { id, name, text, is_error } => {
                let key = if *is_error { "error" } else { "output" };
                let response = [("id", shown(id)), ("name", (*name).into()), ("response", json!({key: text}))];
                object([("functionResponse", object(response))])
            }
        };
        if let Some(signature) = signature.take() {
            out["thoughtSignature"] = signature.into();
        }
        parts.push(out);
    }
    let role = if message.role == Role::User { "user" } else { "model" };
    object([("role", role.into()), ("parts", parts.into())])
}

pub fn decode(event: &Value, draft: &mut Draft) {
    let candidate = &event["candidates"][0];
    for part in items(&candidate["content"]["parts"]) {
        let (call, signature) = (&part["functionCall"], text(&part["thoughtSignature"]));
        if call.is_object() {
            draft.open_call(0, text(&call["id"]), text(&call["name"]));
            draft.add_arguments(0, &call["args"].to_string());
            if let Some(call) = draft.call(0).filter(|_| !signature.is_empty()) {
                call.seal = Some(seal(signature));
            }
        } else {
            draft.say(if part["thought"] == true { Voice::Reasoning } else { Voice::Text }, text(&part["text"]));
            draft.seal_reasoning(signature);
        }
    }
    draft.stop = match text(&candidate["finishReason"]) {
        "" if event["promptFeedback"]["blockReason"].is_string() => Some(Stop::Refused),
        "" | "FINISH_REASON_UNSPECIFIED" => draft.stop,
        "STOP" => Some(Stop::Finished),
        "MAX_TOKENS" | "CONTINUATION" => Some(Stop::OutputLimit),
        // The model broke down, and what came before is no whole reply.
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "TOO_MANY_TOOL_CALLS"
        | "MISSING_THOUGHT_SIGNATURE"
        | "OTHER" => None,
        _ => Some(Stop::Refused),
    };
    let usage = &event["usageMetadata"];
    let output = count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]);
    draft.tokens =
        tokens_within(&usage["promptTokenCount"], output, count(&usage["cachedContentTokenCount"]), 0).or(draft.tokens);
}
