//! A line of the transcript before it is wrapped: clean text, and what each stretch of it means.

use std::ops::Range;

use ratatui::style::{Modifier, Style};

use crate::tui::theme::{Scope, Theme};
use crate::tui::wrap::{self, Break};

/// A look that the theme resolves when it is painted, so that layouts outlive a change of theme.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ink(pub Scope, pub Modifier);

impl From<Scope> for Ink {
    fn from(scope: Scope) -> Self {
        Self(scope, Modifier::empty())
    }
}

impl Ink {
    pub fn style(self, theme: &Theme) -> Style {
        theme[self.0].add_modifier(self.1)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub text: String,
    /// Each stretch's end offset.
    pub spans: Vec<(usize, Ink)>,
    /// A glyph in the gutter of its first row.
    pub mark: Option<(&'static str, Scope)>,
    /// Indent, quote bars and list marker. Later rows keep only the bars.
    pub margin: String,
    /// The style of its whole rows, from the margin on.
    pub fill: Option<Scope>,
    pub rule: Break,
    /// Its number within the highlighted code.
    pub code_line: Option<usize>,
    /// Whether it goes on from the line before it, which was too long for one block.
    pub joined: bool,
}

pub const BULLET: &str = "• ";
pub const BAR: &str = "▎ ";

impl Line {
    pub fn new(text: &str, ink: impl Into<Ink>) -> Self {
        Self::default().and(text, ink)
    }

    pub fn and(mut self, text: &str, ink: impl Into<Ink>) -> Self {
        self.push(text, ink);
        self
    }

    pub fn marked(mut self, glyph: &'static str, scope: Scope) -> Self {
        self.mark = Some((glyph, scope));
        self
    }

    /// Text gets into a line only here, and so through the filter.
    pub fn push(&mut self, text: &str, ink: impl Into<Ink>) {
        let ink = ink.into();
        let clean = crate::text::clean(text);
        if clean.contains('\n') {
            self.text.push_str(&clean.replace('\n', " "));
        } else {
            self.text.push_str(&clean);
        }
        match self.spans.last_mut() {
            Some(last) if last.1 == ink => last.0 = self.text.len(),
            _ => self.spans.push((self.text.len(), ink)),
        }
    }

    /// Appends a stretch of another line, with its looks.
    pub fn append(&mut self, other: &Self, part: Range<usize>) {
        let mut at = part.start;
        for &(end, ink) in &other.spans {
            let end = end.min(part.end);
            if end > at {
                self.push(&other.text[at..end], ink);
                at = end;
            }
        }
    }

    /// Where its text begins, in a width that leaves at least half for the text.
    pub fn inset(&self, width: usize) -> usize {
        wrap::columns(&self.margin).min(width / 2)
    }
}
