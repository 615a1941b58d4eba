//! Tests against other people's programs, which `.ci/run` installs.

#[path = "../support/mod.rs"]
pub mod support;

mod llama;
mod ssh;
