//! The full-screen client.

pub mod composer;
pub mod input;
mod preset;
mod terminal;
pub mod theme;
