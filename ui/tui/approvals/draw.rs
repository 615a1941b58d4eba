//! Lays the dialog out: the list, the open entry's facts, its diff or command, and the rule on offer.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Approvals, Entry, Subject};
use crate::tui::action::Nav;
use crate::tui::cx::Cx;
use crate::tui::diff::DiffView;
use crate::tui::overlay::{self, key_hints, line, wrap};
use crate::tui::theme::{Scope, Theme};
use crate::{review, text};

const WIDTH: u16 = 110;
const LABEL: usize = 8;
const LISTED: usize = 4;
/// The fewest rows that are worth giving to a diff.
const MIN_BODY: usize = 3;

pub fn dialog(state: &mut Approvals, screen: Rect, buf: &mut Buffer, cx: &Cx) {
    let theme = &cx.theme;
    let (close, next) = (cx.keymap.nav_hint(Nav::Close), cx.keymap.nav_hint(Nav::Next));
    let (Some(entries), Some(shown)) = (&state.entries, &mut state.shown) else {
        if state.entries.is_some() {
            let area = overlay::dialog(screen, buf, theme, "Approvals", (40, 3), &[(&close, "close")]);
            let words = if state.renewing.is_some() { "Asking again…" } else { "Nothing waits for you." };
            line(buf, area, 1, Span::styled(words, theme[Scope::Muted]));
        }
        return;
    };
    shown.first_drawn.get_or_insert_with(Instant::now);
    let entry = &entries[shown.index];
    let (title, mut keys) = question(&entry.subject);
    keys.extend((entries.len() > 1).then_some((&*next, "next")));
    keys.push((&close, "close"));
    let title = if entries.len() > 1 { format!("{title} · {} of {}", shown.index + 1, entries.len()) } else { title };

    let (width, room) = (WIDTH.min(screen.width.saturating_sub(4)), usize::from(screen.height.saturating_sub(2)));
    let mut head = list(entries, shown.index, width, theme);
    head.extend(facts(entry, width, cx));
    let mut foot = foot(entry, &state.message, width, theme);
    if head.len() + foot.len() + shown.body.as_ref().map_or(0, |_| MIN_BODY) > room {
        (head, foot) = (Vec::new(), Vec::new());
        shown.whole.get_or_insert_with(|| DiffView::source("txt", &whole(&entry.subject)));
    } else {
        shown.whole = None;
    }
    let mut view = shown.whole.as_mut().or(shown.body.as_mut());
    let wanted = view.as_mut().map_or(0, |view| view.height(width));
    let rows = wanted.min(room.saturating_sub(head.len() + foot.len()));
    if rows < wanted {
        keys.insert(keys.len() - 1, ("↑↓", "scroll"));
    }

    let area = overlay::dialog(screen, buf, theme, &title, (width, (head.len() + rows + foot.len()) as u16), &keys);
    let (top, bottom) = (head.len() as u16, (head.len() + rows) as u16);
    for (row, text) in (0..).zip(head).chain((bottom..).zip(foot)) {
        line(buf, area, row, text);
    }
    if let Some(view) = view {
        view.render(Rect { y: area.y + top, height: rows as u16, ..area }.intersection(area), buf, theme);
    }
}

/// The title, and the keys that answer it.
fn question<'a>(subject: &Subject) -> (String, Vec<(&'a str, &'a str)>) {
    match subject {
        Subject::Approval(approval) => (
            format!("Approval · {} left", review::time_left(approval)),
            vec![("y", "approve"), ("n", "deny"), ("m", "deny with a message")],
        ),
        Subject::Expired(_) => ("Approval expired".into(), vec![("r", "ask again")]),
        Subject::Unknown(operation) => {
            let look_up = if operation.has_lookup() { "r" } else { "" };
            ("Outcome unknown".into(), vec![(look_up, "look it up"), ("s", "it succeeded"), ("f", "it failed")])
        }
    }
}

fn whole(subject: &Subject) -> String {
    match subject {
        Subject::Approval(approval) | Subject::Expired(approval) => review::approval(approval),
        Subject::Unknown(operation) => review::operation(operation),
    }
}

fn list(entries: &[Entry], open: usize, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let first = (open + 1).saturating_sub(LISTED);
    let row = |(index, entry): (usize, &Entry)| {
        let (mark, scope) = if index == open { ("◆ ", Scope::Strong) } else { ("  ", Scope::Muted) };
        let name = format!("  {}", text::fit(&entry.session.name, usize::from(width / 3)));
        let room = usize::from(width).saturating_sub(text::width(&name) + 2);
        let summary = text::fit(entry.what().0, room);
        let gap = " ".repeat(room.saturating_sub(text::width(&summary)));
        Line::from_iter([
            Span::styled(mark, theme[Scope::Warning]),
            Span::styled(summary, theme[scope]),
            Span::styled(gap + &name, theme[Scope::Muted]),
        ])
    };
    entries.iter().enumerate().skip(first).take(LISTED).map(row).chain([Line::default()]).collect()
}

fn labelled(label: &str, value: &str, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let row = |(label, text): (&str, String)| {
        Line::from_iter([
            Span::styled(format!("{label:LABEL$}"), theme[Scope::Muted]),
            Span::styled(text, theme[Scope::Text]),
        ])
    };
    labels.zip(wrap(value, width.saturating_sub(LABEL as u16))).map(row).collect()
}

fn facts(entry: &Entry, width: u16, cx: &Cx) -> Vec<Line<'static>> {
    let (action, theme) = (entry.what().1, &cx.theme);
    let why = match &entry.subject {
        Subject::Approval(approval) => &approval.reason,
        Subject::Expired(_) => "Nobody answered in time, so nothing was done. Asking again makes no model request.",
        Subject::Unknown(_) => {
            "It started, and nobody saw it end. It is never run again by itself. Check what happened and say so; the session then goes on."
        }
    };
    let mut lines: Vec<_> = review::facts(action)
        .iter()
        .flat_map(|(label, value)| labelled(label, &cx.folder(value.as_ref()), width, theme))
        .collect();
    lines.extend(labelled("Why", why, width, theme));
    lines.extend(review::body(action).map(|_| Line::default()));
    lines
}

fn foot(entry: &Entry, message: &str, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let mut lines = vec![Line::default()];
    if let Subject::Approval(approval) = &entry.subject
        && !approval.offer.is_empty()
    {
        lines.extend(labelled("Rule", &review::offer(approval), width, theme));
        let mut keys =
            key_hints(&[("a", "always in this session"), ("A", "in this folder"), ("D", "always deny")], theme);
        keys.spans.insert(0, Span::raw(" ".repeat(LABEL)));
        lines.push(keys);
    }
    lines.extend(wrap(message, width).into_iter().map(|row| Line::styled(row, theme[Scope::Warning])));
    lines
}
