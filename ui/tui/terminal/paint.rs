//! Writes the escape sequences that turn what is on the screen into the next frame.

use std::fmt::Write;
use std::ops::Range;

use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::Position;
use ratatui::style::{Color, Modifier, Style};

const BEGIN_FRAME: &str = "\x1b[?2026h";
const END_FRAME: &str = "\x1b[?2026l";

type Pen = (Color, Color, Modifier);

#[derive(Default)]
pub struct Painter {
    shown: Buffer,
    base: Style,
    cursor: Option<Position>,
    pen: Option<Pen>,
    out: String,
}

impl Painter {
    /// Empty if nothing changed.
    pub fn frame(&mut self, next: &Buffer, mut rows: Range<u16>, cursor: Option<Position>, base: Style) -> &str {
        self.out.clear();
        self.out += BEGIN_FRAME;
        if self.shown.area != next.area || self.base != base {
            // A cleared screen is blank only in the terminal's own colours.
            let cleared = if base == Style::new() { Cell::EMPTY } else { Cell::new("") };
            self.shown = Buffer::filled(next.area, cleared);
            (self.base, self.pen, self.cursor) = (base, None, None);
            self.out += "\x1b[0m\x1b[2J\x1b[?25l";
            rows = 0..next.area.height;
        }
        for y in rows.start..rows.end.min(next.area.height) {
            self.row(next, y);
        }
        if self.out.len() == BEGIN_FRAME.len() && cursor == self.cursor {
            return "";
        }
        if let Some(cursor) = cursor {
            self.move_to(cursor.x, cursor.y);
        }
        if cursor.is_some() != self.cursor.is_some() {
            self.out += if cursor.is_some() { "\x1b[?25h" } else { "\x1b[?25l" };
        }
        self.cursor = cursor;
        self.out += END_FRAME;
        &self.out
    }

    fn row(&mut self, next: &Buffer, y: u16) {
        let width = next.area.width;
        let start = usize::from(y) * usize::from(width);
        let (mut x, mut column, mut stale_until) = (0, None, 0);
        while x < width {
            let index = start + usize::from(x);
            let cell = &next.content[index];
            let size = if cell.symbol().len() == 1 { 1 } else { cell.cell_width().clamp(1, width - x) };
            if x < stale_until || *cell != self.shown.content[index] {
                // Overwriting half of a wide character erases the other half too.
                stale_until = (0..size)
                    .map(|part| x + part + self.shown.content[index + usize::from(part)].cell_width())
                    .max()
                    .unwrap_or(0);
                if column != Some(x) {
                    self.move_to(x, y);
                }
                self.cell(cell);
                // Terminals disagree on the width of clusters and wide characters.
                column = (size == 1 && cell.symbol().len() <= 3).then_some(x + 1);
                let covered = index..index + usize::from(size);
                self.shown.content[covered.clone()].clone_from_slice(&next.content[covered]);
            }
            x += size;
        }
    }

    fn move_to(&mut self, x: u16, y: u16) {
        let _ = write!(self.out, "\x1b[{};{}H", y + 1, x + 1);
    }

    fn cell(&mut self, cell: &Cell) {
        let or_base = |color, base: Option<Color>| base.filter(|_| color == Color::Reset).unwrap_or(color);
        let pen = (or_base(cell.fg, self.base.fg), or_base(cell.bg, self.base.bg), cell.modifier);
        if self.pen.replace(pen) != Some(pen) {
            self.out += "\x1b[0";
            for (modifier, code) in [
                (Modifier::BOLD, ";1"),
                (Modifier::DIM, ";2"),
                (Modifier::ITALIC, ";3"),
                (Modifier::UNDERLINED, ";4"),
                (Modifier::REVERSED, ";7"),
                (Modifier::CROSSED_OUT, ";9"),
            ] {
                if pen.2.contains(modifier) {
                    self.out += code;
                }
            }
            self.color(pen.0, 30);
            self.color(pen.1, 40);
            self.out.push('m');
        }
        // Widgets clean their text; this holds even if one forgets.
        match crate::text::line(cell.symbol()) {
            symbol if symbol == cell.symbol() && !symbol.is_empty() => self.out += &symbol,
            _ => self.out.push('\u{fffd}'),
        }
    }

    fn color(&mut self, color: Color, layer: u8) {
        use Color::*;
        const NAMED: [Color; 16] = [
            Black,
            Red,
            Green,
            Yellow,
            Blue,
            Magenta,
            Cyan,
            Gray,
            DarkGray,
            LightRed,
            LightGreen,
            LightYellow,
            LightBlue,
            LightMagenta,
            LightCyan,
            White,
        ];
        let _ = match (color, (0..16).find(|&index| NAMED[usize::from(index)] == color)) {
            (Rgb(r, g, b), _) => write!(self.out, ";{};2;{r};{g};{b}", layer + 8),
            (Indexed(index), _) => write!(self.out, ";{};5;{index}", layer + 8),
            (_, Some(index)) => write!(self.out, ";{}", layer + index % 8 + index / 8 * 60),
            (_, None) => Ok(()),
        };
    }
}

#[cfg(test)]
mod tests {
    use ratatui::layout::Rect;

    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_terminal_shows_each_frame_whatever_came_before(lines in proptest::collection::vec("[ab 你好é]{0,8}", 1..8)) {
            let (mut painter, mut terminal) = (Painter::default(), vt100::Parser::new(2.try_into()?, 20.try_into()?, 0));
            for line in lines {
                let mut next = Buffer::empty(Rect::new(0, 0, 20, 2));
                next.set_string(0, 0, &line, Style::new());
                terminal.process(painter.frame(&next, 0..2, None, Style::new()).as_bytes());
                assert_eq!(terminal.screen().contents().trim_end(), line.trim_end());
                assert_eq!(painter.frame(&next, 0..2, None, Style::new()), "");
            }
        }
    }
}
