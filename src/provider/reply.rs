//! A reply as it arrives: the wire formats write into it, and only a complete one yields tool calls.

use std::collections::HashMap;

use crate::protocol::{Block, Seal, Stop, Tokens, ToolCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voice {
    Text,
    Reasoning,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    /// Seals have no origin yet: the projection knows it.
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub tokens: Option<Tokens>,
}

#[derive(Default)]
pub struct Draft {
    blocks: Vec<Block>,
    /// The block of each call, by the number that the stream knows it by.
    slots: HashMap<u64, usize>,
    unseen: Vec<(Voice, String)>,
    size: usize,
    pub tokens: Option<Tokens>,
    /// Set once the provider has said that the reply is whole.
    pub stop: Option<Stop>,
    /// Set by the stream's last event; usage may arrive between the stop and this.
    pub ended: bool,
}

pub(super) fn seal(data: impl Into<String>) -> Seal {
    Seal { origin: String::new(), data: data.into() }
}

impl Draft {
    pub fn say(&mut self, voice: Voice, more: &str) {
        if more.is_empty() {
            return;
        }
        self.size += more.len();
        match (voice, self.blocks.last_mut()) {
            (Voice::Text, Some(Block::Text { text }))
            | (Voice::Reasoning, Some(Block::Reasoning { text, seal: None })) => text.push_str(more),
            (Voice::Text, _) => self.blocks.push(Block::Text { text: more.into() }),
            (Voice::Reasoning, _) => self.blocks.push(Block::Reasoning { text: more.into(), seal: None }),
        }
        match self.unseen.last_mut() {
            Some((last, text)) if *last == voice => text.push_str(more),
            _ => self.unseen.push((voice, more.into())),
        }
    }

    /// Seals the reasoning that is being written, or adds reasoning that the provider does not show.
    pub fn seal_reasoning(&mut self, data: &str) {
        if data.is_empty() {
            return;
        }
        self.size += data.len();
        match self.blocks.last_mut() {
            Some(Block::Reasoning { seal: open @ None, .. }) => *open = Some(seal(data)),
            _ => self.blocks.push(Block::Reasoning { text: String::new(), seal: Some(seal(data)) }),
        }
    }

    /// For a format that has one piece of reasoning for a whole reply.
    pub fn seal_all_reasoning(&mut self, data: &str) {
        let mut whole = String::new();
        self.blocks.retain(|block| match block {
            Block::Reasoning { text, .. } => {
                whole.push_str(text);
                false
            }
            _ => true,
        });
        self.slots.clear();
        self.blocks.insert(0, Block::Reasoning { text: whole, seal: Some(seal(data)) });
    }

    /// Starts a call, which takes the slot over from any earlier one.
    pub fn open_call(&mut self, slot: u64, id: &str, name: &str) {
        self.size += size_of::<ToolCall>() + id.len() + name.len();
        self.slots.insert(slot, self.blocks.len());
        self.blocks.push(Block::ToolCall(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: String::new(),
            seal: None,
        }));
    }

    pub fn call(&mut self, slot: u64) -> Option<&mut ToolCall> {
        match self.blocks.get_mut(*self.slots.get(&slot)?)? {
            Block::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    pub fn add_arguments(&mut self, slot: u64, more: &str) {
        self.size += more.len();
        if let Some(call) = self.call(slot) {
            call.arguments.push_str(more);
        }
    }

    /// Roughly how many bytes it holds.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// The text that has arrived since this was last called.
    pub fn take_unseen(&mut self) -> Vec<(Voice, String)> {
        std::mem::take(&mut self.unseen)
    }

    /// `None` if the provider never said that the reply was whole.
    pub fn finish(mut self) -> Option<Reply> {
        let mut stop = self.stop?;
        let cut_short = matches!(stop, Stop::OutputLimit | Stop::Refused);
        self.blocks.retain_mut(|block| match block {
            Block::ToolCall(call) => {
                if matches!(call.arguments.trim(), "" | "null") {
                    call.arguments = "{}".into();
                }
                !cut_short
            }
            _ => true,
        });
        if !cut_short {
            // Some servers end a reply that has calls with a plain stop, and some do the reverse.
            let has_calls = Block::calls_of(&self.blocks).next().is_some();
            stop = if has_calls { Stop::ToolCalls } else { Stop::Finished };
        }
        Some(Reply { blocks: self.blocks, stop, tokens: self.tokens })
    }
}
