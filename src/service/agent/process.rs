//! An external agent's process tree, which ends with the service like any command's.

use std::time::Duration;

use crate::protocol::{Config, Env, Result, Session, StateDir, Worker};
use crate::tools::command::{Daemon, End, tail};
use crate::worker::agent::{Conversation, Link};

/// How long an agent that has closed its output gets to exit by itself, so that its status can be told.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);
const LAST_WORDS: usize = 600;

/// Dropping it ends the process tree.
pub struct Agent {
    pub worker: Worker,
    pub folder: std::path::PathBuf,
    pub link: Link,
    /// `None` until its first attempt.
    pub conversation: Option<Conversation>,
    process: Daemon,
}

impl Agent {
    /// It gets the session's whole environment, keys included: it makes its own model requests.
    pub async fn start(session: &Session, name: &str, env: &Env, state: &StateDir, epoch: u64) -> Result<Self> {
        let (name, config) = crate::provider::agent::find(name, &Config::load(env)?, env)?;
        let mut env = env.clone();
        env.0.extend(config.env);
        let (process, stream) = Daemon::start(&config.command, session.cwd.clone(), env, state.clone()).await?;
        let (worker, link) = (Worker { pid: process.pid, epoch }, Link::new(name, stream));
        Ok(Self { worker, folder: session.cwd.clone(), link, conversation: None, process })
    }

    /// Returns whether every process is known to be gone.
    pub async fn kill(self) -> bool {
        drop(self.link);
        self.process.end(Duration::ZERO).await.is_some_and(|finished| finished.end != End::Lost)
    }

    /// For an agent that has hung up: how it ended, and the last that it wrote to standard error.
    pub async fn autopsy(self) -> String {
        let Some(finished) = self.process.end(EXIT_PATIENCE).await else {
            return End::Lost.summary();
        };
        match tail(finished.output.text().trim(), LAST_WORDS) {
            "" => finished.end.summary(),
            words => format!("{}: {words}", finished.end.summary()),
        }
    }
}
