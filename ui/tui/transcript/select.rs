//! The mouse: scrolling, expanding and selecting. A copy has the text's own line breaks, not the pane's.

use std::ops::Range;
use std::time::{Duration, Instant};

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use salaam::client::view::Transcript;

use super::layout::{Spot, Way};
use super::line::{BAR, BULLET};
use super::{TranscriptView, summary};
use crate::tui::input::WHEEL_ROWS;
use crate::tui::wrap::{self, Break};

const DOUBLE_CLICK: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(super) struct Selection {
    span: Option<Range<Spot>>,
    press: Option<Press>,
}

struct Press {
    /// The grapheme under the pointer.
    on: Range<Spot>,
    at: Instant,
    /// How many quick clicks in a row this makes.
    count: u32,
    held: bool,
}

impl Selection {
    /// The selected bytes of the line that holds this spot.
    pub(super) fn within(&self, spot: Spot) -> Option<Range<usize>> {
        let Range { start, end } = self.span.clone()?;
        let line = |spot| Spot { byte: 0, ..spot };
        let from = if line(start) == line(spot) { start.byte } else { 0 };
        let to = if line(end) == line(spot) { end.byte } else { usize::MAX };
        (line(start)..=line(end)).contains(&line(spot)).then_some(from..to)
    }
}

impl TranscriptView {
    /// Returns the text to copy when a selection is complete.
    pub fn mouse(&mut self, transcript: &Transcript, event: MouseEvent) -> Option<String> {
        match event.kind {
            MouseEventKind::ScrollUp => self.scroll(transcript, -WHEEL_ROWS),
            MouseEventKind::ScrollDown => self.scroll(transcript, WHEEL_ROWS),
            MouseEventKind::Down(MouseButton::Left) => self.press(transcript, event),
            MouseEventKind::Drag(MouseButton::Left) => self.drag(transcript, event),
            MouseEventKind::Up(MouseButton::Left) => return self.release(transcript),
            _ => {}
        }
        None
    }

    /// The grapheme nearest to the pointer, which is empty beside the text.
    fn under(&self, event: MouseEvent) -> Option<Range<Spot>> {
        let index = event.row.saturating_sub(self.area.y) as usize;
        let row = self.rows.get(index).or(self.rows.last())?;
        let (line, bytes) = (row.line(), row.bytes());
        let origin = self.area.x as usize + self.gutter() + line.inset(self.text_width());
        let mut column = (event.column as usize).saturating_sub(origin);
        if index >= self.rows.len() {
            column = usize::MAX;
        }
        let mut used = 0;
        let mut starts = wrap::cells(&line.text[bytes.clone()]).filter_map(|(at, width)| {
            used += width;
            (used > column).then_some(bytes.start + at)
        });
        let [start, end] =
            [starts.next(), starts.next()].map(|byte| Spot { byte: byte.unwrap_or(bytes.end), ..row.spot() });
        Some(start..end)
    }

    fn press(&mut self, transcript: &Transcript, event: MouseEvent) {
        self.selection.span = None;
        let earlier = self.selection.press.take();
        let is_on_a_row = (event.row.wrapping_sub(self.area.y) as usize) < self.rows.len();
        let Some(on) = self.under(event).filter(|_| is_on_a_row) else { return };
        let quick = earlier.filter(|press| press.on == on && press.at.elapsed() < DOUBLE_CLICK);
        let count = quick.map_or(1, |press| press.count + 1);
        if count > 1
            && let Some(row) = self.layout.row_at(transcript, on.start)
        {
            let text = &row.line().text;
            let bytes = if count == 2 { word(text, on.start.byte) } else { 0..text.len() };
            let spot = |byte| Spot { byte, ..on.start };
            self.selection.span = Some(spot(bytes.start)..spot(bytes.end));
        }
        self.selection.press = Some(Press { on, at: Instant::now(), count, held: true });
    }

    fn drag(&mut self, transcript: &Transcript, event: MouseEvent) {
        let held = self.selection.press.as_ref().filter(|press| press.held);
        let Some(from) = held.map(|press| press.on.clone()) else { return };
        // A pane may touch the top of the terminal, where the pointer can go no higher.
        let past_top = event.row < self.area.y.max(1);
        if past_top || event.row >= self.area.bottom() {
            self.scroll(transcript, if past_top { -1 } else { 1 });
            self.rows = self.visible(transcript).0;
        }
        if let Some(to) = self.under(event) {
            self.selection.span = Some(from.start.min(to.start)..from.end.max(to.end));
        }
    }

    fn release(&mut self, transcript: &Transcript) -> Option<String> {
        let press = self.selection.press.as_mut().filter(|press| press.held)?;
        press.held = false;
        let spot = press.on.start;
        if self.selection.span.is_some() {
            return self.selected_text(transcript);
        }
        let row = self.layout.row_at(transcript, spot)?;
        if row.line().mark.is_some() && transcript.get(spot.item).is_some_and(summary::can_expand) {
            // The line that was clicked stays where it is.
            let top = self.rows.first().cloned();
            self.layout.toggle(spot.item);
            self.place(transcript, top, 0);
            self.selection.press = None;
        }
        None
    }

    /// Whether there was one.
    pub fn clear_selection(&mut self) -> bool {
        self.selection.span.take().is_some()
    }

    pub fn selected_text(&mut self, transcript: &Transcript) -> Option<String> {
        let Range { start, end } = self.selection.span.clone()?;
        let first = self.layout.row_at(transcript, start);
        let rows = self.layout.walk(transcript, first, Way::Down);
        let mut copy = String::new();
        for (index, row) in rows.take_while(|row| row.spot() <= end).enumerate() {
            let starts_line = index == 0 || row.bytes().start == 0;
            let Some(bytes) = self.selection.within(row.spot()).filter(|_| starts_line) else { continue };
            let line = row.line();
            if index > 0 && !line.joined {
                copy.push('\n');
            }
            let [from, to] = [bytes.start, bytes.end].map(|at| line.text.floor_char_boundary(at));
            let spans_lines = index > 0 || bytes.end == usize::MAX;
            if from == 0 && to > 0 && spans_lines && line.rule == Break::Words {
                copy.push_str(&line.margin.replace(BULLET, "- ").replace(BAR, "> "));
            }
            copy.push_str(&line.text[from..to]);
        }
        Some(copy).filter(|copy| !copy.is_empty())
    }
}

/// The word around a byte. Paths and addresses count as words.
fn word(text: &str, byte: usize) -> Range<usize> {
    let inside = |c: char| !c.is_whitespace() && !"()[]{}<>'\"`,;│".contains(c);
    let (before, after) = text.split_at(text.floor_char_boundary(byte));
    let start = before.trim_end_matches(inside).len();
    let end = text.len() - after.trim_start_matches(inside).len();
    start..start + text[start..end].trim_end_matches(['.', ':']).len()
}
