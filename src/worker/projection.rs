//! Projects a history to a request that the provider accepts, whatever state the journal was left in.

use sha2::{Digest as _, Sha256};

use super::history::{Content, History, Item, Said};
use crate::protocol::bridge::Setup;
use crate::protocol::{Attachment, Route};
use crate::provider::request::{Message, Part, Request, Role};
use crate::provider::{route, wire};

const NO_RESULT: &str = "This call was interrupted, and its outcome is unknown. It was not run again.";
const NO_OUTPUT: &str = "(no output)";
const GO_ON: &str = "Continue.";

/// Also returns the origin for the seals of the reply to this request.
pub fn project<'a>(history: &'a History, route: &'a Route, setup: &'a Setup) -> (Request<'a>, String) {
    let mut out = Projection::new(route, setup);
    for item in &history.items {
        match item {
            Item::Text(text) => out.say(text),
            Item::Attached(attached) => match (&attached.content, &attached.attachment) {
                (Content::Text(text) | Content::LeftOut(text), _) => out.say(text),
                (Content::Base64(base64), Attachment::Image { image, .. }) => {
                    out.push(Role::User, Part::Image { media_type: &image.media_type, base64 })
                }
                _ => {}
            },
            Item::Reply(said) => out.reply(said),
        }
    }
    let origin = out.end_turn_of_user();
    let request = Request {
        route,
        system: &setup.system,
        tools: &setup.tools,
        max_output_tokens: setup.max_output_tokens,
        messages: out.messages,
    };
    (request, origin)
}

struct Projection<'a> {
    messages: Vec<Message<'a>>,
    /// Of the route and, where seals are bound to it, of all that has been projected.
    digest: Sha256,
    seals_bind_history: bool,
}

impl<'a> Projection<'a> {
    fn new(route: &Route, setup: &Setup) -> Self {
        let seals_bind_history = route::wire(route).is_some_and(|wire| wire::limits(wire).seals_bind_history);
        let mut out = Self { messages: Vec::new(), digest: Sha256::new(), seals_bind_history };
        out.absorb(&[&route.provider, &route.model, route.base_url.as_deref().unwrap_or_default()]);
        if seals_bind_history {
            out.absorb(&[&setup.system]);
            for tool in &setup.tools {
                out.absorb(&[&tool.name, &tool.description, tool.parameters.get()]);
            }
        }
        out
    }

    fn absorb(&mut self, fields: &[&str]) {
        for field in fields {
            self.digest.update((field.len() as u64).to_le_bytes());
            self.digest.update(field);
        }
    }

    fn push(&mut self, role: Role, part: Part<'a>) {
        if self.seals_bind_history {
            self.absorb(&match part {
                Part::Text(text) => [text, ""],
                Part::Image { media_type, base64 } => [media_type, base64],
                Part::Reasoning { text, seal } => [text, seal],
                Part::Call { id, arguments, .. } => [id, arguments],
                Part::Result { id, text, .. } => [id, text],
            });
        }
        match self.messages.last_mut() {
            Some(last) if last.role == role => last.parts.push(part),
            _ => self.messages.push(Message { role, parts: vec![part] }),
        }
    }

    fn say(&mut self, text: &'a str) {
        if !is_blank(text) {
            self.push(Role::User, Part::Text(text));
        }
    }

    /// Makes sure that the user spoke last, and returns the origin of a reply at this point.
    fn end_turn_of_user(&mut self) -> String {
        if self.messages.last().is_none_or(|last| last.role != Role::User) {
            self.say(GO_ON);
        }
        hex::encode(&self.digest.clone().finalize()[..16])
    }

    fn reply(&mut self, said: &'a [Said]) {
        // Reasoning that leads to nothing is refused, and so is a message with nothing in it.
        let is_answer =
            |said: &Said| matches!(said, Said::Call(_)) || matches!(said, Said::Text(text) if !is_blank(text));
        let Some(last) = said.iter().rposition(is_answer) else {
            return;
        };
        let origin = self.end_turn_of_user();
        let mut results = Vec::new();
        for said in &said[..=last] {
            let part = match said {
                Said::Text(text) if !is_blank(text) => Part::Text(text),
                Said::Reasoning { text, seal } if seal.origin == origin => Part::Reasoning { text, seal: &seal.data },
                Said::Call(call) => {
                    let (id, name) = (call.valid.id.as_str(), call.valid.name.as_str());
                    let (text, is_error) =
                        call.result.as_ref().map_or((NO_RESULT, true), |result| (&result.text, result.is_error));
                    results.push(Part::Result {
                        id,
                        name,
                        text: if is_blank(text) { NO_OUTPUT } else { text },
                        is_error,
                    });
                    let seal = call.valid.seal.as_ref().filter(|seal| seal.origin == origin);
                    Part::Call { id, name, arguments: &call.valid.arguments, seal: seal.map(|seal| seal.data.as_str()) }
                }
                _ => continue,
            };
            self.push(Role::Assistant, part);
        }
        results.into_iter().for_each(|result| self.push(Role::User, result));
    }
}

fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}
