//! A scrolling, highlighted diff, unified or side by side. Long lines wrap and nothing is cut,
//! because an approval covers what was shown.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::highlight::Code;
use super::theme::{Scope, Theme};
use super::wrap::{self, Break, Pen};
use crate::unified::{Diff, Kind, Line, changed_words};

const SIDE_BY_SIDE_FROM: u16 = 140;
/// Below this there is no room for line numbers, nor for two sides.
const NARROW: u16 = 30;
/// Longer lines get no marks on their changed words.
const COMPARED_BYTES: usize = 2_000;
const HIGHLIGHTED_BYTES: usize = 1 << 20;
const CACHED_LINES: usize = 1_024;
const MAX_HEIGHT: usize = 500;

/// A line, and one of the rows that it wraps to.
type Position = (usize, usize);

#[derive(Default)]
pub struct DiffView {
    diff: Diff,
    /// The width of the longest line number; zero for plain text.
    digits: usize,
    has_pairs: bool,
    /// Whether the user chose side by side or unified, in place of what the width would give.
    split: Option<bool>,
    width: u16,
    height: usize,
    top: Position,
    wrapped: HashMap<usize, Rc<[Range<usize>]>>,
    /// By hunk and side.
    code: HashMap<(usize, usize), Code>,
}

impl DiffView {
    pub fn new(unified: &str) -> Self {
        Self::of(Diff::parse(unified, true))
    }

    /// For the diff of one file that is named elsewhere.
    pub fn untitled(unified: &str) -> Self {
        Self::of(Diff::parse(unified, false))
    }

    fn of(diff: Diff) -> Self {
        let ends = diff.hunks.iter().map(|h| h.first[0].max(h.first[1]) + h.lines.len());
        Self {
            digits: ends.max().unwrap_or_default().to_string().len(),
            has_pairs: diff.lines.iter().any(|line| line.partner.is_some()),
            diff,
            ..Self::default()
        }
    }

    /// Shows any text, highlighted by a language's name or a file's path.
    pub fn source(language: &str, text: &str) -> Self {
        Self { diff: Diff::plain(language, text), ..Self::default() }
    }

    /// Shows another diff in the same layout, and at the same place.
    pub fn replace(&mut self, unified: &str) {
        let fresh = Self::new(unified);
        let top = (self.top.0.min(fresh.diff.lines.len().saturating_sub(1)), 0);
        *self = Self { split: self.split, width: self.width, height: self.height, top, ..fresh };
        self.rewrap();
    }

    /// The number, in the new file, of the first changed line from the top of the view on.
    pub fn line(&self) -> Option<usize> {
        let changed = |line: &&Line| matches!(line.kind, Kind::Added | Kind::Removed);
        let line = self.diff.lines.iter().skip(self.top.0).find(changed)?;
        Some((self.diff.hunks[line.hunk].first[1] + line.at[1]).max(1))
    }

    fn is_split(&self) -> bool {
        let by_default = self.has_pairs && self.width >= SIDE_BY_SIDE_FROM;
        self.digits > 0 && self.width >= NARROW && self.split.unwrap_or(by_default)
    }

    pub fn toggle_layout(&mut self) {
        self.split = Some(!self.is_split());
        self.rewrap();
    }

    fn set_width(&mut self, width: u16) {
        if std::mem::replace(&mut self.width, width) != width {
            self.rewrap();
        }
    }

    fn rewrap(&mut self) {
        self.wrapped.clear();
        let line = self.diff.lines.get(self.top.0);
        let left = line.and_then(|line| line.partner).filter(|_| !self.starts_row(self.top.0));
        self.top = (left.unwrap_or(self.top.0), 0);
    }

    /// The columns of one side, and how many of them come before its text.
    fn columns(&self, kind: Kind) -> (usize, usize) {
        let width = self.width as usize;
        let (width, gutter) = match self.digits {
            _ if !kind.is_code() => (width, 0),
            0 => (width, 0),
            _ if self.width < NARROW => (width, 1),
            digits if self.is_split() => ((width - 1) / 2, digits + 3),
            digits => (width, 2 * digits + 4),
        };
        (width, gutter.min(width.saturating_sub(1)))
    }

    fn rows(&mut self, index: usize) -> Rc<[Range<usize>]> {
        let line = &self.diff.lines[index];
        let (width, gutter) = self.columns(line.kind);
        let wrap = || wrap::rows(&line.text, width - gutter, Break::Anywhere).into();
        self.wrapped.entry(index).or_insert_with(wrap).clone()
    }

    /// Side by side, an added line is drawn with the line that it replaces.
    fn starts_row(&self, index: usize) -> bool {
        let is_beside = |line: &Line| line.kind == Kind::Added && line.partner.is_some();
        !(self.is_split() && self.diff.lines.get(index).is_some_and(is_beside))
    }

    fn row_count(&mut self, index: usize) -> usize {
        let partner = self.diff.lines[index].partner.filter(|_| self.is_split());
        self.rows(index).len().max(partner.map_or(0, |other| self.rows(other).len()))
    }

    fn after(&mut self, (line, row): Position) -> Option<Position> {
        if line < self.diff.lines.len() && row + 1 < self.row_count(line) {
            return Some((line, row + 1));
        }
        let next = (line + 1..self.diff.lines.len()).find(|&next| self.starts_row(next))?;
        Some((next, 0))
    }

    fn before(&mut self, (line, row): Position) -> Option<Position> {
        if row > 0 {
            return Some((line, row - 1));
        }
        let line = (0..line).rfind(|&earlier| self.starts_row(earlier))?;
        Some((line, self.row_count(line) - 1))
    }

    fn rows_from(&mut self, from: Position, count: usize) -> Vec<Position> {
        let first = Some(from).filter(|from| from.0 < self.diff.lines.len());
        std::iter::successors(first, |&at| self.after(at)).take(count).collect()
    }

    /// Negative is up.
    pub fn scroll(&mut self, rows: i32) {
        let step = if rows < 0 { Self::before } else { Self::after };
        for _ in 0..rows.unsigned_abs() {
            let Some(next) = step(self, self.top) else { break };
            self.top = next;
        }
    }

    pub fn page(&mut self, pages: i32) {
        self.scroll(pages.saturating_mul(self.height.saturating_sub(2).max(1) as i32));
    }

    pub fn top(&mut self) {
        self.top = (0, 0);
    }

    pub fn bottom(&mut self) {
        self.top = self.before((self.diff.lines.len(), 0)).unwrap_or_default();
    }

    pub fn jump_hunk(&mut self, back: bool) {
        let mut headers = self.diff.hunks.iter().map(|hunk| (hunk.lines.start.saturating_sub(1), 0));
        self.top = match back {
            true => headers.rfind(|&header| header < self.top).unwrap_or_default(),
            false => headers.find(|&header| header > self.top).unwrap_or(self.top),
        };
    }

    /// The rows that it needs at a width, up to 500.
    pub fn height(&mut self, width: u16) -> usize {
        self.set_width(width);
        self.rows_from((0, 0), MAX_HEIGHT).len()
    }

    /// Draws on a blank area. If more follows, the last row says how much.
    pub fn render(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let area = area.intersection(buf.area);
        if area.is_empty() {
            return;
        }
        self.set_width(area.width);
        self.height = area.height.into();
        if self.wrapped.len() > CACHED_LINES {
            self.wrapped.clear();
            self.code.retain(|&(hunk, _), _| {
                let top = self.diff.lines.get(self.top.0);
                top.is_some_and(|line| line.hunk.abs_diff(hunk) <= self.height)
            });
        }
        let spare = self.height - self.rows_from(self.top, self.height).len();
        self.scroll(-(spare as i32));
        let mut rows = self.rows_from(self.top, self.height + 1);
        if rows.len() > self.height && self.height > 2 {
            let left = self.diff.lines.len() - rows[self.height - 1].0;
            let note = format!("↓ {}", crate::text::counted(left, "more line"));
            Pen::new(buf, area, self.height - 1).write(&note, theme[Scope::Warning]);
            rows.truncate(self.height - 1);
        }
        for (at, y) in rows.into_iter().zip(area.top()..area.bottom()) {
            self.paint_row(at, Rect::new(area.x, y, area.width, 1), buf, theme);
        }
    }

    fn paint_row(&mut self, (index, row): Position, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let Line { kind, partner, .. } = self.diff.lines[index];
        if !(self.is_split() && kind.is_code()) {
            return self.paint((index, row), &[0, 1], Pen::new(buf, area, 0), theme);
        }
        let sides = match kind {
            Kind::Removed => [Some(index), partner],
            Kind::Added => [None, Some(index)],
            _ => [Some(index); 2],
        };
        let half = self.columns(kind).0 as u16;
        buf[(area.x + half, area.y)].set_char('│').set_style(theme[Scope::Border]);
        for (side, index) in sides.into_iter().enumerate() {
            let area = Rect::new(area.x + side as u16 * (half + 1), area.y, half, 1);
            if let Some(index) = index {
                self.paint((index, row), &[side], Pen::new(buf, area, 0), theme);
            }
        }
    }

    /// Paints one row of one line, with its numbers on the given sides.
    fn paint(&mut self, (index, row): Position, sides: &[usize], mut pen: Pen, theme: &Theme) {
        let Some(bytes) = self.rows(index).get(row).cloned() else { return };
        let (scope, sign, words) = match self.diff.lines[index].kind {
            Kind::File => (Scope::Title, "", None),
            Kind::Hunk => (Scope::DiffHunk, "", None),
            Kind::Note => (Scope::Muted, "", None),
            Kind::Same => (Scope::Text, " ", None),
            Kind::Removed => (Scope::DiffRemoved, "-", Some(Scope::DiffRemovedWord)),
            Kind::Added => (Scope::DiffAdded, "+", Some(Scope::DiffAddedWord)),
        };
        let style = theme[scope];
        // With a background to tell the sides apart, the foreground is free for syntax.
        let ground = |style: Style| style.bg.map_or(style, |bg| Style::new().bg(bg));
        let has_syntax = scope == Scope::Text || (words.is_some() && style.bg.is_some());
        let spans = has_syntax.then(|| self.syntax(index, ground(style), theme));
        let line = &self.diff.lines[index];
        if style.bg.is_some() {
            pen.fill(ground(style));
        }
        let (start, gutter) = (pen.x, self.columns(line.kind).1);
        for &side in sides.iter().filter(|_| gutter > 1) {
            let is_absent = row > 0 || line.kind == [Kind::Added, Kind::Removed][side];
            let number = self.diff.hunks[line.hunk].first[side] + line.at[side];
            let number = if is_absent { String::new() } else { number.to_string() };
            pen.write(&format!("{number:>0$} ", self.digits), theme[Scope::Faint]);
        }
        if gutter > 0 {
            pen.write(sign, style);
        }
        pen.skip(gutter.saturating_sub((pen.x - start).into()));
        let origin = pen.x;
        pen.spans(&line.text, bytes.clone(), spans.into_iter().flatten(), ground(style));
        let partner = line.partner.filter(|_| line.text.len() <= COMPARED_BYTES);
        let changed = partner.and_then(|p| changed_words(&line.text, &self.diff.lines[p].text));
        if let Some((changed, scope)) = changed.zip(words) {
            pen.tint(origin, &line.text, &bytes, changed, ground(theme[scope]));
        }
    }

    /// Each side of a hunk is highlighted as its own text, once it comes into view.
    fn syntax(&mut self, index: usize, base: Style, theme: &Theme) -> Vec<(usize, Style)> {
        let line = &self.diff.lines[index];
        let (side, other) = match line.kind {
            Kind::Removed => (0, Kind::Added),
            _ => (1, Kind::Removed),
        };
        let code = self.code.entry((line.hunk, side)).or_insert_with(|| {
            let hunk = &self.diff.hunks[line.hunk];
            let mut text = String::new();
            for line in &self.diff.lines[hunk.lines.clone()] {
                if text.len() + line.text.len() > HIGHLIGHTED_BYTES {
                    break;
                }
                if line.kind.is_code() && line.kind != other {
                    text.extend([&line.text, "\n"]);
                }
            }
            let code = Code::new(&hunk.path);
            code.feed(text);
            code
        });
        code.styles(line.at[side], base, theme)
    }
}
