//! An instruction is on disk before it is sent, and is accepted once however often it is sent.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};

use crate::support::*;

const REQUEST: &str = "0f0e0d0c-0b0a-4908-8706-050403020100";

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// Hangs up in place of the answer.
    LoseReply,
    /// Passes on neither the command nor anything after it.
    SwallowRequest,
}

/// Stands in front of the service for one connection, and yields that connection's first instruction.
fn intercept(home: &Home, fault: Fault) -> Receiver<Value> {
    let (front, back) = (home.state().join("service.sock"), home.state().join("back.sock"));
    std::fs::rename(&front, &back).unwrap();
    let listener = UnixListener::bind(&front).unwrap();
    let (report, instruction) = channel();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        std::fs::rename(&back, &front).unwrap();
        let service = UnixStream::connect(&front).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for line in BufReader::new(&service).lines().map_while(Result::ok) {
                    let message: Value = serde_json::from_str(&line).unwrap();
                    if message["result"]["request_id"].is_string() {
                        break;
                    }
                    let _ = writeln!(&client, "{line}");
                }
                let _ = client.shutdown(Shutdown::Both);
            });
            for line in BufReader::new(&client).lines().map_while(Result::ok) {
                let message: Value = serde_json::from_str(&line).unwrap();
                if message["method"] == "session.submit" {
                    report.send(message["params"].clone()).unwrap();
                    if fault == Fault::SwallowRequest {
                        break;
                    }
                }
                let _ = writeln!(&service, "{line}");
            }
        });
    });
    instruction
}

fn files_ending(home: &Home, end: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(home.state().join("outbox")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_str().unwrap().ends_with(end)).collect()
}

/// A record as a client that died leaves it.
fn abandon(home: &Home, session: &str, request: &str, minutes_ago: i64, mut envelope: Value) {
    envelope["request_id"] = request.into();
    let saved_at = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes_ago);
    let record = json!({"saved_at": saved_at, "session": session, "method": "session.submit", "envelope": envelope});
    home.write(home.state().join(format!("outbox/{request}.json")), record.to_string());
}

fn instruction(session: &str, text: &str) -> Value {
    json!({"command": {"session": session, "text": text, "steer": false}})
}

fn attempts(home: &Home, session: &str) -> Vec<Value> {
    items(&home.inspect(session)["attempts"]).to_vec()
}

#[test]
fn a_reply_lost_after_acceptance_does_not_create_a_second_attempt() {
    let home = Home::new();
    let session = home.session(&[]);
    let sent = intercept(&home, Fault::LoseReply);
    let mut terminal = home.terminal(&["attach", &session, "--plain"], 200, 50);
    terminal.wait_for("in control");
    terminal.send("only once\r");
    terminal.wait_for("Connected again");
    let screen = terminal.wait_for("Offline reply: only once");

    assert_eq!(screen.matches("Offline reply").count(), 1, "{screen}");
    let attempts = attempts(&home, &session);
    assert_eq!(attempts.len(), 1);
    assert_eq!(attempts[0]["request_id"], sent.recv().unwrap()["request_id"]);
    wait_until("the outbox to be empty", || files_ending(&home, ".json").is_empty());
}

#[test]
fn the_next_controller_sends_what_a_killed_one_could_not() {
    let home = Home::new();
    let session = home.session(&[]);
    let sent = intercept(&home, Fault::SwallowRequest);
    let mut terminal = home.terminal(&["attach", &session, "--plain"], 200, 50);
    terminal.wait_for("in control");
    terminal.send("kept on disk\r");
    let sent = sent.recv().unwrap();
    kill(terminal.pid());
    assert!(attempts(&home, &session).is_empty());

    let output = home.run_with_input(&["attach", &session, "--plain", "--takeover"], "later\n");
    assert!(output.stdout.contains("Offline reply: kept on disk"), "{output:#?}");
    let attempts = attempts(&home, &session);
    assert_eq!(attempts[0]["request_id"], sent["request_id"]);
    assert_eq!(attempts[1]["text"], "later");
    assert!(files_ending(&home, "").is_empty());
}

#[test]
fn a_first_instruction_that_was_never_sent_still_creates_its_session() {
    let home = Home::new();
    let session = "11111111-2222-4333-8444-555555555555";
    let mut first = instruction(session, "first words");
    first["command"]["create"] = json!({"cwd": home.project()});
    abandon(&home, session, REQUEST, 1, first);

    let output = home.run(&["attach", "--plain"]);
    assert!(output.stdout.contains("Offline reply: first words"), "{output:#?}");
}

#[test]
fn a_torn_record_is_set_aside_and_an_outdated_revision_is_refreshed() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "moves the revision on");
    home.write(home.state().join("outbox/half.json"), r#"{"saved_at":"20"#);
    let mut outdated = instruction(&session, "whole");
    outdated["revision"] = 0.into();
    abandon(&home, &session, REQUEST, 1, outdated);

    let output = home.run(&["attach", &session, "--plain"]);
    assert!(output.stdout.contains("half.json.torn"), "{output:#?}");
    assert_eq!(files_ending(&home, ".torn").len(), 1);
    assert_eq!(attempts(&home, &session)[1]["request_id"], REQUEST);
}

#[test]
fn an_old_record_is_offered_and_not_sent_unless_it_was_accepted() {
    let home = Home::new();
    let session = home.session(&[]);
    let accepted = REQUEST.replace('f', "a");
    home.json(&["session", "submit", &session, "--text", "known", "--wait", "--request-id", &accepted]);
    abandon(&home, &session, &accepted, 30, instruction(&session, "known"));
    abandon(&home, &session, &REQUEST.replace('f', "b"), 20, instruction(&session, "unwanted"));
    abandon(&home, &session, REQUEST, 11, instruction(&session, "wanted"));

    let mut terminal = home.terminal(&["attach", &session, "--plain"], 200, 50);
    terminal.wait_for("Never accepted: unwanted");
    terminal.send(":drop\r");
    terminal.wait_for("Never accepted: wanted");
    assert_eq!(attempts(&home, &session).len(), 1);
    terminal.send(":send\r");
    terminal.wait_for("Offline reply: wanted");

    assert_eq!(attempts(&home, &session).len(), 2);
    wait_until("the outbox to be empty", || files_ending(&home, ".json").is_empty());
}

#[test]
fn changed_content_cannot_replace_an_unanswered_or_an_accepted_command() {
    let home = Home::new();
    let session = home.session(&[]);
    abandon(&home, &session, REQUEST, 1, instruction(&session, "original"));
    let submit = |text| home.run(&["session", "submit", &session, "--text", text, "--request-id", REQUEST]);

    assert_eq!(submit("changed").error()["code"], "request_conflict");
    let attempt = submit("original").json();
    assert_eq!(submit("original").json()["id"], attempt["id"]);
    assert_eq!(submit("changed").error()["code"], "request_conflict");
    assert_eq!(attempts(&home, &session).len(), 1);
}

#[test]
fn refused_input_is_kept_for_inspection_and_never_sent_again() {
    let home = Home::new();
    let session = home.session(&[]);
    home.json(&["session", "archive", &session]);
    home.error(&["session", "submit", &session, "--text", "precious words"]);

    let rejected = files_ending(&home, ".rejected.json");
    assert!(home.read(&rejected[0]).contains("precious words"));
    home.json(&["session", "archive", &session, "--undo"]);
    assert_eq!(home.run(&["attach", &session, "--plain"]).code, 0);
    assert!(attempts(&home, &session).is_empty());
}

#[test]
fn what_cannot_be_saved_is_not_sent() {
    let home = Home::new();
    let session = home.session(&[]);
    home.write(home.state().join("outbox"), "a file in the folder's place");

    assert_eq!(home.error(&["session", "submit", &session, "--text", "hi"])["code"], "storage");
    assert!(attempts(&home, &session).is_empty());
}
