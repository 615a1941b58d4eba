//! The short name: becomes the `salaam` that is installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().map(|sal| sal.with_file_name("salaam"));
    let salaam = beside.ok().filter(|path| path.exists());
    let cause = Command::new(salaam.unwrap_or_else(|| "salaam".into())).args(std::env::args_os().skip(1)).exec();
    eprintln!("error: `salaam` could not be run: {cause}");
    eprintln!("Install it beside `sal`, or on the PATH.");
    ExitCode::FAILURE
}
