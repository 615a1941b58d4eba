//! What each event and delta does to a transcript.

use super::{Change, Item, ItemId, Prose, Queued, Tool, Transcript};
use crate::protocol::{AdmissionId, AttemptId, Block, Delta, Event, EventKind, OperationState, Source, Stop};

/// How much of a running tool's output is kept, in bytes.
const LIVE_OUTPUT: usize = 16 << 10;
const REMEMBERED_REPLIES: usize = 8;

/// Prose that is still arriving.
#[derive(Debug)]
pub(super) struct Stream {
    source: Source,
    item: ItemId,
    /// Bytes since the latest `Follow`. Behind the item's text while the service repeats itself.
    pub(super) received: usize,
}

impl Transcript {
    pub(super) fn fold(&mut self, event: Event) {
        match event.kind {
            EventKind::AttemptQueued { attempt, text, steer, .. } => self.queued.push(Queued { attempt, text, steer }),
            EventKind::AttemptStarted { attempt, text, attachments, .. } => {
                self.dequeue(attempt);
                self.set_running(Some(attempt));
                self.began = Some(event.at);
                self.push(Item::Instruction { attempt, text, attachments });
            }
            EventKind::Reply { attempt, id, blocks, stop, .. } => self.commit(attempt, id, blocks, stop),
            EventKind::CheckStarted { attempt, call } => self.open_call(attempt, call),
            EventKind::ToolResult { ref call_id, .. }
            | EventKind::CheckEnded { ref call_id, .. }
            | EventKind::ApprovalRequested { ref call_id, .. }
            | EventKind::ApprovalEnded { ref call_id, .. }
                if !self.calls.contains_key(call_id) =>
            {
                self.orphans.extend(self.older.map(|_| event));
            }
            EventKind::ApprovalRequested { call_id, .. } => self.set_waiting(&call_id, true),
            EventKind::ApprovalEnded { call_id, .. } => self.set_waiting(&call_id, false),
            EventKind::OperationChanged { summary, state, attested, .. } => {
                let outcome = match state {
                    OperationState::OutcomeUnknown => "Outcome unknown",
                    OperationState::Succeeded => "Succeeded",
                    _ => "Did not succeed",
                };
                let source = if attested { ", as attested" } else { "" };
                self.push(Item::Notice(format!("{outcome}{source}: {summary}")));
            }
            EventKind::ToolResult { call_id, output, .. } | EventKind::CheckEnded { call_id, output } => {
                if let Some((id, tool)) = self.call(&call_id) {
                    tool.output = Some(output);
                    tool.live = String::new();
                    tool.waiting = false;
                    self.changes.push(Change::Finished(id));
                }
                self.calls.remove(&call_id);
            }
            EventKind::AttemptEnded { attempt, state, error, .. } => {
                let withdrawn = self.dequeue(attempt) || self.running.is_some_and(|r| r != attempt);
                if !withdrawn {
                    self.set_running(None);
                    self.finish_streams();
                    let began = self.began.take().unwrap_or(event.at);
                    self.push(Item::Ended { seconds: event.at.duration_since(began).as_secs(), attempt, state, error });
                }
            }
            EventKind::ChildChanged { child } if child.state.is_final() && !child.acknowledged => {
                self.push(Item::Notice(format!("Child {} {}", child.step_key, child.state)));
            }
            EventKind::Compacted { outcome: text, .. }
            | EventKind::Notice { text }
            | EventKind::PlanChanged { text, .. }
            | EventKind::WorkspaceChanged { text } => {
                self.push(Item::Notice(text));
            }
            _ => {}
        }
    }

    fn open_call(&mut self, attempt: AttemptId, call: crate::protocol::ToolCall) {
        let call_id = call.id.clone();
        let id =
            self.push(Item::Tool(Box::new(Tool { attempt, call, output: None, live: String::new(), waiting: false })));
        self.calls.insert(call_id, id);
    }

    fn set_running(&mut self, attempt: Option<AttemptId>) {
        self.running = attempt;
        self.knows_running = true;
    }

    fn set_waiting(&mut self, call_id: &str, waiting: bool) {
        if let Some((_, tool)) = self.call(call_id) {
            tool.waiting = waiting;
        }
    }

    /// Whether the attempt was in the queue.
    fn dequeue(&mut self, attempt: AttemptId) -> bool {
        let index = self.queued.iter().position(|q| q.attempt == attempt);
        self.dequeued.insert(attempt, self.cursor);
        index.map(|index| self.queued.remove(index)).is_some()
    }

    fn call(&mut self, call_id: &str) -> Option<(ItemId, &mut Tool)> {
        let id = *self.calls.get(call_id)?;
        match self.get_mut(id)? {
            Item::Tool(tool) => Some((id, tool)),
            _ => None,
        }
    }

    fn commit(&mut self, attempt: AttemptId, id: AdmissionId, blocks: Vec<Block>, stop: Stop) {
        self.set_running(Some(attempt));
        let (mut said, mut thought, mut calls) = (String::new(), String::new(), Vec::new());
        for block in blocks {
            match block {
                Block::Text { text } => said.push_str(&text),
                Block::Reasoning { text, .. } => thought.push_str(&text),
                Block::ToolCall(call) => calls.push(call),
            }
        }
        self.settle(Source::Reasoning(id), attempt, thought);
        self.settle(Source::Text(id), attempt, said);
        if self.committed.len() == REMEMBERED_REPLIES {
            self.committed.pop_front();
        }
        self.committed.push_back(id);
        calls.into_iter().for_each(|call| self.open_call(attempt, call));
        let notice = match stop {
            Stop::OutputLimit => "The reply was cut off by the output limit.",
            Stop::Refused => "The model declined to go on.",
            Stop::Finished | Stop::ToolCalls | Stop::Incomplete => return,
        };
        self.push(Item::Notice(notice.into()));
    }

    /// Makes committed text the whole of its item, whatever was streamed before it.
    fn settle(&mut self, source: Source, attempt: AttemptId, text: String) {
        if text.is_empty() && !self.streams.iter().any(|s| s.source == source) {
            return;
        }
        let index = self.open(&source);
        let id = self.streams.remove(index).item;
        let Some(prose) = self.prose(id) else { return };
        let rest = text.strip_prefix(&prose.text).map(str::to_owned);
        *prose = Prose { attempt: Some(attempt), text, live: false, rewritten: rest.is_none() };
        self.grew(&source, id, rest.unwrap_or_default());
        self.changes.push(Change::Finished(id));
    }

    fn finish_streams(&mut self) {
        for stream in std::mem::take(&mut self.streams) {
            if let Some(prose) = self.prose(stream.item) {
                prose.live = false;
                self.changes.push(Change::Finished(stream.item));
            }
        }
    }

    pub(super) fn stream(&mut self, Delta { source, mut text }: Delta) {
        match &source {
            Source::Output(call_id) => return self.print(call_id, text),
            Source::Text(id) | Source::Reasoning(id) => {
                let ended = self.knows_running && self.running.is_none();
                if ended || text.is_empty() || self.committed.contains(id) {
                    return;
                }
            }
        }
        let index = self.open(&source);
        let Stream { item, received, .. } = self.streams[index];
        self.streams[index].received += text.len();
        let Some(prose) = self.prose(item) else {
            return;
        };
        text.drain(..text.ceil_char_boundary(prose.text.len().saturating_sub(received)));
        prose.text.push_str(&text);
        self.grew(&source, item, text);
    }

    fn print(&mut self, call_id: &str, text: String) {
        let Some((id, tool)) = self.call(call_id) else {
            return;
        };
        tool.live.push_str(&text);
        if tool.live.len() > 2 * LIVE_OUTPUT {
            let cut = tool.live.ceil_char_boundary(tool.live.len() - LIVE_OUTPUT);
            tool.live.drain(..cut);
        }
        self.changes.push(Change::Output(id, text));
    }

    /// The index of a source's stream, which begins here if it is new.
    fn open(&mut self, source: &Source) -> usize {
        if let Some(index) = self.streams.iter().position(|s| s.source == *source) {
            return index;
        }
        let prose = Prose { attempt: self.running, live: true, ..Prose::default() };
        let item = self.push(match source {
            Source::Reasoning(_) => Item::Reasoning(prose),
            _ => Item::Text(prose),
        });
        self.streams.push(Stream { source: source.clone(), item, received: 0 });
        self.streams.len() - 1
    }

    fn prose(&mut self, id: ItemId) -> Option<&mut Prose> {
        match self.get_mut(id)? {
            Item::Text(prose) | Item::Reasoning(prose) => Some(prose),
            _ => None,
        }
    }

    fn grew(&mut self, source: &Source, id: ItemId, text: String) {
        if !text.is_empty() {
            self.changes.push(match source {
                Source::Reasoning(_) => Change::Reasoning(id, text),
                _ => Change::Text(id, text),
            });
        }
    }
}
