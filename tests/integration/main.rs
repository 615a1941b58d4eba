//! Tests that drive the real executable. They need only Rust, a C compiler and Git.

#[path = "../support/mod.rs"]
pub mod support;

mod acp;
mod approvals;
mod changes;
mod children;
mod compaction;
mod control;
#[cfg(target_os = "linux")]
mod crashes;
mod detaching;
mod edits;
mod effects;
mod export;
mod facts;
mod forks;
mod host;
mod outbox;
mod scripting;
mod starting;
