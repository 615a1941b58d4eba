//! Draws a pane: title, transcript, queue, banner and composer.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use salaam::client::{Link, Role};
use salaam::protocol::SessionState;

use super::{Banner, Pane};
use crate::text;
use crate::tui::action::Action;
use crate::tui::composer::{Edit, Look};
use crate::tui::cx::Cx;
use crate::tui::mark;
use crate::tui::mouse::Target;
use crate::tui::overlay::{frame, key_hints, line, lines, on_border, wrap};
use crate::tui::theme::{Scope, Theme};

/// An instruction that is acknowledged sooner than this is never shown as being sent.
const SLOW_SEND: Duration = Duration::from_millis(100);
const MAX_QUEUE_ROWS: usize = 4;
const MAX_BANNER_ROWS: usize = 3;

#[derive(Clone, Copy)]
pub struct Framing<'a> {
    pub focused: bool,
    pub titled: bool,
    pub zoomed: bool,
    pub link: &'a Link,
}

/// Cuts rows off the bottom of `area`, as many as it has.
fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn look(theme: &Theme) -> Look {
    Look {
        text: theme[Scope::Text],
        dim: theme[Scope::Placeholder],
        accent: theme[Scope::Mention],
        chip: theme[Scope::Chip],
        selected: theme[Scope::Selection],
        popup: theme[Scope::Panel],
    }
}

impl Pane {
    /// Returns the cursor, and the area above the composer in which lists may open.
    pub fn draw(
        &mut self,
        mut area: Rect,
        buf: &mut Buffer,
        framing: Framing,
        cx: &Cx,
        targets: &mut Vec<(Rect, Target)>,
    ) -> (Option<Position>, Rect) {
        targets.push((area, Target::Pane(self.id)));
        if framing.titled && area.height > 2 {
            self.draw_title(Rect { height: 1, ..area }, buf, framing, cx, targets);
            (area.y, area.height) = (area.y + 1, area.height - 1);
        }
        let mut cursor = None;
        self.draft_area = None;
        if framing.focused || !self.composer.is_empty() {
            cursor = self.draw_composer(&mut area, buf, framing, cx, targets);
        }
        let above = area;
        let mut inner = area.inner(Margin::new(u16::from(area.width > 20), 0));
        if let Some(banner) = self.banner(framing.link) {
            let rows = banner_rows(&banner, inner.width, cx);
            let place = take_bottom(&mut inner, rows.len());
            lines(buf, place, rows);
            targets.push((place, Target::PaneAction(self.id, banner.action)));
        }
        let queue = self.queue_rows(inner.width, &cx.theme);
        let place = take_bottom(&mut inner, queue.len());
        lines(buf, place, queue);
        let gap = usize::from(inner.height > 6);
        let gap = take_bottom(&mut inner, gap);
        if inner.height > 12 {
            (inner.y, inner.height) = (inner.y + 1, inner.height - 1);
        }
        if self.transcript.is_empty() && self.following && !self.is_busy() {
            self.draw_welcome(inner, buf, cx);
        } else if !inner.is_empty() {
            self.view.render(&self.transcript, inner, buf, &cx.theme);
            if self.view.is_following() {
                self.trim();
            }
            targets.push((inner, Target::Transcript(self.id)));
        }
        if !self.view.is_following() {
            let hint = format!("↓ {} to the end", cx.keymap.hint(Action::Bottom));
            line(buf, gap, 0, Line::styled(hint, cx.theme[Scope::Muted]).right_aligned());
            targets.push((gap, Target::PaneAction(self.id, Action::Bottom)));
        }
        if framing.focused && self.composer.has_list() {
            self.composer.render_list(above, buf, &look(&cx.theme));
            self.draft_area = None;
        }
        (cursor, above)
    }

    fn activity(&self, theme: &Theme) -> Option<Line<'static>> {
        if self.stored().is_some_and(|session| session.state == SessionState::Waiting) {
            return Some(Span::styled("◆ Needs approval", theme[Scope::Warning]).into());
        }
        let (spinner, elapsed) = mark::progress(self.turn_began.filter(|_| self.transcript.running().is_some()));
        self.is_busy().then(|| {
            Line::from(vec![
                Span::styled(format!("{spinner} Working"), theme[Scope::Accent]),
                Span::styled(elapsed, theme[Scope::Muted]),
            ])
        })
    }

    /// Whether the pane changes with time alone.
    pub fn is_animated(&self, link: &Link) -> bool {
        let running = self.stored().is_some_and(|session| session.state == SessionState::Running);
        !self.sending.is_empty() || (running && matches!(link, Link::Up))
    }

    fn draw_title(&self, area: Rect, buf: &mut Buffer, framing: Framing, cx: &Cx, targets: &mut Vec<(Rect, Target)>) {
        let theme = &cx.theme;
        line(buf, area, 0, Span::styled("─".repeat(area.width.into()), theme[Scope::Border]));
        let mut notes = Vec::new();
        let dot = || Span::styled(" · ", theme[Scope::Faint]);
        if let Some(activity) = self.activity(theme).filter(|_| !framing.focused && self.composer.is_empty()) {
            notes.push(dot());
            notes.extend(activity);
        }
        if framing.zoomed {
            notes.extend([dot(), Span::styled("zoomed", theme[Scope::Accent])]);
        }
        let buttons = [("◫", Action::SplitRight), ("⊟", Action::SplitBelow), ("□", Action::Zoom), ("×", Action::Close)];
        let buttons = if framing.focused && area.width >= 30 { &buttons[..] } else { &[] };
        let room = usize::from(area.width)
            .saturating_sub(6 + 2 * buttons.len() + notes.iter().map(Span::width).sum::<usize>());
        let name = Span::styled(
            text::fit(self.name(), room.max(8)),
            theme[if framing.focused { Scope::Title } else { Scope::Muted }],
        );
        on_border(buf, area, 0, [name].into_iter().chain(notes).collect());
        for (from_right, (glyph, action)) in (1..).zip(buttons.iter().rev()) {
            let button = Rect { x: area.right() - 2 - 2 * from_right, width: 3, ..area };
            line(buf, button, 0, Span::styled(format!(" {glyph} "), theme[Scope::Muted]));
            targets.push((Rect { x: button.x + 1, width: 2, ..area }, Target::PaneAction(self.id, *action)));
        }
    }

    fn draw_composer(
        &mut self,
        area: &mut Rect,
        buf: &mut Buffer,
        framing: Framing,
        cx: &Cx,
        targets: &mut Vec<(Rect, Target)>,
    ) -> Option<Position> {
        let theme = &cx.theme;
        let boxed = area.height >= 5 && area.width >= 12;
        let width = if boxed { area.width - 6 } else { area.width };
        self.most_draft_rows = (area.height * 2 / 5).max(1);
        let rows = self.composer.height(width, self.most_draft_rows);
        let whole = take_bottom(area, usize::from(rows) + if boxed { 2 } else { 0 });
        let mut inner = whole;
        if boxed {
            let active = framing.focused && self.role == Role::Controller;
            inner = frame(whole, buf, theme, if active && framing.titled { Scope::BorderFocus } else { Scope::Border });
            line(buf, inner, 0, Span::styled("›", theme[if active { Scope::PromptMark } else { Scope::Faint }]));
            inner = Rect { x: inner.x + 2, width, ..inner };
            on_border(buf, whole, 0, self.activity(theme).unwrap_or_default());
            let mode = self.composer.mode().map(|mode| Span::styled(mode, theme[Scope::Muted]));
            let command = Span::styled("your own command: no sandbox, no model", theme[Scope::Warning]);
            let mode = self.composer.is_command().then_some(command).or(mode);
            on_border(buf, whole, whole.height - 1, mode.into_iter().collect());
        }
        targets.push((whole, Target::Composer(self.id)));
        self.draft_area = Some(inner);
        self.draw_text(inner, buf, cx)
    }

    fn draw_text(&mut self, area: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let placeholder =
            if self.composer.is_empty() { self.placeholder(area.width.into(), cx) } else { String::new() };
        (!area.is_empty()).then(|| self.composer.render(area, buf, &look(&cx.theme), &placeholder))?
    }

    /// Redraws only the draft's text, if nothing around it has to move. Returns where, and the cursor.
    pub fn redraw_draft(&mut self, buf: &mut Buffer, cx: &Cx) -> Option<(Rect, Option<Position>)> {
        let area = self.draft_area.filter(|area| {
            !self.composer.has_list() && self.composer.height(area.width, self.most_draft_rows) == area.height
        })?;
        Clear.render(area, buf);
        Some((area, self.draw_text(area, buf, cx)))
    }

    fn placeholder(&self, width: usize, cx: &Cx) -> String {
        let key = |action, does| format!("{} {does}", cx.keymap.hint(action));
        let parts = if self.role == Role::Observer {
            vec!["/ for commands".into()]
        } else if self.is_busy() {
            vec![key(Action::Send, "queues"), key(Action::Stop, "stops"), key(Action::Steer, "steers")]
        } else if self
            .stored()
            .is_some_and(|session| session.state == SessionState::Blocked && session.unknown_operations == 0)
        {
            vec![key(Action::Send, "continues, with anything that you add here")]
        } else {
            vec![
                "Ask anything".into(),
                "@ files".into(),
                "/ commands".into(),
                key(Action::Edit(Edit::Newline), "new line"),
            ]
        };
        let fitting =
            (1..=parts.len()).rev().map(|count| parts[..count].join(" · ")).find(|joined| text::width(joined) <= width);
        fitting.unwrap_or_else(|| text::fit(&parts[0], width))
    }

    fn queue_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let queued = self
            .transcript
            .queued()
            .iter()
            .map(|queued| (if queued.steer { "steering" } else { "queued" }, &queued.text));
        let sending = self
            .sending
            .iter()
            .filter(|sending| sending.since.elapsed() > SLOW_SEND)
            .map(|sending| ("sending", &sending.summary));
        let all: Vec<_> = queued.chain(sending).collect();
        let row = |(label, instruction): &(&str, &String)| {
            let room = usize::from(width).saturating_sub(label.len() + 4);
            Line::from(vec![
                Span::styled(format!("↳ {label}  "), theme[Scope::Faint]),
                Span::styled(text::fit(instruction, room), theme[Scope::Muted]),
            ])
        };
        let shown = if all.len() > MAX_QUEUE_ROWS { MAX_QUEUE_ROWS - 1 } else { all.len() };
        let more =
            (shown < all.len()).then(|| Line::styled(format!("  and {} more", all.len() - shown), theme[Scope::Faint]));
        all[..shown].iter().map(row).chain(more).collect()
    }
}

/// The cause, cut short if need be, then the key, which always shows.
fn banner_rows(banner: &Banner, width: u16, cx: &Cx) -> Vec<Line<'static>> {
    let key = cx.keymap.hint(if banner.on_enter { Action::Send } else { banner.action });
    let way_on = key_hints(&[(key, banner.does)], &cx.theme);
    let glyph = match banner.scope {
        Scope::Error => "✗ ",
        Scope::Warning => "◆ ",
        _ => "○ ",
    };
    let texts = wrap(&banner.text, width.saturating_sub(2)).into_iter().take(MAX_BANNER_ROWS).enumerate();
    let mut rows: Vec<Line> = texts
        .map(|(row, text)| {
            Span::styled(format!("{}{text}", if row == 0 { glyph } else { "  " }), cx.theme[banner.scope]).into()
        })
        .collect();
    match rows.last_mut().filter(|last| last.width() + 3 + way_on.width() <= width.into()) {
        Some(last) => last.extend([Span::styled(" · ", cx.theme[Scope::Faint])].into_iter().chain(way_on)),
        None => rows.push([Span::raw("  ")].into_iter().chain(way_on).collect()),
    }
    rows
}
