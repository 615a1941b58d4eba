//! Lays out a frame: tabs, sidebar, panes, status line, and whatever lies over them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};

use super::app::App;
use super::layout::{Arrangement, Axis};
use super::mouse::Target;
use super::overlay::{lines, wrap};
use super::pane::Framing;
use super::theme::Scope;
use super::{mark, sidebar};

const MAX_ERROR_ROWS: usize = 6;

impl App {
    /// The fast path of typing. Returns whether it was enough.
    pub(super) fn draw_draft(&mut self) -> bool {
        let pane = self.panes.get_mut(&self.layout.focused());
        let Some((area, cursor)) = pane.and_then(|pane| pane.redraw_draft(&mut self.terminal.buffer, &self.cx)) else {
            return false;
        };
        self.terminal.show(area.top()..area.bottom(), cursor, self.cx.theme[Scope::Screen]);
        true
    }

    /// Returns whether something on the screen moves by itself.
    pub(super) fn draw(&mut self) -> bool {
        let mut buffer = std::mem::take(&mut self.terminal.buffer);
        buffer.reset();
        self.targets.clear();
        let cursor = self.compose(&mut buffer).filter(|&cursor| buffer.area.contains(cursor));
        let rows = 0..buffer.area.height;
        self.terminal.buffer = buffer;
        self.terminal.show(rows, cursor, self.cx.theme[Scope::Screen]);
        self.terminal.set_title(self.title());
        self.visible().iter().any(|id| self.panes[id].is_animated(&self.link))
    }

    fn compose(&mut self, buf: &mut Buffer) -> Option<Position> {
        let screen = buf.area;
        let sidebar = self.shows_sidebar();
        let tabs = (self.panes.len() > 1 || sidebar) && screen.height >= 10;
        let error = self.error_rows(screen);
        let heights = [
            Constraint::Length(tabs.into()),
            Constraint::Fill(1),
            Constraint::Length(error.len() as u16),
            Constraint::Length((screen.height > 2).into()),
        ];
        let [top, middle, errors, status] = Layout::vertical(heights).areas(screen);
        let [side, body] =
            Layout::horizontal([Constraint::Length(if sidebar { sidebar::WIDTH } else { 0 }), Constraint::Fill(1)])
                .areas(middle);
        if tabs {
            self.draw_tabs(top, buf);
        }
        if sidebar {
            self.draw_sidebar(side, buf);
        }
        lines(buf, errors, error);
        self.draw_status(status, buf, !tabs);
        let cursor = self.draw_panes(body, buf, tabs);
        if self.chord.1 {
            self.draw_chord(middle, buf);
            return None;
        }
        if self.overlays.is_empty() {
            cursor
        } else {
            // What a dialog did, or could not do, stays legible below it.
            self.overlays.draw(top.union(middle), buf, &self.cx)
        }
    }

    fn draw_panes(&mut self, body: Rect, buf: &mut Buffer, titled: bool) -> Option<Position> {
        let tab = self.layout.tab();
        let Arrangement { panes, dividers } = tab.arrange(body);
        let (focus, zoomed, titled) = (tab.focus, tab.is_split() && panes.len() == 1, titled || tab.is_split());
        let (mut cursor, mut above_draft) = (None, Rect::ZERO);
        for &(id, area) in &panes {
            self.offer_worktree(id);
            let framing = Framing { focused: id == focus, titled, zoomed, link: &self.link };
            let drawn = self.panes.get_mut(&id)?.draw(area, buf, framing, &self.cx, &mut self.targets);
            if framing.focused {
                (cursor, above_draft) = drawn;
            }
        }
        for divider in dividers {
            if divider.axis == Axis::SideBySide {
                self.draw_rule(divider.line, buf);
            }
            self.targets.insert(0, (divider.line, Target::Divider(divider)));
        }
        if body.x > 0 {
            self.draw_rule(Rect { x: body.x - 1, width: 1, ..body }, buf);
        }
        self.draw_slash(above_draft, buf);
        cursor
    }

    /// A vertical line that joins the title lines which meet it.
    fn draw_rule(&self, area: Rect, buf: &mut Buffer) {
        for Position { x, y } in area.positions() {
            let is_title = |x: Option<u16>| x.and_then(|x| buf.cell((x, y))).is_some_and(|cell| cell.symbol() == "─");
            let symbol = match (is_title(x.checked_sub(1)), is_title(Some(x + 1)), y == area.y) {
                (true, true, true) => "┬",
                (false, true, true) => "╭",
                (true, true, _) => "┼",
                (true, false, _) => "┤",
                (false, true, _) => "├",
                (false, false, _) => "│",
            };
            buf[(x, y)].set_symbol(symbol).set_style(self.cx.theme[Scope::Border]);
        }
    }

    fn error_rows(&self, screen: Rect) -> Vec<Line<'static>> {
        let Some(error) = &self.error else { return Vec::new() };
        let styled =
            |text: &str, scope| wrap(text, screen.width.saturating_sub(4)).into_iter().map(move |row| (row, scope));
        let rows = styled(&error.message, Scope::Error).chain(styled(&error.hint, Scope::Muted)).enumerate();
        let rows = rows.map(|(index, (row, scope))| {
            Span::styled(format!(" {} {row}", if index == 0 { '✗' } else { ' ' }), self.cx.theme[scope]).into()
        });
        rows.take(MAX_ERROR_ROWS.min(usize::from(screen.height / 2))).collect()
    }

    fn title(&self) -> String {
        let glyph = match self.pane().stored() {
            Some(session) if mark::is_busy(session) || mark::needs_person(session) => {
                format!("{} ", mark::glyph(session, false).0)
            }
            _ => String::new(),
        };
        let waiting = self.waiting_label().map(|label| format!("({label}) ")).unwrap_or_default();
        format!("{waiting}{glyph}{} · salaam", self.pane().name())
    }
}
