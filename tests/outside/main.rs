//! Tests against other people's programs, which `.ci/run` installs.

#[path = "../support/mod.rs"]
pub mod support;

mod acp;
mod agents;
mod clipboard;
mod disk;
mod llama;
mod mcp;
mod projects;
mod ssh;
#[cfg(target_os = "linux")]
mod systemd;
mod tmux;
mod vendors;
