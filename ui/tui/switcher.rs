//! Ctrl+P: sessions by name or folder, then by what was said in them, with a preview.

use std::collections::HashSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Span;
use salaam::client::view::Transcript;
use salaam::protocol::{
    Cursor, ListSessions, ReadEvents, SearchTranscripts, Session, SessionId, SessionState,
};

use super::action::Nav;
use super::app::App;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::layout::Axis;
use super::mark;
use super::overlay::{Flow, Overlay, dialog, line};
use super::panes::Place;
use super::picker::{Item, List, draw_query};
use super::theme::Scope;
use super::transcript::TranscriptView;

const PREVIEW_EVENTS: u32 = 12;
const PREVIEW_FROM_COLUMNS: u16 = 100;
const MAX_HITS: u32 = 30;

#[derive(Clone, Copy, PartialEq)]
struct Choice {
    id: SessionId,
    /// The event that a search found.
    hit: Option<Cursor>,
}

struct Switcher {
    query: Field,
    list: List<Choice>,
    preview: Option<(Choice, Transcript, TranscriptView)>,
    /// One call of each kind is out at a time, so that fast keys queue nothing.
    previewing: bool,
    searching: bool,
    searched: String,
}

fn item(session: &Session, hit: Option<Cursor>, mark: (&'static str, Scope)) -> Item<Choice> {
    let aside = [
        mark::cost(session).unwrap_or_default(),
        format!("{:>4}", mark::age(session.updated_at)),
    ]
    .join(" ");
    Item::new(
        Choice {
            id: session.id,
            hit,
        },
        mark::name(session),
    )
    .aside(aside)
    .mark(mark)
    .faded(session.state == SessionState::Archived)
}

impl App {
    fn session_items(&self) -> Vec<Item<Choice>> {
        let mut sessions: Vec<_> = self.roster.recent().collect();
        sessions.sort_by_key(|session| session.state == SessionState::Archived);
        sessions
            .into_iter()
            .map(|session| {
                item(session, None, self.roster.glyph(session)).detail(self.cx.folder(&session.cwd))
            })
            .collect()
    }

    pub(super) fn open_switcher(&mut self, text: &str) {
        let mut query = Field::new("A name, a folder, or words from any transcript");
        query.insert(text);
        let mut switcher = Switcher {
            query,
            list: List::new(Vec::new()),
            preview: None,
            previewing: false,
            searching: false,
            searched: String::new(),
        };
        switcher.fill(self.session_items(), self.layout.focused());
        self.overlays.push(Box::new(switcher), &mut self.cx);
        if !self.roster.complete {
            let overlay = self.cx.overlay;
            self.cx.task(
                self.cx.client.call(ListSessions {
                    archived: true,
                    ..ListSessions::default()
                }),
                move |app, sessions| {
                    sessions
                        .into_iter()
                        .for_each(|session| app.roster.insert(session));
                    app.roster.complete = true;
                    let (items, focused) = (app.session_items(), app.layout.focused());
                    app.overlays
                        .with(overlay, &mut app.cx, |switcher: &mut Switcher, cx| {
                            switcher.fill(items, focused);
                            switcher.look_up(cx)
                        });
                },
            );
        }
    }
}

impl Switcher {
    /// Keeps the selection, or else starts on the latest session that is not the focused one.
    fn fill(&mut self, items: Vec<Item<Choice>>, focused: SessionId) {
        let selected = self.list.selected().copied();
        self.list = List::new(items);
        self.filter();
        if self.query.text().is_empty() {
            self.list.select(|choice| {
                selected.map_or(choice.id != focused, |selected| *choice == selected)
            });
        }
    }

    fn filter(&mut self) {
        self.list.filter(self.query.text());
        self.searched.clear();
    }

    /// Asks for the search results and the preview that are missing.
    fn look_up(&mut self, cx: &mut Cx) -> Flow {
        let query = self.query.text().trim().to_owned();
        if !self.searching && query != self.searched && query.chars().nth(1).is_some() {
            self.searching = true;
            cx.spawn(
                cx.client.call(SearchTranscripts {
                    query: query.clone(),
                    limit: MAX_HITS,
                }),
                move |me: &mut Self, hits, cx| {
                    me.searching = false;
                    if query == me.query.text().trim() {
                        me.searched = query;
                        let listed: HashSet<_> = me.list.shown().map(|choice| choice.id).collect();
                        let hits: Vec<_> = hits
                            .into_iter()
                            .flatten()
                            .filter(|hit| !listed.contains(&hit.session.id))
                            .collect();
                        me.list.append(hits.iter().map(|hit| {
                            item(&hit.session, Some(hit.cursor), ("≡", Scope::Muted))
                                .detail(&hit.excerpt)
                        }));
                        cx.later(|app| {
                            hits.into_iter()
                                .for_each(|hit| app.roster.insert(hit.session))
                        });
                    }
                    me.look_up(cx)
                },
            );
        }
        let shown = self.preview.as_ref().map(|(choice, ..)| choice);
        if let Some(&choice) = self
            .list
            .selected()
            .filter(|choice| !self.previewing && shown != Some(choice))
        {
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
                (me.preview, me.previewing) =
                    (Some((choice, transcript, TranscriptView::default())), false);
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
        let keys = keys.each_ref().map(|(key, does)| (key.as_str(), *does));
        let size = (
            screen.width.saturating_sub(10).min(156),
            screen.height.saturating_sub(4).clamp(6, 32),
        );
        let area = dialog(screen, buf, &cx.theme, "Sessions", size, &keys);
        let (cursor, rest) = draw_query(&self.query, self.list.shown().len(), area, buf, &cx.theme);
        let beside = rest.width >= PREVIEW_FROM_COLUMNS;
        let halves = [
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Fill(1),
        ];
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
                Span::styled(
                    if beside { "│" } else { "─" }.repeat(rule.width.into()),
                    cx.theme[Scope::Border],
                ),
            );
        }
        if let Some((_, transcript, view)) = self
            .preview
            .as_mut()
            .filter(|_| self.list.selected().is_some() && !preview.is_empty())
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
                if nav.is_none() && self.query.input(input) {
                    self.filter();
                }
                return self.look_up(cx);
            }
        };
        let Some(&choice) = self.list.selected() else {
            return Flow::Stay;
        };
        cx.later(move |app| {
            if let Some(session) = app.roster.get(choice.id).cloned() {
                app.open(session, place, observe);
            }
        });
        Flow::Close
    }
}
