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
pub struct Totals {
    pub requests: u64,
    /// Cached tokens included, once.
    pub input_tokens: u64,
    /// The part of `input_tokens` that the provider's cache served.
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The sum of every entry that has a cost.
    pub known_cost_usd: f64,
    /// The part of `known_cost_usd` that comes from the catalog's prices.
    pub estimated_cost_usd: f64,
    /// How many entries have no cost, and so are missing from `known_cost_usd`.
    pub unknown: u64,
}

impl Totals {
    pub fn add(&mut self, tokens: Option<Tokens>, cost_usd: Option<f64>, basis: Basis) {
        let (tokens, cost_usd) = (tokens.unwrap_or_default(), cost_usd.unwrap_or_default());
        self.requests += 1;
        self.input_tokens += tokens.prompt();
        self.cached_tokens += tokens.cache_read;
        self.output_tokens += tokens.output;
        self.known_cost_usd += cost_usd;
        match basis {
            Basis::Known => {}
            Basis::Estimated => self.estimated_cost_usd += cost_usd,
            Basis::Unknown => self.unknown += 1,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    #[serde(flatten)]
    pub totals: Totals,
    pub entries: Vec<UsageEntry>,
}

states! {
    UsageKey { Day, Model, Folder }
}

/// Sums the whole ledger, deleted sessions included. Days are those of the client's time zone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SumUsage {
    pub by: Vec<UsageKey>,
    /// Only today and the days before it, this many in all.
    pub days: Option<std::num::NonZeroU16>,
}

/// It has the keys that were asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsageGroup {
    pub day: Option<jiff::civil::Date>,
    /// As `PROVIDER/MODEL`.
    pub model: Option<String>,
    pub folder: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionUsage {
    pub session: String,
}

calls! { Method:
    SessionUsage = "session.usage" -> Usage;
    SumUsage = "usage.sum" -> Vec<UsageGroup>;
}
