//! `--host` over a slow link: keys echo here, so the delay must not show in them.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::measure::{key_echo, report};
use crate::support::*;

/// A user whose `ssh` runs the command as `far`, and holds up each line that comes back.
fn reaching(far: &Home, seconds: f64) -> Home {
    let near = Home::new();
    let script = format!(
        "#!/bin/sh\nfor command; do :; done\ncd '{}'\nHOME=$PWD sh -c \"$command\" |\n\
         while IFS= read -r line; do sleep {seconds}; printf '%s\\n' \"$line\"; done\n",
        far.path().display()
    );
    let ssh = near.write("../bin/ssh", script);
    std::fs::set_permissions(ssh, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:/usr/bin:/bin", near.path().display());
    near.with_env("PATH", path)
}

pub fn run() {
    let far = Home::new();
    std::fs::create_dir_all(far.path().join(".local/bin")).unwrap();
    symlink(SALAAM, far.path().join(".local/bin/salaam")).unwrap();
    let echo = |seconds: f64| {
        let near = reaching(&far, seconds);
        let mut terminal = near.terminal(&["--host", "far", "--provider", "offline"], 120, 40);
        terminal.enter("hello");
        terminal.wait_for("Offline reply: hello");
        key_echo(&mut terminal, 100).median()
    };
    let near = echo(0.0);
    report("key echo, median, with no delay", near, "ms", None);
    report("key echo, median, with 200 ms of delay", echo(0.2), "ms", Some(near + 0.5));
}
