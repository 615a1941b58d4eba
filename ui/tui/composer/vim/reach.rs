//! Where a vim motion leads, and what a target covers.

use std::ops::Range;

use super::super::buffer::{Buffer, Class, by_space, by_word};
use super::grammar::{Find, Motion, Operator, Target};

pub struct Span {
    /// Of whole lines, it leaves out the last newline.
    pub range: Range<usize>,
    pub lines: bool,
}

fn class(big: bool) -> fn(&str) -> Class {
    if big { by_space } else { by_word }
}

fn is_blank(grapheme: &str) -> bool {
    grapheme == " " || grapheme == "\t"
}

pub fn first_non_blank(buffer: &Buffer, at: usize) -> usize {
    buffer.skip_right(buffer.line_start(at), is_blank)
}

/// `None` if the motion cannot be made at all.
pub fn destination(buffer: &Buffer, motion: Motion, count: Option<usize>) -> Option<usize> {
    let (text, caret) = (buffer.text(), buffer.caret());
    let repeat = |step: &dyn Fn(usize) -> usize| (0..count.unwrap_or(1)).fold(caret, |at, _| step(at));
    let line =
        |number: usize| first_non_blank(buffer, (1..number).fold(0, |at, _| (buffer.line_end(at) + 1).min(text.len())));
    Some(match motion {
        Motion::Left => repeat(&|at| buffer.previous(at)).max(buffer.line_start(caret)),
        Motion::Right => repeat(&|at| buffer.next(at)).min(buffer.line_end(caret)),
        Motion::Up if buffer.line_start(caret) > 0 => repeat(&|at| buffer.line_start(at).saturating_sub(1)),
        Motion::Down if buffer.line_end(caret) < text.len() => repeat(&|at| (buffer.line_end(at) + 1).min(text.len())),
        Motion::Up | Motion::Down | Motion::FindAgain { .. } => return None,
        Motion::NextWord { big } => repeat(&|at| {
            let kind = class(big)(buffer.grapheme(at));
            let end = buffer.skip_right(at, |g| class(big)(g) == kind);
            buffer.skip_right(end, |g| by_space(g) == Class::Space)
        }),
        Motion::WordStart { big } => repeat(&|at| buffer.word_start(at, class(big))),
        Motion::WordEnd { big } => repeat(&|at| buffer.previous(buffer.word_end(buffer.next(at), class(big))).max(at)),
        Motion::LineStart => buffer.line_start(caret),
        Motion::FirstNonBlank => first_non_blank(buffer, caret),
        Motion::LineEnd => buffer.line_end(caret),
        Motion::FirstLine => line(count.unwrap_or(1)),
        Motion::LastLine => count.map_or_else(|| first_non_blank(buffer, text.len()), line),
        Motion::Find(find) => found(buffer, find, count.unwrap_or(1))?,
    })
}

fn found(buffer: &Buffer, find: Find, count: usize) -> Option<usize> {
    let (text, caret) = (buffer.text(), buffer.caret());
    if find.forward {
        let end = buffer.line_end(caret);
        let from = buffer.next(caret).min(end);
        let at = from + text[from..end].match_indices(find.target).nth(count - 1)?.0;
        Some(if find.till { buffer.previous(at) } else { at })
    } else {
        let from = buffer.line_start(caret);
        let at = from + text[from..caret].rmatch_indices(find.target).nth(count - 1)?.0;
        Some(if find.till { buffer.next(at) } else { at })
    }
}

pub fn span(buffer: &Buffer, operator: Operator, target: Target, count: Option<usize>) -> Option<Span> {
    let caret = buffer.caret();
    let lines = |other: usize| Span {
        range: buffer.line_start(caret.min(other))..buffer.line_end(caret.max(other)),
        lines: true,
    };
    let range = match target {
        Target::Lines => {
            let below = destination(buffer, Motion::Down, Some(count.unwrap_or(1) - 1));
            return Some(lines(below.unwrap_or(caret)));
        }
        Target::Motion(motion @ (Motion::Up | Motion::Down | Motion::FirstLine | Motion::LastLine)) => {
            return destination(buffer, motion, count).map(lines);
        }
        // `cw` leaves the space after the word.
        Target::Motion(Motion::NextWord { big })
            if operator == Operator::Change && by_space(buffer.grapheme(caret)) != Class::Space =>
        {
            caret..(0..count.unwrap_or(1)).fold(caret, |at, _| buffer.word_end(at, class(big)))
        }
        Target::Motion(motion) => {
            let to = destination(buffer, motion, count)?;
            match motion {
                Motion::NextWord { .. } => {
                    let last_word = buffer.skip_left(to, |g| by_space(g) == Class::Space).max(caret);
                    caret..to.min(buffer.line_end(last_word))
                }
                Motion::WordEnd { .. } | Motion::Find(Find { forward: true, .. }) => caret..buffer.next(to),
                _ => caret.min(to)..caret.max(to),
            }
        }
        Target::Word { big, around } => word(buffer, class(big), around),
        Target::Pair { open, close, around } => {
            let (start, end) = if open == close { quotes(buffer, open) } else { brackets(buffer, open, close) }?;
            if around { start..end + 1 } else { start + 1..end }
        }
    };
    Some(Span { range, lines: false })
}

fn word(buffer: &Buffer, class: fn(&str) -> Class, around: bool) -> Range<usize> {
    let kind = class(buffer.grapheme(buffer.caret()));
    let alike = |grapheme: &str| class(grapheme) == kind && grapheme != "\n";
    let (start, end) = (buffer.skip_left(buffer.caret(), alike), buffer.skip_right(buffer.caret(), alike));
    match (around, buffer.skip_right(end, is_blank)) {
        (false, _) => start..end,
        (true, after) if after > end => start..after,
        (true, _) => buffer.skip_left(start, is_blank)..end,
    }
}

fn quotes(buffer: &Buffer, quote: char) -> Option<(usize, usize)> {
    let caret = buffer.caret();
    let start = buffer.line_start(caret);
    let line = &buffer.text()[start..buffer.line_end(caret)];
    let mut marks = line.match_indices(quote).map(|(at, _)| start + at);
    std::iter::from_fn(|| marks.next().zip(marks.next())).find(|&(_, close)| close >= caret)
}

/// The innermost pair around the caret.
fn brackets(buffer: &Buffer, open: char, close: char) -> Option<(usize, usize)> {
    let mut opened = Vec::new();
    for (at, c) in buffer.text().char_indices() {
        if c == open {
            opened.push(at);
        } else if c == close
            && let Some(start) = opened.pop()
            && (start..=at).contains(&buffer.caret())
        {
            return Some((start, at));
        }
    }
    None
}
