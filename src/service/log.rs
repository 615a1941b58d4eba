//! `service.log`: failures that have no caller to return to.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

use crate::protocol::{Error, Result, StateDir};

/// Past this the log becomes `service.log.1`, in place of the one before.
const MAX_BYTES: u64 = 1 << 20;

static DIVERTED: OnceLock<File> = OnceLock::new();

/// Writes to stderr, which is the log of a detached service and the supervisor's of any other.
pub fn log(doing: &str, error: &Error) {
    let line = format!("{} {doing}: {error}\n", jiff::Timestamp::now());
    let _ = match DIVERTED.get() {
        Some(mut file) => file.write_all(line.as_bytes()),
        None => std::io::stderr().write_all(line.as_bytes()),
    };
}

/// For an embedded service, whose stderr is its client's screen.
pub fn divert(state: &StateDir) -> Result<()> {
    let _ = DIVERTED.set(state.open_log()?);
    Ok(())
}

/// Copies and empties rather than renames, because workers have the file open too.
pub fn trim(state: &StateDir) {
    let path = state.log();
    if path.metadata().is_ok_and(|log| log.len() > MAX_BYTES) {
        let _ = std::fs::copy(&path, path.with_added_extension("1"));
        let _ = state.open_log().map(|log| log.set_len(0));
    }
}
