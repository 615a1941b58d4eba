//! Lays the pane out: the list of files beside the diff, or above it on a narrow screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{ChangeStatus, FileChange};

use super::ChangesPane;
use crate::tui::action::Nav;
use crate::tui::cx::Cx;
use crate::tui::overlay::{frame, key_hints, line, lines, on_border, wrap};
use crate::tui::theme::{Scope, Theme};
use crate::{review, text};

const BESIDE_FROM: u16 = 110;

pub fn pane(pane: &mut ChangesPane, screen: Rect, buf: &mut Buffer, cx: &Cx) {
    let theme = &cx.theme;
    let inner = frame(screen, buf, theme, Scope::BorderFocus);
    on_border(buf, screen, 0, title(pane, inner.width, theme));
    on_border(buf, screen, screen.height.saturating_sub(1), footer(pane, inner.width, cx));

    let notes = notes(pane, inner.width, cx);
    let [top, body] = Layout::vertical([Constraint::Length(notes.len() as u16), Constraint::Fill(1)]).areas(inner);
    lines(buf, top, notes);
    let count = pane.files().len();
    if count == 0 {
        return;
    }
    let (files, rule, diff);
    if screen.width >= BESIDE_FROM {
        let widest =
            pane.files().iter().map(|file| text::width(&file.path) + review::lines(file).chars().count() + 7).max();
        let width = widest.unwrap_or(0).clamp(24, usize::from(body.width / 4).max(32)) as u16;
        [files, rule, diff] =
            Layout::horizontal([Constraint::Length(width), Constraint::Length(3), Constraint::Fill(1)]).areas(body);
        (0..rule.height).for_each(|row| line(buf, rule, row, Span::styled(" │", theme[Scope::Border])));
    } else {
        let rows = count.min(usize::from(body.height / 4).max(1)) as u16;
        [files, rule, diff] =
            Layout::vertical([Constraint::Length(rows), Constraint::Length(1), Constraint::Fill(1)]).areas(body);
        line(buf, rule, 0, Span::styled("─".repeat(rule.width.into()), theme[Scope::Border]));
        if count > rows.into() {
            let place = Span::styled(format!(" {} of {count}", pane.selection.index + 1), theme[Scope::Muted]);
            line(buf, rule, 0, Line::from(place).right_aligned());
        }
    }
    list(pane, files, buf, theme);
    let Some(file) = pane.file().filter(|file| pane.shown.as_ref().is_some_and(|shown| shown.0 == file.path)) else {
        return;
    };
    let warning = file.reason.as_ref().map(|reason| format!("▲ An undo skips this file: {reason}"));
    let [above, diff] =
        Layout::vertical([Constraint::Length(warning.is_some().into()), Constraint::Fill(1)]).areas(diff);
    line(buf, above, 0, Span::styled(warning.unwrap_or_default(), theme[Scope::Warning]));
    pane.diff.render(diff, buf, theme);
}

fn title(pane: &ChangesPane, width: u16, theme: &Theme) -> Line<'static> {
    let scope = match (pane.turn, pane.turn_index(), &pane.changes) {
        (None, ..) => "whole session".into(),
        (_, Some(index), Some(changes)) => {
            format!("turn “{}”", text::fit(&changes.writers[index].text, usize::from(width / 3)))
        }
        _ => "last turn".into(),
    };
    let mut title = Line::from_iter([
        Span::styled("Changes", theme[Scope::Title]),
        Span::styled(format!(" · {scope}"), theme[Scope::Text]),
    ]);
    let files = pane.files();
    if !files.is_empty() {
        title.push_span(Span::styled(format!(" · {} ", review::files(files.len())), theme[Scope::Muted]));
        let sum = |lines: fn(&FileChange) -> usize| files.iter().map(lines).sum();
        title.extend(counts(sum(|file| file.added), sum(|file| file.removed), theme));
    }
    title
}

fn counts(added: usize, removed: usize, theme: &Theme) -> [Span<'static>; 2] {
    let style = |count, scope| theme[if count == 0 { Scope::Faint } else { scope }];
    [
        Span::styled(format!("+{added}"), style(added, Scope::Success)),
        Span::styled(format!(" −{removed}"), style(removed, Scope::Error)),
    ]
}

/// The keys that apply now, as many as fit.
fn footer(pane: &ChangesPane, width: u16, cx: &Cx) -> Line<'static> {
    let (next, close) = (cx.keymap.nav_hint(Nav::Next), cx.keymap.nav_hint(Nav::Close));
    let (changes, any) = (pane.changes.as_ref(), pane.file().is_some());
    let optional = [
        (true, (&*next, if pane.turn.is_some() { "session" } else { "last turn" })),
        (changes.is_some_and(|changes| changes.worktree.is_some()), ("m", "merge")),
        (any, ("r", "revert")),
        (any, ("u", "undo turn")),
        (any && changes.is_some_and(|changes| changes.in_git), ("c", "commit")),
        (any, ("e", "edit")),
        (any, ("j k", "scroll")),
        (any, ("s", "layout")),
        (changes.is_some_and(|changes| changes.writers.len() > 1), ("[ ]", "turns")),
        (true, ("w", "rewind")),
    ];
    let mut keys: Vec<_> = optional.into_iter().filter_map(|(applies, key)| applies.then_some(key)).collect();
    loop {
        let hints = key_hints(&[&keys[..], &[("?", "keys"), (&close, "close")]].concat(), &cx.theme);
        if hints.width() < width.into() || keys.pop().is_none() {
            return hints;
        }
    }
}

fn notes(pane: &ChangesPane, width: u16, cx: &Cx) -> Vec<Line<'static>> {
    let mut notes = Vec::new();
    let mut note = |text: String, scope| {
        notes.extend(wrap(&text, width).into_iter().map(|row| Line::styled(row, cx.theme[scope])))
    };
    if let Some(problem) = &pane.problem {
        note(format!("✗ {}", text::explain(problem)), Scope::Error);
    }
    let Some(changes) = &pane.changes else { return notes };
    if let Some(why) = &changes.incomplete {
        note(format!("▲ What commands changed is not listed. {}", text::explain(why)), Scope::Warning);
    }
    if let Some(worktree) = &changes.worktree {
        note(
            format!("On the branch {}, in a worktree of {}", worktree.branch, cx.folder(&worktree.origin)),
            Scope::Muted,
        );
    }
    if changes.files.is_empty() && pane.listed {
        note(
            match (pane.turn, changes.writers.is_empty()) {
                (_, true) => "This session has changed no file yet.",
                (None, false) => "Every file is as this session found it.",
                (Some(_), false) => "This turn has no changes; [ lists an earlier one.",
            }
            .into(),
            Scope::Muted,
        );
    }
    notes
}

fn list(pane: &mut ChangesPane, area: Rect, buf: &mut Buffer, theme: &Theme) {
    for (row, index) in (0..).zip(pane.selection.show(area, pane.files().len())) {
        let file = &pane.files()[index];
        let (letter, scope) = match file.status {
            _ if file.reason.is_some() => ("▲ ", Scope::Warning),
            ChangeStatus::Added => ("A ", Scope::Success),
            ChangeStatus::Deleted => ("D ", Scope::Error),
            ChangeStatus::Modified | ChangeStatus::Skipped => ("M ", Scope::Accent),
        };
        let aside = match file.binary {
            true => Line::styled(review::lines(file), theme[Scope::Muted]),
            false => Line::from_iter(counts(file.added, file.removed, theme)),
        };
        let (folder, name) = shorten(&file.path, usize::from(area.width).saturating_sub(aside.width() + 5));
        let spans = [
            Span::styled(if index == pane.selection.index { "▸ " } else { "  " }, theme[Scope::Accent]),
            Span::styled(letter, theme[scope]),
            Span::styled(folder, theme[Scope::Muted]),
            Span::styled(name, theme[Scope::Text]),
        ];
        line(buf, area, row, Line::from_iter(spans));
        line(buf, area, row, aside.right_aligned());
    }
    pane.selection.highlight(buf, theme);
}

/// A path's folder and name within a width. The folder gives way first.
fn shorten(path: &str, width: usize) -> (String, String) {
    let Some((folder, name)) = path.rsplit_once('/') else { return (String::new(), text::fit(path, width)) };
    let name = text::fit(name, width.saturating_sub(2));
    let room = width.saturating_sub(text::width(&name) + 1);
    (text::fit(folder, room) + "/", name)
}
