//! What an agent is sent: the instruction, its attachments, and what it has missed of the session.

use agent_client_protocol_schema::v1 as acp;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Conversation;
use crate::protocol::{Attachment, Block, Code, Digest, Error, EventKind, Fact, Result};

const MAX_BRIEFING: usize = 96 << 10;
const MAX_ENTRY: usize = 16 << 10;

/// What the agent has not seen, gathered from the latest event backwards.
pub struct Briefing {
    /// Whether it has seen none of the conversation.
    from_scratch: bool,
    entries: Vec<String>,
    size: usize,
}

impl Briefing {
    pub fn new(from_scratch: bool) -> Self {
        Self { from_scratch, entries: Vec::new(), size: 0 }
    }

    /// Returns whether there is room for an earlier event.
    pub fn add(&mut self, event: EventKind) -> bool {
        let entry = match event {
            EventKind::WorkspaceChanged { text } => text,
            EventKind::OperationChanged { summary, state, .. } => {
                format!("The outcome of \"{summary}\" is on record as {state}.")
            }
            EventKind::FactAdded { fact } if !self.from_scratch => noted(&fact),
            EventKind::ToolResult { attempt, call_id, output } if call_id.parse() == Ok(attempt) => {
                format!("It printed:\n{}", output.text)
            }
            EventKind::Reply { attempt, blocks, .. } => {
                let calls = Block::calls_of(&blocks).filter_map(|call| match call.is_users(attempt) {
                    true => Some(format!("The user ran a command: {}", call.arguments)),
                    false => {
                        self.from_scratch.then(|| format!("Assistant called {} {:.300}", call.name, call.arguments))
                    }
                });
                let said = Some(Block::text_of(&blocks)).filter(|said| self.from_scratch && !said.trim().is_empty());
                said.map(|said| format!("Assistant: {said}")).into_iter().chain(calls).collect::<Vec<_>>().join("\n")
            }
            EventKind::AttemptStarted { text, .. } if self.from_scratch => format!("User: {text}"),
            _ => return true,
        };
        self.note(entry)
    }

    /// [`add`](Self::add), for what no event holds.
    pub fn note(&mut self, mut entry: String) -> bool {
        if entry.len() > MAX_ENTRY {
            entry.replace_range(entry.floor_char_boundary(MAX_ENTRY).., " […]");
        }
        self.size += entry.len();
        self.entries.extend(Some(entry).filter(|entry| !entry.is_empty()));
        self.size < MAX_BRIEFING
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `facts` are the current ones.
    pub fn text(mut self, facts: &[Fact]) -> Option<String> {
        if self.size >= MAX_BRIEFING {
            self.entries.push("[Earlier events are left out.]".into());
        }
        self.entries.extend(facts.iter().rev().filter(|_| self.from_scratch).map(noted));
        self.entries.reverse();
        let about = match self.from_scratch {
            true => "This session began before you joined it. So far:",
            false => "Since your last turn:",
        };
        (!self.is_empty())
            .then(|| format!("<session-record>\n{about}\n\n{}\n</session-record>\n\n", self.entries.join("\n\n")))
    }
}

fn noted(fact: &Fact) -> String {
    format!("The user noted ({}): {}", fact.kind, fact.text)
}

impl Conversation {
    pub fn prompt(
        &self,
        briefing: Option<String>,
        text: String,
        attachments: Vec<Attachment>,
        load: impl Fn(&Digest) -> Result<Vec<u8>>,
    ) -> Result<acp::PromptRequest> {
        let mut blocks: Vec<acp::ContentBlock> =
            briefing.into_iter().chain([text]).filter(|text| !text.is_empty()).map(Into::into).collect();
        for attachment in attachments {
            blocks.push(match attachment {
                // As text, which every agent takes, and which keeps the content as it was when captured.
                Attachment::Text { label, artifact, .. } => format!(
                    "\n\n<attachment name={label:?}>\n{}\n</attachment>",
                    String::from_utf8_lossy(&load(&artifact)?)
                )
                .into(),
                Attachment::Image { image, .. } if self.abilities.prompt_capabilities.image => {
                    acp::ContentBlock::Image(acp::ImageContent::new(
                        BASE64_STANDARD.encode(load(&image.artifact)?),
                        image.media_type,
                    ))
                }
                Attachment::Image { label, .. } => {
                    let message = format!("This agent takes no images, so the instruction with {label} was not sent");
                    return Err(Error::new(Code::InvalidInput, message, "Send it again without the image."));
                }
            });
        }
        Ok(acp::PromptRequest::new(self.id.clone(), blocks))
    }
}
