//! Tests that drive the real executable. They need only Rust, a C compiler and Git.

#[path = "../support/mod.rs"]
pub mod support;

mod approvals;
mod control;
mod detaching;
mod edits;
mod effects;
mod host;
mod outbox;
mod scripting;
mod starting;
