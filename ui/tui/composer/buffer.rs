//! The draft's text, caret and undo history. Positions are byte offsets at grapheme boundaries.

use std::collections::VecDeque;
use std::ops::Range;

use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

const MAX_UNDO: usize = 2000;

struct Change {
    at: usize,
    removed: String,
    inserted: usize,
    caret: usize,
    /// Whether it is undone together with the change before it.
    joined: bool,
}

#[derive(Default)]
pub struct Buffer {
    text: String,
    caret: usize,
    undo: VecDeque<Change>,
    redo: VecDeque<Change>,
    joining: bool,
    changed_from: Option<usize>,
    version: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Space,
    Word,
    Other,
}

/// Tells words from punctuation.
pub fn by_word(grapheme: &str) -> Class {
    match grapheme.chars().next() {
        Some(c) if c.is_alphanumeric() || c == '_' => Class::Word,
        Some(c) if !c.is_whitespace() => Class::Other,
        _ => Class::Space,
    }
}

/// Tells only spaces from the rest.
pub fn by_space(grapheme: &str) -> Class {
    if by_word(grapheme) == Class::Space { Class::Space } else { Class::Word }
}

impl Buffer {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn caret(&self) -> usize {
        self.caret
    }

    /// Grows with each change of the text.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Moves to the first boundary at or after `at`.
    pub fn move_to(&mut self, at: usize) {
        let at = self.text.ceil_char_boundary(at);
        let whole = self.cursor(at).is_boundary(&self.text, 0).unwrap_or(true);
        self.caret = if whole { at } else { self.next(at) };
    }

    /// Ends the current step of undo.
    pub fn checkpoint(&mut self) {
        self.joining = false;
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.caret..self.caret, text);
    }

    /// Leaves the caret after the new text.
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        if range.is_empty() && text.is_empty() {
            return;
        }
        let joined = std::mem::replace(&mut self.joining, true);
        let change = self.splice(range, text, joined);
        self.redo.clear();
        if self.undo.len() == MAX_UNDO {
            self.undo.pop_front();
        }
        self.undo.push_back(change);
    }

    pub fn replace_all(&mut self, text: &str) {
        self.checkpoint();
        self.replace(0..self.text.len(), text);
        self.checkpoint();
    }

    /// Starts over with this text, and nothing to undo.
    pub fn reset(&mut self, text: &str) {
        self.replace_all(text);
        self.undo.clear();
        self.redo.clear();
    }

    fn splice(&mut self, range: Range<usize>, text: &str, joined: bool) -> Change {
        let head = range.start;
        self.changed_from = Some(self.changed_from.unwrap_or(head).min(head));
        self.version += 1;
        let change = Change {
            at: head,
            removed: self.text[range.clone()].into(),
            inserted: text.len(),
            caret: self.caret,
            joined,
        };
        self.text.replace_range(range, text);
        self.move_to(head + text.len());
        change
    }

    pub fn undo(&mut self) {
        let step = self.revert(|buffer| &mut buffer.undo);
        self.redo.extend(step);
    }

    pub fn redo(&mut self) {
        let step = self.revert(|buffer| &mut buffer.redo);
        self.undo.extend(step);
    }

    /// Reverts the latest step of a stack, and returns the step that would bring it back.
    fn revert(&mut self, stack: fn(&mut Self) -> &mut VecDeque<Change>) -> Vec<Change> {
        self.checkpoint();
        let mut step = Vec::new();
        while let Some(change) = stack(self).pop_back() {
            step.push(self.splice(change.at..change.at + change.inserted, &change.removed, !step.is_empty()));
            self.move_to(change.caret);
            if !change.joined {
                break;
            }
        }
        step
    }

    /// Where the earliest edit since the last call began, if there was one.
    pub fn take_changed_from(&mut self) -> Option<usize> {
        self.changed_from.take()
    }

    fn cursor(&self, at: usize) -> GraphemeCursor {
        GraphemeCursor::new(at, self.text.len(), true)
    }

    pub fn previous(&self, at: usize) -> usize {
        self.cursor(at).prev_boundary(&self.text, 0).ok().flatten().unwrap_or(0)
    }

    pub fn next(&self, at: usize) -> usize {
        self.cursor(at).next_boundary(&self.text, 0).ok().flatten().unwrap_or(self.text.len())
    }

    pub fn grapheme(&self, at: usize) -> &str {
        &self.text[at..self.next(at)]
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }

    pub fn skip_right(&self, at: usize, skip: impl Fn(&str) -> bool) -> usize {
        at + self.text[at..].graphemes(true).take_while(|g| skip(g)).map(str::len).sum::<usize>()
    }

    pub fn skip_left(&self, at: usize, skip: impl Fn(&str) -> bool) -> usize {
        at - self.text[..at].graphemes(true).rev().take_while(|g| skip(g)).map(str::len).sum::<usize>()
    }

    /// The start of the word before `at`.
    pub fn word_start(&self, at: usize, class: fn(&str) -> Class) -> usize {
        let end = self.skip_left(at, |g| class(g) == Class::Space);
        let kind = class(self.grapheme(self.previous(end)));
        self.skip_left(end, |g| class(g) == kind)
    }

    /// The end of the word at or after `at`.
    pub fn word_end(&self, at: usize, class: fn(&str) -> Class) -> usize {
        let start = self.skip_right(at, |g| class(g) == Class::Space);
        let kind = class(self.grapheme(start));
        self.skip_right(start, |g| class(g) == kind)
    }
}
