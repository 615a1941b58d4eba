//! Overlays: a stack of dialogs over the panes. The top one gets every key.

use std::any::Any;

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::{Constraint, Margin, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use salaam::protocol::Session;

use super::cx::Cx;
use super::input::Input;
use super::theme::{Scope, Theme};
use super::wrap::{self, Break};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Stay,
    Close,
}

/// Only a key or a click may open one: nothing that arrives by itself takes focus.
pub trait Overlay: Any {
    /// Returns where the cursor is, if the overlay takes text.
    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position>;

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow;

    fn opened(&mut self, _cx: &mut Cx) {}

    fn session_changed(&mut self, _session: &Session, _cx: &mut Cx) -> Flow {
        Flow::Stay
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct OverlayId(u64);

#[derive(Default)]
pub struct Overlays {
    stack: Vec<(OverlayId, Box<dyn Overlay>)>,
    opened: u64,
}

impl Overlays {
    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    pub fn clear(&mut self) {
        self.stack.clear();
    }

    pub fn push(&mut self, mut overlay: Box<dyn Overlay>, cx: &mut Cx) {
        self.opened += 1;
        cx.overlay = OverlayId(self.opened);
        overlay.opened(cx);
        self.stack.push((cx.overlay, overlay));
    }

    /// Acts on an overlay if it is still open.
    pub fn with<O: Overlay>(&mut self, id: OverlayId, cx: &mut Cx, act: impl FnOnce(&mut O, &mut Cx) -> Flow) {
        let Some(index) = self.stack.iter().position(|(open, _)| *open == id) else { return };
        cx.overlay = id;
        let overlay: &mut dyn Any = self.stack[index].1.as_mut();
        if overlay.downcast_mut().is_some_and(|overlay| act(overlay, cx) == Flow::Close) {
            self.stack.remove(index);
        }
    }

    pub fn input(&mut self, input: &Input, cx: &mut Cx) {
        self.stack.pop_if(|(id, top)| {
            cx.overlay = *id;
            top.input(input, cx) == Flow::Close
        });
    }

    pub fn session_changed(&mut self, session: &Session, cx: &mut Cx) {
        self.stack.retain_mut(|(id, overlay)| {
            cx.overlay = *id;
            overlay.session_changed(session, cx) == Flow::Stay
        });
    }

    pub fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        self.stack.iter_mut().fold(None, |_, (_, overlay)| overlay.draw(screen, buf, cx))
    }
}

/// Fades the screen, draws a centred frame with `keys` along its foot, and returns the blank area inside.
///
/// `size` is the width and height that the content would like; it gets what fits.
pub fn dialog(
    screen: Rect,
    buf: &mut Buffer,
    theme: &Theme,
    title: &str,
    size: (u16, u16),
    keys: &[(impl AsRef<str>, &str)],
) -> Rect {
    for position in screen.positions() {
        let cell = &mut buf[position];
        (cell.fg, cell.bg, cell.modifier) = Default::default();
        cell.set_style(theme[Scope::Faint]);
    }
    let footer = key_hints(keys, theme);
    let width = size.0.max(footer.width() as u16 + 2).saturating_add(4);
    let width = snug(width, screen.width);
    let height = size.1.saturating_add(2).min(screen.height);
    let fills = width == screen.width && height.saturating_add(3) >= screen.height;
    let height = if fills { screen.height } else { height };
    let area = screen.centered(Constraint::Length(width), Constraint::Length(height));
    let inner = frame(area, buf, theme, Scope::BorderFocus);
    let title = Span::styled(text::fit(title, usize::from(inner.width.saturating_sub(2))), theme[Scope::Title]);
    on_border(buf, area, 0, title.into());
    on_border(buf, area, area.height.saturating_sub(1), footer);
    inner
}

/// The width for a frame. It takes the whole room rather than leave scraps of text beside it.
pub fn snug(wanted: u16, room: u16) -> u16 {
    if wanted.saturating_add(8) > room { room } else { wanted }
}

/// Blanks `area`, draws a rounded border, and returns the inside, padded by a column.
pub fn frame(area: Rect, buf: &mut Buffer, theme: &Theme, border: Scope) -> Rect {
    Clear.render(area, buf);
    for y in area.top()..area.bottom() {
        // A wide character to the left would cover the border.
        if let Some(cell) =
            area.x.checked_sub(1).and_then(|x| buf.cell_mut((x, y))).filter(|cell| cell.cell_width() > 1)
        {
            cell.set_char(' ');
        }
    }
    Block::bordered().border_type(BorderType::Rounded).border_style(theme[border]).render(area, buf);
    area.inner(Margin::new(2, 1))
}

/// Sets a label into a row of a frame's border.
pub fn on_border(buf: &mut Buffer, frame: Rect, row: u16, label: Line<'_>) {
    if label.width() > 0 && row < frame.height && frame.width > 6 {
        let gap =
            Rect::new(frame.x + 2, frame.y + row, (label.width() as u16).saturating_add(2).min(frame.width - 3), 1);
        Clear.render(gap, buf);
        line(buf, gap.inner(Margin::new(1, 0)), 0, label);
    }
}

/// Draws one row of `area`, clipped to it.
pub fn line<'a>(buf: &mut Buffer, area: Rect, row: u16, line: impl Into<Line<'a>>) {
    if row < area.height && area.width > 0 {
        line.into().render(Rect::new(area.x, area.y + row, area.width, 1), buf);
    }
}

/// Draws rows from the top of `area`, as many as fit.
pub fn lines<'a>(buf: &mut Buffer, area: Rect, rows: impl IntoIterator<Item = impl Into<Line<'a>>>) {
    (0..area.height).zip(rows).for_each(|(row, text)| line(buf, area, row, text));
}

pub fn key_hints(keys: &[(impl AsRef<str>, &str)], theme: &Theme) -> Line<'static> {
    let bound = keys.iter().filter(|(key, _)| !key.as_ref().is_empty());
    let spans = bound.flat_map(|(key, label)| {
        [
            Span::raw("  "),
            Span::styled(key.as_ref().to_owned(), theme[Scope::Key]),
            Span::styled(format!(" {label}"), theme[Scope::Muted]),
        ]
    });
    spans.skip(1).collect()
}

/// Cleans a short message and breaks it into rows, at spaces where it can.
pub fn wrap(message: &str, width: u16) -> Vec<String> {
    let paragraph = |paragraph| {
        let paragraph = text::line(paragraph);
        let rows = wrap::rows(&paragraph, width.max(2).into(), Break::Words);
        rows.into_iter().map(move |row| paragraph[row].trim_end().to_owned())
    };
    message.lines().flat_map(paragraph).collect()
}
