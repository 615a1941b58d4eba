//! Changing the focused session: its access, name and folder, and archiving or deleting it.

use std::time::{Duration, Instant};

use salaam::protocol::{Access, DeleteSession, Session, SessionId, SessionState, UpdateSession};

use super::app::App;
use super::question::{Confirm, Prompt};

/// So that passing through `auto` on the way to `read` runs nothing.
const ACCESS_PAUSE: Duration = Duration::from_millis(700);

fn of(id: SessionId) -> UpdateSession {
    UpdateSession { session: id.to_string(), ..UpdateSession::default() }
}

impl App {
    fn update(&self, update: UpdateSession) {
        self.cx.task(self.cx.client.command(update), |_, _| {});
    }

    pub(super) fn step_access(&mut self, named: &str) {
        let next = match (named.parse(), self.pane().access()) {
            (Ok(Access::Full), _) => {
                return self.notice("Full access is only given with the flag --access full");
            }
            (Ok(access), _) => access,
            _ if !named.is_empty() => return self.notice("Access is one of read, ask and auto"),
            (_, Some(Access::Read)) => Access::Ask,
            (_, Some(Access::Ask)) => Access::Auto,
            _ if self.session().is_some_and(|session| session.route.agent().is_some()) => Access::Ask,
            _ => Access::Read,
        };
        let (id, step) = (self.layout.focused(), Some((next, Instant::now())));
        self.pane_mut().stepping = step;
        self.cx.after(
            tokio::time::sleep(if named.is_empty() { ACCESS_PAUSE } else { Duration::ZERO }),
            move |app, ()| {
                if app.panes.get(&id).is_some_and(|pane| pane.stepping == step) {
                    app.settle_access(id);
                }
            },
        );
    }

    /// Gives effect to the level that the user has stepped to.
    pub(super) fn settle_access(&mut self, id: SessionId) {
        let Some(pane) = self.panes.get_mut(&id) else { return };
        let Some((access, _)) = pane.stepping.take() else { return };
        if let Some(create) = &mut pane.create {
            create.access = access;
            self.saved.keep_access(&create.cwd, access);
            self.preview(id);
        }
        // A first instruction that is on its way creates the session with the earlier level.
        if self.panes[&id].create.is_none() || !self.panes[&id].sending.is_empty() {
            self.cx.task(
                self.cx.client.command(UpdateSession { access: Some(access), ..of(id) }),
                move |app, session: Session| app.saved.keep_access(&session.cwd, access),
            );
        }
    }

    pub(super) fn rename(&mut self, name: &str) {
        let id = self.layout.focused();
        let rename = move |app: &mut App, name: String| {
            app.update(UpdateSession { name: Some(name).filter(|name| !name.is_empty()), ..of(id) })
        };
        if name.is_empty() {
            self.cx.push(
                Prompt::new("Rename the session", move |name, cx| cx.later(move |app| rename(app, name)))
                    .text(self.pane().name()),
            );
        } else {
            rename(self, name.into());
        }
    }

    pub(super) fn move_folder(&mut self, path: &str) {
        let id = self.layout.focused();
        let point = move |app: &mut App, path: String| {
            let path = match app.cx.client.host() {
                Some(_) => path.into(),
                None => app.cx.env.expand_home(&path),
            };
            let client = app.cx.client.clone();
            app.cx.task(async move { client.folder(Some(&path)).await }, move |app, cwd| {
                app.update(UpdateSession { cwd: Some(cwd), ..of(id) })
            });
        };
        if path.is_empty() {
            let old = self.pane().folder().map(|folder| self.cx.folder(folder)).unwrap_or_default();
            self.cx.push(
                Prompt::new("Where is the folder now?", move |path, cx| cx.later(move |app| point(app, path)))
                    .text(old),
            );
        } else {
            point(self, path.into());
        }
    }

    pub(super) fn archive(&mut self) {
        let archived = self.session().map(|session| session.state != SessionState::Archived);
        self.update(UpdateSession { archived, ..of(self.layout.focused()) });
    }

    pub(super) fn delete(&mut self) {
        let session = self.layout.focused().to_string();
        let body = format!(
            "“{}” and its history will be gone for good. Files in its folder stay as they are.",
            self.pane().name()
        );
        self.cx.push(
            Confirm::new("Delete the session?", body)
                .choice('y', "delete", |cx| cx.task(cx.client.command(DeleteSession { session }), |_, _| {})),
        );
    }
}
