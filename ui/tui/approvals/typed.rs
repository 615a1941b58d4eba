//! The line client's commands about approvals, typed into the composer. They are never sent to a model.

use salaam::protocol::{Cancel, Envelope, Verdict};

use crate::tui::action::Action;
use crate::tui::app::App;
use crate::waiting::{self, Waiting};

impl App {
    /// Whether the draft was one.
    pub fn run_colon_command(&mut self) -> bool {
        let draft = self.pane().composer.shown().trim_end().to_owned();
        match draft.split_once(' ').unwrap_or((&draft, "")) {
            // With nothing named, there is nothing that was reviewed yet.
            (":approve" | ":deny", "") => self.perform(Action::Approvals),
            (verb @ (":approve" | ":deny"), named) => {
                let verdict = if verb == ":approve" { Verdict::Allow } else { Verdict::Deny };
                let decision = match Waiting::default().decision(verdict, named) {
                    Ok(decision) => decision,
                    Err(error) => {
                        self.fail(&error);
                        return true;
                    }
                };
                let decided = waiting::send(self.cx.client.clone(), decision);
                self.cx.task(decided, |app, approval| app.notice(format!("{}: {}", approval.summary, approval.state)));
            }
            (":cancel", "") => self.perform(Action::Stop),
            (":cancel", attempt) => {
                let session = self.layout.focused();
                let cancel = Cancel { session: session.to_string(), attempt: Some(attempt.trim().into()) };
                self.cx.task(self.cx.client.send(session, Envelope::new(cancel)), |_, _| {});
            }
            (":help", "") => self.perform(Action::Actions),
            _ => return false,
        }
        self.edit_draft(|composer| composer.set_text(""));
        true
    }
}
