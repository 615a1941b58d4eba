//! What a pane shows before its first instruction.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use salaam::protocol::{Access, OFFLINE, Route, VERSION};

use super::Pane;
use crate::text;
use crate::tui::action::Action;
use crate::tui::cx::Cx;
use crate::tui::overlay::{key_hints, lines};
use crate::tui::theme::Scope;

const WORDMARK: [&str; 3] =
    ["▄▀▀▀ ▄▀▀▄ █    ▄▀▀▄ ▄▀▀▄ █▄ ▄█", " ▀▀▄ █▀▀█ █    █▀▀█ █▀▀█ █ ▀ █", "▀▀▀  ▀  ▀ ▀▀▀▀ ▀  ▀ ▀  ▀ ▀   ▀"];

impl Pane {
    pub(super) fn draw_welcome(&self, area: Rect, buf: &mut Buffer, cx: &Cx) {
        let theme = &cx.theme;
        let room = usize::from(area.width.saturating_sub(10)).min(52);
        let fact = |label: &str, value: &str| {
            // The first word says enough where the rest would be cut.
            let value = match value.split_once([':', ',', ' ']) {
                Some((word, _)) if label != "folder" && text::width(value) > room => word,
                _ => value,
            };
            Line::from(vec![Span::styled(format!("{label:8}"), theme[Scope::Faint]), Span::raw(text::fit(value, room))])
        };
        let is_agent = self.session.as_ref().is_some_and(|session| session.route.agent().is_some());
        let hint = |action, label| (cx.keymap.hint(action), label);
        let rows = [
            Line::from(vec![
                Span::styled("Salaam", theme[Scope::Heading]),
                Span::styled(format!(" {VERSION}"), theme[Scope::Faint]),
            ]),
            Line::styled("The work goes on when this terminal closes.", theme[Scope::Muted]),
            Line::default(),
            fact("folder", &self.folder().map(|folder| cx.folder(folder)).unwrap_or_default()),
            fact("model", &self.session.as_ref().map(|session| model(&session.route)).unwrap_or_default()),
            fact("access", self.access().map_or("", |level| access(level, is_agent))),
            Line::default(),
            key_hints(
                &[hint(Action::Access, "access"), hint(Action::SplitRight, "split"), hint(Action::Detach, "leave")],
                theme,
            ),
        ];
        let rows = match (area.width, area.height) {
            (48.., 14..) => {
                let mut mark = WORDMARK.map(|row| Line::styled(row, theme[Scope::Accent]));
                mark[2].push_span(rows[0].spans[1].clone());
                [&mark[..], &[Line::default()], &rows[1..]].concat()
            }
            (48.., 8..) => rows.to_vec(),
            _ => rows[3..6].to_vec(),
        };
        let left = (area.width.saturating_sub(46) / 2).max(2).min(area.width);
        let place = Rect {
            x: area.x + left,
            width: area.width - left,
            ..area.centered_vertically(Constraint::Length(rows.len() as u16))
        };
        lines(buf, place, rows);
    }
}

fn model(route: &Route) -> String {
    match route.agent() {
        Some(agent) => format!("{agent}'s own, with its own tools"),
        None if route.provider == OFFLINE => "offline, so it echoes; see /provider".into(),
        None => format!("{} on {}", route.model, route.provider),
    }
}

fn access(access: Access, is_agent: bool) -> &'static str {
    match access {
        Access::Ask if is_agent => "ask: no sandbox; you answer only what it asks",
        Access::Auto if is_agent => "auto: no sandbox; its edits are allowed",
        Access::Read => "read: looks, changes nothing",
        Access::Ask => "ask: edits and commands need your yes",
        Access::Auto => "auto: edits, and runs in a sandbox",
        Access::Full => "full: edits, and runs with no sandbox",
    }
}
