//! Requests, replies, events and errors: the only types that both sides of a socket share.

mod attachment;
pub mod bridge;
mod child;
mod config;
mod env;
mod error;
mod event;
mod id;
mod instructions;
mod mcp;
mod operation;
mod paths;
mod plan;
mod plan_spec;
mod provider;
mod route;
pub mod rpc;
mod schedule;
mod search;
mod service;
mod session;
mod task;
mod usage;
mod workspace;

pub use attachment::*;
pub use child::*;
pub use config::*;
pub use env::*;
pub use error::*;
pub use event::*;
pub use id::*;
pub use instructions::*;
pub use mcp::*;
pub use operation::*;
pub use paths::*;
pub use plan::*;
pub use plan_spec::*;
pub use provider::*;
pub use route::*;
pub use rpc::{Command, Envelope, Method};
pub use schedule::*;
pub use search::*;
pub use service::*;
pub use session::*;
pub use task::*;
pub use usage::*;
pub use workspace::*;

/// Declares an enum whose variants have one snake_case spelling in JSON, SQL and text.
macro_rules! states {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        $(#[$meta])*
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name { $($(#[$doc])* $variant),* }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, slot: rusqlite::types::Assign) -> rusqlite::Result<()> {
                rusqlite::ToSql::to_sql(<&str>::from(self), slot)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
pub(crate) use states;
