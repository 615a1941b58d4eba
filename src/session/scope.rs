//! All that the work of one attempt may reach.

use std::sync::Arc;

use super::attempt;
use super::live::Live;
use crate::journal::Journal;
use crate::protocol::{AttemptId, Config, Env, ServiceOptions, Session, StateDir};

#[derive(Clone)]
pub struct Scope {
    pub journal: Journal,
    pub live: Live,
    pub workspaces: crate::workspace::Workspaces,
    pub state: StateDir,
    pub options: Arc<ServiceOptions>,
    /// As it was when this request was prepared, or this tool call began.
    pub session: Session,
    /// What the session was granted, if it is a child.
    pub child: Option<crate::protocol::Child>,
    pub attempt: AttemptId,
    pub epoch: u64,
    pub env: Arc<Env>,
    pub config: Arc<Config>,
}

impl Scope {
    /// How many model requests the attempt may make.
    pub fn budget(&self) -> u32 {
        self.child
            .as_ref()
            .map_or_else(|| super::admission::budget(self.session.access, &self.config), |child| child.requests)
    }

    pub fn may_call(&self, tool: &str) -> bool {
        self.child.as_ref().is_none_or(|child| child.tools.iter().any(|granted| granted == tool))
    }

    /// Resolves once the attempt's outcome is decided, and its work must wind down.
    pub async fn stopped(&self) {
        let decided =
            self.journal.wait(self.session.id, |tx| Ok(attempt::state(tx, self.attempt)?.is_final().then_some(())));
        // Work whose authority cannot be read has none.
        let _ = decided.await;
    }
}
