//! Prints one attempt, and leaves out whatever runs ahead of it in the session.

use std::io::{IsTerminal, Write};

use salaam::client::view::{Change, Item, Transcript};
use salaam::client::{Client, Link, Notice, Notices, hold_on};
use salaam::protocol::{
    Attempt, Code, Delta, Error, Event, EventKind, OFFLINE, PlanState, Result, Session, SessionState, Update,
};

use super::asking::Asking;
use super::way_back;
use crate::cli::print::Ticker;
use crate::cli::{Context, plans, report};
use crate::plain::lines::{Lines, describe};
use crate::{launch, text};

pub struct Turn<'a> {
    client: &'a Client,
    cx: &'a Context,
    attempt: Attempt,
    started: bool,
    transcript: Transcript,
    out: Lines,
    to_terminal: bool,
    /// Whether the person needs no word about a session that is offline.
    knows_route: bool,
    ticker: Ticker,
}

impl<'a> Turn<'a> {
    pub fn new(client: &'a Client, attempt: Attempt, names_provider: bool, cx: &'a Context) -> Self {
        client.follow(attempt.session_id, attempt.after);
        Self {
            client,
            cx,
            attempt,
            started: false,
            transcript: Transcript::default(),
            out: Lines::default(),
            to_terminal: std::io::stdout().is_terminal(),
            knows_route: names_provider || cx.json_flag,
            ticker: Ticker::new(),
        }
    }

    pub async fn watch(mut self, notices: Notices) -> Result<()> {
        let leave = launch::asked_to_leave()?;
        let hint = way_back(self.client, self.attempt.session_id);
        let outcome = tokio::select! {
            outcome = self.until_ended(notices) => outcome,
            () = leave => Err(Error::new(Code::Cancelled, "Detached; the work goes on", hint)),
        };
        self.ticker.clear();
        self.out.end_line().and(outcome)
    }

    async fn until_ended(&mut self, mut notices: Notices) -> Result<()> {
        let mut asking = Asking::default();
        let shows_wait = self.to_terminal && !self.cx.json_flag && std::io::stderr().is_terminal();
        let mut is_asking = false;
        loop {
            let notice = tokio::select! {
                notice = notices.recv() => notice,
                () = self.ticker.tick(), if shows_wait && !is_asking && !self.out.mid_line => {
                    self.ticker.show("Working");
                    continue;
                }
                line = asking.line() => {
                    asking.answer(self.client, line).await;
                    continue;
                }
            };
            let Some(notice) = notice else { break };
            match notice {
                Notice::Update(update) => {
                    let session = update.session.clone();
                    if self.take_update(*update)? {
                        break;
                    }
                    if let Some(session) = session {
                        is_asking = session.state == SessionState::Waiting;
                        if is_asking {
                            self.ticker.clear();
                        }
                        asking.refresh(self.client, &session).await?;
                    }
                }
                Notice::Refollowed(_) => self.transcript.refollow(),
                Notice::Link(Link::Stopped) => return Err(launch::service_stopped()),
                Notice::Link(Link::Down(error)) if error.code != Code::Disconnected => {
                    return Err(error);
                }
                Notice::Link(Link::Down(error)) => self.progress(&format!("{error}. Reconnecting."))?,
                Notice::Warning(warning) if self.cx.json_flag => {
                    self.progress(&serde_json::json!({ "warning": warning }).to_string())?;
                }
                Notice::Warning(warning) => {
                    self.ticker.clear();
                    report(&warning, false);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether the attempt has completed. Any other end is an error.
    fn take_update(&mut self, update: Update) -> Result<bool> {
        let hold = (update.session.as_ref()).and_then(|it| hold_on(it, &self.client.invocation()));
        if let Some(session) = &update.session
            && !std::mem::replace(&mut self.knows_route, true)
            && session.route.provider == OFFLINE
        {
            self.progress("Offline, with no model. `salaam auth set PROVIDER` saves a key.")?;
        }
        for event in update.events {
            if self.cx.json_flag {
                self.cx.out.json_line(&event)?;
            }
            match event.kind {
                EventKind::AttemptStarted { attempt, .. } if attempt == self.attempt.id => {
                    self.started = true;
                }
                EventKind::AttemptQueued { attempt, .. } if attempt == self.attempt.id => {
                    self.progress("Queued behind earlier work.")?;
                }
                EventKind::PlanChanged { plan, state, ref text, ref error }
                    if self.attempt.plan == Some(plan) && state != PlanState::Running =>
                {
                    plans::succeeded(state, error.clone())?;
                    return self
                        .progress(&format!(
                            "{text}. `{} plans inspect {}` is the report.",
                            self.client.invocation(),
                            plan.short()
                        ))
                        .map(|()| true);
                }
                // A plan's attempts come and go, and only its own end counts.
                EventKind::AttemptEnded { attempt, state, error }
                    if attempt == self.attempt.id && self.attempt.plan.is_none() =>
                {
                    let blocked_by = hold.map(|hold| hold.hint);
                    return launch::succeeded(state, error).map(|()| true).map_err(|error| match blocked_by {
                        Some(hint) if error.code == Code::Interrupted => Error { hint, ..error },
                        _ => error,
                    });
                }
                _ => {}
            }
            self.print(vec![event], Vec::new())?;
        }
        self.print(Vec::new(), update.deltas)?;
        let caught_up = |session: &Session| session.cursor <= self.transcript.cursor();
        match hold {
            Some(hold) if !self.started && update.session.as_ref().is_some_and(caught_up) => Err(hold),
            _ if update.deleted => Err(Error::new(Code::NotFound, "The session was deleted", "Run it again.")),
            _ => Ok(false),
        }
    }

    fn print(&mut self, events: Vec<Event>, deltas: Vec<Delta>) -> Result<()> {
        let changes = self.transcript.apply(events, deltas);
        if !self.started || self.cx.json_flag {
            return Ok(());
        }
        for change in changes {
            match change {
                Change::Text(_, text) if self.to_terminal => {
                    self.ticker.clear();
                    self.out.stream(&text)?;
                }
                Change::Text(_, text) => self.out.verbatim(&text)?,
                Change::Added(id) | Change::Finished(id) => match self.transcript.get(id) {
                    Some(Item::Text(_)) => self.out.end_line()?,
                    Some(Item::Instruction { .. }) | None => {}
                    Some(item) => describe(item).map_or(Ok(()), |line| self.progress(&line))?,
                },
                _ => {}
            }
        }
        Ok(())
    }

    fn progress(&mut self, line: &str) -> Result<()> {
        self.ticker.clear();
        if self.to_terminal {
            self.out.end_line()?;
        }
        let _ = writeln!(std::io::stderr(), "{}", text::clean(line));
        Ok(())
    }
}
