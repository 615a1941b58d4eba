//! Opening sessions in panes, closing them, and keeping the layout.

use salaam::client::Role;
use salaam::protocol::{Code, Cursor, NewSession, PreviewSession, Session, SessionId};

use super::action::Action;
use super::app::{App, Dirty};
use super::layout::{Axis, Layout};
use super::mark;
use super::pane::Pane;
use super::question::Confirm;
use super::saved::SavedLayout;
use crate::launch::Open;

const MAX_PANES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Here,
    Split(Axis),
    Tab,
}

impl App {
    pub(super) fn start(&mut self, open: Open) {
        match open {
            Open::New { mut session, access_given, text } => {
                if !access_given && session.route.agent().is_none() {
                    session.access = session.access.max(self.saved.access(&session.cwd));
                }
                let needs_setup = self.lacks_provider(&session.route);
                self.begin(self.layout.focused(), session);
                if let Some(text) = text {
                    self.pane_mut().composer.set_text(&text);
                    if !needs_setup {
                        self.submit(false);
                    }
                }
                if needs_setup {
                    self.choose_provider("");
                }
            }
            Open::Demo(sessions) => {
                self.sidebar = Some(false);
                let splits = [None, Some(Axis::SideBySide)].into_iter().chain(std::iter::repeat(Some(Axis::Stacked)));
                for (session, split) in sessions.into_iter().zip(splits) {
                    self.layout.put(session.id, split);
                    self.attach(session.id, Some(session), false, false);
                }
                self.layout.focus(self.layout.sessions()[0]);
            }
            Open::Existing { session, observe, takeover } => {
                let id = session.id;
                let saved = self.saved.restore(id).unwrap_or(SavedLayout {
                    layout: Layout::new(id),
                    observed: Vec::new(),
                    sidebar: None,
                });
                (self.layout, self.sidebar) = (saved.layout, saved.sidebar);
                self.layout.focus(id);
                self.attach(id, Some(*session), observe, takeover);
                for other in self.layout.sessions().into_iter().filter(|other| *other != id) {
                    self.attach(other, None, observe || saved.observed.contains(&other), false);
                }
            }
        }
    }

    fn attach(&mut self, id: SessionId, session: Option<Session>, observe: bool, takeover: bool) {
        let mut pane = Pane::new(id, &self.cx);
        let observe = observe || session.as_ref().is_some_and(|it| it.parent.is_some());
        if let Some(session) = session {
            pane.describe(session, &self.cx);
        }
        if observe {
            (pane.observe, pane.role) = (true, Role::Observer);
        }
        self.panes.insert(id, pane);
        self.load(id);
        if !observe {
            drop(self.cx.client.control(id, takeover));
        }
    }

    /// Makes the pane of a session that its first instruction will create.
    fn begin(&mut self, id: SessionId, new: NewSession) {
        let mut pane = Pane::new(id, &self.cx);
        (pane.create, pane.following) = (Some(new), true);
        self.panes.insert(id, pane);
        drop(self.cx.client.control(id, false));
        self.cx.client.follow(id, Cursor::default());
        self.preview(id);
    }

    /// Asks what a session that is not stored yet would be: its route, and whether its folder and access are allowed.
    pub fn preview(&mut self, id: SessionId) {
        let Some(asked) = self.panes.get(&id).and_then(|pane| pane.create.clone()) else {
            return;
        };
        self.cx.after(self.cx.client.call(PreviewSession(asked.clone())), move |app, previewed| {
            let Some(pane) = app.panes.get_mut(&id).filter(|pane| pane.create.as_ref() == Some(&asked)) else {
                return;
            };
            match previewed {
                Ok(session) => pane.describe(Session { id, ..session }, &app.cx),
                Err(error) if error.code == Code::Disconnected => {}
                Err(error) => {
                    if let Some((create, allowed)) = pane.create.as_mut().zip(pane.session.as_ref()) {
                        create.access = allowed.access;
                        app.saved.keep_access(&create.cwd, allowed.access);
                    }
                    app.fail(&error);
                }
            }
        });
    }

    /// Whether there was room.
    fn place(&mut self, id: SessionId, place: Place) -> bool {
        if place != Place::Here && self.panes.len() >= MAX_PANES {
            self.notice(format!("{MAX_PANES} panes are open; {} closes one", self.cx.keymap.hint(Action::Close)));
            return false;
        }
        match place {
            Place::Here => {
                self.detach(self.layout.focused());
                self.layout.put(id, None);
            }
            Place::Split(axis) => self.layout.put(id, Some(axis)),
            Place::Tab => self.layout.add_tab(id),
        }
        true
    }

    /// Shows a stored session. If a pane has it already, that pane gets the focus.
    pub fn open(&mut self, session: Session, place: Place, observe: bool) {
        let id = session.id;
        if self.layout.focus(id) {
            if observe {
                self.observe();
            }
        } else if self.place(id, place) {
            self.attach(id, Some(session), observe, false);
        }
        self.keep_layout();
    }

    pub fn open_new(&mut self, new: NewSession, place: Place) {
        let id = SessionId::random();
        if self.place(id, place) {
            self.begin(id, new);
            self.keep_layout();
        }
    }

    pub(super) fn open_another(&mut self, place: Place) {
        if let Some(new) = self.like_focused() {
            self.open_new(new, place);
        }
    }

    pub(super) fn open_parent(&self) {
        if let Some(parent) = self.session().and_then(|child| child.parent) {
            self.cx
                .task(self.cx.client.session(&parent.to_string()), |app, parent| app.open(parent, Place::Here, false));
        }
    }

    pub(super) fn open_next_waiting(&mut self) {
        match self.roster.next_after(self.layout.focused()).cloned() {
            Some(session) => self.open(session, Place::Here, false),
            None => self.notice("No other session needs you"),
        }
    }

    /// A new session in the focused one's folder, on its route.
    pub fn like_focused(&self) -> Option<NewSession> {
        let new = match (&self.pane().create, self.session()) {
            (Some(create), _) => NewSession { name: None, ..create.clone() },
            (None, session) => {
                let Session { cwd, route, .. } = session?.clone();
                let route = salaam::provider::route::options_of(&route);
                NewSession { cwd, route, ..NewSession::default() }
            }
        };
        let access = match new.route.agent() {
            Some(_) => new.route.least_access(),
            // A lower level that was asked for by flag outranks the one remembered for the folder.
            None => self.saved.access(&new.cwd).min(self.pane().access().unwrap_or_default()),
        };
        Some(NewSession { access, ..new })
    }

    fn detach(&mut self, id: SessionId) {
        self.panes.remove(&id);
        self.cx.client.unfollow(id);
        self.cx.client.release(id);
    }

    /// Whether another pane was left.
    pub(super) fn close(&mut self, id: SessionId) -> bool {
        let Some(layout) = self.layout.only(|other| other != id) else {
            return false;
        };
        self.layout = layout;
        self.detach(id);
        self.keep_layout();
        true
    }

    /// Takes away the pane of a session that is gone. The last pane gets a new session instead.
    pub(super) fn close_or_renew(&mut self, id: SessionId) {
        if self.panes.contains_key(&id) && !self.close(id) {
            let here = || NewSession {
                cwd: std::env::current_dir().unwrap_or_default(),
                pick_provider: true,
                ..NewSession::default()
            };
            self.open_new(self.like_focused().unwrap_or_else(here), Place::Here);
        }
    }

    pub(super) fn observe(&mut self) {
        let pane = self.pane_mut();
        (pane.observe, pane.role) = (true, Role::Observer);
        self.cx.client.release(self.layout.focused());
        self.keep_layout();
    }

    pub(super) fn take_over(&mut self) {
        let id = self.layout.focused();
        self.pane_mut().observe = false;
        self.cx.task(self.cx.client.control(id, true), |app, ()| app.notice("You control this session"));
        self.keep_layout();
    }

    pub(super) fn keep_layout(&mut self) {
        self.dirty = Dirty::Everything;
        if let Some(layout) = self.layout.only(|id| self.panes[&id].create.is_none()) {
            // A terminal that only watches leaves the layout as its controller had it.
            let observed: Vec<_> = layout.sessions().into_iter().filter(|id| self.panes[id].observe).collect();
            if observed.len() < self.panes.len() {
                self.saved.keep_layout(SavedLayout { layout, observed, sidebar: self.sidebar });
            }
        }
    }

    pub(super) fn visible(&self) -> Vec<SessionId> {
        let tab = self.layout.tab();
        if tab.zoomed { vec![tab.focus] } else { tab.sessions() }
    }

    pub(super) fn is_visible(&self, id: SessionId) -> bool {
        self.visible().contains(&id)
    }

    pub(super) fn quit(&mut self) {
        let known = || self.roster.recent().chain(self.panes.values().filter_map(Pane::stored));
        if self.embedded && !self.demo && (known().any(mark::is_busy) || salaam::running_jobs(None) > 0) {
            let body = "The service runs inside this terminal, so quitting interrupts the work that is going on, and ends any background job. You can continue later.";
            self.cx.push(
                Confirm::new("Quit and interrupt the work?", body)
                    .choice('y', "quit", |cx| cx.later(|app| app.quitting = true)),
            );
        } else {
            self.quitting = true;
        }
    }
}
