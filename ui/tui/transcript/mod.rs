//! The transcript of one pane: what is in view, and how the view moves.

mod layout;
mod line;
mod markdown;
mod paint;
mod search;
mod select;
mod summary;
mod table;
#[cfg(test)]
mod tests;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use salaam::client::view::{Item, ItemId, Transcript};

use self::layout::{HEAD, Layout, Row, Spot, Way};
pub use self::search::Progress;
use super::theme::Theme;

/// How much history a pane keeps beyond what is near its view. The rest is paged in again on demand.
const KEPT_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct TranscriptView {
    layout: Layout,
    /// The text at the top of the view, or `None` while it follows the end.
    anchor: Option<Spot>,
    /// What was drawn last, and where.
    rows: Vec<Row>,
    area: Rect,
    near_start: bool,
    selection: select::Selection,
    search: Option<search::Search>,
    progress: std::rc::Rc<std::cell::Cell<Progress>>,
}

impl TranscriptView {
    /// Draws on a blank area.
    pub fn render(&mut self, transcript: &Transcript, area: Rect, buf: &mut Buffer, theme: &Theme) {
        self.area = area.intersection(buf.area);
        if self.area.is_empty() {
            return self.rows.clear();
        }
        self.layout.set_width(self.text_width());
        self.resume_search(transcript);
        self.rows = self.visible(transcript).0;
        let reach = if self.is_following() { 1 } else { self.height() };
        let top = self.rows.first().cloned();
        self.near_start =
            transcript.older().is_some() && self.layout.walk(transcript, top, Way::Up).nth(reach).is_none();
        self.layout.sweep();
        self.paint(transcript, buf, theme);
    }

    /// Whether the last frame came near the oldest item, or a search needs more.
    pub fn wants_older(&self, transcript: &Transcript) -> bool {
        transcript.older().is_some() && (self.near_start || self.is_searching_older())
    }

    /// Lets go of old turns, so that a pane's memory does not grow with its session.
    pub fn trim(&mut self, transcript: &mut Transcript) {
        // Waiting for twice as much keeps the work below off most frames.
        if self.search.is_some() || transcript.oldest_within(2 * KEPT_BYTES).0 == transcript.ids().start {
            return;
        }
        let oldest = transcript.oldest_within(KEPT_BYTES);
        // More than a frame looks at before it asks for an older page.
        let margin = 2 * self.height();
        let top = self.visible(transcript).0.into_iter().next();
        let near = self.layout.walk(transcript, top, Way::Up).take(margin).last();
        transcript.forget_before(near.map_or(oldest, |row| row.item.min(oldest)));
        self.layout.sweep();
    }

    pub fn is_following(&self) -> bool {
        self.anchor.is_none()
    }

    fn height(&self) -> usize {
        self.area.height.into()
    }

    /// The columns for glyphs, which a very narrow pane does without.
    fn gutter(&self) -> usize {
        if self.area.width > 8 { 2 } else { 0 }
    }

    fn text_width(&self) -> usize {
        self.area.width as usize - self.gutter()
    }

    /// The rows in view, and whether they reach the end.
    fn visible(&mut self, transcript: &Transcript) -> (Vec<Row>, bool) {
        let height = self.height();
        if let Some(anchor) = self.anchor {
            let top = self.layout.row_at(transcript, anchor);
            let rows = self.layout.walk(transcript, top, Way::Down);
            let mut rows: Vec<_> = rows.take(height + 1).collect();
            if rows.len() > height {
                rows.pop();
                return (rows, false);
            }
        }
        let last = self.layout.last_row(transcript);
        let mut rows: Vec<_> = self.layout.walk(transcript, last, Way::Up).take(height).collect();
        rows.reverse();
        (rows, true)
    }

    /// Negative is up. Reaching the end follows it again.
    pub fn scroll(&mut self, transcript: &Transcript, rows: i32) {
        let top = self.visible(transcript).0.into_iter().next();
        self.place(transcript, top, rows);
    }

    /// Puts the row that is `offset` away from this one at the top.
    fn place(&mut self, transcript: &Transcript, row: Option<Row>, offset: i32) {
        let way = if offset < 0 { Way::Up } else { Way::Down };
        let rows = self.layout.walk(transcript, row, way);
        let top = rows.take(offset.unsigned_abs() as usize + 1).last();
        self.anchor = top.map(|row| row.spot());
        if self.visible(transcript).1 {
            self.anchor = None;
        }
    }

    pub fn page(&mut self, transcript: &Transcript, pages: i32) {
        let rows = self.height().saturating_sub(2).max(1);
        self.scroll(transcript, pages.saturating_mul(rows as i32));
    }

    /// To the oldest item that is loaded.
    pub fn top(&mut self, transcript: &Transcript) {
        self.show_item(transcript, ItemId(transcript.ids().start));
    }

    pub fn bottom(&mut self) {
        self.anchor = None;
    }

    fn show_item(&mut self, transcript: &Transcript, item: ItemId) {
        let row = self.first_row(transcript, item);
        self.place(transcript, row, 0);
    }

    fn first_row(&mut self, transcript: &Transcript, item: ItemId) -> Option<Row> {
        let spot = Spot { item, part: HEAD, line: 0, byte: 0 };
        self.layout.row_at(transcript, spot)
    }

    /// Puts the previous or the next instruction at the top.
    pub fn jump_instruction(&mut self, transcript: &Transcript, back: bool) {
        let Some(top) = self.visible(transcript).0.first().map(Row::spot) else { return };
        let ids = transcript.ids();
        let is_target = |&id: &ItemId| {
            matches!(transcript.get(id), Some(Item::Instruction { .. }))
                && self.first_row(transcript, id).is_some_and(|row| match back {
                    true => row.spot() < top,
                    false => row.spot() > top,
                })
        };
        let target = match back {
            true => (ids.start..=top.item.0).rev().map(ItemId).find(is_target),
            false => (top.item.0..ids.end).map(ItemId).find(is_target),
        };
        match target {
            Some(id) => self.show_item(transcript, id),
            None if back => self.top(transcript),
            None => self.bottom(),
        }
    }

    /// Expands or collapses every tool call, thought and long instruction.
    pub fn toggle_details(&mut self) {
        self.layout.toggle_all();
        self.clear_selection();
    }

    /// The key to name beside a call that waits for approval.
    pub fn set_approval_hint(&mut self, hint: String) {
        self.layout.set_approval_hint(hint);
    }
}

/// The source of the latest fenced code in any reply.
pub fn last_code_block(transcript: &Transcript) -> Option<String> {
    transcript.iter().rev().find_map(|(_, item)| match item {
        Item::Text(prose) => crate::blocks::last_code(&prose.text),
        _ => None,
    })
}
