//! The service core and client of Salaam. Nothing here touches a terminal.

mod journal;
pub mod protocol;
mod session;
mod workspace;
