//! An external agent's process tree, which ends with the service like any command's.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::protocol::{Config, Env, Error, Result, Session, StateDir, Worker};
use crate::tools::command::{Command, End, Finished, tail};
use crate::worker::agent::{Conversation, Link};

const NO_DEADLINE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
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
    finished: JoinHandle<Finished>,
    stop: oneshot::Sender<()>,
}

impl Agent {
    /// It gets the session's whole environment, keys included: it makes its own model requests.
    pub async fn start(session: &Session, name: &str, env: &Env, state: &StateDir, epoch: u64) -> Result<Self> {
        let (name, config) = crate::provider::agent::find(name, &Config::load(env)?, env)?;
        let words = shlex::try_join(config.command.iter().map(String::as_str)).map_err(Error::internal)?;
        let mut env = env.clone();
        env.0.extend(config.env);
        let command = Command {
            text: format!("exec {words}"),
            folder: session.cwd.clone(),
            env,
            state: state.clone(),
            timeout: NO_DEADLINE,
            sandbox: None,
        };
        let (running, stream) = command.start_connected().await?;
        let (stop, stopped) = oneshot::channel();
        Ok(Self {
            worker: Worker { pid: running.pid(), epoch },
            folder: session.cwd.clone(),
            link: Link::new(name, stream),
            conversation: None,
            finished: tokio::spawn(running.finish(|_| {}, async { stopped.await.unwrap_or(()) })),
            stop,
        })
    }

    /// Returns whether every process is known to be gone.
    pub async fn kill(self) -> bool {
        drop((self.stop, self.link));
        self.finished.await.is_ok_and(|finished| finished.end != End::Lost)
    }

    /// For an agent that has hung up: how it ended, and the last that it wrote to standard error.
    pub async fn autopsy(mut self) -> String {
        let finished = match tokio::time::timeout(EXIT_PATIENCE, &mut self.finished).await {
            Ok(finished) => finished,
            Err(_) => {
                drop((self.stop, self.link));
                self.finished.await
            }
        };
        let Ok(finished) = finished else {
            return End::Lost.summary();
        };
        match tail(finished.output.text().trim(), LAST_WORDS) {
            "" => finished.end.summary(),
            words => format!("{}: {words}", finished.end.summary()),
        }
    }
}
