//! The `main` of a service that a client has spawned. The client reads an error from stdout.

use std::os::fd::RawFd;
use std::path::PathBuf;

use salaam::protocol::{Code, Env, Result, StateDir};

use crate::invocation::print::Printer;

pub fn run() -> Result<()> {
    let _ = rustix::process::setsid();
    close_inherited_files();
    match serve_from_arguments() {
        Err(error) if error.code != Code::AlreadyRunning => {
            let _ = Printer { json: true }.json_line(&error);
            Err(error)
        }
        _ => Ok(()),
    }
}

fn serve_from_arguments() -> Result<()> {
    let mut arguments = std::env::args_os().skip(2);
    let state = StateDir::locate(arguments.next().map(PathBuf::from), &Env::current())?;
    let options = arguments.next().unwrap_or_default();
    salaam::service::run(state, serde_json::from_slice(options.as_encoded_bytes())?)
}

/// A pipe or lock that the first client's shell had open must not stay open for the service's life.
fn close_inherited_files() {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for file in open.into_iter().filter(|&file| file > libc::STDERR_FILENO) {
        // SAFETY: this runs first in a new process, so no value owns a descriptor past the standard three.
        unsafe { libc::close(file) };
    }
}
