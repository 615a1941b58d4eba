//! The invariants, checked against the records of the model, the connector and the files.

use std::collections::{HashMap, HashSet};

use salaam::protocol::*;

use super::world::{BUDGET, Work, World, token_in};
use crate::support::{Request, items, poll, text};

impl World {
    /// Brings every session to rest and stops the service. Returns each broken promise.
    pub fn audit(&self) -> Vec<String> {
        let mut broken = Vec::new();
        let mut admitted = 0;
        let mut attempts = HashMap::new();
        for session in self.ask(ListSessions::default()) {
            let id = session.id.to_string();
            self.settle(&id);
            broken.extend(self.dead_end(&id));
            broken.extend(self.false_receipts(&id));
            let usage = self.ask(SessionUsage { session: id.clone() });
            admitted += usage.entries.len();
            let overspent = |entry: &&UsageEntry| {
                usage.entries.iter().filter(|other| other.attempt_id == entry.attempt_id).count() > BUDGET
            };
            broken.extend(
                usage.entries.iter().find(overspent).map(|entry| format!("over budget: attempt {}", entry.attempt_id)),
            );
            attempts.insert(id.clone(), self.ask(InspectSession { session: id, attempts: true }).attempts.unwrap());
        }
        broken.extend(self.lost_or_repeated(&attempts));
        broken.extend(bad_requests(&self.mock.requests(), admitted));
        let keys: Vec<_> = self.connector.write_requests().into_iter().flatten().collect();
        if keys.iter().collect::<HashSet<_>>().len() < keys.len() {
            broken.push("sent twice: an effect's idempotency key".into());
        }
        self.home.json(&["service", "stop"]);
        if poll(|| self.home.processes().is_empty().then_some(())).is_none() {
            broken.push(format!("orphaned: {:?}", self.home.processes()));
        }
        broken
    }

    fn dead_end(&self, session: &str) -> Option<String> {
        let sent = self.instruct(session, Work::Say, &["--takeover"]);
        self.settle(session);
        let ended = sent.accepted.map(|attempt| self.ask(InspectAttempt { attempt }));
        let answered = ended.as_ref().is_some_and(|attempt| attempt.reply == "Said.");
        (!answered).then(|| format!("dead end: session {session} gave {ended:?}"))
    }

    /// An outcome that Salaam states by itself must be what happened.
    fn false_receipts(&self, session: &str) -> Vec<String> {
        let operations = self.ask(ListOperations { session: Some(session.into()), unknown: false });
        let wrong = operations.iter().filter(|it| it.attestation.is_none()).filter(|it| {
            let marks = self.marks(&token_in(&it.arguments));
            match it.state {
                // A command that was killed may have got anywhere.
                OperationState::Succeeded | OperationState::FailedDefinite if it.tool == "shell" => false,
                OperationState::Succeeded => marks != 1,
                OperationState::FailedDefinite | OperationState::Cancelled => marks != 0,
                _ => true,
            }
        });
        wrong.map(|it| format!("false receipt: {} is {}", it.summary, it.state)).collect()
    }

    fn lost_or_repeated(&self, attempts: &HashMap<String, Vec<Attempt>>) -> Vec<String> {
        let (mut broken, approved) = (Vec::new(), self.approved.lock().unwrap());
        for sent in self.sent.lock().unwrap().iter() {
            let own =
                attempts.get(&sent.session).into_iter().flatten().filter(|attempt| attempt.text.ends_with(&sent.token));
            let kept: Vec<_> = own.map(|attempt| attempt.id.to_string()).collect();
            let fault = match (&sent.accepted, self.marks(&sent.token)) {
                (Some(id), _) if !kept.contains(id) => "lost",
                (accepted, _) if kept.len() > usize::from(accepted.is_some() || sent.in_doubt) => {
                    "accepted once too often"
                }
                (_, 2..) => "done twice",
                (_, 1) if !approved.contains(&sent.token) => "done without approval",
                _ => continue,
            };
            broken.push(format!("{fault}: {} {}", sent.work, sent.token));
        }
        broken
    }
}

/// Each request has a history of its own, so two equal ones are one sent twice.
fn bad_requests(requests: &[Request], admitted: usize) -> Vec<String> {
    let (mut broken, mut seen) = (Vec::new(), HashSet::new());
    for request in requests {
        if !seen.insert(request.text()) {
            broken.push(format!("sent twice: {}", request.last_user_text()));
        }
        let messages = items(&request.body["messages"]);
        let mut calls: Vec<_> = messages
            .iter()
            .filter_map(|message| message["tool_calls"].as_array())
            .flatten()
            .map(|call| text(&call["id"]))
            .collect();
        let mut results: Vec<_> = messages.iter().filter_map(|message| message["tool_call_id"].as_str()).collect();
        calls.sort_unstable();
        results.sort_unstable();
        if calls != results {
            broken.push(format!("calls and results differ: {}", request.last_user_text()));
        }
    }
    if requests.len() > admitted {
        broken.push(format!("unrecorded: {} requests for {admitted} ledger rows", requests.len()));
    }
    broken
}

#[test]
fn the_audit_catches_a_planted_double_send() {
    let world = World::new(&[]);
    let session = world.session();
    let sent = world.instruct(&session, Work::Say, &[]);
    let body = world.mock.wait_for(1)[0].text();
    let mut again = std::net::TcpStream::connect(world.mock.url().trim_start_matches("http://")).unwrap();
    let request = format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    std::io::Write::write_all(&mut again, request.as_bytes()).unwrap();
    world.mock.wait_for(2);
    assert!(world.audit().contains(&format!("sent twice: Say {}", sent.token)));
}

#[test]
fn the_audit_catches_a_planted_lost_acknowledgment() {
    let world = World::new(&[]);
    let session = world.session();
    let (journal, earlier) = (world.home.state().join("journal.db"), world.home.path().join("earlier.db"));
    world.home.json(&["service", "stop"]);
    std::fs::copy(&journal, &earlier).unwrap();
    let sent = world.instruct(&session, Work::Say, &[]);
    world.settle(&session);
    world.home.json(&["service", "stop"]);
    std::fs::copy(&earlier, &journal).unwrap();
    assert!(world.audit().contains(&format!("lost: Say {}", sent.token)));
}
