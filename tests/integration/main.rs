//! Tests that drive the real executable. They need only Rust, a C compiler and Git.

#[path = "../support/mod.rs"]
pub mod support;

mod acp;
mod agents;
mod approvals;
mod attachments;
mod changes;
mod children;
mod commands;
mod compaction;
mod composing;
mod control;
#[cfg(target_os = "linux")]
mod crashes;
mod demo;
mod detaching;
mod disk;
mod edits;
mod effects;
mod export;
mod facts;
mod forks;
mod helping;
mod host;
mod instructions;
mod keeping;
mod layers;
mod limits;
mod mcp;
mod outbox;
mod plans;
mod protocol;
mod providers;
mod read_tools;
mod reading;
mod sandbox;
mod screen;
mod scripting;
mod starting;
mod stored;
mod upgrading;
mod walkthroughs;
