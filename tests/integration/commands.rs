//! A command has its own process tree, no terminal, a deadline and capped output.

use std::fs::File;
use std::io::Read;

use rustix::fs::{Mode, OFlags};

use crate::support::*;

const SANDBOXED_AND_NOT: [&str; 2] = ["auto", "full"];
/// Leaves one child in its group and, where there is `setsid`, one outside. Both ignore SIGTERM.
const LINGER: &str = "exec 3>alive; trap '' TERM; (setsid sleep 999 &); sleep 999 & echo begun; echo >&3";

/// A pipe that reaches its end when every process of a command has died, in whatever namespace.
struct Pulse(File);

impl Pulse {
    fn new(home: &Home) -> Self {
        assert!(home.program("mkfifo", &["alive"]).status().unwrap().success());
        Self(
            rustix::fs::open(home.project().join("alive"), OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
                .unwrap()
                .into(),
        )
    }

    fn wait_begun(&mut self) {
        wait_until("the command to begin", || matches!(self.0.read(&mut [0]), Ok(1)));
    }

    fn is_dead(&mut self) -> bool {
        self.0.read_to_end(&mut Vec::new()).is_ok()
    }
}

fn last_operation(home: &Home, session: &str) -> Value {
    items(&home.json(&["operations", "list", "--session", session])).last().unwrap().clone()
}

#[test]
fn a_failing_command_is_a_result_and_not_a_failed_attempt() {
    let home = Home::new();
    let session = home.session(&["--access", "auto"]);
    assert_eq!(home.shell(&session, r"echo out; printf 'err\377' >&2; exit 3"), "out\nerr\u{fffd}\n[exit 3]");
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert_eq!(last_operation(&home, &session)["state"], "succeeded");
    assert_eq!(home.shell(&session, "kill -9 $$"), "[killed by signal 9]");
    assert_has(&home.shell(&session, " "), "empty");
}

#[test]
fn commands_that_want_a_person_end_at_once() {
    let home = Home::new();
    home.git(&["init"]);
    for access in SANDBOXED_AND_NOT {
        let session = home.session(&["--access", access]);
        assert_eq!(home.shell(&session, "cat"), "[exit 0]");
        assert_has(&home.shell(&session, "read x </dev/tty"), "/dev/tty");
        let commit = home.shell(&session, "git -c user.name=a -c user.email=a@example.com commit --allow-empty");
        assert_has(&commit, if access == "full" { "empty commit message" } else { r#"write_paths: [".git"]"# });
    }
}

#[test]
fn a_command_is_over_when_its_shell_exits() {
    for access in SANDBOXED_AND_NOT {
        let home = Home::new();
        let mut pulse = Pulse::new(&home);
        assert_has(&home.shell(&home.session(&["--access", access]), LINGER), "begun\n[exit 0]");
        assert!(pulse.is_dead(), "{access}");
    }
}

#[test]
fn cancelling_kills_the_tree_and_keeps_its_output() {
    for access in SANDBOXED_AND_NOT {
        let home = Home::new();
        let mut pulse = Pulse::new(&home);
        let session = home.session(&["--access", access]);
        home.start_tool(&session, "shell", json!({"command": format!("{LINGER}; wait")}));
        pulse.wait_begun();
        home.json(&["session", "cancel", &session]);
        home.wait_state(&session, "ready");
        wait_until("the result", || home.events(&session).iter().any(|event| event["type"] == "tool_result"));
        assert_has(text(&home.tool_result(&session)["text"]), "begun\n[stopped");
        assert!(pulse.is_dead(), "{access}");
        assert_eq!(last_operation(&home, &session)["state"], "failed_definite");
    }
}

#[test]
fn commands_and_jobs_die_with_a_killed_service() {
    for (access, background) in [("auto", false), ("auto", true), ("full", false), ("full", true)] {
        let home = Home::new();
        let mut pulse = Pulse::new(&home);
        let session = home.session(&["--access", access]);
        home.start_tool(&session, "shell", json!({"command": format!("{LINGER}; wait"), "background": background}));
        pulse.wait_begun();
        assert!(!pulse.is_dead());
        home.kill_service();
        wait_until("every process to die", || pulse.is_dead());
        if !background {
            assert_eq!(last_operation(&home, &session)["state"], "outcome_unknown");
        }
    }
}

#[test]
fn endless_output_is_capped_and_ends_at_the_deadline() {
    let home = Home::new();
    let session = home.session(&["--access", "auto"]);
    let output = home.tool(&session, "shell", json!({"command": "echo first; yes", "timeout_seconds": 3}));
    let shown = text(&output["text"]);
    assert!(shown.starts_with("first\ny\n") && shown.contains("[timed out") && shown.len() < 40_000);
    assert_eq!(last_operation(&home, &session)["state"], "failed_definite");
    let mut folders = vec![home.state().join("artifacts")];
    let mut sizes = Vec::new();
    while let Some(path) = folders.pop() {
        match path.read_dir() {
            Ok(entries) => folders.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => sizes.push(path.metadata().unwrap().len()),
        }
    }
    assert!(output["artifact"].is_string() && (40_000..5 << 20).contains(&sizes.iter().sum::<u64>()), "{sizes:?}");
}

#[test]
fn output_shows_while_the_command_runs() {
    let home = Home::new();
    let session = home.session(&["--access", "auto"]);
    home.start_tool(&session, "shell", json!({"command": "echo step $((40 + 2)); sleep 999"}));
    home.terminal(&["attach", &session], 100, 24).wait_for("step 42");
    assert_eq!(home.inspect(&session)["state"], "running");
}

#[test]
fn a_job_outlives_its_turn_until_it_is_stopped() {
    let home = Home::new();
    let mut pulse = Pulse::new(&home);
    let session = home.session(&["--access", "auto"]);
    let job = |session: &str, arguments| text(&home.tool(session, "job", arguments)["text"]).to_owned();
    home.tool(&session, "shell", json!({"command": format!("{LINGER}; wait"), "background": true}));
    pulse.wait_begun();

    wait_until("the job's output", || job(&session, json!({"id": 1})).starts_with("begun\n"));
    assert!(job(&session, json!({"id": "1"})).starts_with("[job 1 is running"));
    assert_has(&job(&home.session(&["--access", "auto"]), json!({"id": 1, "stop": true})), "no job 1");
    assert!(!pulse.is_dead());
    assert_has(&job(&session, json!({"id": 1, "stop": true})), "[stopped");
    assert!(pulse.is_dead());

    home.tool(&session, "shell", json!({"command": "echo done; exit 4", "background": true}));
    assert_eq!(job(&session, json!({"id": 2, "wait_seconds": 50})), "done\n[exit 4]");
}

#[test]
fn archiving_a_session_stops_its_jobs() {
    let home = Home::new();
    let mut pulse = Pulse::new(&home);
    let session = home.session(&["--access", "auto"]);
    home.tool(&session, "shell", json!({"command": format!("{LINGER}; wait"), "background": true}));
    pulse.wait_begun();
    home.json(&["session", "archive", &session]);
    wait_until("the job to die", || pulse.is_dead());
}

#[test]
fn a_command_has_its_sessions_environment_and_not_the_services() {
    let mut home = Home::new().with_env("FOO", "a");
    home.json(&["service", "start"]);
    home.set_env("FOO", "b");
    for access in SANDBOXED_AND_NOT {
        let expected = format!("b {}\n[exit 0]", home.project().display());
        assert_eq!(home.shell(&home.session(&["--access", access]), "echo $FOO $PWD"), expected);
    }
}

#[test]
fn a_job_that_ends_with_the_service_leaves_one_notice() {
    let home = Home::new();
    let session = home.session(&["--access", "full"]);
    let start = |command| home.tool(&session, "shell", json!({"command": command, "background": true}));
    let notices = || home.events_of(&session, "notice");
    start("true");
    wait_until("the short job's notice", || notices().len() == 1);
    start("sleep 601");
    home.kill_service();
    home.json(&["service", "start"]);
    start("sleep 602");
    home.json(&["service", "stop"]);
    home.json(&["service", "start"]);
    let notices = notices();
    assert_eq!(notices.len(), 3, "{notices:?}");
    assert_eq!(notices[1]["text"], "Job 2 ended (with the service): sleep 601");
    assert_eq!(notices[2]["text"], "Job 1 ended (with the service): sleep 602");
}
