//! Searching the focused transcript, from a bar in place of the status line.

use std::cell::Cell;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};
use salaam::protocol::SessionId;

use super::action::Nav;
use super::cx::Cx;
use super::field::Field;
use super::input::Input;
use super::overlay::{Flow, Overlay, key_hints, line};
use super::pane::Pane;
use super::theme::Scope;
use super::transcript::Progress;

pub struct Find {
    session: SessionId,
    query: Field,
    progress: Rc<Cell<Progress>>,
}

impl Find {
    pub fn new(pane: &Pane, text: &str) -> Self {
        let mut query = Field::new("Search this transcript");
        query.insert(text);
        Self { session: pane.id, query, progress: pane.view.search_progress() }
    }

    fn look(&self, cx: &Cx, search: impl FnOnce(&mut Pane) -> bool + 'static) {
        let id = self.session;
        cx.later(move |app| {
            app.panes.get_mut(&id).map(search);
        });
    }

    fn search(&self, query: &str, cx: &Cx) {
        let query = query.to_owned();
        self.look(cx, move |pane| pane.view.search(&pane.transcript, &query));
    }
}

impl Overlay for Find {
    fn opened(&mut self, cx: &mut Cx) {
        self.search(self.query.text(), cx);
    }

    fn draw(&mut self, _: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let screen = buf.area;
        let bar = screen.rows().next_back()?;
        Clear.render(bar, buf);
        let key = |nav, does| (cx.keymap.nav_hint(nav), does);
        let (older, newer) = (key(Nav::Up, "older"), key(Nav::Down, "newer"));
        let aside = match self.progress.get() {
            Progress::Found => key_hints(&[older, newer, key(Nav::Close, "done")], &cx.theme),
            Progress::Reading => Line::styled("Searching older turns…", cx.theme[Scope::Muted]),
            Progress::NotRecent => {
                let text = format!("Not in recent turns · {} searches all", older.0);
                Line::styled(text, cx.theme[Scope::Warning])
            }
            Progress::Missing => Line::styled("No match", cx.theme[Scope::Warning]),
        };
        let width = bar.width.saturating_sub(aside.width() as u16 + 1).max(bar.width / 2);
        line(buf, Rect { x: bar.x + width, width: bar.width - width, ..bar }, 0, aside);
        Some(self.query.draw(Rect { width, ..bar }, buf, &cx.theme))
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match cx.nav(input) {
            Some(Nav::Close) => {
                self.search("", cx);
                return Flow::Close;
            }
            Some(nav @ (Nav::Up | Nav::Accept | Nav::Down)) => {
                self.look(cx, move |pane| pane.view.search_next(&pane.transcript, nav != Nav::Down))
            }
            _ if self.query.input(input) => self.search(self.query.text(), cx),
            _ => {}
        }
        Flow::Stay
    }
}
