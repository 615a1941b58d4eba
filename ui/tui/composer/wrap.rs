//! Soft wrapping. Rows are found from the latest edit to just past the caret, so the text after them costs nothing.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::buffer::Buffer;
use super::chip::Chips;

/// One grapheme as it is drawn.
pub struct Cell<'a> {
    pub at: usize,
    pub shown: &'a str,
    pub width: usize,
    pub is_chip: bool,
}

pub fn cells<'a>(text: &'a str, range: Range<usize>, chips: &'a Chips) -> impl Iterator<Item = Cell<'a>> {
    let start = range.start;
    text[range].grapheme_indices(true).map(move |(offset, grapheme)| {
        let chip = grapheme.chars().find_map(|c| chips.get(c));
        let (shown, width) = match (chip, grapheme.as_bytes()) {
            (Some(chip), _) => (chip.label.as_str(), chip.label.width()),
            (_, [b' '..=b'~']) => (grapheme, 1),
            (_, b"\n") => (grapheme, 0),
            (_, b"\t") => ("    ", 4),
            // Controls and lone zero-width characters, direction overrides among them, are sent but never drawn.
            _ if grapheme.contains(char::is_control) || grapheme.width() == 0 => ("\u{fffd}", 1),
            _ => (grapheme, grapheme.width()),
        };
        Cell { at: start + offset, shown, width, is_chip: chip.is_some() }
    })
}

#[derive(Default)]
pub struct Rows {
    starts: Vec<usize>,
    width: usize,
    text_len: usize,
}

impl Rows {
    /// Knows the rows up to the caret's, and at least `ahead` more if there are any. A width of `None` keeps the last.
    pub fn update(&mut self, buffer: &mut Buffer, chips: &Chips, width: Option<u16>, ahead: u16) {
        // The last column is the caret's.
        let width = width.map_or(self.width, |width| usize::from(width).max(2) - 1);
        let width = if width == 0 { usize::MAX } else { width };
        if std::mem::replace(&mut self.width, width) != width {
            self.starts = vec![0];
        }
        if let Some(at) = buffer.take_changed_from() {
            // Where a row breaks depends on the next row's first word, which may itself have been broken.
            self.starts.truncate(self.row_of(at).saturating_sub(3) + 1);
        }
        self.text_len = buffer.text().len();
        while self.starts.iter().nth_back(ahead.into()).is_none_or(|&start| start <= buffer.caret())
            && let Some(next) = self.break_after(buffer.text(), self.starts[self.len() - 1], chips)
        {
            self.starts.push(next);
        }
    }

    /// Where the row after the one at `start` begins.
    fn break_after(&self, text: &str, start: usize, chips: &Chips) -> Option<usize> {
        // A jump to the end of a huge draft finds all of its rows, so plain ones are not walked.
        let is_plain = |row: &&[u8]| row.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n'));
        let Some(row) = text.as_bytes()[start..].get(..self.width.saturating_add(2)).filter(is_plain) else {
            return self.break_by_cells(text, start, chips);
        };
        let last = memchr::memchr(b'\n', &row[..=self.width]).or_else(|| memchr::memrchr(b' ', &row[..self.width]));
        Some(start + last.map_or(self.width, |last| last + 1))
    }

    fn break_by_cells(&self, text: &str, start: usize, chips: &Chips) -> Option<usize> {
        let (mut used, mut word, mut after_space) = (0, None, false);
        for cell in cells(text, start..text.len(), chips) {
            if cell.shown == "\n" {
                return Some(cell.at + 1);
            }
            if after_space || cell.width > 1 {
                word = Some(cell.at).filter(|&at| at > start);
            }
            used += cell.width;
            if used > self.width && cell.at > start {
                return Some(word.unwrap_or(cell.at));
            }
            after_space = cell.shown.starts_with(' ');
        }
        None
    }

    /// How many rows are known.
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn row_of(&self, at: usize) -> usize {
        self.starts.partition_point(|&start| start <= at).saturating_sub(1)
    }

    pub fn range(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts.get(row + 1).copied().unwrap_or(self.text_len)
    }

    pub fn column_of(&self, text: &str, chips: &Chips, at: usize) -> usize {
        cells(text, self.starts[self.row_of(at)]..at, chips).map(|cell| cell.width).sum()
    }

    /// The position in `row` that is nearest to `column`.
    pub fn position(&self, text: &str, chips: &Chips, row: usize, column: usize) -> usize {
        let range = self.range(row);
        let (mut used, mut last) = (0, range.start);
        for cell in cells(text, range.clone(), chips) {
            used += cell.width;
            last = cell.at;
            if used > column {
                return last;
            }
        }
        if row + 1 == self.len() { range.end } else { last }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: [&str; 10] = ["a", "word", " ", "\n", "你好", "👩", "\u{200d}", "🇩", "\t", "unbreakable_word"];

    #[test]
    fn a_key_at_the_start_of_a_huge_line_wraps_only_what_is_near() {
        let (mut buffer, mut rows) = (Buffer::default(), Rows::default());
        buffer.insert(&"x".repeat(1 << 20));
        rows.update(&mut buffer, &Chips::default(), Some(80), 10);
        buffer.replace(0..0, "y");
        rows.update(&mut buffer, &Chips::default(), Some(80), 10);
        assert_eq!(rows.len(), 12);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn plain_rows_break_where_any_others_would(width in 1usize..9, text in "[ab  \n\u{301}你]{0,16}") {
            let (rows, chips) = (Rows { width, ..Rows::default() }, Chips::default());
            prop_assert_eq!(rows.break_after(&text, 0, &chips), rows.break_by_cells(&text, 0, &chips));
        }

        #[test]
        fn rewrapping_an_edit_equals_wrapping_afresh_and_undo_reverses_it(
            width in 1u16..14,
            edits in prop::collection::vec((0usize..200, 0usize..3, 0..PIECES.len(), any::<bool>()), 1..40),
        ) {
            let (mut buffer, mut rows, chips) = (Buffer::default(), Rows::default(), Chips::default());
            for (at, deleted, piece, draw) in edits {
                buffer.move_to(at % (buffer.text().len() + 1));
                let end = (0..deleted / 2).fold(buffer.caret(), |end, _| buffer.next(end));
                buffer.replace(buffer.caret()..end, PIECES[piece]);
                if draw {
                    rows.update(&mut buffer, &chips, Some(width), 2);
                    let mut fresh = Rows::default();
                    fresh.update(&mut buffer, &chips, Some(width), u16::MAX);
                    prop_assert!(fresh.starts.starts_with(&rows.starts));
                    prop_assert!(rows.len() >= fresh.len().min(rows.row_of(buffer.caret()) + 4));
                }
            }
            let text = buffer.text().to_owned();
            buffer.undo();
            prop_assert_eq!(buffer.text(), "");
            buffer.redo();
            prop_assert_eq!(buffer.text(), text);
        }
    }
}
