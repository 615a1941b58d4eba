//! The service core and client of Salaam. Nothing here touches a terminal.

pub mod attachment;
mod journal;
pub mod protocol;
mod session;
mod workspace;
