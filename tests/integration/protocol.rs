//! The socket, used as docs/protocol.md tells a client's author to.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use salaam::protocol::{ClientId, Method, PROTOCOL, ReadChanges, RequestId};

use crate::support::*;

/// Whether `whole` has all that `part` shows.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|whole| holds(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|whole| holds(whole, part)))
        }
        _ => whole == part,
    }
}

#[test]
fn the_manuals_example_exchange_works_as_written() {
    let home = Home::new();
    home.json(&["service", "start"]);
    let mut client = home.spawn(&["stdio"]);
    let mut answers = 0;
    for line in include_str!("../../docs/protocol.md").lines() {
        if let Some(request) = line.strip_prefix("→ ") {
            client.send(format!("{request}\n"));
        } else if let Some(answer) = line.strip_prefix("← ") {
            let expected = serde_json::from_str(answer).unwrap();
            wait_until(answer, || {
                client.stdout_has("").lines().flat_map(serde_json::from_str).any(|message| holds(&message, &expected))
            });
            answers += 1;
        }
    }
    assert_eq!(answers, 5);
}

/// A connection that sends whatever it is given.
struct Raw(BufReader<UnixStream>);

impl Raw {
    fn greeting(home: &Home, protocol: u32) -> Self {
        let socket = UnixStream::connect(text(&home.json(&["service", "status"])["socket"])).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut raw = Self(BufReader::new(socket));
        let hello = json!({"version": "0.0.0", "protocol": protocol, "client": ClientId::random(), "pid": 1});
        assert!(raw.call("hello", hello)["result"].is_object());
        raw
    }

    fn send(&mut self, line: &[u8]) {
        self.0.get_mut().write_all(&[line, b"\n"].concat()).unwrap();
    }

    fn exchange(&mut self, line: &[u8]) -> Value {
        self.send(line);
        self.answer()
    }

    /// The next message that is no notification.
    fn answer(&mut self) -> Value {
        let lines = (&mut self.0).lines();
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["method"].is_null()).expect("an answer")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.exchange(json!({"id": 1, "method": method, "params": params}).to_string().as_bytes())
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    }
}

#[test]
fn an_older_or_newer_client_is_told_which_side_is_behind_while_a_turn_goes_on() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("half").wait(&gate).and_text(" and whole")]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic"]);
    home.submit(&session, "go");
    mock.wait_for(1);
    for (protocol, older) in [(PROTOCOL - 1, "The client is"), (PROTOCOL + 1, "The service is")] {
        let answer = Raw::greeting(&home, protocol).call("lease.control", json!({"session": session}));
        assert!(text(&answer["error"]["message"]).starts_with(older), "{answer}");
    }
    gate.open();
    assert_eq!(home.wait_turn(&session)["reply"], "half and whole");
}

#[test]
fn any_line_that_is_no_call_gets_an_error_and_the_connection_goes_on() {
    let home = Home::new();
    home.json(&["service", "start"]);
    let raw = RefCell::new(Raw::greeting(&home, PROTOCOL));
    let piece = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..12),
        r#"[\[\]{}":,\\]|\[{200}|null|-1|1e999|"\\ud800"|"(method|params|result|error|jsonrpc)":"#
            .prop_map(String::into_bytes),
    ];
    proptest!(seeded(), |(opens: bool, pieces in prop::collection::vec(piece, 0..8))| {
        let opening = if opens { &br#"{"id":1,"params":"#[..] } else { b"?" };
        let mut line = [opening, &pieces.concat()].concat();
        line.retain(|byte| *byte != b'\n');
        let answer = raw.borrow_mut().exchange(&line);
        prop_assert_eq!(&answer["error"]["data"]["code"], "invalid_input");
    });
    assert!(raw.borrow_mut().call("service.status", json!({}))["result"].is_object());
}

#[test]
fn a_call_behind_128_in_flight_waits_for_one_of_them() {
    let home = Home::new();
    let session = home.session(&["--access", "auto"]);
    let mut raw = Raw::greeting(&home, PROTOCOL);
    let version = raw.call(ReadChanges::NAME, json!({"session": session}))["result"]["version"].clone();
    // This call is answered once the session has changed a file.
    let held = json!({"id": 2, "method": ReadChanges::NAME, "params": {"session": session, "unless": version}});
    let quick = json!({"id": 3, "method": "service.status", "params": {}}).to_string();
    (0..127).for_each(|_| raw.send(held.to_string().as_bytes()));
    assert_eq!(raw.exchange(quick.as_bytes())["id"], 3);

    raw.send(format!("{held}\n{quick}").as_bytes());
    home.tool(&session, "write", json!({"path": "a.txt", "content": "x"}));
    let answers: Vec<_> = (0..129).map(|_| raw.answer()).collect();
    assert!(answers.iter().all(|answer| answer["result"].is_object()), "{answers:?}");
    assert!(matches!(answers.iter().position(|answer| answer["id"] == 3), Some(1..)));
}

/// Each call in the manual: its name, whether it is a command, and its fields.
fn documented_calls() -> Vec<(&'static str, bool, Vec<&'static str>)> {
    let manual = include_str!("../../docs/protocol.md");
    let rows = |heading: &'static str| {
        let section = manual.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        section.lines().filter(|line| line.starts_with("| `")).map(move |row| {
            let cells: Vec<_> = row.split('|').collect();
            let fields = cells[3].split('`').skip(1).step_by(2).collect();
            (cells[1].trim_matches([' ', '`']), heading == "Commands\n", fields)
        })
    };
    rows("Commands\n").chain(rows("Methods\n")).collect()
}

#[test]
fn any_fields_in_any_call_get_a_result_or_a_clear_error() {
    let home = Home::new();
    let session = home.session(&[]);
    let attempt = home.turn(&session, "[children] a");
    let pid = pid_of(&home.json(&["service", "status"]));
    let raw = RefCell::new(Raw::greeting(&home, PROTOCOL));
    let mut calls = documented_calls();
    // These would end the service or the session, or write where the value says.
    calls.retain(|(name, _, fields)| {
        !["hello", "service.stop", "session.delete"].contains(name) && !fields.contains(&"to")
    });
    let values = json!([
        null,
        null,
        true,
        false,
        0,
        1,
        -1,
        0.5,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        [],
        {},
        [[3, 1]],
        "",
        " ",
        "x",
        "%",
        "\"",
        "\0",
        "é🐈",
        "x".repeat(5000),
        "session",
        attempt["id"],
        "0".repeat(64),
    ]);
    let chosen = prop::collection::vec(prop::option::of(select(items(&values).to_vec())), 12);
    proptest!(seeded(), |((method, is_command, fields) in select(calls), chosen in chosen)| {
        let mut params = json!({});
        for (field, value) in fields.into_iter().zip(chosen) {
            match (field, value) {
                ("cwd" | "folder", _) => params[field] = json!(home.project()),
                ("session", value) if !value.as_ref().is_some_and(Value::is_string) => params[field] = json!(session),
                (_, Some(value)) => params[field] = value,
                (_, None) => {}
            }
        }
        if is_command {
            params = json!({"request_id": RequestId::random(), "takeover": true, "command": params});
        }
        let answer = raw.borrow_mut().call(method, params);
        prop_assert!(answer["id"] == 1 && answer["error"]["data"]["code"] != "internal", "{answer}");
    });
    assert_eq!(pid_of(&home.json(&["service", "status"])), pid);
}
