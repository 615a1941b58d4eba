//! Sending the draft, stopping a turn, and the ways on after one has stopped.

use std::time::Instant;

use salaam::client::{Role, Unsent};
use salaam::protocol::{AttemptState, Cancel, Code, Compact, Envelope, Error, SessionState, Submit};

use super::action::Action;
use super::app::App;
use super::composer::Instruction;
use super::cx::Cx;
use super::mark;
use super::pane::Sending;
use super::question::Confirm;
use crate::text;

impl App {
    /// What Enter does.
    pub(super) fn send(&mut self, steer: bool) {
        if self.pane_mut().composer.enter() || self.run_command() || self.run_colon_command() {
            return;
        }
        let pane = self.pane();
        if pane.composer.shown().trim().is_empty() {
            if let Some(banner) = pane.banner(&self.link).filter(|banner| banner.on_enter) {
                self.perform(banner.action);
            }
        } else if pane.role == Role::Observer {
            let hint = format!("The draft is kept; {} takes over.", self.cx.keymap.hint(Action::Takeover));
            self.fail(&Error::new(Code::ControllerHeld, "You are observing this session, so nothing was sent", hint));
        } else if !pane.composer.is_command()
            && pane.banner(&self.link).is_some_and(|banner| banner.action == Action::Compact)
        {
            self.compact_and_submit();
        } else {
            self.submit(steer);
        }
    }

    /// With the context full, the draft alone would only fail in its turn.
    fn compact_and_submit(&mut self) {
        let id = self.layout.focused();
        let compact = Compact { session: id.to_string(), task_version: None, facts: None, then_continue: false };
        // A refusal must not hold the draft back: its attempt then says what is wrong.
        self.cx.after(self.cx.client.command(compact), move |app, _| {
            if app.layout.focused() == id && !app.pane().composer.shown().trim().is_empty() {
                app.submit(false);
            }
        });
    }

    /// Sends the draft. In an interrupted session, that is the explicit continuation.
    pub fn submit(&mut self, steer: bool) {
        let pane = self.pane_mut();
        let blocked = pane.stored().filter(|session| session.state == SessionState::Blocked && pane.sending.is_empty());
        let interrupted = blocked
            .and_then(|session| session.latest.as_ref())
            .filter(|latest| latest.state == AttemptState::Interrupted);
        let submit = Submit {
            continues: interrupted.map(|latest| latest.id.to_string()),
            steer,
            command: pane.composer.is_command(),
            ..Submit::default()
        };
        let instruction = pane.composer.take();
        self.deliver(submit, instruction);
    }

    /// Goes on from the latest attempt, with no new words.
    pub(super) fn carry_on(&mut self) {
        let continues = self.session().and_then(|session| Some(session.latest.as_ref()?.id.to_string()));
        self.deliver(Submit { continues, ..Submit::default() }, Instruction::default());
    }

    pub(super) fn deliver(&mut self, submit: Submit, instruction: Instruction) {
        let id = self.layout.focused();
        self.settle_access(id);
        let pane = self.pane_mut();
        let envelope = Envelope::new(Submit {
            session: id.to_string(),
            create: pane.create.clone(),
            text: instruction.text.clone(),
            uploads: instruction.uploads.clone(),
            verbatim: instruction.verbatim.clone(),
            ..submit
        });
        let request = envelope.request_id;
        pane.sending.push(Sending { request, summary: text::fit(&instruction.text, 200), since: Instant::now() });
        pane.warmed = None;
        pane.stays_in_folder |= pane.shares_with.take().is_some();
        pane.view.bottom();
        self.cx.after(self.cx.client.send(id, envelope), move |app, accepted| {
            app.panes.entry(id).and_modify(|pane| pane.sending.retain(|sending| sending.request != request));
            let Err(error) = accepted else { return };
            if error.code != Code::Disconnected {
                app.give_back(id, instruction);
            }
            app.fail(&error);
        });
    }

    pub(super) fn stop(&mut self) {
        let id = self.layout.focused();
        // Named, so that a retry from the outbox cannot stop a later turn.
        let attempt = self.pane().transcript.running().map(|attempt| attempt.to_string());
        self.cx.after(
            self.cx.client.send(id, Envelope::new(Cancel { session: id.to_string(), attempt })),
            |app, cancelled| match cancelled {
                Err(error) if error.code != Code::InvalidState => app.fail(&error),
                _ => {}
            },
        );
    }

    pub(super) fn review_unsent(&mut self) {
        let Some(unsent) = self.pane().unsent.first() else {
            return;
        };
        let body = format!(
            "This was written {} ago and never reached the service:\n\n{}",
            mark::age(unsent.saved_at()),
            text::fit(&unsent.text(), 600)
        );
        let id = self.layout.focused();
        let with = move |act: fn(&mut App, Unsent)| {
            move |cx: &mut Cx| {
                cx.later(move |app| {
                    if let Some(pane) = app.panes.get_mut(&id).filter(|pane| !pane.unsent.is_empty()) {
                        let unsent = pane.unsent.remove(0);
                        act(app, unsent);
                    }
                });
            }
        };
        let question = Confirm::new("Unsent instruction", body)
            .choice('s', "send", with(|app, unsent| app.cx.task(app.cx.client.resend(unsent), |_, ()| {})))
            .choice(
                'e',
                "edit",
                with(|app, unsent| {
                    app.edit_draft(|composer| {
                        composer.restore(Instruction { text: unsent.text(), ..Instruction::default() })
                    });
                    unsent.discard();
                }),
            )
            .choice('d', "drop", with(|_, unsent| unsent.discard()));
        self.cx.push(question);
    }
}
