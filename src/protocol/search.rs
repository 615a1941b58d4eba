//! Finding a session among all of them, and hearing of those that need a person.

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{AttemptState, Cursor, Session, SessionState};

/// Sessions whose name and folder match loosely, best first. Then those in which an instruction or a reply holds
/// all the words, latest first; the last word may be unfinished. `limit` applies to each kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchSessions {
    pub query: String,
    pub limit: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SearchResults {
    pub named: Vec<Session>,
    pub said: Vec<TranscriptHit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TranscriptHit {
    pub session: Session,
    /// The event that holds the words.
    pub cursor: Cursor,
    pub excerpt: String,
}

/// Says that this connection tells a person the news of every session, so that the `notify` command need not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attend {}

calls! { Method:
    SearchSessions = "sessions.search" -> SearchResults;
    Attend = "sessions.attend" -> ();
}

/// Something that a person who is not looking should be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum News {
    Approval,
    Blocked,
    Finished,
    Failed,
}

impl News {
    /// What there is to tell of a session that has just reached its state.
    pub fn of(session: &Session) -> Option<Self> {
        let latest = session.latest.as_ref().filter(|_| session.parent.is_none())?;
        match (session.state, latest.state) {
            (SessionState::Waiting, _) => Some(Self::Approval),
            (SessionState::Blocked, _) => Some(Self::Blocked),
            (SessionState::Ready | SessionState::Paused, _) if session.has_expired_approval() => Some(Self::Blocked),
            (SessionState::Ready, AttemptState::Completed) => Some(Self::Finished),
            (SessionState::Ready | SessionState::Paused, AttemptState::Failed) => Some(Self::Failed),
            _ => None,
        }
    }

    /// The name is quoted, so that the sentence never begins like an option or a terminal code.
    pub fn sentence(self, session: &Session) -> String {
        let what = match self {
            Self::Approval => "needs an approval",
            Self::Blocked => "needs you",
            Self::Finished => "has finished",
            Self::Failed => "has failed",
        };
        format!("“{}” {what}", session.name)
    }
}
