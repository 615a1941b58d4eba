//! The service core and client of Salaam. Nothing here touches a terminal.

pub mod attachment;
pub mod client;
mod diff;
pub mod fault;
mod instructions;
mod journal;
mod operation;
mod plan;
pub mod protocol;
pub mod provider;
pub mod service;
mod session;
mod tools;
pub mod worker;
mod workspace;

pub use tools::command::supervisor;
pub use tools::job::running as running_jobs;
pub use tools::sandbox::available as probe_sandbox;
