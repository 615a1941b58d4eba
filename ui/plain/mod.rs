//! `attach --plain`: a session as lines of text, for pipes, dumb terminals and screen readers.

mod input;
pub mod lines;

use std::collections::{HashSet, VecDeque};
use std::io::IsTerminal;

use salaam::client::view::Transcript;
use salaam::client::{Client, Link, Notice, Notices, Role, Unsent, hold_on};
use salaam::protocol::{
    AttemptId, AttemptState, Cancel, Code, Command, Delta, Envelope, Error, Event, EventKind, RenewApproval, Result,
    Resume, Session, SessionState, Submit, Update,
};

use crate::invocation::input::text_lines;
use crate::launch::succeeded;
use crate::waiting::{self, Waiting};
use crate::{launch, review};
use input::Request;
use lines::Lines;

struct Plain {
    client: Client,
    session: Session,
    transcript: Transcript,
    out: Lines,
    /// Whether a person types the input, as against a pipe.
    interactive: bool,
    role: Role,
    linked: bool,
    /// The attempts that were begun here and have not ended.
    awaited: HashSet<AttemptId>,
    unsent: VecDeque<Unsent>,
    waiting: Waiting,
    /// The first thing that went wrong with piped input, which decides the exit status.
    failure: Option<Error>,
}

pub async fn attach(client: Client, notices: Notices, session: Session, observe: bool, takeover: bool) -> Result<()> {
    let mut plain = Plain {
        client: client.clone(),
        session,
        transcript: Transcript::default(),
        out: Lines::default(),
        interactive: std::io::stdin().is_terminal(),
        role: Role::Observer,
        linked: true,
        awaited: HashSet::new(),
        unsent: VecDeque::new(),
        waiting: Waiting::default(),
        failure: None,
    };
    let leave = launch::asked_to_leave()?;
    let attached = async {
        plain.open(observe, takeover).await?;
        plain.converse(notices).await
    };
    let outcome = tokio::select! {
        outcome = attached => outcome,
        () = leave => Ok(()),
    };
    client.close().await;
    outcome?;
    if plain.interactive || plain.session.state != SessionState::Ready {
        let farewell = launch::farewell(&client, &[plain.session]);
        plain.out.say(farewell.trim_end())?;
    }
    plain.failure.map_or(plain.out.end_line(), Err)
}

impl Plain {
    async fn open(&mut self, observe: bool, takeover: bool) -> Result<()> {
        let id = self.session.id;
        let mut standing = "observing";
        if !observe {
            match self.client.control(id, takeover).await {
                Ok(()) => (self.role, standing) = (Role::Controller, "in control"),
                Err(error) if error.code == Code::ControllerHeld && self.interactive => {
                    standing = "observing while another terminal has control; :takeover takes it";
                }
                Err(error) => return Err(error),
            }
            self.session = self.client.session(&id.to_string()).await?;
        }
        let title = format!("{} {}", id.short(), self.session.name);
        let title = title.trim_end();
        (self.out).note(&format!("Session {title}: {standing}. :help lists commands."))?;
        self.transcript.prepend(self.client.history(id, None).await?);
        if self.transcript.older().is_some() {
            self.out.note(":older prints earlier history.")?;
        }
        (self.out).history(self.transcript.iter().map(|(_, item)| item))?;
        for queued in self.transcript.queued() {
            self.out.note(&queued_note(queued.attempt, &queued.text))?;
        }
        self.client.follow(id, self.transcript.cursor());
        self.offer_way_out()
    }

    async fn converse(&mut self, mut notices: Notices) -> Result<()> {
        let (mut lines, mut reading) = (text_lines(), true);
        while reading || self.expects_more()? {
            self.show_approvals().await?;
            tokio::select! {
                biased;
                Some(notice) = notices.recv() => self.take_notice(notice)?,
                line = lines.recv(), if reading => match line.map(|line| input::parse(&line?)) {
                    Some(Ok(Some(Request::Quit))) => break,
                    Some(Ok(Some(request))) => {
                        let outcome = self.obey(request).await;
                        outcome.or_else(|error| self.refused(error))?;
                    }
                    Some(Ok(None)) => {}
                    Some(Err(error)) => self.refused(error)?,
                    None if self.interactive => break,
                    None => {
                        reading = false;
                        self.session = self.client.session(&self.session.id.to_string()).await?;
                    }
                },
            }
        }
        Ok(())
    }

    /// Whether the end of piped input still has replies to wait for.
    fn expects_more(&self) -> Result<bool> {
        let behind = self.transcript.cursor() < self.session.cursor;
        if !self.linked {
            return Ok(true);
        }
        match hold_on(&self.session, &self.client.invocation()) {
            Some(hold) if !behind && !self.awaited.is_empty() => Err(hold),
            _ => Ok(behind || !self.awaited.is_empty() || self.session.state == SessionState::Running),
        }
    }

    fn refused(&mut self, error: Error) -> Result<()> {
        self.out.problem(&error)?;
        self.remember(Err(error));
        Ok(())
    }

    fn remember(&mut self, outcome: Result<()>) {
        if !self.interactive && self.failure.is_none() {
            self.failure = outcome.err();
        }
    }

    async fn obey(&mut self, request: Request) -> Result<()> {
        let session = self.session.id.to_string();
        match request {
            Request::Instruct(text) => self.submit(text, false, None).await,
            Request::Steer(text) => self.submit(text, true, None).await,
            Request::Continue(text) => {
                let latest = self.latest_attempt().await?;
                self.submit(text, false, Some(latest)).await
            }
            Request::Cancel(attempt) => {
                let attempt = Some(match attempt {
                    Some(attempt) => attempt,
                    None => self.latest_attempt().await?,
                });
                let cancelled = self.send(Cancel { session, attempt }).await?;
                self.awaited.remove(&cancelled.attempt.id);
                (cancelled.unresolved_operations.iter())
                    .try_for_each(|operation| (self.out).note(&format!("Operation {operation} may have happened.")))
            }
            Request::Decide(verdict, arguments) => {
                let decided = waiting::send(self.client.clone(), self.waiting.decision(verdict, &arguments)?).await?;
                self.out.note(&format!("Approval {} is {}.", decided.id.short(), decided.state))
            }
            Request::Renew => {
                let attempt = self.send(RenewApproval { session }).await?;
                self.awaited.insert(attempt.id);
                Ok(())
            }
            Request::Resume => self.send(Resume { session }).await.map(drop),
            Request::Takeover => {
                self.client.control(self.session.id, true).await?;
                self.take_role(Role::Controller)
            }
            Request::Older => self.print_older().await,
            Request::Send | Request::Drop => self.settle_unsent(request == Request::Send).await,
            Request::Help => self.out.say(input::HELP),
            Request::Quit => Ok(()),
        }
    }

    async fn show_approvals(&mut self) -> Result<()> {
        for approval in self.waiting.refresh(&self.client, &self.session).await? {
            let named = format!("{} {} {}", approval.id, approval.digest, approval.revision);
            self.out.say(&format!("{}\n:approve {named}\n:deny {named}", review::approval(&approval)))?;
            if self.interactive && self.waiting.shown.len() == 1 {
                self.out.note("While it is the only one, :approve or :deny alone answers it.")?;
            }
        }
        Ok(())
    }

    async fn submit(&mut self, text: String, steer: bool, continues: Option<String>) -> Result<()> {
        let submit = Submit {
            session: self.session.id.to_string(),
            // A piped document may hold any line, and must run none.
            command: self.interactive && crate::attach::is_command(&text),
            uploads: crate::attach::dropped(&text)?,
            text,
            steer,
            continues,
            ..Submit::default()
        };
        let attempt = self.send(submit).await?;
        self.awaited.insert(attempt.id);
        Ok(())
    }

    async fn send<C: Command>(&self, command: C) -> Result<C::Reply> {
        if self.role == Role::Observer {
            return Err(Error::new(
                Code::ControllerHeld,
                "Not sent: this terminal is observing",
                ":takeover takes control.",
            ));
        }
        let envelope = Envelope { revision: Some(self.session.revision), ..Envelope::new(command) };
        self.client.send(self.session.id, envelope).await
    }

    async fn latest_attempt(&self) -> Result<String> {
        let session = self.client.session(&self.session.id.to_string()).await?;
        let none = || Error::new(Code::InvalidState, "Nothing has run yet", "Type an instruction.");
        Ok(session.latest.ok_or_else(none)?.id.to_string())
    }

    async fn print_older(&mut self) -> Result<()> {
        let Some(before) = self.transcript.older() else {
            return self.out.note("There is no earlier history.");
        };
        let known = self.transcript.ids().start;
        let page = self.client.history(self.session.id, Some(before)).await?;
        self.transcript.prepend(page);
        self.out.note("Earlier history:")?;
        let earlier = self.transcript.iter().take_while(|(id, _)| id.0 < known);
        self.out.history(earlier.map(|(_, item)| item))?;
        self.out.note("End of earlier history.")
    }

    async fn settle_unsent(&mut self, send: bool) -> Result<()> {
        match self.unsent.pop_front() {
            Some(unsent) if send => self.client.resend(unsent).await?,
            Some(unsent) => unsent.discard(),
            None => self.out.note("Nothing is waiting in the outbox.")?,
        }
        self.offer_unsent()
    }

    fn offer_unsent(&mut self) -> Result<()> {
        let Some(unsent) = self.unsent.front() else {
            return Ok(());
        };
        let note = format!("Never accepted: {}\n:send sends it; :drop drops it.", unsent.text());
        self.out.note(&note)
    }

    fn take_notice(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Update(update) => self.take_update(*update),
            Notice::Refollowed(_) => {
                self.transcript.refollow();
                Ok(())
            }
            Notice::Link(link) => self.take_link(link),
            Notice::Role(_, role) => self.take_role(role),
            Notice::Unsent(unsent) => {
                self.unsent.push_back(unsent);
                match self.unsent.len() {
                    1 => self.offer_unsent(),
                    _ => Ok(()),
                }
            }
            Notice::Warning(error) => self.out.problem(&error),
            Notice::Sessions(_) | Notice::Other(_) => Ok(()),
        }
    }

    fn take_role(&mut self, role: Role) -> Result<()> {
        match std::mem::replace(&mut self.role, role) {
            before if before == role => Ok(()),
            Role::Observer => self.out.note("This terminal now has control."),
            Role::Controller => self.out.note("Another terminal took control; :takeover takes it back."),
        }
    }

    fn take_link(&mut self, link: Link) -> Result<()> {
        self.linked = link == Link::Up;
        match link {
            Link::Up => self.out.note("Connected again."),
            Link::Down(error) if self.interactive || error.code == Code::Disconnected => {
                self.out.note(&format!("{error}. Reconnecting."))
            }
            Link::Down(error) => Err(error),
            Link::Stopped if self.interactive => {
                self.out.note("The service was stopped. An instruction starts it again.")
            }
            Link::Stopped => Err(launch::service_stopped()),
        }
    }

    fn take_update(&mut self, update: Update) -> Result<()> {
        if update.deleted {
            let hint = "`salaam session list` shows the others.";
            return Err(Error::new(Code::NotFound, "The session was deleted", hint));
        }
        for event in update.events {
            match &event.kind {
                EventKind::AttemptQueued { attempt, text, .. } => {
                    self.out.note(&queued_note(*attempt, text))?;
                }
                EventKind::AttemptEnded { attempt, state, error } if self.awaited.contains(attempt) => {
                    self.awaited.remove(attempt);
                    self.remember(succeeded(*state, error.clone()));
                }
                _ => {}
            }
            self.fold(vec![event], Vec::new())?;
        }
        self.fold(Vec::new(), update.deltas)?;
        match update.session {
            Some(session) if session.cursor >= self.session.cursor => {
                let before = std::mem::replace(&mut self.session, session);
                match before.state == self.session.state {
                    true => Ok(()),
                    false => self.offer_way_out(),
                }
            }
            _ => Ok(()),
        }
    }

    fn fold(&mut self, events: Vec<Event>, deltas: Vec<Delta>) -> Result<()> {
        let changes = self.transcript.apply(events, deltas);
        (changes.iter()).try_for_each(|change| self.out.change(change, &self.transcript))
    }

    fn offer_way_out(&mut self) -> Result<()> {
        let latest = self.session.latest.as_ref().map(|latest| latest.state);
        match (self.session.state, hold_on(&self.session, &self.client.invocation())) {
            (SessionState::Paused, _) => self.out.note("The queue is paused; :resume releases it."),
            (SessionState::Blocked, _)
                if latest == Some(AttemptState::Interrupted) && self.session.unknown_operations == 0 =>
            {
                self.out.note("New work is held; :continue goes on from the interruption.")
            }
            (_, Some(hold)) => self.out.problem(&hold),
            (SessionState::Ready, _) if self.session.has_expired_approval() => {
                self.out.note(":renew asks for the expired approval again.")
            }
            _ => Ok(()),
        }
    }
}

fn queued_note(attempt: AttemptId, text: &str) -> String {
    format!("Queued as {}: {}", attempt.short(), crate::text::fit(text, 60))
}
