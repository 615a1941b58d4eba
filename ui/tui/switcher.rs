//! Ctrl+P: sessions by name or folder, then by what was said in them, with a preview.

use std::collections::HashSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Span;
use salaam::client::view::Transcript;
use salaam::protocol::{
    Cursor, ReadEvents, Result, SearchResults, SearchSessions, Session, SessionId, SessionState, TranscriptHit,
};

use super::action::Nav;
use super::app::App;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::layout::Axis;
use super::mark;
use super::overlay::{Flow, Overlay, OverlayId, dialog, line};
use super::panes::Place;
use super::picker::{Item, List, draw_query};
use super::theme::Scope;
use super::transcript::TranscriptView;

const PREVIEW_EVENTS: u32 = 12;
const PREVIEW_FROM_COLUMNS: u16 = 100;
const MAX_HITS: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
struct Choice {
    id: SessionId,
    /// The event that a search found.
    hit: Option<Cursor>,
}

struct Switcher {
    query: Field,
    list: List<Choice>,
    /// Whether the user has moved the selection since the query last changed.
    moved: bool,
    preview: Option<(Choice, Transcript, TranscriptView)>,
    /// One call of each kind is out at a time, so that fast keys queue nothing.
    previewing: bool,
    searching: bool,
    searched: Option<String>,
}

fn item(session: &Session, hit: Option<Cursor>, mark: (&'static str, Scope)) -> Item<Choice> {
    let aside = [mark::cost(session).unwrap_or_default(), format!("{:>4}", mark::age(session.updated_at))].join(" ");
    Item::new(Choice { id: session.id, hit }, mark::name(session))
        .aside(aside)
        .mark(mark)
        .faded(session.state == SessionState::Archived)
}

impl App {
    /// The sessions that this client has heard of. The service is asked for the rest as the user types.
    fn session_items(&self) -> Vec<Item<Choice>> {
        let mut sessions: Vec<_> = self.roster.recent().filter(|session| session.parent.is_none()).collect();
        sessions.sort_by_key(|session| session.state == SessionState::Archived);
        sessions
            .into_iter()
            .map(|session| item(session, None, self.roster.glyph(session)).detail(self.cx.folder(&session.cwd)))
            .collect()
    }

    pub(super) fn open_switcher(&mut self, text: &str) {
        let mut query = Field::new("A name, a folder, or words from any transcript");
        query.insert(text);
        let mut switcher = Switcher {
            query,
            list: List::new(Vec::new()),
            moved: false,
            preview: None,
            previewing: false,
            searching: false,
            searched: None,
        };
        switcher.fill(self.session_items(), &[], self.layout.focused());
        self.overlays.push(Box::new(switcher), &mut self.cx);
    }

    fn on_search(&mut self, overlay: OverlayId, query: String, results: Result<SearchResults>) {
        let SearchResults { named, said } = results.unwrap_or_else(|error| {
            self.fail(&error);
            SearchResults::default()
        });
        for session in named.into_iter().chain(said.iter().map(|hit| hit.session.clone())) {
            self.roster.insert(session);
        }
        let (items, focused) = (self.session_items(), self.layout.focused());
        self.overlays.with(overlay, &mut self.cx, |switcher: &mut Switcher, cx| {
            switcher.searching = false;
            if query == switcher.query.text().trim() {
                switcher.fill(items, &said, focused);
                switcher.searched = Some(query);
            }
            switcher.look_up(cx)
        });
    }
}

impl Switcher {
    /// Keeps a selection that the user made. With no query, it starts on the latest session but the focused one.
    fn fill(&mut self, items: Vec<Item<Choice>>, said: &[TranscriptHit], focused: SessionId) {
        let selected = self.list.selected().copied().filter(|_| self.moved);
        self.list = List::new(items);
        self.list.filter(self.query.text());
        let listed: HashSet<_> = self.list.shown().map(|choice| choice.id).collect();
        let hits = said.iter().filter(|hit| !listed.contains(&hit.session.id));
        self.list
            .append(hits.map(|hit| item(&hit.session, Some(hit.cursor), ("≡", Scope::Muted)).detail(&hit.excerpt)));
        match selected {
            Some(selected) => self.list.select(|choice| *choice == selected),
            None if self.query.text().is_empty() => self.list.select(|choice| choice.id != focused),
            None => {}
        }
    }

    /// Asks for the search results and the preview that are missing.
    fn look_up(&mut self, cx: &mut Cx) -> Flow {
        let query = self.query.text().trim().to_owned();
        if !self.searching && self.searched.as_ref() != Some(&query) {
            self.searching = true;
            let (overlay, search) = (cx.overlay, SearchSessions { query: query.clone(), limit: MAX_HITS });
            cx.after(cx.client.call(search), move |app, results| app.on_search(overlay, query, results));
        }
        let shown = self.preview.as_ref().map(|(choice, ..)| choice);
        if let Some(&choice) = self.list.selected().filter(|choice| !self.previewing && shown != Some(choice)) {
            self.previewing = true;
            let read = ReadEvents {
                session: choice.id.to_string(),
                after: None,
                before: choice.hit.map(|hit| Cursor(hit.0 + 1)),
                limit: PREVIEW_EVENTS,
            };
            cx.spawn(cx.client.call(read), move |me: &mut Self, page, cx| {
                let mut transcript = Transcript::default();
                transcript.prepend(page.unwrap_or_default());
                (me.preview, me.previewing) = (Some((choice, transcript, TranscriptView::default())), false);
                me.look_up(cx)
            });
        }
        Flow::Stay
    }
}

impl Overlay for Switcher {
    fn opened(&mut self, cx: &mut Cx) {
        self.look_up(cx);
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let keys = [
            (Nav::Accept, "open"),
            (Nav::OpenRight, "right"),
            (Nav::OpenBelow, "below"),
            (Nav::OpenTab, "tab"),
            (Nav::Observe, "observe"),
        ]
        .map(|(nav, does)| (cx.keymap.nav_hint(nav), does));
        let size = (
            if screen.width < PREVIEW_FROM_COLUMNS { screen.width } else { (screen.width - 12).min(156) },
            screen.height.saturating_sub(4).clamp(6, 32),
        );
        let area = dialog(screen, buf, &cx.theme, "Sessions", size, &keys);
        let (cursor, rest) = draw_query(&self.query, self.list.shown().len(), area, buf, &cx.theme);
        let beside = rest.width >= PREVIEW_FROM_COLUMNS;
        let halves = [Constraint::Fill(1), Constraint::Length(1), Constraint::Fill(1)];
        let [list, rule, preview] = match (beside, rest.height >= 12) {
            (true, _) => Layout::horizontal(halves).areas(rest),
            (_, true) => Layout::vertical(halves).areas(rest),
            _ => [rest, Rect::ZERO, Rect::ZERO],
        };
        self.list.draw(list, buf, &cx.theme);
        for row in 0..rule.height {
            line(
                buf,
                rule,
                row,
                Span::styled(if beside { "│" } else { "─" }.repeat(rule.width.into()), cx.theme[Scope::Border]),
            );
        }
        if let Some((_, transcript, view)) =
            self.preview.as_mut().filter(|_| self.list.selected().is_some() && !preview.is_empty())
        {
            view.render(transcript, preview.inner(Margin::new(1, 0)), buf, &cx.theme);
        }
        Some(cursor)
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        let (place, observe) = match self.list.input(input, cx) {
            Some(Nav::Close) => return Flow::Close,
            Some(Nav::Accept) => (Place::Here, false),
            Some(Nav::Observe) => (Place::Here, true),
            Some(Nav::OpenRight) => (Place::Split(Axis::SideBySide), false),
            Some(Nav::OpenBelow) => (Place::Split(Axis::Stacked), false),
            Some(Nav::OpenTab) => (Place::Tab, false),
            nav => {
                self.moved |= nav.is_some();
                if nav.is_none() && self.query.input(input) {
                    self.list.filter(self.query.text());
                    (self.moved, self.searched) = (false, None);
                }
                return self.look_up(cx);
            }
        };
        let Some(&choice) = self.list.selected() else { return Flow::Stay };
        let words = self.query.text().split_whitespace().filter(|_| choice.hit.is_some());
        let sought = words.max_by_key(|word| word.len()).map(str::to_lowercase);
        cx.later(move |app| {
            if let Some(session) = app.roster.get(choice.id).cloned() {
                app.open(session, place, observe);
                if let Some(pane) = app.panes.get_mut(&choice.id) {
                    pane.seek(sought);
                }
            }
        });
        Flow::Close
    }
}
