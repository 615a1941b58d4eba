//! What the service says: history, updates, leases and the state of the link.

use salaam::client::{Link, Notice, Role};
use salaam::protocol::{Attend, Code, ListSessions, News, Page, Result, Session, SessionId, SessionsChanged, Update};

use super::action::Action;
use super::app::{App, Dirty};
use super::mark;
use crate::text;

/// Older ones are found by searching, unless they work or wait.
const RECENT_SESSIONS: u32 = 200;

impl App {
    pub(super) fn on_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Update(update) => return self.on_update(*update),
            Notice::Sessions(changes) => return self.on_sessions(changes),
            Notice::Link(link) => self.on_link(link),
            Notice::Refollowed(id) => {
                self.panes.entry(id).and_modify(|pane| pane.transcript.refollow());
            }
            Notice::Role(id, role) => {
                if let Some(pane) = self.panes.get_mut(&id).filter(|pane| !pane.observe) {
                    pane.role = role;
                }
                if role == Role::Controller && id == self.layout.focused() {
                    self.error.take_if(|error| error.code == Code::ControllerHeld);
                }
            }
            Notice::Unsent(unsent) => {
                let id =
                    Some(unsent.session()).filter(|id| self.panes.contains_key(id)).unwrap_or(self.layout.focused());
                self.panes.entry(id).and_modify(|pane| pane.unsent.push(unsent));
            }
            Notice::Warning(error) => self.fail(&error),
            Notice::Other(_) => return,
        }
        self.dirty = Dirty::Everything;
    }

    fn on_link(&mut self, link: Link) {
        let was_up = matches!(std::mem::replace(&mut self.link, link), Link::Up);
        if !was_up && matches!(self.link, Link::Up) {
            self.catch_up();
        }
    }

    /// Asks for what each new connection needs. The first one is taken to be up from the start.
    pub(super) fn catch_up(&mut self) {
        drop(self.cx.client.call(Attend {}));
        let listing = self.cx.client.call(ListSessions {
            limit: Some(RECENT_SESSIONS),
            children: true,
            unsettled: true,
            ..ListSessions::default()
        });
        self.cx.after(listing, |app, sessions| {
            if let Ok(sessions) = sessions {
                app.roster.replace(sessions, app.saved.seen());
            }
        });
        for id in self.layout.sessions() {
            self.load(id);
        }
    }

    fn on_update(&mut self, update: Update) {
        let id = update.session_id;
        if update.deleted {
            self.notice("The session was deleted");
            return self.close_or_renew(id);
        }
        let Some(pane) = self.panes.get_mut(&id) else {
            return;
        };
        let committed = !update.events.is_empty() || update.session.is_some();
        pane.apply(update.events, update.deltas);
        if let Some(session) = update.session {
            self.overlays.session_changed(&session, &mut self.cx);
            let first = pane.create.take().is_some();
            pane.describe(session, &self.cx);
            if first {
                self.keep_layout();
            }
        }
        if committed && id == self.layout.focused() {
            self.dirty = Dirty::Everything;
        } else if committed || self.is_visible(id) {
            self.draw_soon();
        }
    }

    fn on_sessions(&mut self, SessionsChanged { changed, deleted }: SessionsChanged) {
        for id in deleted {
            self.roster.remove(id);
        }
        for session in changed {
            if !self.panes.contains_key(&session.id) {
                self.overlays.session_changed(&session, &mut self.cx);
            }
            if let Some(news) = self.roster.news(&session) {
                self.announce(&session, news);
            }
            self.roster.insert(session);
        }
        self.draw_soon();
    }

    /// Tells of a change that the user is not looking at. Work that finished in another terminal is left to that one.
    fn announce(&mut self, session: &Session, news: News) {
        let elsewhere = session.controller.is_some() && !self.panes.contains_key(&session.id);
        if !self.is_visible(session.id) && (!elsewhere || mark::needs_person(session)) {
            let key = self.cx.keymap.hint(Action::NextWaiting);
            let naming = |name| format!("{} · {key} goes there", news.sentence(&Session { name, ..session.clone() }));
            let room = usize::from(self.terminal.size().width).saturating_sub(text::width(&naming(String::new())) + 2);
            self.notice(naming(text::fit_name(&session.name, room.max(8))));
        }
        if !elsewhere && (!self.terminal_focused || !self.is_visible(session.id)) {
            self.terminal.notify(&news.sentence(session));
        }
    }

    /// Reads a stored session's recent history, then follows it.
    pub(super) fn load(&mut self, id: SessionId) {
        let Some(pane) = self.panes.get_mut(&id).filter(|pane| !pane.following && !pane.paging) else {
            return;
        };
        pane.paging = true;
        self.cx.after(self.cx.client.history(id, None), move |app, page| app.on_page(id, page));
    }

    fn on_page(&mut self, id: SessionId, page: Result<Page>) {
        let Some(pane) = self.panes.get_mut(&id).filter(|pane| pane.paging) else {
            return;
        };
        match page {
            Ok(page) => {
                pane.paging = false;
                pane.prepend(page);
                if !std::mem::replace(&mut pane.following, true) {
                    self.cx.client.follow(id, pane.transcript.cursor());
                }
            }
            Err(error) if error.code == Code::NotFound => self.close_or_renew(id),
            // It is asked for again when the link is back.
            Err(_) if !matches!(self.link, Link::Up) => pane.paging = false,
            Err(error) if error.code == Code::Disconnected => pane.paging = false,
            Err(error) => self.fail(&error),
        }
    }

    /// Does what depends on what a frame has shown.
    pub(super) fn after_frame(&mut self) {
        for id in self.visible() {
            let Some(pane) = self.panes.get_mut(&id) else {
                continue;
            };
            self.roster.seen.mark(id, pane.transcript.cursor());
            if !pane.paging
                && matches!(self.link, Link::Up)
                && pane.view.wants_older(&pane.transcript)
                && let Some(before) = pane.transcript.older()
            {
                pane.paging = true;
                self.cx.after(self.cx.client.history(id, Some(before)), move |app, page| app.on_page(id, page));
            }
        }
    }
}
