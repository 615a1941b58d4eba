//! Runs the user's `notify` command for news that no attached client is there to tell.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::connection::{Feed, Peer};
use super::{Service, log};
use crate::journal::{Hub, Subscription, Tx, events};
use crate::protocol::{Attend, Code, Config, Cursor, Error, News, Result, SessionId};
use crate::session::store;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_RUNNING: usize = 8;

/// Who is there to see a session's news, and how much of the news has been looked at.
pub struct Audience {
    /// Nothing is published on it.
    seats: Hub,
    known: Mutex<Cursor>,
    running: Semaphore,
}

impl Audience {
    pub fn new(known: Cursor) -> Self {
        Self { seats: Hub::default(), known: Mutex::new(known), running: Semaphore::new(MAX_RUNNING) }
    }
}

/// A client that sees the news of one session, or of all.
pub struct Seat {
    service: Arc<Service>,
    _place: Subscription,
}

impl Seat {
    pub fn take(service: &Arc<Service>, session: Option<SessionId>) -> Self {
        Self { service: service.clone(), _place: service.audience.seats.subscribe(session) }
    }
}

impl Drop for Seat {
    /// A client may leave as soon as it has seen a turn end, so news is judged while it still counts as there.
    fn drop(&mut self) {
        look(&self.service);
    }
}

pub async fn attend(peer: Peer, _: Attend) -> Result<()> {
    let seat = Seat::take(&peer.service, None);
    peer.open_feed(Feed::Attending, async move {
        let _seat = seat;
        std::future::pending().await
    });
    Ok(())
}

/// Follows the journal for as long as the service runs.
pub async fn follow(service: Arc<Service>) {
    let changes = service.journal.changes.subscribe(None);
    loop {
        look(&service);
        changes.next().await;
    }
}

fn look(service: &Arc<Service>) {
    if service.stop.borrow().is_some() {
        return;
    }
    let mut known = service.audience.known.lock();
    let sessions;
    (sessions, *known) =
        match service.journal.read(|tx| Ok((events::sessions_with_news(tx, *known)?, events::newest(tx)?))) {
            Ok(news) => news,
            Err(error) => return log("looking for news", &error),
        };
    drop(known);
    for id in sessions.into_iter().filter(|id| !service.audience.seats.reaches(*id)) {
        let service = service.clone();
        tokio::spawn(async move {
            let _permit = service.audience.running.acquire().await;
            if let Err(error) = tell(&service, id).await {
                log("running the notify command", &error);
            }
        });
    }
}

/// `None` if there is nothing to tell, or no command to tell it with.
fn command(service: &Service, tx: &Tx, id: SessionId) -> Result<Option<Command>> {
    let Some((news, session)) = store::optional(tx, id)?.and_then(|session| Some((News::of(&session)?, session)))
    else {
        return Ok(None);
    };
    let env = service.env_of(tx, id)?;
    let config = Config::load(&env)?;
    let Some((program, arguments)) = config.notify.split_first() else {
        return Ok(None);
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .arg(news.sentence(&session))
        .env_clear()
        .envs(&env.0)
        .env("SALAAM_EVENT", <&str>::from(news))
        .env("SALAAM_SESSION", id.to_string())
        .env("SALAAM_NAME", &session.name)
        .env("SALAAM_FOLDER", &session.cwd)
        // Not the session's folder, where a model could have put a program for a relative path to find.
        .current_dir(env.get("HOME").unwrap_or("/"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    Ok(Some(command))
}

async fn tell(service: &Service, id: SessionId) -> Result<()> {
    let Some(mut command) = service.journal.read(|tx| command(service, tx, id))? else {
        return Ok(());
    };
    let problem = match tokio::time::timeout(PATIENCE, command.status()).await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => status.to_string(),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => format!("it was stopped after {} seconds", PATIENCE.as_secs()),
    };
    let message = format!("{}: {problem}", command.as_std().get_program().display());
    Err(Error::new(Code::InvalidConfig, message, "Check `notify` in config.toml."))
}
