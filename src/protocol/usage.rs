//! The usage ledger: one entry for each admitted model request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{AdmissionId, AttemptId, SessionId, states};

/// Each token is in exactly one field: `input` leaves out what the cache served or stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn total(&self) -> u64 {
        self.prompt() + self.output
    }
}

states! {
    /// How far an entry's cost can be trusted.
    Basis { Known, Estimated, Unknown }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsageEntry {
    pub id: AdmissionId,
    pub session_id: SessionId,
    pub attempt_id: AttemptId,
    pub at: Timestamp,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub basis: Basis,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub requests: u64,
    /// Cached tokens included, once.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub known_cost_usd: f64,
    /// How many entries have no cost, and so are missing from `known_cost_usd`.
    pub unknown: u64,
    pub entries: Vec<UsageEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionUsage {
    pub session: String,
}

calls! { Method:
    SessionUsage = "session.usage" -> Usage;
}
