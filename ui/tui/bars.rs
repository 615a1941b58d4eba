//! The tab bar and the status line.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use salaam::protocol::Access;

use super::action::Action;
use super::app::App;
use super::input::describe;
use super::mark;
use super::mouse::Target;
use super::overlay::{key_hints, line};
use super::route;
use super::theme::Scope;
use crate::text;

/// A piece of a bar, and what a click on it does.
type Part = (Line<'static>, Option<Action>);
pub type Fact = (String, Scope, Option<Action>);

fn width(parts: &[Part]) -> usize {
    parts.iter().map(|(text, _)| text.width()).sum()
}

impl App {
    fn part(&self, text: impl Into<String>, scope: Scope, action: Option<Action>) -> Part {
        (Span::styled(text.into(), self.cx.theme[scope]).into(), action)
    }

    fn draw_parts(&mut self, parts: Vec<Part>, mut area: Rect, buf: &mut Buffer) {
        for (text, action) in parts {
            let place = Rect { width: area.width.min(text.width() as u16), ..area };
            line(buf, place, 0, text);
            self.targets.extend(action.map(|action| (place, Target::Action(action))));
            (area.x, area.width) = (place.right(), area.width - place.width);
        }
    }

    /// Returns the room that is left.
    fn draw_right(&mut self, parts: Vec<Part>, area: Rect, buf: &mut Buffer) -> Rect {
        let left = Rect { width: area.width.saturating_sub(width(&parts) as u16 + 1), ..area };
        self.draw_parts(parts, Rect { x: left.right(), width: area.width - left.width, ..area }, buf);
        left
    }

    pub(super) fn waiting_label(&self) -> Option<String> {
        match self.roster.counts().1 {
            0 => None,
            1 => Some("1 needs you".into()),
            count => Some(format!("{count} need you")),
        }
    }

    fn counts(&self) -> Vec<Part> {
        let working = Some(self.roster.counts().0).filter(|&count| count > 0);
        let working =
            working.map(|count| self.part(format!("  ● {count} working"), Scope::Muted, Some(Action::Sessions)));
        let key = self.cx.keymap.hint(Action::NextWaiting);
        let waiting = self
            .waiting_label()
            .map(|label| self.part(format!("  ◆ {label} · {key}"), Scope::Warning, Some(Action::NextWaiting)));
        working.into_iter().chain(waiting).collect()
    }

    pub(super) fn draw_tabs(&mut self, area: Rect, buf: &mut Buffer) {
        let area = self.draw_right(self.counts(), area, buf);
        let (tabs, theme) = (self.layout.tabs(), &self.cx.theme);
        let room = (usize::from(area.width.saturating_sub(3)) / tabs.len()).saturating_sub(7).clamp(3, 24);
        let mut parts: Vec<Part> = Vec::new();
        for (index, tab) in tabs.iter().enumerate() {
            let sessions = tab.sessions();
            let marks =
                sessions.iter().filter_map(|id| self.panes[id].stored()).map(|session| self.roster.glyph(session));
            let urgency = |scope| {
                [Scope::Success, Scope::Accent, Scope::Error, Scope::Warning].iter().position(|known| *known == scope)
            };
            let mark = marks.filter(|(_, scope)| urgency(*scope).is_some()).max_by_key(|(_, scope)| urgency(*scope));
            let active = index == self.layout.active();
            let name = format!(" {} {} ", index + 1, text::fit_name(self.panes[&tab.focus].name(), room));
            let mut label = Line::from(Span::styled(name, theme[if active { Scope::Title } else { Scope::Muted }]));
            label.extend(mark.map(|(glyph, scope)| Span::styled(format!("{glyph} "), theme[scope])));
            parts.push((
                if active { label.style(theme[Scope::Selection]) } else { label },
                Some(Action::Tab(index as u8 + 1)),
            ));
        }
        let mut hidden = 0;
        while hidden < self.layout.active() && width(&parts[hidden..=self.layout.active()]) > area.width.into() {
            hidden += 1;
        }
        parts.drain(..hidden);
        parts.push(self.part(" + ", Scope::Muted, Some(Action::NewTab)));
        self.draw_parts(parts, area, buf);
    }

    pub(super) fn draw_status(&mut self, area: Rect, buf: &mut Buffer, with_counts: bool) {
        let chord = (!self.chord.0.is_empty()).then(|| format!("{} …", describe(&self.chord.0)));
        if let Some(message) = chord.or_else(|| Some(self.notice.as_ref()?.0.clone())) {
            let message = format!(" {}", text::fit(&message, usize::from(area.width.saturating_sub(2))));
            return self.draw_parts(vec![self.part(message, Scope::Accent, None)], area, buf);
        }
        let mut facts = self.facts();
        let mut right = if with_counts { self.counts_elsewhere() } else { Vec::new() };
        let writes = self.pane().stored().is_some_and(|session| session.access > Access::Read);
        let hints = [
            (Action::Approvals, "approvals", self.roster.awaits_approval()),
            (Action::Actions, "actions", true),
            (Action::Changes, "changes", writes),
            (Action::Sessions, "sessions", true),
        ];
        for (action, label, _) in hints.into_iter().filter(|(.., matters)| *matters) {
            let mut hint = key_hints(&[(self.cx.keymap.hint(action), label)], &self.cx.theme);
            hint.spans.insert(0, Span::raw("  "));
            let room = usize::from(area.width).saturating_sub(width(&right) + hint.width());
            let is_essential = matches!(action, Action::Approvals | Action::Actions);
            let mut kept = facts.clone();
            // Quiet facts make way, the last first. Warnings stay.
            while is_essential
                && width(&self.fact_parts(&kept)) >= room
                && let Some(last) = kept.iter().rposition(|(_, scope, _)| *scope == Scope::Muted)
            {
                kept.remove(last);
            }
            if width(&self.fact_parts(&kept)) < room {
                facts = kept;
                right.push((hint, Some(action)));
            }
        }
        let facts = self.fact_parts(&facts);
        let left = self.draw_right(right, area, buf);
        let folder = self.pane().folder().map(|folder| self.cx.folder(folder));
        let folder = folder.map(|folder| self.part(format!(" · {}", text::line(&folder)), Scope::Faint, None));
        let folder = folder.filter(|folder| width(&facts) + folder.0.width() <= left.width.into());
        self.draw_parts(facts.into_iter().chain(folder).collect(), left, buf);
    }

    /// The counts, unless they would only repeat what the one pane shows.
    fn counts_elsewhere(&self) -> Vec<Part> {
        let (working, waiting) = self.roster.counts();
        let own = self
            .roster
            .get(self.pane().id)
            .is_some_and(|session| mark::is_busy(session) || mark::needs_person(session));
        if working + waiting > usize::from(own) { self.counts() } else { Vec::new() }
    }

    fn facts(&self) -> Vec<Fact> {
        let Some(access) = self.pane().access() else { return Vec::new() };
        let scope = match access {
            Access::Read => Scope::Text,
            Access::Ask => Scope::Accent,
            Access::Auto => Scope::Warning,
            Access::Full => Scope::Error,
        };
        let settling = if self.pane().stepping.is_some() { "…" } else { "" };
        let access = (format!("{access}{settling}"), scope, Some(Action::Access));
        let host = self.cx.client.host().map(|host| (host.to_owned(), Scope::Accent, None));
        let plan =
            self.session().and_then(mark::plan).map(|(text, scope)| (text.to_owned(), scope, Some(Action::Plan)));
        [access].into_iter().chain(plan).chain(host).chain(self.session().into_iter().flat_map(route::facts)).collect()
    }

    fn fact_parts(&self, facts: &[Fact]) -> Vec<Part> {
        let parts = facts.iter().enumerate().flat_map(|(index, (text, scope, action))| {
            let gap = if index == 0 { " " } else { " · " };
            [self.part(gap, Scope::Faint, None), self.part(text::fit(text, 32), *scope, *action)]
        });
        parts.collect()
    }
}
