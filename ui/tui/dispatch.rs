//! What each action does, and when it is refused.

use salaam::client::Role;
use salaam::protocol::{Resume, Session};

use super::action::{Action, When};
use super::app::{App, Dirty};
use super::approvals::{self, Approvals};
use super::changes::{self, ChangesPane};
use super::context::{self, ContextPane};
use super::cx::Cx;
use super::find::Find;
use super::layout::{Axis, Side};
use super::panes::Place;
use super::transcript::last_code_block;

impl App {
    /// Why an action is not available now.
    pub fn refusal(&self, action: Action) -> Option<String> {
        let (pane, hint) = (self.pane(), |action| self.cx.keymap.hint(action));
        let observing = pane.role == Role::Observer;
        Some(match action.when() {
            When::Controlling | When::Running if observing => {
                format!("You are observing; {} takes over", hint(Action::Takeover))
            }
            When::Stored if pane.stored().is_none() => "This session begins with its first instruction".into(),
            When::Observing if !observing => "You control this session already".into(),
            When::Running if !pane.is_busy() => "No turn is running".into(),
            When::Offered if pane.banner(&self.link).is_none_or(|banner| banner.action != action) => {
                format!("There is no need for /{} now", action.name())
            }
            When::Split if !self.layout.tab().is_split() => {
                format!("There is one pane; {} splits it", hint(Action::SplitRight))
            }
            When::Tabs if self.layout.tabs().len() == 1 => {
                format!("There is one tab; {} opens another", hint(Action::NewTab))
            }
            _ => return None,
        })
    }

    pub fn perform(&mut self, action: Action) {
        self.perform_with(action, "");
    }

    /// `argument` is what followed the name of a `/command`.
    pub fn perform_with(&mut self, action: Action, argument: &str) {
        let edits = matches!(action, Action::Edit(_));
        if !edits {
            (self.dirty, self.error, self.notice) = (Dirty::Everything, None, None);
        }
        if let Some(refusal) = self.refusal(action) {
            return self.notice(refusal);
        }
        self.dispatch(action, argument);
        if !edits {
            self.keep_layout();
        }
    }

    /// One line an action, so that the compiler names any that is missing.
    fn dispatch(&mut self, action: Action, argument: &str) {
        let id = self.layout.focused();
        let Some(pane) = self.panes.get_mut(&id) else { return };
        match action {
            Action::Edit(edit) => self.edit(edit),
            Action::Recall => self.recall(),
            Action::Send => self.send(false),
            Action::Steer => self.send(true),
            Action::Stop => self.stop(),
            Action::Continue => self.carry_on(),
            Action::Resume => self.cx.task(self.cx.client.command(Resume { session: id.to_string() }), |_, _| {}),
            Action::Takeover => self.take_over(),
            Action::Observe if pane.stored().is_none() => self.notice("There is nothing to observe yet"),
            Action::Observe => self.observe(),
            Action::Unsent => self.review_unsent(),
            Action::Reconnect => self.cx.client.reconnect(),
            Action::Approvals => self.cx.push(Approvals::new(Some(id))),
            Action::Renew => self.cx.push(Approvals::renewing(id)),
            Action::Rules => self.with_session(approvals::rules::open),
            Action::Changes => self.with_session(|session, cx| cx.push(ChangesPane::new(session.clone()))),
            Action::UndoTurn => changes::undo::turn(id, None, &self.cx),
            Action::Rewind => changes::rewind::open(id, &self.cx),
            Action::Fork => changes::rewind::fork(id, argument, &self.cx),
            Action::Access => self.step_access(argument),
            Action::Plan => self.cx.push(super::plan::PlanPane::new(id)),
            Action::Check => self.add_check(argument),
            Action::Context => self.with_session(|session, cx| cx.push(ContextPane::new(session.clone()))),
            Action::Compact => self.with_session(|session, cx| context::compact(session, None, cx)),
            Action::Parent => self.open_parent(),
            Action::Model => self.choose_model(argument),
            Action::Effort => self.choose_effort(argument),
            Action::Provider => self.choose_provider(argument),
            Action::Login => self.log_in(),
            Action::RetryFailed => self.retry_failed(),
            Action::Rename => self.rename(argument),
            Action::Mcp => self.open_mcp(),
            Action::Folder => self.move_folder(argument),
            Action::Worktree => self.take_worktree(),
            Action::Archive => self.archive(),
            Action::Delete => self.delete(),
            Action::Sessions => self.open_switcher(argument),
            Action::NextWaiting => self.open_next_waiting(),

            Action::Find => self.cx.push(Find::new(pane, argument)),
            Action::Details => pane.view.toggle_details(),
            Action::CopyReply => self.copy(self.pane().transcript.last_reply().map(str::to_owned), "reply"),
            Action::CopyCode => self.copy(last_code_block(&self.pane().transcript), "code block"),
            Action::Export => self.export(argument),
            Action::PageUp => pane.view.page(&pane.transcript, -1),
            Action::PageDown => pane.view.page(&pane.transcript, 1),
            Action::PreviousTurn => pane.view.jump_instruction(&pane.transcript, true),
            Action::NextTurn => pane.view.jump_instruction(&pane.transcript, false),
            Action::Top => pane.view.top(&pane.transcript),
            Action::Bottom => pane.view.bottom(),

            Action::New => self.open_another(Place::Here),
            Action::SplitRight => self.open_another(Place::Split(Axis::SideBySide)),
            Action::SplitBelow => self.open_another(Place::Split(Axis::Stacked)),
            Action::NewTab => self.open_another(Place::Tab),
            Action::NextPane => self.layout.tab_mut().focus_next(),
            Action::FocusLeft => self.layout.tab_mut().focus_toward(Side::Left),
            Action::FocusDown => self.layout.tab_mut().focus_toward(Side::Down),
            Action::FocusUp => self.layout.tab_mut().focus_toward(Side::Up),
            Action::FocusRight => self.layout.tab_mut().focus_toward(Side::Right),
            Action::ResizeLeft => self.layout.tab_mut().nudge(Side::Left),
            Action::ResizeDown => self.layout.tab_mut().nudge(Side::Down),
            Action::ResizeUp => self.layout.tab_mut().nudge(Side::Up),
            Action::ResizeRight => self.layout.tab_mut().nudge(Side::Right),
            Action::Zoom => self.layout.tab_mut().zoomed ^= true,
            Action::Close if self.close(id) => {}
            Action::Close | Action::Detach => self.quit(),
            Action::NextTab => self.layout.step(1),
            Action::PreviousTab => self.layout.step(-1),
            Action::Tab(number) => self.layout.activate(usize::from(number) - 1),
            Action::Sidebar => self.sidebar = Some(!self.shows_sidebar()),

            Action::Actions => self.open_palette(),
            Action::Theme => self.choose_theme(argument),
            Action::Keymap => self.choose_keymap(argument),
            Action::Redraw => self.redraw(),
            Action::Suspend => self.suspend(),
        }
    }

    fn with_session(&self, act: impl FnOnce(&Session, &Cx)) {
        if let Some(session) = self.pane().stored() {
            act(session, &self.cx);
        }
    }

    pub(super) fn copy(&mut self, text: Option<String>, what: &str) {
        match text.as_deref().map(crate::clipboard::copy) {
            Some(Ok(())) => self.notice(format!("Copied the {what}")),
            Some(Err(error)) => self.fail(&error),
            None => self.notice(format!("There is no {what} to copy")),
        }
    }

    /// The file goes where this client was started, which may be another machine than the session's.
    fn export(&mut self, name: &str) {
        let Some(session) = self.session().cloned() else { return };
        let client = self.cx.client.clone();
        let path = crate::export::path_for(&session, name, &self.cx.env);
        let written = async move {
            let format = crate::export::Format::of(&path);
            crate::export::to_file(&client, &session, format, &std::path::absolute(&path)?).await?;
            Ok(path)
        };
        self.cx.task(written, |app, path| app.notice(format!("Wrote {}", app.cx.folder(&path))));
    }

    fn suspend(&mut self) {
        if self.embedded {
            return self.notice("The service runs in this process, so suspending would freeze the work");
        }
        self.terminal.leave();
        // The whole job stops here, until `fg`.
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
        self.quitting = self.terminal.enter().is_err();
    }
}
