//! The harness: a home for each test, the executable on pipes or a terminal, and waiting on conditions.

mod coding;
pub mod connector;
mod faults;
mod home;
pub mod mock;
pub mod picture;
mod process;
mod rpc;
pub mod screen;
mod site;
pub mod streams;
mod terminal;
mod wait;

pub use coding::*;
pub use faults::Faults;
pub use home::*;
pub use mock::{Gate, Mock, Reply, Request};
pub use process::*;
pub use rpc::Rpc;
pub use serde_json::{Value, json};
pub use site::*;
pub use streams::stream;
pub use terminal::*;
pub use wait::*;

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not an array: {value}"))
}
