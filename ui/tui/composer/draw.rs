//! Draws the visible rows of the draft, and the list above it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Clear, Widget};
use salaam::attachment::mention;

use super::Composer;
use super::list::Choices;
use super::wrap::cells;

const MAX_LIST_ROWS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Look {
    pub text: Style,
    pub dim: Style,
    /// Mentions, and the `!` of a command.
    pub accent: Style,
    pub chip: Style,
    pub selected: Style,
    pub popup: Style,
}

impl Composer {
    /// The rows that it wants: at least one.
    pub fn height(&mut self, width: u16, max: u16) -> u16 {
        self.rows.update(&mut self.buffer, &self.chips, Some(width), max);
        self.rows.len().min(max.into()).max(1) as u16
    }

    /// Returns where the terminal's cursor belongs.
    pub fn render(&mut self, area: Rect, buf: &mut Buffer, look: &Look, placeholder: &str) -> Option<Position> {
        self.area = area.intersection(buf.area);
        let area = self.area;
        if area.is_empty() {
            return None;
        }
        let place = |column: usize, row: usize| {
            Position::new(area.x + column.min(usize::from(area.width) - 1) as u16, area.y + row as u16)
        };
        if let Some(search) = &self.search {
            let (x, _) = buf.set_stringn(area.x, area.y, "History: ", area.width.into(), look.dim);
            let (x, _) =
                buf.set_stringn(x, area.y, crate::text::line(&search.query), (area.right() - x).into(), look.text);
            return Some(place((x - area.x).into(), 0));
        }
        if self.is_empty() {
            buf.set_stringn(area.x, area.y, placeholder, area.width.into(), look.dim);
            return Some(area.as_position());
        }
        self.rows.update(&mut self.buffer, &self.chips, Some(area.width), area.height);
        let height = usize::from(area.height);
        let caret_row = self.rows.row_of(self.buffer.caret());
        self.top = self
            .top
            .min(self.rows.len().saturating_sub(height))
            .clamp((caret_row + 1).saturating_sub(height), caret_row);
        let bottom = self.rows.len().min(self.top + height);
        let mut in_mention = false;
        for (row, y) in (self.top..bottom).zip(area.y..) {
            self.render_row(row, Rect { y, ..area }, buf, look, &mut in_mention);
        }
        for (hidden, sign, y) in [(self.top > 0, "↑", area.y), (bottom < self.rows.len(), "↓", area.bottom() - 1)] {
            if hidden {
                buf.set_string(area.right() - 1, y, sign, look.dim);
            }
        }
        let column = self.rows.column_of(self.buffer.text(), &self.chips, self.buffer.caret());
        Some(place(column, caret_row - self.top))
    }

    fn render_row(&self, row: usize, area: Rect, buf: &mut Buffer, look: &Look, in_mention: &mut bool) {
        let text = self.buffer.text();
        let mut x = area.x;
        for cell in cells(text, self.rows.range(row), &self.chips) {
            *in_mention = match cell.shown {
                "@" => *in_mention || mention::opens_after(&text[..cell.at]),
                shown => *in_mention && !shown.starts_with(char::is_whitespace),
            };
            let style = match cell.is_chip {
                true => look.chip,
                false if *in_mention || cell.at == 0 && self.is_command() => look.accent,
                false => look.text,
            };
            if cell.shown.len() > 1 {
                (x, _) = buf.set_stringn(x, area.y, cell.shown, (area.right() - x).into(), style);
            } else if cell.width == 1 && x < area.right() {
                buf[(x, area.y)].set_symbol(cell.shown).set_style(style);
                x += 1;
            }
        }
    }

    /// Draws the open list, if any, at the bottom of `above`.
    pub fn render_list(&self, above: Rect, buf: &mut Buffer, look: &Look) {
        let (choices, footer) = match (&self.search, &self.completion) {
            (Some(search), _) if search.choices.items.is_empty() => {
                (&search.choices, "No earlier instruction matches · Esc closes")
            }
            (Some(search), _) => (&search.choices, "Enter takes it · Esc closes"),
            (_, Some(open)) if open.indexing => (&open.choices, "Indexing the folder…"),
            (_, Some(open)) if !open.choices.items.is_empty() => {
                (&open.choices, "Tab completes · :10-20 picks lines · Esc closes")
            }
            _ => return,
        };
        render_choices(choices, footer, self.search.is_none(), above.intersection(buf.area), buf, look);
    }

    pub fn click(&mut self, at: Position) {
        if self.area.contains(at) && self.search.is_none() {
            self.rows.update(&mut self.buffer, &self.chips, None, self.area.height);
            let row = (self.top + usize::from(at.y - self.area.y)).min(self.rows.len() - 1);
            let position = self.rows.position(self.buffer.text(), &self.chips, row, (at.x - self.area.x).into());
            self.buffer.move_to(position);
            self.buffer.checkpoint();
            (self.goal, self.completion) = (None, None);
        }
    }
}

fn render_choices(choices: &Choices, footer: &str, keep_end: bool, above: Rect, buf: &mut Buffer, look: &Look) {
    if above.height < 2 || above.width < 6 {
        return;
    }
    let rows = choices.items.len().min(MAX_LIST_ROWS).min(usize::from(above.height) - 1);
    let height = rows as u16 + 1;
    let area = Rect { y: above.bottom() - height, height, ..above };
    Clear.render(area, buf);
    buf.set_style(area, look.popup);
    let room = usize::from(area.width) - 4;
    let first = (choices.selected + 1).saturating_sub(rows);
    for ((index, item), y) in choices.items.iter().enumerate().skip(first).take(rows).zip(area.y..) {
        let item = item[..item.floor_char_boundary(1024)].replace('\n', " ⏎ ");
        let item = crate::text::line(&item);
        let (sign, style) = if index == choices.selected { (" › ", look.selected) } else { ("   ", look.popup) };
        let shown = if keep_end { crate::text::fit_end(&item, room) } else { item.to_string() };
        buf.set_style(Rect { y, height: 1, ..area }, style);
        buf.set_stringn(area.x, y, format!("{sign}{shown}"), room + 3, style);
    }
    buf.set_stringn(area.x + 3, area.bottom() - 1, footer, room, look.dim);
}
