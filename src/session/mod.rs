//! The rules of a session: what may follow what, as plain functions of a transaction.

pub mod admission;
pub mod agent;
pub mod artifact;
pub mod attempt;
pub mod budget;
pub mod checked;
pub mod child;
pub mod compaction;
pub mod context;
pub mod environment;
pub mod expiry;
pub mod fork;
pub mod lease;
pub mod live;
pub mod prompt;
pub mod queue;
pub mod retry;
mod scope;
pub mod store;
pub mod suggestion;
pub mod task;

pub use scope::Scope;
