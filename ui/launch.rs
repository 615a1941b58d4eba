//! What surrounds an attached client: the terminal check, an embedded service, and the last words.

use std::io::IsTerminal;

use salaam::client::{Client, Notices, hold_on, start};
use salaam::protocol::{AttemptState, Code, Env, Error, NewSession, Result, Session, SessionState, StateDir};
use tokio::signal::unix::{SignalKind, signal};

use crate::invocation::Context;
use crate::text;

pub struct Launch {
    pub client: Client,
    pub notices: Notices,
    pub env: Env,
    /// On this machine, whichever the service is on.
    pub state: StateDir,
    /// Whether quitting interrupts the work.
    pub embedded: bool,
    pub open: Open,
}

pub enum Open {
    /// A session that is created by its first instruction.
    New {
        session: NewSession,
        access_given: bool,
        text: Option<String>,
    },
    Existing {
        session: Box<Session>,
        observe: bool,
        takeover: bool,
    },
    /// The first on the left and in focus, the rest one above another on the right. Quitting them asks nothing.
    Demo(Vec<Session>),
}

pub fn require_terminal(cx: &Context) -> Result<()> {
    let lack = if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        "a terminal on standard input and output"
    } else if cx.env.get("TERM") == Some("dumb") {
        "a terminal that can move its cursor, and TERM is dumb"
    } else {
        return Ok(());
    };
    Err(Error::new(
        Code::InvalidInput,
        format!("The full-screen client needs {lack}"),
        "`salaam run TEXT` and `salaam attach --plain` work anywhere.",
    ))
}

/// Runs a client, with the service in this process for as long if it is `embedded`.
pub async fn hosting(embedded: bool, cx: &Context, client: impl Future<Output = Result<()>>) -> Result<()> {
    if !embedded {
        return client.await;
    }
    let options = start::saved_options(&cx.state)?;
    let state = cx.state.clone();
    let starting = tokio::task::spawn_blocking(|| salaam::service::start_embedded(state, options));
    let service = starting.await?.map_err(|error| {
        let hint = "Leave out --embedded to use it, or choose another folder with --state DIR.";
        match error.code {
            Code::AlreadyRunning => Error::new(error.code, error.message, hint),
            _ => error,
        }
    })?;
    let outcome = client.await;
    outcome.and(tokio::task::spawn_blocking(|| service.stop()).await?)
}

/// Resolves at Ctrl+C, a hang-up or a request to terminate. It listens from the moment of the call.
pub fn asked_to_leave() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub fn service_stopped() -> Error {
    Error::new(
        Code::ServiceNotRunning,
        "The service was stopped, which interrupted the work",
        "`salaam attach` starts it again and offers to continue.",
    )
}

/// What goes on in these sessions after detaching, with the commands to return to it or stop it.
pub fn farewell(client: &Client, sessions: &[Session]) -> String {
    let salaam = client.invocation();
    let describe = |session: &Session| {
        let (id, name) = (session.id.short(), text::fit(&session.name, 48));
        let back = format!("  Return  {salaam} attach {id}\n");
        let stop = format!("  Stop    {salaam} session cancel {id}\n");
        match (session.state, hold_on(session, &salaam)) {
            (SessionState::Running, _) => format!("Still working: {name}\n{back}{stop}"),
            (SessionState::Waiting, _) => format!("Waiting for approval: {name}\n{back}{stop}"),
            (_, Some(hold)) => format!("{}: {name}\n{back}", hold.message),
            _ => format!("Detached: {name}\n{back}"),
        }
    };
    sessions.iter().map(describe).collect()
}

/// An attempt's end, as a command's outcome.
pub fn succeeded(state: AttemptState, error: Option<Error>) -> Result<()> {
    let code = match state {
        AttemptState::Completed => return Ok(()),
        AttemptState::Cancelled => Code::Cancelled,
        _ => Code::Interrupted,
    };
    Err(error.unwrap_or_else(|| {
        let hint = "`salaam session inspect SESSION` shows where it stopped.";
        Error::new(code, format!("The attempt was {state}"), hint)
    }))
}
