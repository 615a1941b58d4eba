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

pub struct Find {
    session: SessionId,
    query: Field,
    found: Rc<Cell<bool>>,
}

impl Find {
    pub fn new(session: SessionId, text: &str) -> Self {
        let mut query = Field::new("Search this transcript");
        query.insert(text);
        Self {
            session,
            query,
            found: Rc::default(),
        }
    }

    fn look(&self, cx: &Cx, search: impl FnOnce(&mut Pane) -> bool + 'static) {
        let (id, found) = (self.session, self.found.clone());
        cx.later(move |app| found.set(app.panes.get_mut(&id).is_some_and(search)));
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

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let bar = screen.rows().next_back()?;
        Clear.render(bar, buf);
        let key = |nav, does| (cx.keymap.nav_hint(nav), does);
        let aside = if self.found.get() || self.query.text().is_empty() {
            key_hints(
                &[
                    key(Nav::Up, "older"),
                    key(Nav::Down, "newer"),
                    key(Nav::Close, "done"),
                ],
                &cx.theme,
            )
        } else {
            Line::styled("No match", cx.theme[Scope::Warning])
        };
        let width = bar
            .width
            .saturating_sub(aside.width() as u16 + 1)
            .max(bar.width / 2);
        line(
            buf,
            Rect {
                x: bar.x + width,
                width: bar.width - width,
                ..bar
            },
            0,
            aside,
        );
        Some(self.query.draw(Rect { width, ..bar }, buf, &cx.theme))
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match cx.nav(input) {
            Some(Nav::Close) => {
                self.search("", cx);
                return Flow::Close;
            }
            Some(nav @ (Nav::Up | Nav::Accept | Nav::Down)) => self.look(cx, move |pane| {
                pane.view.search_next(&pane.transcript, nav != Nav::Down)
            }),
            _ if self.query.input(input) => self.search(self.query.text(), cx),
            _ => {}
        }
        Flow::Stay
    }
}
