//! Offering a worktree to a session that would write in the same folder as another.

use salaam::client::Role;
use salaam::protocol::{Access, MoveToWorktree, Session, SessionId};

use super::app::App;
use super::mark;
use super::pane::Pane;

impl App {
    /// An earlier session that writes in this pane's folder, and that is at work or has someone at its keys.
    fn fellow_writer(&self, pane: &Pane) -> Option<&Session> {
        let own = pane.session.as_ref()?;
        let placed = pane.create.as_ref().is_some_and(|create| create.worktree);
        if placed
            || pane.stays_in_folder
            || !pane.in_git
            || pane.role != Role::Controller
            || pane.is_busy()
            || pane.access()? == Access::Read
        {
            return None;
        }
        self.roster.recent().find(|other| {
            other.cwd == own.cwd
                && other.id != own.id
                && other.access > Access::Read
                && other.parent.is_none()
                && (pane.create.is_some() || other.created_at < own.created_at)
                && (mark::is_busy(other) || other.controller.is_some())
        })
    }

    /// Only the focused pane has the offer, as its key acts there.
    pub(super) fn offer_worktree(&mut self, id: SessionId) {
        let fellow = self.fellow_writer(self.pane()).filter(|_| id == self.layout.focused());
        let name = fellow.map(|session| crate::text::fit(mark::name(session), 28));
        self.panes.entry(id).and_modify(|pane| pane.shares_with = name);
    }

    pub(super) fn take_worktree(&mut self) {
        let id = self.layout.focused();
        match &mut self.pane_mut().create {
            Some(create) => {
                create.worktree = true;
                self.notice("The first instruction will start in a Git worktree of its own");
            }
            None => self.cx.task(self.cx.client.command(MoveToWorktree { session: id.to_string() }), |_, _| {}),
        }
    }
}
