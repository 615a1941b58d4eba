//! A one-line text field, for queries and short answers.

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use super::input::Input;
use super::overlay::line;
use super::theme::{Scope, Theme};
use crate::text;

/// In bytes. The longest keys and paths fit.
const MAX_TEXT: usize = 16 << 10;

#[derive(Default)]
pub struct Field {
    text: String,
    caret: usize,
    pub placeholder: &'static str,
    pub hidden: bool,
}

impl Field {
    pub fn new(placeholder: &'static str) -> Self {
        Self { placeholder, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn insert(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_TEXT - self.text.len())];
        let text = text.trim_matches(['\r', '\n']).replace(char::is_control, " ");
        self.text.insert_str(self.caret, &text);
        self.caret += text.len();
    }

    /// Whether the text changed.
    pub fn input(&mut self, input: &Input) -> bool {
        let length = self.text.len();
        match (input, input.char()) {
            (_, Some(c)) => self.insert(c.encode_utf8(&mut [0; 4])),
            (Input::Paste(text), _) => self.insert(text),
            (Input::Key(key), _) => self.edit(key.code, key.modifiers),
            (Input::Mouse(_), _) => {}
        }
        self.text.len() != length
    }

    fn edit(&mut self, code: KeyCode, modifiers: KeyModifiers) {
        let (before, after) = self.text.split_at(self.caret);
        let previous = self.caret - before.graphemes(true).next_back().map_or(0, str::len);
        let next = self.caret + after.graphemes(true).next().map_or(0, str::len);
        let word = before.trim_end_matches([' ', '/']).rfind([' ', '/']).map_or(0, |at| at + 1);
        let control = modifiers == KeyModifiers::CONTROL;
        let removed = match (code, control) {
            (KeyCode::Left, _) | (KeyCode::Char('b'), true) => previous..previous,
            (KeyCode::Right, _) | (KeyCode::Char('f'), true) => next..next,
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => 0..0,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.text.len()..self.text.len(),
            (KeyCode::Backspace | KeyCode::Char('w'), true) => word..self.caret,
            (KeyCode::Backspace, _) => previous..self.caret,
            (KeyCode::Delete, _) => self.caret..next,
            (KeyCode::Char('u'), true) => 0..self.caret,
            (KeyCode::Char('k'), true) => self.caret..self.text.len(),
            _ => return,
        };
        self.caret = removed.start;
        self.text.drain(removed);
    }

    /// Draws the first row of `area`, and returns where the cursor goes.
    pub fn draw(&self, area: Rect, buf: &mut Buffer, theme: &Theme) -> Position {
        let shown = |part: &str| {
            if self.hidden { "•".repeat(part.chars().count()) } else { text::line(part).into_owned() }
        };
        let (before, after) = (shown(&self.text[..self.caret]), shown(&self.text[self.caret..]));
        let mut room = usize::from(area.width.saturating_sub(3));
        let fitting = before.grapheme_indices(true).rev().map_while(|(at, grapheme)| {
            room = room.checked_sub(text::width(grapheme))?;
            Some(at)
        });
        let before = &before[fitting.last().unwrap_or(before.len())..];
        let placeholder = if self.text.is_empty() { self.placeholder } else { "" };
        let spans = vec![
            Span::styled("› ", theme[Scope::PromptMark]),
            Span::raw(before),
            Span::raw(after),
            Span::styled(placeholder, theme[Scope::Placeholder]),
        ];
        line(buf, area, 0, Line::from(spans));
        Position::new(area.x + (2 + text::width(before) as u16).min(area.width.saturating_sub(1)), area.y)
    }
}
