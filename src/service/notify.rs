//! Runs the user's `notify` command for news that no attached client is there to tell.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::Semaphore;

use super::connection::{Feed, Peer};
use super::{Service, log};
use crate::journal::{Tx, events};
use crate::protocol::{Attend, Code, Config, Cursor, Error, News, Result, SessionId};
use crate::session::store;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_RUNNING: usize = 8;

pub async fn attend(peer: Peer, _: Attend) -> Result<()> {
    let seat = peer.service.audience.subscribe(None);
    peer.open_feed(Feed::Attending, async move {
        let _seat = seat;
        std::future::pending().await
    });
    Ok(())
}

/// Follows the journal from `after` for as long as the service runs.
pub async fn follow(service: Arc<Service>, mut after: Cursor) {
    let changes = service.journal.changes.subscribe(None);
    let running = Arc::new(Semaphore::new(MAX_RUNNING));
    while service.stop.borrow().is_none() {
        let turned = service.journal.read(|tx| Ok((events::sessions_with_news(tx, after)?, events::newest(tx)?)));
        let sessions = match turned {
            Ok((sessions, newest)) => {
                after = newest;
                sessions
            }
            Err(error) => return log("looking for news", &error),
        };
        for id in sessions.into_iter().filter(|id| !service.audience.reaches(*id)) {
            let (service, running) = (service.clone(), running.clone());
            tokio::spawn(async move {
                let _permit = running.acquire().await;
                if let Err(error) = tell(&service, id).await {
                    log("running the notify command", &error);
                }
            });
        }
        changes.next().await;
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
