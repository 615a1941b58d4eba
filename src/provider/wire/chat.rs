//! Chat Completions, as OpenAI defined it and as many servers vary it.

use serde_json::{Value, json};

use super::{Encoded, count, data_url, items, object, parsed, text, tokens_within, unless_empty};
use crate::protocol::Stop;
use crate::provider::registry::{MISTRAL, OPENROUTER};
use crate::provider::reply::{Draft, Voice, seal};
use crate::provider::request::{Message, Part, Request, Role};
use crate::provider::{catalog, route};

/// Reasoning goes back in the field that it came in; its seal is that name, or a list of details.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

pub fn encode(request: &Request) -> Encoded {
    let route = request.route;
    let (mistral, openrouter) = (route.provider == MISTRAL, route.provider == OPENROUTER);
    let needs_reasoning = catalog::of(route).is_some_and(|model| model.needs_reasoning);
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    for message in &request.messages {
        match message.role {
            Role::User => push_user(message, mistral, &mut messages),
            Role::Assistant => messages.push(assistant(message, needs_reasoning)),
        }
    }
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters}})
    });
    // OpenAI's own endpoint refuses the older name, which is the only one that many others know.
    let output_limit = match route::origin(route.base_url.as_deref().unwrap_or_default()).as_str() {
        "https://api.openai.com" => "/max_completion_tokens",
        _ => "/max_tokens",
    };
    let effort = match route.effort.as_deref() {
        Some(effort) if openrouter => ("reasoning", json!({"effort": effort})),
        effort => ("reasoning_effort", effort.into()),
    };
    let caches_on_request = openrouter && route.model.contains("anthropic/");
    let body = object([
        ("model", route::wire_model(route).into()),
        (&output_limit[1..], request.max_output_tokens.into()),
        ("stream", true.into()),
        ("stream_options", (!mistral).then(|| json!({"include_usage": true})).into()),
        ("cache_control", caches_on_request.then(|| json!({"type": "ephemeral"})).into()),
        effort,
        ("tools", unless_empty(tools)),
        ("messages", messages.into()),
    ]);
    Encoded { path: "/chat/completions".into(), body, output_limit }
}

fn push_user(message: &Message, mistral: bool, messages: &mut Vec<Value>) {
    let (mut texts, mut content) = (Vec::new(), Vec::new());
    let has_images = message.parts.iter().any(|part| matches!(part, Part::Image { .. }));
    for part in &message.parts {
        match part {
            Part::Result { id, text, .. } => {
                messages.push(json!({"role": "tool", "tool_call_id": id, "content": text}))
            }
            Part::Text(text) if has_images => content.push(json!({"type": "text", "text": text})),
            Part::Text(text) => texts.push(*text),
            Part::Image { media_type, base64 } => {
                content.push(object([
                    ("type", "image_url".into()),
                    ("image_url", object([("url", data_url(media_type, base64))])),
                ]));
            }
            Part::Reasoning { .. } | Part::Call { .. } => {}
        }
    }
    if texts.is_empty() && content.is_empty() {
        return;
    }
    // Mistral refuses a user's message straight after a tool's.
    if mistral && matches!(message.parts.first(), Some(Part::Result { .. })) {
        messages.push(json!({"role": "assistant", "content": "I have the results."}));
    }
    // A plain string is the one form that every server's template takes.
    let content = if has_images { content.into() } else { texts.join("\n\n").into() };
    messages.push(object([("role", "user".into()), ("content", content)]));
}

fn assistant(message: &Message, needs_reasoning: bool) -> Value {
    let mut out = json!({"role": "assistant"});
    if needs_reasoning {
        out["reasoning_content"] = "".into();
    }
    let (mut texts, mut calls) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match part {
            Part::Text(text) => texts.push(*text),
            Part::Reasoning { text, seal } if REASONING_FIELDS.contains(seal) => out[*seal] = (*text).into(),
            Part::Reasoning { seal, .. } => out["reasoning_details"] = parsed(seal),
            Part::Call { id, name, arguments, seal } => calls.push(object([
                ("id", (*id).into()),
                ("type", "function".into()),
                ("function", json!({"name": name, "arguments": arguments})),
                ("extra_content", seal.map(parsed).into()),
            ])),
            Part::Image { .. } | Part::Result { .. } => {}
        }
    }
    out["content"] = texts.join("\n\n").into();
    if !calls.is_empty() {
        out["tool_calls"] = calls.into();
    }
    out
}

#[derive(Default)]
pub struct State {
    reasoning_field: Option<&'static str>,
    details: Vec<Value>,
    /// The index and ID that each call was announced with; its position is its slot.
    calls: Vec<(Option<u64>, String)>,
}

impl State {
    pub fn decode(&mut self, event: &Value, draft: &mut Draft) {
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty()) {
            self.reasoning_field.get_or_insert(field);
            draft.say(Voice::Reasoning, text(&delta[field]));
        }
        items(&delta["reasoning_details"]).iter().for_each(|detail| self.add_detail(detail));
        draft.say(Voice::Text, text(&delta["content"]));
        draft.say(Voice::Text, text(&delta["refusal"]));
        for piece in items(&delta["content"]) {
            items(&piece["thinking"]).iter().for_each(|thought| draft.say(Voice::Reasoning, text(&thought["text"])));
            draft.say(Voice::Text, text(&piece["text"]));
        }
        items(&delta["tool_calls"]).iter().for_each(|piece| self.add_to_call(piece, draft));
        draft.stop = match text(&choice["finish_reason"]) {
            "" => draft.stop,
            "length" | "model_length" => Some(Stop::OutputLimit),
            "content_filter" => Some(Stop::Refused),
            _ => draft.stop.or(Some(Stop::Finished)),
        };
        for usage in [&choice["usage"], &event["usage"]].into_iter().filter(|usage| usage.is_object()) {
            let details = &usage["prompt_tokens_details"];
            let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
            let cached = cached.into_iter().map(count).max().unwrap_or_default();
            let tokens = tokens_within(
                &usage["prompt_tokens"],
                count(&usage["completion_tokens"]),
                cached,
                count(&details["cache_write_tokens"]),
            );
            draft.tokens = tokens.or(draft.tokens);
        }
    }

    /// A piece may lack its index, its ID or its name, and some servers number every call 0.
    fn add_to_call(&mut self, piece: &Value, draft: &mut Draft) {
        let (index, id) = (piece["index"].as_u64(), text(&piece["id"]));
        let name = text(&piece["function"]["name"]);
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(arguments) => arguments.clone(),
            whole => whole.to_string(),
        };
        let same_index = |other: &Option<u64>| index.is_none() || other.is_none() || *other == index;
        let by_id = self.calls.iter().rposition(|(other, known)| !id.is_empty() && known == id && same_index(other));
        let by_index = || {
            let slot = self.calls.iter().rposition(|(other, _)| same_index(other))?;
            let call = draft.call(slot as u64)?;
            let renamed = !id.is_empty() && !call.id.is_empty();
            let is_whole = || serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
            let restarted = || (index.is_none() || arguments.starts_with('{')) && is_whole();
            let is_another = !name.is_empty() && !call.name.is_empty() && (renamed || restarted());
            (!is_another).then_some(slot)
        };
        let slot = match by_id.or_else(by_index) {
            Some(slot) => slot,
            None if id.is_empty() && name.is_empty() && arguments.is_empty() => return,
            None => {
                draft.open_call(self.calls.len() as u64, id, name);
                self.calls.push((index, id.into()));
                self.calls.len() - 1
            }
        };
        let Some(call) = draft.call(slot as u64) else {
            return;
        };
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name.is_empty() {
            call.name = name.into();
        }
        if piece["extra_content"].is_object() {
            call.seal = Some(seal(piece["extra_content"].to_string()));
        }
        self.calls[slot] = (self.calls[slot].0.or(index), call.id.clone());
        let repeats_whole_call = !name.is_empty() && arguments.ends_with('}') && call.arguments == arguments;
        if !repeats_whole_call {
            draft.add_arguments(slot as u64, &arguments);
        }
    }

    /// OpenRouter streams one detail as many, and wants it back whole.
    fn add_detail(&mut self, detail: &Value) {
        let continued = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail["data"].is_null()
        };
        let (Some(Value::Object(last)), Some(fields)) = (self.details.last_mut().filter(continued), detail.as_object())
        else {
            return self.details.push(detail.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match last.get_mut(name) {
                Some(Value::String(so_far)) if name == "text" || name == "summary" => so_far.push_str(text(value)),
                _ => drop(last.insert(name.clone(), value.clone())),
            }
        }
    }

    pub fn finish(self, draft: &mut Draft) {
        if !self.details.is_empty() {
            draft.seal_all_reasoning(&Value::from(self.details).to_string());
        } else if let Some(field) = self.reasoning_field {
            draft.seal_all_reasoning(field);
        }
    }
}
