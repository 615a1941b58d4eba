//! Hosts an external agent in a session's worker slot. Its bridge is the Agent Client Protocol.

mod outcome;
mod process;
mod prompt;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use self::process::Agent;
use super::Service;
use super::supervisor::Order;
use super::worker::Bridge;
use crate::protocol::{Access, AttemptId, Code, Error, Result, Route, SessionId, SessionState};
use crate::session::{attempt, store};

/// How long an agent with nothing to do stays. Agents are slow to start, and their background commands end with them.
const IDLE: Duration = Duration::from_secs(15 * 60);

/// Lasts as long as the agent's process.
pub async fn supervise(service: Arc<Service>, id: SessionId, mut orders: mpsc::Receiver<Order>) -> Result<()> {
    let changes = service.journal.changes.subscribe(Some(id));
    let (session, env) = service.journal.read(|tx| Ok((store::get(tx, id)?, service.env_of(tx, id)?)))?;
    let name = session.route.agent().unwrap_or_default();
    let mut agent = match Agent::start(&session, name, &env, &service.state, service.workers.epoch()).await {
        Ok(agent) => agent,
        Err(error) => {
            if let Some(open) = service.journal.read(|tx| attempt::open(tx, id))? {
                super::turn::end(&service, id, open, Vec::new(), Some(error)).await;
            }
            return Ok(());
        }
    };
    service.workers.seat(id, agent.worker);
    service.journal.changes.publish(id);
    let mut leaves = Instant::now() + IDLE;
    loop {
        changes.take();
        let (session, open) = service.journal.read(|tx| Ok((store::optional(tx, id)?, attempt::open(tx, id)?)))?;
        if !session.is_some_and(|session| session.cwd == agent.folder && session.state != SessionState::Archived) {
            return Ok(());
        }
        if let Some(open) = open {
            // It may have been warmed before a client lent the session its keys.
            if agent.conversation.is_none() && service.journal.read(|tx| service.env_of(tx, id))? != env {
                return Ok(());
            }
            match run(&service, id, open, agent).await? {
                Some(kept) => agent = kept,
                None => return Ok(()),
            }
        } else {
            // One that could not pick its conversation up again stays for as long as the service.
            let may_leave = agent.conversation.as_ref().is_none_or(|it| it.can_reopen());
            tokio::select! {
                biased;
                () = changes.ready() => continue,
                Some(_) = orders.recv() => {}
                () = sleep_until(leaves), if may_leave => return Ok(()),
                heard = agent.link.next_answer() => if heard.is_err() {
                    return Ok(());
                },
            }
        }
        leaves = Instant::now() + IDLE;
    }
}

/// A `!command` is the user's own, so our worker runs it, and the agent hears of it with its next prompt.
async fn run(service: &Arc<Service>, session: SessionId, open: AttemptId, agent: Agent) -> Result<Option<Agent>> {
    if service.journal.read(|tx| attempt::command(tx, open))?.is_none() {
        return turn::drive(service, session, open, agent).await;
    }
    let bridge = Bridge::spawn(&service.env, service.workers.epoch())?;
    super::turn::drive(service, session, open, bridge).await;
    Ok(Some(agent))
}

pub fn check_access(route: &Route, access: Access) -> Result<()> {
    match route.agent() {
        Some(name) if access == Access::Read => Err(Error::new(
            Code::Denied,
            format!("{name} runs its own tools, so Salaam cannot keep it to reading"),
            "Use --access ask, or a session without --agent.",
        )),
        _ => Ok(()),
    }
}
