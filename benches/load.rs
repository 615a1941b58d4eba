//! A hundred sessions streaming to two hundred clients, one of which has stopped reading.

use salaam::protocol::*;

use crate::measure::{key_echo, memory, report};
use crate::seed;
use crate::support::{Home, Rpc, pid_of};

const SESSIONS: usize = 100;
const SECONDS: usize = 20;

/// Follows a session to the end of its turn, and returns the reply that it was told of.
fn follow(rpc: &mut Rpc) -> String {
    loop {
        let update: Update = rpc.receive().unwrap().params().unwrap();
        for event in update.events {
            if let EventKind::Reply { blocks, .. } = event.kind {
                return Block::text_of(&blocks);
            }
        }
    }
}

pub fn run() {
    let home = Home::new();
    let sessions = seed::sessions(&home, SESSIONS);
    let mut followers: Vec<_> = (sessions.iter().chain(&sessions[1..]))
        .map(|&session| {
            let mut rpc = Rpc::to(&home);
            rpc.call(Follow { session, after: Cursor::default() }).unwrap();
            rpc
        })
        .collect();
    let mut stalled = followers.pop().unwrap();
    // Far more than its socket holds.
    let instruction = |padding: usize| format!("[slow] {SECONDS} {}", "x".repeat(padding));
    let mut rpc = Rpc::to(&home);
    std::thread::scope(|scope| {
        let readers: Vec<_> = followers.iter_mut().map(|rpc| scope.spawn(|| follow(rpc))).collect();
        for (index, session) in sessions.iter().enumerate() {
            seed::submit(&mut rpc, *session, &instruction(if index + 1 == SESSIONS { 500_000 } else { 0 }));
        }
        let mut controller = home.terminal(&["attach", &sessions[0].to_string()], 120, 40);
        controller.wait_for("Offline reply");
        let echo = key_echo(&mut controller, 400);
        let running = rpc.call(ListSessions::default()).unwrap();
        assert!(running.iter().all(|session| session.state == SessionState::Running));
        report("key echo, median", echo.median(), "ms", None);
        report("key echo, p99", echo.p99(), "ms", Some(10.0));
        report("memory of the service", memory(pid_of(&home.json(&["service", "status"]))), "MB", None);
        report("memory of all processes", home.processes().iter().map(|(pid, _)| memory(*pid)).sum(), "MB", None);
        assert!(readers.into_iter().all(|reader| reader.join().unwrap().ends_with(" done.")));
    });
    assert!(follow(&mut stalled).starts_with("Offline reply"));
}
