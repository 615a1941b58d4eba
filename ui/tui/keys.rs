//! Routes a key or a paste: to the top overlay, to an action, or into the draft.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use salaam::client::Role;
use salaam::protocol::Warm;

use super::action::Action;
use super::app::{App, Dirty};
use super::composer::Composer;
use super::input::{Input, describe};
use super::keymap::Lookup;
use super::overlay::{frame, line, on_border, snug};
use super::theme::Scope;
use crate::text;

const CHORD_PAUSE: Duration = Duration::from_millis(400);
const WARM_EVERY: Duration = Duration::from_secs(4);

impl App {
    pub(super) fn on_input(&mut self, input: Input) {
        if !self.overlays.is_empty() {
            self.dirty = Dirty::Everything;
            return match &input {
                Input::Key(key)
                    if self.cx.nav(&input).is_none()
                        && let Lookup::Action(action @ (Action::Detach | Action::Suspend | Action::Redraw)) =
                            self.cx.keymap.lookup(&[*key]) =>
                {
                    self.perform(action)
                }
                _ => {
                    self.error.take_if(|_| matches!(input, Input::Key(_)));
                    self.overlays.input(&input, &mut self.cx)
                }
            };
        }
        match input {
            Input::Key(key) => self.on_key(key, input.char()),
            Input::Paste(text) => self.edit_draft(|composer| composer.paste(&text)),
            Input::Mouse(mouse) => {
                self.on_mouse(mouse);
                self.draw_soon();
            }
        }
    }

    fn on_key(&mut self, key: KeyEvent, typed: Option<char>) {
        let (mut keys, shown) = std::mem::take(&mut self.chord);
        if !keys.is_empty() {
            self.dirty = Dirty::Everything;
        }
        keys.push(key);
        match (self.cx.keymap.lookup(&keys), typed) {
            (Lookup::Action(Action::Edit(edit)), _) if self.slash_edit(edit) => self.dirty = Dirty::Everything,
            (Lookup::Action(Action::Stop), _) => self.escape(),
            (Lookup::Action(action), _) => self.perform(action),
            (Lookup::Prefix, _) => {
                (self.chord, self.dirty) = ((keys.clone(), shown), Dirty::Everything);
                self.cx.after(tokio::time::sleep(CHORD_PAUSE), move |app, ()| app.chord.1 |= app.chord.0 == keys);
            }
            (Lookup::Unbound, _) if keys.len() > 1 && key.code != KeyCode::Esc => {
                self.notice(format!("{} does nothing", describe(&keys)))
            }
            (Lookup::Unbound, Some(c)) => self.edit_draft(|composer| composer.type_char(c)),
            (Lookup::Unbound, None) => {}
        }
    }

    /// Esc undoes the nearest thing first, and stops the turn only when there is nothing else.
    fn escape(&mut self) {
        self.dirty = Dirty::Everything;
        let used = self.slash_escape() || self.pane_mut().composer.escape() || self.pane_mut().view.clear_selection();
        if !used && self.pane().is_busy() {
            self.perform(Action::Stop);
        } else if !used && self.error.take().is_none() {
            self.pane_mut().view.bottom();
        }
    }

    /// Changes the focused draft, and redraws as little as that needs.
    pub fn edit_draft(&mut self, change: impl FnOnce(&mut Composer)) {
        let framing = |composer: &Composer| (composer.mode(), composer.is_command());
        let before = (self.slash_word().is_some(), framing(&self.pane().composer));
        change(&mut self.pane_mut().composer);
        self.slash.draft_changed(self.slash_word().is_some());
        let plain = before == (false, framing(&self.pane().composer))
            && self.slash_word().is_none()
            && self.overlays.is_empty();
        self.dirty = self.dirty.max(if plain { Dirty::Draft } else { Dirty::Everything });
        if let Some(problem) = self.pane_mut().composer.take_problem() {
            self.fail(&problem);
        }
        self.ask_paths(self.layout.focused());
        let pane = self.pane_mut();
        if pane.role == Role::Controller && pane.warmed.is_none_or(|at| at.elapsed() > WARM_EVERY) {
            pane.warmed = Some(Instant::now());
            drop(self.cx.client.call(Warm { session: self.layout.focused() }));
        }
    }

    /// Lists what may follow the keys that have been pressed.
    pub(super) fn draw_chord(&self, screen: Rect, buf: &mut Buffer) {
        let theme = &self.cx.theme;
        let entry = |action: Action| {
            let key = self.cx.keymap.keys_after(&self.chord.0, action).next()?;
            Some((key, if let Action::Tab(_) = action { "go to tab".into() } else { action.name().replace('-', " ") }))
        };
        let mut entries: Vec<_> =
            Action::all().filter(|action| !matches!(action, Action::Tab(_))).filter_map(entry).collect();
        let tabs: Vec<_> = (1..=9).filter_map(|number| entry(Action::Tab(number))).collect();
        entries.extend(
            tabs.first().zip(tabs.last()).map(|(first, last)| (format!("{}…{}", first.0, last.0), first.1.clone())),
        );
        let key_width = entries.iter().map(|(key, _)| text::width(key)).max().unwrap_or(0);
        let width = entries.iter().map(|(_, label)| key_width + label.len() + 3).max().unwrap_or(1) as u16;
        let columns = (screen.width.saturating_sub(4) / width).clamp(1, 5);
        let rows = (entries.len() as u16).div_ceil(columns).max(1);
        let size = (snug(columns * width + 4, screen.width), (rows + 2).min(screen.height));
        let area = Rect::new(screen.right() - size.0, screen.bottom() - size.1, size.0, size.1);
        let inner = frame(area, buf, theme, Scope::BorderFocus);
        on_border(buf, area, 0, Span::styled(describe(&self.chord.0), theme[Scope::Title]).into());
        for (index, (key, label)) in (0..).zip(entries) {
            let column = Rect { x: inner.x + index / rows * width, width, ..inner }.intersection(inner);
            line(
                buf,
                column,
                index % rows,
                Line::from(vec![Span::styled(format!("{key:>key_width$} "), theme[Scope::Key]), Span::raw(label)]),
            );
        }
    }
}
