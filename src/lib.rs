//! The service core and client of Salaam. Nothing here touches a terminal.

pub mod protocol;
mod workspace;
