//! Trying again in every session whose turn failed, as after a provider's outage.

use super::{Client, Pending};
use crate::protocol::{Attempt, AttemptState, Code, Envelope, ListSessions, Result, Session, SessionState, Submit};

impl Client {
    /// Leaves out those that stopped for a decision: more requests, a compaction, or what to do with a plan.
    pub async fn failed_sessions(&self) -> Result<Vec<Session>> {
        let mut sessions = self.call(ListSessions::default()).await?;
        sessions.retain(|session| {
            let failed = session.latest.as_ref().filter(|latest| latest.state == AttemptState::Failed);
            let code = failed.and_then(|latest| Some(latest.error.as_ref()?.code));
            session.plan.is_none()
                && matches!(session.state, SessionState::Ready | SessionState::Paused)
                && code.is_some_and(|code| !matches!(code, Code::BudgetExhausted | Code::ContextFull))
        });
        Ok(sessions)
    }

    /// Goes on from the latest attempt, unless the session has changed since it was listed.
    pub fn retry(&self, session: &Session, takeover: bool) -> Pending<Attempt> {
        let submit = Submit {
            session: session.id.to_string(),
            continues: session.latest.as_ref().map(|latest| latest.id.to_string()),
            ..Submit::default()
        };
        self.enveloped(Envelope { revision: Some(session.revision), takeover, ..Envelope::new(submit) })
    }
}
