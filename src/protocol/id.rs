//! Identifiers: a UUID newtype for each kind of object, and content digests.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident),* $(,)?) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub uuid::Uuid);

        impl $name {
            pub fn random() -> Self {
                Self(uuid::Uuid::new_v4())
            }

            /// The first eight characters, which every command accepts while they are unique.
            pub fn short(&self) -> String {
                format!("{:08x}", self.0.as_fields().0)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl std::str::FromStr for $name {
            type Err = uuid::Error;
            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, slot: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::ToSql::to_sql(&self.to_string(), slot)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    )*};
}
pub(crate) use ids;

ids! {
    SessionId,
    AttemptId,
    /// Names one command for ever: the same ID always gets the same answer.
    RequestId,
    /// One client process. Its leases outlive its connection.
    ClientId,
    /// One admitted model request, and the reply to it.
    AdmissionId,
}

/// A position in the journal's events. Cursors only grow, across all sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cursor(pub i64);

/// A SHA-256 in lower-case hex. Artifacts are named by theirs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// Digests a value's JSON with sorted keys, so that field order is not content.
    pub fn of_json(value: &impl Serialize) -> super::Result<Self> {
        let mut json = serde_json::to_value(value)?;
        json.sort_all_objects();
        Ok(Self::of(&serde_json::to_vec(&json)?))
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
