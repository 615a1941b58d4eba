//! The `agent_sessions` table: where an external agent keeps a session, and how much of it the agent has seen.

use crate::journal::Tx;
use crate::protocol::{Code, Cursor, Error, Result, Session, SessionId};

#[derive(Clone)]
pub struct AgentSession {
    /// The agent's own name for it.
    pub id: String,
    /// The start of the latest attempt that the agent was sent.
    pub told: Cursor,
    /// The running total that the agent reported last.
    pub cost_usd: f64,
}

pub fn get(tx: &Tx, session: SessionId) -> Result<Option<AgentSession>> {
    let sql = "SELECT id, told, cost_usd FROM agent_sessions WHERE session_id = ?";
    tx.optional(sql, (session,), |row| {
        Ok(AgentSession { id: row.get(0)?, told: Cursor(row.get(1)?), cost_usd: row.get(2)? })
    })
}

pub fn set(tx: &Tx, session: SessionId, agent: &AgentSession) -> Result<()> {
    let sql = "INSERT OR REPLACE INTO agent_sessions (session_id, id, told, cost_usd) VALUES (?, ?, ?, ?)";
    tx.run(sql, (session, &agent.id, agent.told.0, agent.cost_usd)).map(drop)
}

/// What has been spent since the last report. A total that falls has begun again from nothing.
pub fn spend(tx: &Tx, session: SessionId, total_usd: f64) -> Result<f64> {
    let Some(before) = get(tx, session)? else {
        return Ok(total_usd);
    };
    let spent = if total_usd < before.cost_usd { total_usd } else { total_usd - before.cost_usd };
    set(tx, session, &AgentSession { cost_usd: total_usd, ..before })?;
    Ok(spent)
}

/// Refuses what only our own worker can do. `done` completes "cannot be …".
pub fn require_own_worker(session: &Session, done: &str) -> Result<()> {
    let Some(name) = session.route.agent() else {
        return Ok(());
    };
    Err(Error::new(
        Code::InvalidState,
        format!("{name} runs its own tools and model, so this session cannot be {done}"),
        "Start a session without --agent for that.",
    ))
}
