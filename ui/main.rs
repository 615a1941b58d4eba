//! The one executable: the clients, and the hidden entries that make it a service or a worker.

mod acp;
mod attach;
mod blocks;
mod cli;
mod clipboard;
mod detached;
mod export;
mod invocation;
mod launch;
mod plain;
mod plan;
mod review;
mod text;
mod tui;
mod unified;
mod waiting;

use std::process::ExitCode;

use salaam::client::start::SERVICE_ENTRY;
use salaam::supervisor;

fn main() -> ExitCode {
    let entry = std::env::args_os().nth(1).unwrap_or_default();
    match entry.to_str() {
        Some(SERVICE_ENTRY) => cli::exit_code(detached::run(), false),
        Some(supervisor::ARGUMENT) => supervisor::run(),
        Some("__worker") => cli::exit_code(salaam::worker::run(), false),
        _ => cli::main(),
    }
}
