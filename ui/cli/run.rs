//! `salaam run`: one turn with no screen. The reply goes to stdout and progress to stderr.

use std::io::{IsTerminal, Write};

use salaam::client::view::{Change, Item, Transcript};
use salaam::client::{Client, Link, Notice, Notices, Start, hold_on};
use salaam::protocol::{
    Access, Attempt, Code, Delta, Error, Event, EventKind, NewPlan, OFFLINE, PlanSpec, PlanState, Result, Session,
    SessionId, SessionState, Submit, Update, Upload,
};

use super::asking::Asking;
use super::flags::{CommandFlags, NewSessionFlags, read_text};
use super::print::Ticker;
use super::{Context, report};
use crate::plain::lines::{Lines, describe};
use crate::{launch, text};

#[derive(clap::Args)]
pub struct Args {
    /// The instruction. Piped input is attached to it, or is the instruction for `-`
    text: String,
    /// Go on in this folder's latest session
    #[arg(long = "continue", short)]
    continues: bool,
    /// Attach an image from this machine; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<std::path::PathBuf>,
    /// Work until this command exits with 0, or the budget ends; may be repeated. Access then defaults to auto
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// With --check, fail if a file that matches is changed, added or deleted; may be repeated
    #[arg(long, value_name = "GLOB", requires = "check")]
    protect: Vec<String>,
    /// Return once the instruction is accepted
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    session: NewSessionFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let mut submit = instruction(args.text)?;
    submit.uploads.extend(crate::attach::images(&args.image)?);
    let mut access = Access::Read;
    if !args.check.is_empty() {
        let spec = PlanSpec { protected: args.protect, ..PlanSpec::checked(submit.text.clone(), args.check) };
        spec.validate()?;
        (submit.plan, access) = (Some(Box::new(NewPlan { spec, check_first: false })), Access::Auto);
    }
    if args.continues {
        cx.require_state()?;
    }
    let (client, notices) = cx.listen(Start::OnDemand).await?;
    let session = if args.continues {
        let folder = args.session.only_folder(&client).await?;
        let session = client.latest_session(Some(folder)).await?;
        take_control(&client, &session, args.flags.takeover).await?;
        if submit.plan.is_some() && session.access == Access::Read {
            let hint = "Leave out --continue, or raise its access with Shift+Tab on screen.";
            report(
                &Error::new(
                    Code::Denied,
                    "That session is read-only, so the model cannot fix a check that fails",
                    hint,
                ),
                false,
            );
        }
        session.id
    } else {
        submit.create = Some(args.session.resolve(&client, access).await?);
        // Repeating a request ID must repeat the content, and the session is part of that.
        (args.flags.request_id).map_or_else(SessionId::random, |request| SessionId(request.0))
    };
    submit.session = session.to_string();
    let names_provider = (submit.create.as_ref()).is_some_and(|new| new.route.provider.is_some());
    let accepted = client.send(session, args.flags.envelope(submit)).await;
    client.release(session);
    let outcome = match accepted {
        Ok(attempt) if args.detach => cx.out.show(&attempt, || way_back(&client, session)),
        Ok(attempt) => {
            let mut turn = Turn::new(&client, attempt, cx);
            turn.knows_route = names_provider || cx.json_flag;
            turn.watch(notices).await
        }
        Err(error) => Err(error),
    };
    client.close().await;
    outcome
}

fn instruction(text: String) -> Result<Submit> {
    let mut submit = Submit::default();
    if text != "-" && !std::io::stdin().is_terminal() {
        explain_silent_input();
        let piped = read_text("-".into())?;
        if !piped.trim().is_empty() {
            submit.uploads.push(Upload::Text { label: "standard input".into(), text: piped });
        }
    }
    submit.text = read_text(text)?;
    Ok(submit)
}

/// A parent that leaves standard input open would otherwise look like a hang.
fn explain_silent_input() {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    const PATIENCE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
    let stdin = std::io::stdin();
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&PATIENCE)) == Ok(0) {
        let note = "Waiting for piped input to end. If there is none, add </dev/null.";
        let _ = writeln!(std::io::stderr(), "{note}");
    }
}

/// Refuses a blocked session before anything is queued behind the block.
async fn take_control(client: &Client, session: &Session, takeover: bool) -> Result<()> {
    match hold_on(session, &client.invocation()) {
        Some(hold) if session.state == SessionState::Blocked => Err(hold),
        _ => client.control(session.id, takeover).await,
    }
}

fn way_back(client: &Client, session: SessionId) -> String {
    let (salaam, id) = (client.invocation(), session.short());
    format!("`{salaam} attach {id}` returns to it; `{salaam} session cancel {id}` stops it.")
}

/// Prints one attempt, and leaves out whatever runs ahead of it in the session.
struct Turn<'a> {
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
    fn new(client: &'a Client, attempt: Attempt, cx: &'a Context) -> Self {
        client.follow(attempt.session_id, attempt.after);
        Self {
            client,
            cx,
            attempt,
            started: false,
            transcript: Transcript::default(),
            out: Lines::default(),
            to_terminal: std::io::stdout().is_terminal(),
            knows_route: false,
            ticker: Ticker::new(),
        }
    }

    async fn watch(mut self, notices: Notices) -> Result<()> {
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
                    super::plans::succeeded(state, error.clone())?;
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
