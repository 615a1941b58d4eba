//! The executable is replaced while work runs. The older release is this one with another version in it.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn install_older(home: &Home) -> (PathBuf, String) {
    let older = VERSION.replace(|c: char| c.is_ascii_digit(), "0");
    let mut bytes = std::fs::read(SALAAM).unwrap();
    for at in memchr::memmem::find_iter(&bytes, VERSION).collect::<Vec<_>>() {
        bytes[at..at + older.len()].copy_from_slice(older.as_bytes());
    }
    (home.executable(home.path().join("salaam"), bytes), older)
}

#[test]
fn an_upgrade_waits_for_running_work_and_then_takes_over_without_a_loss() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("old ").wait(&gate).and_tool("shell", json!({"command": "echo still runs"}))]);
    let home = Home::with_anthropic(&mock);
    let (installed, older) = install_older(&home);
    let old = |args: &[&str]| home.program(&installed, args);
    let create = ["session", "create", "--provider", "anthropic", "--access", "full"];
    let session = Running::start(old(&create)).finish().json()["id"].clone();
    let session = text(&session);
    let mut terminal = Terminal::start(&old(&["attach", "--plain"]), 200, 50);
    terminal.wait_for("in control");
    terminal.send("work\r");
    mock.wait_for(1);

    std::fs::remove_file(&installed).unwrap();
    symlink(SALAAM, &installed).unwrap();
    let newer = home.terminal(&["session", "list"], 200, 50);
    newer.wait_for("is older than this client");
    let other = home.session(&[]);
    assert_eq!(home.turn(&other, "a new worker")["state"], "completed");
    assert_eq!(home.json(&["service", "status"])["version"], older);

    gate.open();
    terminal.wait_for("Mock reply");
    assert!(mock.requests()[1].tool_results()[0].contains("still runs"));
    assert_eq!(home.wait_turn(session)["state"], "completed");
    home.json(&["session", "list"]);
    assert_eq!(home.json(&["service", "status"])["version"], VERSION);
    terminal.wait_for("Connected again");
    terminal.send("more\r");
    assert_eq!(mock.wait_for(3)[2].last_user_text(), "more");
}

#[test]
#[cfg(target_os = "linux")]
fn another_build_of_the_same_version_takes_over_once_no_background_job_runs() {
    let home = Home::new();
    let (installed, _) = install_older(&home);
    let run = |args: &[&str]| Running::start(home.program(&installed, args)).finish();
    let session = run(&["session", "create", "--access", "full"]).json()["id"].clone();
    let job = r#"[tool] shell {"command": "sleep 600", "background": true}"#;
    run(&["session", "submit", text(&session), "--text", job, "--wait"]).json();
    let status = || run(&["service", "status"]).json();
    let first = status()["pid"].clone();

    // To the kernel, a file that was unlinked and put back is as replaced as any.
    let aside = home.path().join("aside");
    std::fs::hard_link(&installed, &aside).unwrap();
    std::fs::remove_file(&installed).unwrap();
    std::fs::rename(&aside, &installed).unwrap();
    assert_eq!(run(&["service", "stop", "--if-idle"]).error()["code"], "invalid_state");
    run(&["session", "list"]).json();
    let warned = run(&["run", "--json", "--provider", "offline", "hello"]).stderr;
    assert_eq!(serde_json::from_str::<Value>(&warned).unwrap()["warning"]["code"], "version_mismatch");
    assert_eq!((&status()["pid"], &status()["busy"]), (&first, &json!(true)));

    run(&["session", "archive", text(&session)]).json();
    wait_until("the job to end", || status()["busy"] == false);
    run(&["session", "list"]).json();
    let second = status()["pid"].clone();
    assert_ne!(second, first);
    run(&["session", "list"]).json();
    assert_eq!(status()["pid"], second);
}
