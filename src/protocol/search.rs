//! Searching what was said in every session.

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Cursor, Session};

/// Finds instructions and replies that hold all the words; the last may be unfinished. Latest first, one hit a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchTranscripts {
    pub query: String,
    pub limit: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TranscriptHit {
    pub session: Session,
    /// The event that holds the words.
    pub cursor: Cursor,
    pub excerpt: String,
}

calls! { Method:
    SearchTranscripts = "session.search" -> Vec<TranscriptHit>;
}
