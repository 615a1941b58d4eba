//! Large states, made through the service as a user would make them.

use salaam::protocol::*;

use crate::support::{Home, Rpc};

/// Connects to a home that may have no state folder yet.
pub fn connect(home: &Home) -> Rpc {
    home.json(&["service", "start"]);
    Rpc::to(home)
}

pub fn session(rpc: &mut Rpc, home: &Home, name: &str) -> SessionId {
    let new = NewSession { cwd: home.project(), name: Some(name.into()), ..NewSession::default() };
    rpc.command(CreateSession(new)).unwrap().id
}

/// Stored sessions that have had no instruction.
pub fn sessions(home: &Home, count: usize) -> Vec<SessionId> {
    let mut rpc = connect(home);
    let topics = ["fix flaky retry", "bump the runtime", "release notes", "port the parser", "profile start-up"];
    (0..count).map(|n| session(&mut rpc, home, &format!("{} {n}", topics[n % topics.len()]))).collect()
}

pub fn submit(rpc: &mut Rpc, session: SessionId, text: &str) -> Attempt {
    rpc.command(Submit { session: session.to_string(), text: text.into(), ..Submit::default() }).unwrap()
}

/// Returns once the attempt has completed.
pub fn turn(rpc: &mut Rpc, session: SessionId, text: &str) -> Attempt {
    let mut attempt = submit(rpc, session, text);
    while !attempt.state.is_final() {
        std::thread::sleep(std::time::Duration::from_micros(200));
        attempt = rpc.call(InspectAttempt { attempt: attempt.id.to_string() }).unwrap();
    }
    assert_eq!(attempt.state, AttemptState::Completed, "{:?}", attempt.error);
    attempt
}

pub fn compact(rpc: &mut Rpc, session: SessionId) {
    let compact =
        Compact { session: session.to_string(), task_version: None, facts: Some(Vec::new()), then_continue: false };
    let compaction = rpc.command(compact).unwrap().id.to_string();
    assert_eq!(rpc.call(InspectCompaction { compaction, wait: true }).unwrap().state, CompactionState::Completed);
}

/// A session whose turns each read a file of `bytes`, compacted every fifty turns. Its last reply ends in `the-end`.
pub fn long_session(home: &Home, turns: usize, bytes: usize) -> SessionId {
    let line = "let total = parts.iter().map(|part| part.len()).sum::<usize>();\n";
    home.write("source.rs", line.repeat(bytes / line.len()));
    let mut rpc = connect(home);
    let id = session(&mut rpc, home, "long");
    for n in 1..turns {
        turn(&mut rpc, id, &format!(r#"[tool] read {{"path": "source.rs"}} turn-{n}."#));
        if n % 50 == 25 {
            compact(&mut rpc, id);
        }
    }
    turn(&mut rpc, id, "the-end");
    id
}
