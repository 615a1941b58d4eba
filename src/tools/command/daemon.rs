//! A program that the service talks to for as long as it needs it: an MCP server, or an external agent.

use std::path::PathBuf;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::{Command, Finished, socket_pair};
use crate::protocol::{Env, Error, Result, StateDir};

const NO_DEADLINE: Duration = Duration::from_hours(10 * 365 * 24);

/// Dropping it ends the process tree.
pub struct Daemon {
    /// Of the supervisor, under which the whole tree runs.
    pub pid: u32,
    finished: JoinHandle<Finished>,
    stop: oneshot::Sender<()>,
}

impl Daemon {
    /// The socket is its standard input and output, so only its errors count as output.
    pub async fn start(words: &[String], folder: PathBuf, env: Env, state: StateDir) -> Result<(Self, UnixStream)> {
        let words = shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)?;
        let command =
            Command { text: format!("exec {words}"), folder, env, state, timeout: NO_DEADLINE, sandbox: None };
        let (ours, theirs) = socket_pair()?;
        let running = command.spawn(Some(theirs)).await?;
        let (pid, (stop, stopped)) = (running.supervisor.id().unwrap_or_default(), oneshot::channel());
        let finished = tokio::spawn(running.finish(|_| {}, async { stopped.await.unwrap_or(()) }));
        Ok((Self { pid, finished, stop }, ours))
    }

    /// Gives it this long to exit by itself, and then kills it.
    pub async fn end(mut self, patience: Duration) -> Option<Finished> {
        if let Ok(finished) = tokio::time::timeout(patience, &mut self.finished).await {
            return finished.ok();
        }
        drop(self.stop);
        self.finished.await.ok()
    }
}
