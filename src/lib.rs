//! The service core and client of Salaam. Nothing here touches a terminal.

pub mod attachment;
pub mod client;
mod journal;
mod operation;
pub mod protocol;
mod session;
mod tools;
mod workspace;

pub use tools::command::supervisor;
