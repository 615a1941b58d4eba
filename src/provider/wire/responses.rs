//! OpenAI Responses, with nothing stored at the provider: reasoning comes back encrypted.

use serde_json::{Value, json};

use super::{Encoded, count, data_url, object, parsed, text, tokens_within, unless_empty};
use crate::protocol::{Digest, Stop};
use crate::provider::reply::{Draft, Voice};
use crate::provider::request::{Message, Part, Request, Role};
use crate::provider::{catalog, route};

/// A model does worse if its messages come back without these labels, so each is kept as a seal ahead of its text.
const PHASES: [&str; 2] = ["commentary", "final_answer"];

pub fn encode(request: &Request) -> Encoded {
    let route = request.route;
    let mut input = Vec::new();
    request.messages.iter().for_each(|message| push_items(message, &mut input));
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})
    });
    let reasons = route.effort.is_some() || catalog::of(route).is_some_and(|model| !model.efforts().is_empty());
    // Requests that begin alike are sent to the machine that has their prefix cached.
    let cache_key = Digest::of(request.system.as_bytes()).0[..32].to_owned();
    let body = object([
        ("model", route::wire_model(route).into()),
        ("max_output_tokens", request.max_output_tokens.into()),
        ("stream", true.into()),
        ("store", false.into()),
        ("prompt_cache_key", cache_key.into()),
        ("reasoning", route.effort.as_ref().map(|effort| json!({"effort": effort, "summary": "auto"})).into()),
        ("include", reasons.then(|| json!(["reasoning.encrypted_content"])).into()),
        ("instructions", request.system.into()),
        ("tools", unless_empty(tools)),
        ("input", input.into()),
    ]);
    Encoded { path: "/responses".into(), body, output_limit: "/max_output_tokens" }
}

fn push_items(message: &Message, input: &mut Vec<Value>) {
    let (mut content, mut phase) = (Vec::new(), Value::Null);
    for part in &message.parts {
        match part {
            Part::Text(text) if message.role == Role::User => content.push(json!({"type": "input_text", "text": text})),
            Part::Image { media_type, base64 } => {
                content.push(object([
                    ("type", "input_image".into()),
                    ("detail", "auto".into()),
                    ("image_url", data_url(media_type, base64)),
                ]));
            }
            Part::Text(text) => {
                input.push(object([
                    ("type", "message".into()),
                    ("role", "assistant".into()),
                    ("phase", phase.take()),
                    ("content", (*text).into()),
                ]));
            }
            Part::Reasoning { seal, .. } if PHASES.contains(seal) => phase = (*seal).into(),
            Part::Reasoning { seal, .. } => input.push(parsed(seal)),
            Part::Call { id, name, arguments, .. } => {
                input.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}))
            }
            Part::Result { id, text, .. } => {
                input.push(json!({"type": "function_call_output", "call_id": id, "output": text}))
            }
        }
    }
    if !content.is_empty() {
        input.push(object([("type", "message".into()), ("role", "user".into()), ("content", content.into())]));
    }
}

pub fn decode(event: &Value, draft: &mut Draft) {
    match text(&event["type"]) {
        "response.output_text.delta" | "response.refusal.delta" => draft.say(Voice::Text, text(&event["delta"])),
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            draft.say(Voice::Reasoning, text(&event["delta"]))
        }
        "response.reasoning_summary_part.added" if count(&event["summary_index"]) > 0 => {
            draft.say(Voice::Reasoning, "\n\n")
        }
        "response.output_item.added" if PHASES.contains(&text(&event["item"]["phase"])) => {
            draft.seal_reasoning(text(&event["item"]["phase"]))
        }
        "response.output_item.done" => finish_item(&event["item"], draft),
        "response.completed" | "response.incomplete" => {
            let response = &event["response"];
            let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
            draft.tokens = tokens_within(
                &usage["input_tokens"],
                count(&usage["output_tokens"]),
                count(&details["cached_tokens"]),
                count(&details["cache_write_tokens"]),
            );
            draft.stop = Some(match text(&response["incomplete_details"]["reason"]) {
                "content_filter" => Stop::Refused,
                "" if event["type"] == "response.completed" => Stop::Finished,
                _ => Stop::OutputLimit,
            });
            draft.ended = true;
        }
        _ => {}
    }
}

/// A finished item repeats all that its deltas said, so calls are read from here alone.
fn finish_item(item: &Value, draft: &mut Draft) {
    match text(&item["type"]) {
        "function_call" => {
            draft.open_call(0, text(&item["call_id"]), text(&item["name"]));
            draft.add_arguments(0, text(&item["arguments"]));
        }
        "reasoning" if !text(&item["encrypted_content"]).is_empty() => {
            let kept = ["type", "id", "summary", "encrypted_content"].map(|name| (name, item[name].clone()));
            draft.seal_reasoning(&object(kept).to_string());
        }
        _ => {}
    }
}
