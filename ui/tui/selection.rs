//! The chosen row of a list, and the part of the list that is in view.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::action::Nav;
use super::input::Input;
use super::theme::{Scope, Theme};

#[derive(Default)]
pub struct Selection {
    pub index: usize,
    /// Where the list was last drawn, and its first row there.
    pub area: Rect,
    offset: usize,
}

impl Selection {
    /// Chooses the nearest of `count` rows.
    pub fn set(&mut self, index: usize, count: usize) {
        self.index = index.min(count.saturating_sub(1));
    }

    /// A step past either end comes round to the other.
    pub fn go(&mut self, nav: Nav, count: usize) {
        let page = usize::from(self.area.height);
        let index = match nav {
            Nav::Up | Nav::Previous => self.index.checked_sub(1).unwrap_or(count),
            Nav::Down | Nav::Next => (self.index + 1) % count.max(1),
            Nav::PageUp => self.index.saturating_sub(page),
            Nav::PageDown => self.index + page,
            Nav::First => 0,
            Nav::Last => count,
            _ => self.index,
        };
        self.set(index, count);
    }

    /// The row under a click.
    pub fn clicked(&self, input: &Input, count: usize) -> Option<usize> {
        let at = input.click().filter(|&at| self.area.contains(at))?;
        Some(self.offset + usize::from(at.y - self.area.y)).filter(|&index| index < count)
    }

    /// The rows to draw in `area`. It scrolls no more than it must to have the chosen one among them.
    pub fn show(&mut self, area: Rect, count: usize) -> Range<usize> {
        let height = usize::from(area.height);
        let highest = self.index.min(count.saturating_sub(height));
        self.area = area;
        self.offset = self.offset.min(highest).max((self.index + 1).saturating_sub(height.max(1)));
        self.offset.min(count)..count.min(self.offset + height)
    }

    /// Marks the chosen row, once the rows are drawn.
    pub fn highlight(&self, buf: &mut Buffer, theme: &Theme) {
        if let Some(row) = self.area.rows().nth(self.index - self.offset) {
            buf.set_style(row, theme[Scope::Selection]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_row_stays_in_view_and_a_shorter_list_leaves_no_gap() {
        let (mut selection, area) = (Selection::default(), Rect::new(0, 0, 9, 3));
        selection.go(Nav::Up, 10);
        assert_eq!((selection.index, selection.show(area, 10)), (9, 7..10));
        selection.set(9, 8);
        assert_eq!((selection.index, selection.show(area, 8)), (7, 5..8));
        selection.go(Nav::Down, 0);
        assert_eq!((selection.index, selection.show(area, 0)), (0, 0..0));
    }
}
