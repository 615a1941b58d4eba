//! One service for each state folder: starting it, stopping it, and meeting another version.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::support::*;

/// Plays another release's service: it shakes hands, and stops when asked unless it is busy.
fn other_release(home: &Home, version: &'static str, protocol: u32, busy: bool) {
    std::fs::create_dir_all(home.state()).unwrap();
    let lock = File::create(home.state().join("service.lock")).unwrap();
    lock.lock().unwrap();
    let listener = UnixListener::bind(home.state().join("service.sock")).unwrap();
    std::thread::spawn(move || {
        'serving: for stream in listener.incoming().flatten() {
            for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                let call: Value = serde_json::from_str(&line).unwrap();
                let mut answer = json!({"jsonrpc": "2.0", "id": call["id"]});
                let stops = call["method"] == "service.stop" && !(busy && call["params"]["if_idle"] == true);
                if call["method"] == "hello" {
                    answer["result"] = json!({"version": version, "protocol": protocol, "pid": 1});
                } else if !stops {
                    let data = json!({"code": "invalid_state", "message": "busy", "hint": ""});
                    answer["error"] = json!({"code": -32000, "message": "busy", "data": data});
                }
                writeln!(&stream, "{answer}").unwrap();
                if stops {
                    break 'serving;
                }
            }
        }
        drop(listener);
        lock.unlock().unwrap();
    });
}

#[test]
fn ten_clients_at_once_in_a_long_home_get_one_service() {
    let mut home = Home::new();
    let long = home.path().join("h".repeat(150));
    home.set_env("HOME", &long);
    let racers: Vec<_> = (0..10).map(|_| home.spawn(&["service", "start"])).collect();

    let pids: HashSet<_> = racers.into_iter().map(|it| pid_of(&it.finish().json())).collect();
    assert_eq!(pids.len(), 1);
    let mode = long.join(".local/state/salaam").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn commands_that_create_nothing_leave_no_state_folder() {
    let home = Home::new();
    assert_eq!(home.error(&["service", "status"])["code"], "service_not_running");
    assert_eq!(home.error(&["service", "stop"])["code"], "service_not_running");
    assert_eq!(home.json(&["session", "list"]), json!([]));
    assert_eq!(home.error(&["session", "inspect", "abc"])["code"], "not_found");
    assert_eq!(home.error(&["run", "--continue", "hi"])["code"], "not_found");
    assert!(!home.state().exists());
}

#[test]
fn automatic_starts_reuse_the_last_flags_and_other_flags_conflict() {
    let home = Home::new();
    let start = ["service", "start", "--provider", "anthropic"];
    let first = home.json(&start);
    assert_eq!(home.json(&start)["pid"], first["pid"]);
    assert_eq!(home.error(&["service", "start", "--provider", "offline"])["code"], "route_conflict");
    home.kill_service();

    assert_eq!(home.json(&["session", "create"])["route"]["provider"], "anthropic");
    home.json(&["service", "stop"]);
    assert_eq!(home.json(&["service", "start"])["route"]["provider"], "offline");
}

#[test]
fn a_start_with_a_bad_route_leaves_no_service_and_saves_nothing() {
    let home = Home::new();
    let error = home.error(&["service", "start", "--provider", "nobody"]);
    assert!(text(&error["message"]).contains("nobody"), "{error}");
    assert_eq!(home.error(&["service", "status"])["code"], "service_not_running");
    assert_eq!(home.json(&["session", "create"])["route"]["provider"], "offline");
}

#[test]
fn a_service_that_cannot_start_says_why() {
    let home = Home::new();
    std::fs::create_dir_all(home.state().join("service.lock")).unwrap();
    let error = home.error(&["session", "create"]);
    assert!(text(&error["message"]).contains("service.lock"), "{error}");
}

#[test]
fn a_foreground_service_is_the_process_itself_and_stops_at_sigterm() {
    let home = Home::new();
    let service = home.spawn(&["service", "start", "--foreground"]);
    let status = wait_for("the service", || Some(home.run(&["service", "status"])).filter(|it| it.code == 0));
    assert_eq!(pid_of(&status.json()), service.pid());
    assert_eq!(home.error(&["service", "start", "--foreground"])["code"], "already_running");

    signal(service.pid(), Signal::TERM);
    assert_eq!(service.finish().code, 0);
}

#[test]
fn the_service_keeps_no_pipe_of_the_shell_that_started_it() {
    let home = Home::new();
    let script = ["-c", r#""$0" service start 3>&1 4>&2"#, SALAAM];
    let health = Running::start(home.program("sh", &script)).finish().json();
    assert!(is_alive(pid_of(&health)));
}

#[test]
fn an_idle_older_service_is_replaced() {
    let home = Home::new();
    other_release(&home, "0.0.1", 1, false);
    assert_eq!(home.json(&["session", "list"]), json!([]));
    assert_eq!(home.json(&["service", "status"])["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_mismatch_names_the_older_side_and_leaves_the_work_alone() {
    for (version, protocol, busy, older) in [("0.0.1", 0, true, "The service"), ("99.0.0", 99, false, "This client")] {
        let home = Home::new();
        other_release(&home, version, protocol, busy);
        let error = home.error(&["attach", "--plain"]);
        assert_eq!(error["code"], "version_mismatch");
        let message = text(&error["message"]);
        assert!(message.starts_with(older) && message.contains(version), "{message}");
        assert_eq!(home.json(&["service", "stop"])["stopped"], true);
    }
}

#[test]
fn a_service_started_with_few_descriptors_still_takes_many_clients() {
    let home = Home::new();
    let script = ["-c", r#"ulimit -Sn 40; exec "$0" service start"#, SALAAM];
    Running::start(home.program("sh", &script)).finish().json();
    let mut clients: Vec<_> = (0..60).map(|_| Rpc::to(&home)).collect();
    assert!(clients[59].call(salaam::protocol::ServiceStatus {}).is_ok());
}
