//! The view model: committed events and live deltas, folded into the items that every face shows.

mod fold;
mod item;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

pub use item::{Item, Prose, Queued, Tool};

use crate::protocol::{AdmissionId, AttemptId, Cursor, Delta, Event, Page};

/// An item's place in its transcript. It never changes; older pages count downwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(pub i64);

/// What is new, for faces that print and never redraw.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Prose is added empty, and then grows.
    Added(ItemId),
    /// More of a reply. Each byte comes once, whether it was streamed or only committed.
    Text(ItemId, String),
    Reasoning(ItemId, String),
    /// More output of a running tool.
    Output(ItemId, String),
    /// A tool has its result, or prose is whole.
    Finished(ItemId),
}

/// A window on one session's history, which reaches the present and grows at both ends.
#[derive(Debug, Default)]
pub struct Transcript {
    /// Each with the cursor that was current when it was added.
    items: VecDeque<(Cursor, Item)>,
    first: i64,
    cursor: Cursor,
    older: Option<Cursor>,
    queued: Vec<Queued>,
    running: Option<AttemptId>,
    began: Option<jiff::Timestamp>,
    streams: Vec<fold::Stream>,
    /// The latest committed replies, whose late deltas are dropped.
    committed: VecDeque<AdmissionId>,
    /// Calls without a result.
    calls: HashMap<String, ItemId>,
    /// Events about something that began before the window, kept for the page that has it.
    orphans: Vec<Event>,
    /// Where each attempt in the window left the queue, which it may have joined in an older page.
    dequeued: HashMap<AttemptId, Cursor>,
    /// Whether the window holds anything that settles which attempt runs.
    knows_running: bool,
    changes: Vec<Change>,
}

impl Transcript {
    /// Folds in one update. Events that it has seen and deltas that came too late are dropped.
    pub fn apply(&mut self, events: Vec<Event>, deltas: Vec<Delta>) -> Vec<Change> {
        for event in events {
            if event.cursor > self.cursor {
                self.cursor = event.cursor;
                self.fold(event);
            }
        }
        for delta in deltas {
            self.stream(delta);
        }
        std::mem::take(&mut self.changes)
    }

    /// Takes the first window, or the page before [`Self::older`]. Items keep their IDs.
    pub fn prepend(&mut self, mut page: Page) {
        let is_first = self.cursor == Cursor::default() && self.items.is_empty();
        if !is_first {
            let Some(before) = self.older else { return };
            page.events.retain(|event| event.cursor < before);
            if page.events.is_empty() && page.more {
                return;
            }
        }
        let mut earlier =
            Self { older: page.events.first().map(|e| e.cursor).filter(|_| page.more), ..Self::default() };
        earlier.apply(page.events, Vec::new());
        if is_first {
            *self = earlier;
            return;
        }
        for event in std::mem::take(&mut self.orphans) {
            earlier.fold(event);
        }
        self.older = earlier.older;
        self.orphans = earlier.orphans;
        self.first -= earlier.items.len() as i64;
        for (call, id) in earlier.calls {
            self.calls.entry(call).or_insert(ItemId(self.first + id.0));
        }
        for item in earlier.items.into_iter().rev() {
            self.items.push_front(item);
        }
        earlier.queued.retain(|q| !self.dequeued.contains_key(&q.attempt) && !self.queued.contains(q));
        self.queued.splice(..0, earlier.queued);
        self.dequeued.extend(earlier.dequeued);
        if !self.knows_running {
            (self.running, self.knows_running) = (earlier.running, earlier.knows_running);
        }
    }

    /// Call this before following anew: the service then sends the live text again from its start.
    pub fn refollow(&mut self) {
        for stream in &mut self.streams {
            stream.received = 0;
        }
        for id in self.calls.values().copied().collect::<Vec<_>>() {
            if let Some(Item::Tool(tool)) = self.get_mut(id) {
                tool.live.clear();
            }
        }
    }

    /// Forgets the turns before the one that holds `id`. They can be paged in again.
    pub fn forget_before(&mut self, id: ItemId) {
        let kept = (id.0 - self.first + 1).clamp(0, self.items.len() as i64) as usize;
        let starts_turn = |(_, item): &(Cursor, Item)| matches!(item, Item::Instruction { .. });
        let Some(cut @ 1..) = self.items.range(..kept).rposition(starts_turn) else {
            return;
        };
        let before = self.items[cut].0;
        self.older = Some(before);
        self.items.drain(..cut);
        self.first += cut as i64;
        self.orphans.retain(|event| event.cursor >= before);
        self.dequeued.retain(|_, left| *left >= before);
    }

    /// The oldest item from which on the window holds no more than this many bytes.
    pub fn oldest_within(&self, mut bytes: usize) -> ItemId {
        let overflows = |(_, item): &(ItemId, &Item)| {
            bytes = bytes.saturating_sub(item.size());
            bytes == 0
        };
        let last_out = self.iter().rev().find(overflows);
        ItemId(last_out.map_or(self.first, |(id, _)| id.0 + 1))
    }

    /// The cursor to follow after.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The cursor to read before, while there is more history.
    pub fn older(&self) -> Option<Cursor> {
        self.older
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The IDs of its items.
    pub fn ids(&self) -> std::ops::Range<i64> {
        self.first..self.first + self.items.len() as i64
    }

    pub fn get(&self, id: ItemId) -> Option<&Item> {
        let index = usize::try_from(id.0.checked_sub(self.first)?).ok()?;
        self.items.get(index).map(|(_, item)| item)
    }

    fn get_mut(&mut self, id: ItemId) -> Option<&mut Item> {
        let index = usize::try_from(id.0 - self.first).ok()?;
        self.items.get_mut(index).map(|(_, item)| item)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ItemId, &Item)> {
        let items = self.items.iter().enumerate();
        items.map(|(index, (_, item))| (ItemId(self.first + index as i64), item))
    }

    /// The waiting instructions that were queued inside the window, oldest first.
    pub fn queued(&self) -> &[Queued] {
        &self.queued
    }

    pub fn running(&self) -> Option<AttemptId> {
        self.running
    }

    /// The source of the latest reply that says something.
    pub fn last_reply(&self) -> Option<&str> {
        self.iter().rev().find_map(|(_, item)| match item {
            Item::Text(prose) if !prose.text.trim().is_empty() => Some(prose.text.as_str()),
            _ => None,
        })
    }

    fn push(&mut self, item: Item) -> ItemId {
        let id = ItemId(self.ids().end);
        self.items.push_back((self.cursor, item));
        self.changes.push(Change::Added(id));
        id
    }
}
