//! Measuring, wrapping and painting one clean line. Tabs stay in the text, so that copies keep them.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;

const TAB: &str = "    ";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Break {
    /// After a space or a wide character, where there is one.
    #[default]
    Words,
    Anywhere,
}

/// Each grapheme's byte offset and columns.
pub fn cells(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let (ascii, other) = if text.is_ascii() { (text, "") } else { ("", text) };
    let narrow = |(at, byte)| (at, if byte == b'\t' { TAB.len() } else { 1 });
    let any = |(at, grapheme)| match grapheme {
        "\t" => (at, TAB.len()),
        _ => (at, crate::text::width(grapheme)),
    };
    let ascii = ascii.bytes().enumerate().map(narrow);
    ascii.chain(other.grapheme_indices(true).map(any))
}

pub fn columns(text: &str) -> usize {
    cells(text).map(|(_, width)| width).sum()
}

/// The rows of a line: at least one, and together all of it. Spaces may hang past the edge.
pub fn rows(text: &str, width: usize, rule: Break) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let (mut start, mut used) = (0, 0);
    // Where the current word begins, and the columns before it.
    let mut word = None;
    let mut may_break = false;
    for (at, cell) in cells(text) {
        let hangs = rule == Break::Words && text.as_bytes()[at] == b' ';
        if may_break && !hangs {
            word = Some((at, used));
        }
        while used + cell > width && at > start && !hangs {
            let (end, before) = word.take().unwrap_or((at, used));
            rows.push(start..end);
            (start, used) = (end, used - before);
        }
        used += cell;
        may_break = hangs || (rule == Break::Words && cell == 2);
    }
    rows.push(start..text.len());
    rows
}

/// Paints along one row, and clips at its end.
pub struct Pen<'a> {
    buf: &'a mut Buffer,
    row: Rect,
    pub x: u16,
}

impl<'a> Pen<'a> {
    /// On row `index` of an area, which must be inside the buffer.
    pub fn new(buf: &'a mut Buffer, area: Rect, index: usize) -> Self {
        let row = Rect::new(area.x, area.y + index as u16, area.width, 1);
        Self { buf, row, x: row.x }
    }

    pub fn skip(&mut self, columns: usize) {
        self.x = self.column(self.x, columns);
    }

    fn column(&self, from: u16, columns: usize) -> u16 {
        (from as usize + columns).min(self.row.right() as usize) as u16
    }

    pub fn write(&mut self, text: &str, style: Style) {
        for (index, piece) in text.split('\t').enumerate() {
            if index > 0 {
                self.write(TAB, style);
            }
            let room = (self.row.right() - self.x) as usize;
            if piece.is_ascii() {
                for byte in piece.bytes().filter(|b| !b.is_ascii_control()).take(room) {
                    let cell = &mut self.buf[(self.x, self.row.y)];
                    cell.set_char(byte as char).set_style(style);
                    self.x += 1;
                }
            } else {
                self.x = self.buf.set_stringn(self.x, self.row.y, piece, room, style).0;
            }
        }
    }

    /// Writes `text[part]`. Each span gives the style up to its end offset; `rest` follows them.
    pub fn spans(&mut self, text: &str, part: Range<usize>, spans: impl Iterator<Item = (usize, Style)>, rest: Style) {
        let mut at = part.start;
        for (end, style) in spans.chain([(part.end, rest)]) {
            let end = text.floor_char_boundary(end.min(part.end));
            if end > at {
                self.write(&text[at..end], style);
                at = end;
            }
            if at == part.end {
                break;
            }
        }
    }

    /// Styles the rest of the row.
    pub fn fill(&mut self, style: Style) {
        let width = self.row.right() - self.x;
        self.buf.set_style(Rect::new(self.x, self.row.y, width, 1), style);
    }

    /// Restyles the bytes `marked` of a `text[part]` that was written from column `origin`.
    pub fn tint(&mut self, origin: u16, text: &str, part: &Range<usize>, marked: Range<usize>, style: Style) {
        let [left, right] = [marked.start, marked.end].map(|at| {
            let at = text.floor_char_boundary(at.clamp(part.start, part.end));
            self.column(origin, columns(&text[part.start..at]))
        });
        let area = Rect::new(left, self.row.y, right.saturating_sub(left), 1);
        self.buf.set_style(area, style);
    }
}

/// What a buffer shows, without trailing spaces.
#[cfg(test)]
pub fn rows_of(buf: &Buffer) -> Vec<String> {
    let row = |cells: &[ratatui::buffer::Cell]| {
        let mut covered = false;
        let symbols = cells.iter().map(|cell| cell.symbol());
        let shown = symbols.filter(|symbol| !std::mem::replace(&mut covered, columns(symbol) > 1));
        shown.collect::<String>().trim_end().to_owned()
    };
    buf.content.chunks(buf.area.width.max(1).into()).map(row).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn rows_fit_and_lose_nothing(text in "([a-z]{1,12}| |你|👩‍💻|e\u{301}|\t){0,40}", width in 4..30usize) {
            for rule in [Break::Words, Break::Anywhere] {
                let rows = rows(&text, width, rule);
                let pieces: Vec<_> = rows.into_iter().map(|row| &text[row]).collect();
                prop_assert_eq!(pieces.concat(), text.as_str());
                for piece in pieces {
                    prop_assert!(columns(piece.trim_end_matches(' ')) <= width, "{:?}", piece);
                }
            }
        }
    }

    #[test]
    fn words_stay_whole_where_they_can() {
        assert_eq!(rows("one two three", 8, Break::Words), [0..8, 8..13]);
        assert_eq!(rows("one two three", 6, Break::Anywhere), [0..6, 6..12, 12..13]);
    }
}
