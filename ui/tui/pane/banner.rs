//! The line above the composer that says why nothing moves, and which key moves on.

use salaam::client::{Link, Role};
use salaam::protocol::{AttemptState, Code, Session, SessionState};

use super::Pane;
use crate::tui::action::Action;
use crate::tui::theme::Scope;

pub struct Banner {
    pub scope: Scope,
    pub text: String,
    pub action: Action,
    /// Completes "KEY …".
    pub does: &'static str,
    /// Whether Enter performs the action when the draft is empty.
    pub on_enter: bool,
}

impl Banner {
    fn enter(scope: Scope, text: impl Into<String>, action: Action, does: &'static str) -> Self {
        Self { scope, text: text.into(), action, does, on_enter: true }
    }

    /// For an action that a stray Enter must not perform.
    fn key(scope: Scope, text: impl Into<String>, action: Action, does: &'static str) -> Self {
        Self { on_enter: false, ..Self::enter(scope, text, action, does) }
    }
}

impl Pane {
    pub fn banner(&self, link: &Link) -> Option<Banner> {
        match link {
            Link::Up => {}
            Link::Stopped => {
                return Some(Banner::enter(Scope::Warning, "The service was stopped", Action::Reconnect, "starts it"));
            }
            Link::Down(error) => {
                return Some(Banner::enter(
                    Scope::Warning,
                    format!("Reconnecting: {}", crate::text::explain(error)),
                    Action::Reconnect,
                    "tries now",
                ));
            }
        }
        if self.session.as_ref().is_some_and(|session| session.parent.is_some()) {
            return Some(Banner::enter(
                Scope::Muted,
                "A child takes no instructions",
                Action::Parent,
                "goes to its parent",
            ));
        }
        if self.role == Role::Observer {
            let held = self.session.as_ref().is_some_and(|session| session.controller.is_some());
            let text = if held && !self.observe { "Observing: another terminal has control" } else { "Observing" };
            return Some(Banner::key(Scope::Muted, text, Action::Takeover, "takes over"));
        }
        if !self.unsent.is_empty() {
            return Some(Banner::enter(
                Scope::Warning,
                "An earlier instruction was never sent",
                Action::Unsent,
                "shows it",
            ));
        }
        self.hold().or_else(|| {
            let text = format!("“{}” also writes in this folder", self.shares_with.as_ref()?);
            Some(Banner::key(Scope::Muted, text, Action::Worktree, "takes a worktree"))
        })
    }

    /// What keeps the session itself from going on.
    fn hold(&self) -> Option<Banner> {
        let session = self.stored().filter(|_| self.sending.is_empty())?;
        let warn = |text: &str, action, does| Banner::enter(Scope::Warning, text, action, does);
        Some(match session.state {
            SessionState::Running | SessionState::Waiting => return None,
            SessionState::Archived => Banner::enter(Scope::Muted, "Archived", Action::Archive, "brings it back"),
            _ if self.folder_missing => {
                warn(&format!("The folder {} is gone", session.cwd.display()), Action::Folder, "asks where it is now")
            }
            _ if session.unknown_operations > 0 => {
                warn("Nobody saw how an operation ended", Action::Approvals, "settles it")
            }
            _ if session.has_expired_approval() => warn("The approval expired", Action::Renew, "asks again"),
            _ if session.is_full() => {
                warn("The context is full; /context shows what is kept", Action::Compact, "compacts and continues")
            }
            SessionState::Blocked => warn("Interrupted; nothing was repeated", Action::Continue, "continues"),
            SessionState::Paused => match session.queued {
                1 => warn("1 queued instruction is held", Action::Resume, "sends it"),
                count => warn(&format!("{count} queued instructions are held"), Action::Resume, "sends them"),
            },
            SessionState::Ready => return ending(session),
        })
    }
}

/// The way on from a turn that did not complete.
fn ending(session: &Session) -> Option<Banner> {
    let (latest, resumable) = (session.latest.as_ref()?, session.plan.map(|plan| plan.resumable));
    let go_on = |text, does| Banner::enter(Scope::Warning, text, Action::Continue, does);
    let failed = |text| Banner::enter(Scope::Error, text, Action::Continue, "tries again");
    Some(match (latest.state, resumable) {
        (AttemptState::Cancelled, Some(true)) => go_on("The plan is stopped", "continues it"),
        (AttemptState::Failed, Some(false)) => {
            Banner::enter(Scope::Error, "The plan failed", Action::Plan, "shows its receipts")
        }
        (AttemptState::Failed, _) => match latest.error.as_ref().map(|error| error.code) {
            Some(Code::NoCredential | Code::Unauthorized) => failed("The turn failed; /login sets the credential"),
            Some(Code::RouteConflict) => failed("The turn failed; /provider forks to a new route"),
            Some(Code::BudgetExhausted) => go_on("The turn used up its requests", "grants more"),
            _ => failed("The turn failed"),
        },
        _ => return None,
    })
}
