//! The service: it owns all state and all authority, and there is one for each state folder.

mod agent;
mod checkpoint;
mod clock;
mod command;
mod connection;
mod follow;
mod handlers;
mod lifecycle;
mod log;
mod notify;
mod recovery;
mod storage;
mod supervisor;
mod turn;
mod worker;

use std::sync::Arc;
use std::time::Instant;

pub use lifecycle::{Embedded, run, start_embedded};
use log::log;
use tokio::sync::watch;

pub use crate::journal::upkeep::verify as verify_journal;

use crate::journal::{Journal, Tx};
use crate::protocol::{AttemptId, Config, Env, Result, ServiceOptions, Session, SessionId, StateDir};
use crate::provider;
use crate::session::environment::Environments;
use crate::session::lease::Leases;
use crate::session::live::Live;
use crate::session::{Scope, attempt, child, store};

struct Service {
    state: StateDir,
    options: Arc<ServiceOptions>,
    /// What the service was started with: the environment of clients on other machines, and a last source of keys.
    env: Arc<Env>,
    journal: Journal,
    live: Live,
    leases: Leases,
    audience: notify::Audience,
    storage: storage::Storage,
    environments: Environments,
    workers: supervisor::Workers,
    clock: clock::Clock,
    workspaces: crate::workspace::Workspaces,
    stop: watch::Sender<Option<lifecycle::Stop>>,
}

impl Service {
    /// Adds what only a running service knows.
    fn describe(&self, mut session: Session) -> Session {
        session.worker = self.workers.of(session.id);
        session.controller = self.leases.controller(session.id, Instant::now());
        session
    }

    fn inspect(&self, tx: &Tx, id: SessionId) -> Result<Session> {
        Ok(Session { attempts: Some(attempt::list(tx, id)?), ..self.describe(store::get(tx, id)?) })
    }

    fn env_of(&self, tx: &Tx, session: SessionId) -> Result<Arc<Env>> {
        Ok(self.environments.get(tx, session)?.map_or_else(|| self.env.clone(), Arc::new))
    }

    fn scope(&self, session: SessionId, attempt: AttemptId, epoch: u64) -> Result<Scope> {
        let (env, child, session) = self.journal.read(|tx| {
            let session = store::get(tx, session)?;
            Ok((self.env_of(tx, session.parent.unwrap_or(session.id))?, child::optional(tx, session.id)?, session))
        })?;
        Ok(Scope {
            journal: self.journal.clone(),
            live: self.live.clone(),
            workspaces: self.workspaces.clone(),
            state: self.state.clone(),
            options: self.options.clone(),
            session,
            child,
            attempt,
            epoch,
            config: Arc::new(Config::load(&env)?),
            env,
        })
    }

    /// Waits until a stopped attempt's history is closed.
    async fn settled(&self, session: SessionId, id: AttemptId) -> Result<()> {
        self.journal.wait(session, |tx| Ok((attempt::open(tx, session)? != Some(id)).then_some(()))).await
    }

    /// Whether stopping now would interrupt something.
    fn is_busy(&self, tx: &Tx) -> Result<bool> {
        Ok(!attempt::all_open(tx)?.is_empty() || crate::plan::schedule::any_starting(tx)?)
    }
}

fn context_window(route: &crate::protocol::Route, config: &Config) -> Option<u64> {
    provider::limits(route).context.or(config.context_window)
}
