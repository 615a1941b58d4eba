//! The mouse. Each frame records what it drew where, and an event goes to what is under it.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use salaam::protocol::SessionId;

use super::action::Action;
use super::app::App;
use super::input::WHEEL_ROWS;
use super::layout::Divider;
use super::panes::Place;

#[derive(Clone)]
pub enum Target {
    Action(Action),
    PaneAction(SessionId, Action),
    Pane(SessionId),
    Transcript(SessionId),
    Composer(SessionId),
    Divider(Divider),
    Sidebar,
    Session(SessionId),
}

impl App {
    pub(super) fn on_mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let mut under =
            self.targets.iter().rev().filter(|(area, _)| area.contains(at)).map(|(_, target)| target.clone());
        let (top, divider) = (under.next(), under.find(|target| matches!(target, Target::Divider(_))));
        let target = match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => {
                // A title is both its pane's and the divider above it.
                self.dragging = divider.filter(|_| matches!(top, Some(Target::Pane(_)))).or(top.clone());
                top.inspect(|target| self.press(target, at))
            }
            MouseEventKind::Drag(MouseButton::Left) => self.dragging.clone(),
            MouseEventKind::Up(MouseButton::Left) => self.dragging.take(),
            _ => top,
        };
        match (target, mouse.kind) {
            (Some(Target::Transcript(id)), _) => {
                if let Some(selected) =
                    self.panes.get_mut(&id).and_then(|pane| pane.view.mouse(&pane.transcript, mouse))
                {
                    self.copy(Some(selected), "selection");
                }
            }
            (Some(Target::Divider(divider)), MouseEventKind::Drag(_)) => self.layout.tab_mut().drag(&divider, at),
            (Some(Target::Divider(_)), MouseEventKind::Up(_)) => self.keep_layout(),
            (Some(Target::Sidebar | Target::Session(_)), MouseEventKind::ScrollUp) => {
                self.sidebar_offset = self.sidebar_offset.saturating_sub(WHEEL_ROWS as usize)
            }
            (Some(Target::Sidebar | Target::Session(_)), MouseEventKind::ScrollDown) => {
                self.sidebar_offset = self.sidebar_offset.saturating_add(WHEEL_ROWS as usize)
            }
            _ => {}
        }
    }

    fn press(&mut self, target: &Target, at: Position) {
        if let Target::PaneAction(id, _) | Target::Pane(id) | Target::Transcript(id) | Target::Composer(id) = target {
            if !self.layout.focus(*id) {
                return;
            }
            self.keep_layout();
        }
        match target {
            Target::Action(action) | Target::PaneAction(_, action) => self.perform(*action),
            Target::Composer(_) => self.pane_mut().composer.click(at),
            Target::Session(id) => {
                if let Some(session) = self.roster.get(*id).cloned() {
                    self.open(session, Place::Here, false);
                }
            }
            _ => {}
        }
    }
}
