//! The socket, used as docs/protocol.md tells a client's author to.

use crate::support::*;

/// Whether `whole` has all that `part` shows.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part
            .iter()
            .all(|(name, part)| whole.get(name).is_some_and(|whole| holds(whole, part))),
        (Value::Array(whole), Value::Array(part)) => part
            .iter()
            .all(|part| whole.iter().any(|whole| holds(whole, part))),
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
                client
                    .stdout_has("")
                    .lines()
                    .flat_map(serde_json::from_str)
                    .any(|message| holds(&message, &expected))
            });
            answers += 1;
        }
    }
    assert_eq!(answers, 5);
}
