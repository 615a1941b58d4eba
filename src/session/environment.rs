//! Each session's environment: stored without its secrets, which stay in memory.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::journal::{Json, Tx};
use crate::protocol::{Env, Result, SessionId};

#[derive(Default)]
pub struct Environments {
    secrets: Mutex<HashMap<SessionId, Env>>,
}

impl Environments {
    pub fn lend(&self, tx: &Tx, session: SessionId, env: &Env) -> Result<()> {
        let (secret, public) = env.split();
        let sql = "INSERT INTO environments (session_id, variables) VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET variables = ?2 WHERE variables != ?2";
        tx.run(sql, (session, Json(public)))?;
        self.secrets.lock().insert(session, secret);
        Ok(())
    }

    /// False after a restart, until a client lends its environment again.
    pub fn is_whole(&self, session: SessionId) -> bool {
        self.secrets.lock().contains_key(&session)
    }

    pub fn get(&self, tx: &Tx, session: SessionId) -> Result<Option<Env>> {
        let stored = tx.optional("SELECT variables FROM environments WHERE session_id = ?", (session,), |row| {
            row.get::<_, Json<Env>>(0)
        })?;
        Ok(stored.map(|Json(mut env)| {
            env.0.extend(self.secrets.lock().get(&session).cloned().unwrap_or_default().0);
            env
        }))
    }

    pub fn forget(&self, session: SessionId) {
        self.secrets.lock().remove(&session);
    }
}
