//! Folds a session's events into its conversation, mending each item as it arrives.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::protocol::{
    Attachment, Block, Code, Digest, EventKind, OperationState, Route, Seal, Stop, ToolCall, ToolOutput, Wire,
};
use crate::provider::registry::MISTRAL;
use crate::provider::{self, catalog, route, wire};

/// How much of an instruction is kept once it has been refused for its size.
const KEPT_OF_OVERSIZED: usize = 16 << 10;
/// What counts as too large for a model whose context is unknown.
const ASSUMED_CONTEXT: u64 = 100_000;
const BYTES_PER_TOKEN: u64 = 3;
const REFUSED: &str = "a request that held it was refused";
const COMPACTED: &str = "[Earlier parts of this conversation were compacted. salaam_history searches them.]";

#[derive(Default)]
pub struct History {
    pub(super) items: Vec<Item>,
    /// The items from here on have not been in a request that was answered.
    unanswered: usize,
    /// Every call ID so far, as the journal has it and as it is sent.
    call_ids: HashSet<String>,
    /// The ID of the latest call that was the user's own `!command`.
    users_call: Option<String>,
}

pub(super) enum Item {
    Text(String),
    Attached(Attached),
    Reply(Vec<Said>),
}

pub(super) enum Said {
    Text(String),
    Reasoning { text: String, seal: Seal },
    Call(Call),
}

/// A call that every provider takes back, with its one result.
pub(super) struct Call {
    journal_id: String,
    pub valid: ToolCall,
    pub result: Option<CallResult>,
}

pub(super) struct CallResult {
    pub text: String,
    pub is_error: bool,
}

pub struct Attached {
    pub(super) attachment: Attachment,
    pub(super) content: Content,
}

pub(super) enum Content {
    Unloaded,
    /// A file's text under its name.
    Text(String),
    /// A note on why.
    LeftOut(String),
    Base64(String),
}

impl History {
    pub fn apply(&mut self, event: EventKind, route: &Route) {
        match event {
            EventKind::AttemptStarted { text, attachments, .. } => {
                self.items.extend(attachments.into_iter().map(Attached::item));
                self.items.push(Item::Text(text));
            }
            EventKind::Reply { attempt, blocks, stop, .. } => {
                // The instruction holds the command already, and no model is to think that it made the call.
                if let Some(call) = Block::calls_of(&blocks).find(|call| call.is_users(attempt)) {
                    self.users_call = Some(call.id.clone());
                    return;
                }
                if stop == Stop::Incomplete && blocks.is_empty() {
                    return;
                }
                let said = blocks.into_iter().filter_map(|block| self.mend(block, route)).collect();
                self.items.push(Item::Reply(said));
                self.unanswered = self.items.len();
            }
            EventKind::ToolResult { call_id, output, .. } => self.answer(&call_id, output),
            EventKind::AttemptEnded { error: Some(error), .. } => self.withdraw(error.code, route),
            EventKind::OperationChanged { summary, state, attested, .. } if state != OperationState::OutcomeUnknown => {
                let source = if attested { "The user says" } else { "A receipt shows" };
                let outcome = if state == OperationState::Succeeded { "succeeded" } else { "failed" };
                self.items.push(Item::Text(format!(
                    "[{source} that this operation, whose outcome was unknown, {outcome}: {summary}]"
                )));
            }
            EventKind::WorkspaceChanged { text } => self.items.push(Item::Text(format!("[The user did this: {text}]"))),
            EventKind::Compacted { kept, .. } => {
                self.items = vec![Item::Text(COMPACTED.into())];
                self.unanswered = 0;
                kept.into_iter().for_each(|event| self.apply(event, route));
            }
            // A model learns of these from the system prompt, a tool's result or the next instruction.
            EventKind::AccessChanged { .. }
            | EventKind::FactAdded { .. }
            | EventKind::ApprovalRequested { .. }
            | EventKind::ApprovalEnded { .. }
            | EventKind::OperationChanged { .. }
            | EventKind::ChildChanged { .. }
            | EventKind::CheckStarted { .. }
            | EventKind::CheckEnded { .. } => {}
            // These are for people.
            EventKind::SessionCreated { .. }
            | EventKind::SessionRenamed { .. }
            | EventKind::SessionArchived { .. }
            | EventKind::AttemptQueued { .. }
            | EventKind::AttemptEnded { .. }
            | EventKind::PlanChanged { .. }
            | EventKind::PlanAudited { .. }
            | EventKind::Notice { .. } => {}
        }
    }

    fn mend(&mut self, block: Block, route: &Route) -> Option<Said> {
        match block {
            Block::Text { text } => Some(Said::Text(text)),
            Block::Reasoning { text, seal } => Some(Said::Reasoning { text, seal: seal? }),
            Block::ToolCall(mut call) => {
                let journal_id = call.id.clone();
                if !takes_id(route, &call.id) || self.call_ids.contains(&call.id) {
                    call.id = self.fresh_id(&call.id);
                }
                self.call_ids.extend([journal_id.clone(), call.id.clone()]);
                if !is_word(&call.name, 64) {
                    call.name = "unknown_tool".into();
                }
                if serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments).is_err() {
                    call.arguments = "{}".into();
                }
                Some(Said::Call(Call { journal_id, valid: call, result: None }))
            }
        }
    }

    /// Nine letters and digits, which every provider takes; the same for the same history.
    fn fresh_id(&self, seed: &str) -> String {
        let mut id = seed.to_owned();
        loop {
            id = Digest::of(format!("{id} {}", self.call_ids.len()).as_bytes()).0[..9].to_owned();
            if !self.call_ids.contains(&id) {
                return id;
            }
        }
    }

    fn answer(&mut self, call_id: &str, output: ToolOutput) {
        if self.users_call.take_if(|id| id == call_id).is_some() {
            let text = format!("[The user ran that command, with this result:]\n{}", output.text);
            return self.items.push(Item::Text(text));
        }
        let replies = self.items.iter_mut().rev().filter_map(|item| match item {
            Item::Reply(said) => Some(said),
            _ => None,
        });
        let call = replies.flatten().find_map(|said| match said {
            Said::Call(call) if call.journal_id == call_id && call.result.is_none() => Some(call),
            _ => None,
        });
        let Some(call) = call else { return };
        call.result = Some(CallResult { text: output.text, is_error: output.is_error });
        let label = format!("the image from {}", call.valid.name);
        let images = output.images.into_iter().map(|image| Attachment::Image { label: label.clone(), image });
        self.items.extend(images.map(Attached::item));
    }

    /// Takes out what may have caused a refusal, so that no item has every later request refused too.
    ///
    /// New items are suspected first. If there are none, the provider or the model has changed, and
    /// what it took before goes: images, and reasoning.
    fn withdraw(&mut self, refusal: Code, route: &Route) {
        let whole_context = provider::limits(route).context.unwrap_or(ASSUMED_CONTEXT) * BYTES_PER_TOKEN;
        let largest_attachment = match refusal {
            Code::InvalidInput | Code::TooLarge => 0,
            Code::ContextFull => whole_context,
            _ => return,
        };
        let mut found = false;
        for item in &mut self.items[self.unanswered..] {
            match item {
                Item::Attached(attached) if !attached.is_left_out() && attached.size() > largest_attachment => {
                    attached.leave_out(REFUSED)
                }
                Item::Text(text) if text.len() as u64 > whole_context => {
                    text.truncate(text.floor_char_boundary(KEPT_OF_OVERSIZED));
                    text.push_str("\n[The rest is left out: it was too long for this model.]");
                }
                _ => continue,
            }
            found = true;
        }
        if found || refusal == Code::ContextFull {
            return;
        }
        for item in &mut self.items {
            match item {
                Item::Attached(attached) if attached.is_image() => attached.leave_out(REFUSED),
                Item::Reply(said) => {
                    said.retain(|said| !matches!(said, Said::Reasoning { .. }));
                    for said in said {
                        if let Said::Call(call) = said {
                            call.valid.seal = None;
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Leaves out the oldest images that a request has no room for, and returns what must still be loaded.
    pub fn unloaded(&mut self, route: &Route) -> Vec<&mut Attached> {
        let limits = wire::limits(route::wire(route).unwrap_or(Wire::Chat));
        let sees_images = catalog::of(route).is_none_or(|model| model.images);
        // Base64 adds a third, and a fifth of the request is kept for text.
        let room = limits.request_bytes as u64 * 3 / 5;
        let (mut count, mut bytes) = (0, 0);
        let mut unloaded = Vec::new();
        for item in self.items.iter_mut().rev() {
            let Item::Attached(attached) = item else {
                continue;
            };
            if attached.is_image() {
                (count, bytes) = (count + 1, bytes + attached.size());
                if !sees_images {
                    attached.leave_out("this model does not take images");
                } else if count > limits.images || bytes > room {
                    attached.leave_out("newer images take all the room in a request");
                }
            }
            if matches!(attached.content, Content::Unloaded) {
                unloaded.push(attached);
            }
        }
        unloaded
    }

    /// Readies a new reply for the journal: its seals get their origin, and each call an ID of its own.
    pub fn adopt(&self, blocks: &mut [Block], origin: &str) {
        let mut seen = HashSet::new();
        for block in blocks {
            let seal = match block {
                Block::Text { .. } => continue,
                Block::Reasoning { seal, .. } => seal,
                Block::ToolCall(call) => {
                    if call.id.is_empty() || self.call_ids.contains(&call.id) || !seen.insert(call.id.clone()) {
                        call.id = uuid::Uuid::new_v4().simple().to_string()[..9].into();
                    }
                    &mut call.seal
                }
            };
            if let Some(seal) = seal {
                seal.origin = origin.into();
            }
        }
    }
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn takes_id(route: &Route, id: &str) -> bool {
    match route::wire(route) {
        _ if route.provider == MISTRAL => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        // Some models' templates read the tool's name back from an ID such as `functions.read:0`.
        Some(Wire::Chat) => (1..=40).contains(&id.len()),
        _ => is_word(id, 64),
    }
}

impl Attached {
    fn item(attachment: Attachment) -> Item {
        Item::Attached(Self { attachment, content: Content::Unloaded })
    }

    fn parts(&self) -> (&str, &Digest, u64) {
        match &self.attachment {
            Attachment::Text { label, artifact, size } => (label, artifact, *size),
            Attachment::Image { label, image } => (label, &image.artifact, image.size),
        }
    }

    pub fn artifact(&self) -> &Digest {
        self.parts().1
    }

    fn size(&self) -> u64 {
        self.parts().2
    }

    fn is_left_out(&self) -> bool {
        matches!(self.content, Content::LeftOut(_))
    }

    /// Whether it goes into a request as an image.
    fn is_image(&self) -> bool {
        matches!(self.attachment, Attachment::Image { .. }) && !self.is_left_out()
    }

    /// `None` if its artifact could not be read.
    pub fn load(&mut self, bytes: Option<Vec<u8>>) {
        let Some(bytes) = bytes else {
            return self.leave_out("it could not be read");
        };
        self.content = match &self.attachment {
            Attachment::Image { .. } => Content::Base64(BASE64_STANDARD.encode(bytes)),
            Attachment::Text { label, .. } => Content::Text(format!(
                "<attachment name={label:?}>\n{}\n</attachment>",
                String::from_utf8_lossy(&bytes)
            )),
        };
    }

    fn leave_out(&mut self, reason: &str) {
        self.content = Content::LeftOut(format!("[{:?} is left out: {reason}.]", self.parts().0));
    }
}
