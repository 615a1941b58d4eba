//! What stored and idle sessions cost.

use std::time::Duration;

use crate::measure::{Samples, command, own_memory, report};
use crate::seed;
use crate::support::{Home, pid_of, wait_until};

pub fn run() {
    let home = Home::new();
    let sessions = seed::sessions(&home, 10_000);
    let start = Samples::take(11, |_| {
        home.json(&["service", "stop"]);
        command(&home, &["service", "start"])
    });
    report("service start, 10,000 sessions", start.median(), "ms", Some(20.0));
    let list = Samples::take(11, |_| command(&home, &["session", "list"]));
    report("session list, 10,000 sessions", list.median(), "ms", Some(100.0));

    home.json(&["service", "stop"]);
    let mut rpc = seed::connect(&home);
    let service = pid_of(&home.json(&["service", "status"]));
    let mut after_turns = |sessions: &[_]| {
        for batch in sessions.chunks(250) {
            batch.iter().for_each(|session| drop(seed::turn(&mut rpc, *session, "hello")));
            wait_until("idle workers to leave", || {
                std::thread::sleep(Duration::from_millis(500));
                home.processes().len() == 1
            });
        }
        own_memory(service)
    };
    let one = after_turns(&sessions[..1]);
    report(
        "memory added by 1,000 sessions, idle after a turn each",
        after_turns(&sessions[1..=1000]) - one,
        "MB",
        Some(10.0),
    );
}
