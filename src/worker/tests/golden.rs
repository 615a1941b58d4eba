//! One conversation in each wire format. `UPDATE_GOLDEN=1` rewrites the requests, which the outside tests
//! then check against the vendors' SDKs.

use serde_json::Value;

use super::*;
use crate::protocol::{AttemptState, Code, Error, Tokens, ToolCall};
use crate::provider::wire;
use crate::worker::projection::project;

/// An instruction with an image, the `calls` stream, and the two results.
fn conversation(route: &Route) -> Vec<EventKind> {
    let mut events = vec![instruction("Do a.txt and b.txt differ?", &[5])];
    let history = replay(&events, route);
    let (_, origin) = project(&history, route, &setup());
    let mut said = decode(route, [&fixtures::stream(&format_of(route), "calls")[..]]).unwrap();
    history.adopt(&mut said.blocks, &origin);
    let ids: Vec<_> = Block::calls_of(&said.blocks).map(|call| call.id.clone()).collect();
    events.push(reply(said.blocks, said.stop));
    events.push(result(&ids[0], ToolOutput::new("alpha", "")));
    events.push(result(&ids[1], ToolOutput { is_error: true, ..ToolOutput::new("No such file", "") }));
    events
}

fn replay(events: &[EventKind], route: &Route) -> History {
    let mut history = History::default();
    events.iter().for_each(|event| history.apply(event.clone(), route));
    load(&mut history, route);
    history
}

fn body(events: &[EventKind], route: &Route) -> Value {
    wire::encode(route::wire(route).unwrap(), &project(&replay(events, route), route, &setup()).0).body
}

fn refused() -> EventKind {
    EventKind::AttemptEnded {
        attempt: ATTEMPT,
        state: AttemptState::Failed,
        error: Some(Error::new(Code::InvalidInput, "", "")),
    }
}

#[test]
fn each_format_spells_its_golden_request() {
    for route in FORMATS.map(route_to) {
        let (body, path) =
            (body(&conversation(&route), &route), fixtures::folder(&format_of(&route)).join("request.json"));
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, format!("{body:#}\n")).unwrap();
        }
        assert_eq!(body, serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap(), "{path:?}");
    }
}

#[test]
fn each_format_reads_its_golden_streams_alike() {
    for route in FORMATS.map(route_to) {
        let read = |name| decode(&route, [&fixtures::stream(&format_of(&route), name)[..]]).unwrap();
        let (calls, answer) = (read("calls"), read("answer"));
        assert!(
            matches!(&calls.blocks[0], Block::Reasoning { text, .. } if text == "Both files are needed."),
            "{calls:?}"
        );
        assert_eq!(Block::text_of(&calls.blocks), "I’ll read both.");
        let made: Vec<_> = Block::calls_of(&calls.blocks).map(|call| (&*call.name, &*call.arguments)).collect();
        assert_eq!(made, [("read", r#"{"path":"a.txt"}"#), ("read", r#"{"path":"b.txt"}"#)]);
        assert_eq!(
            (calls.stop, calls.tokens),
            (Stop::ToolCalls, Some(Tokens { input: 1000, output: 50, ..Tokens::default() }))
        );
        let tokens = Some(Tokens { input: 200, output: 20, cache_read: 1000, cache_write: 0 });
        assert_eq!(
            (&*Block::text_of(&answer.blocks), answer.stop, answer.tokens),
            ("They differ: naïve 🐈", Stop::Finished, tokens)
        );
    }
}

#[test]
fn reasoning_goes_back_only_to_the_model_that_made_it() {
    let has_reasoning =
        |body: Value| ["U0VBTEVE", "Both files are needed"].iter().any(|mark| body.to_string().contains(mark));
    for from in FORMATS.map(route_to) {
        let events = conversation(&from);
        for to in FORMATS.map(route_to) {
            assert_eq!(has_reasoning(body(&events, &to)), from == to, "{} to {}", from.provider, to.provider);
        }
        assert!(!has_reasoning(body(&events, &Route { model: "another".into(), ..from })));
    }
}

#[test]
fn a_signature_is_left_out_once_the_history_before_it_has_changed() {
    let route = route_to(FORMATS[0]);
    let compacted = EventKind::Compacted {
        id: crate::protocol::CompactionId::random(),
        outcome: String::new(),
        kept: conversation(&route),
    };
    let sent = body(&[compacted], &route).to_string();
    assert!(sent.contains("toolu_1") && !sent.contains("U0VBTEVE"), "{sent}");
}

#[test]
fn refusals_take_out_new_attachments_first_and_then_old_images_and_reasoning() {
    let route = route_to(FORMATS[1]);
    let mut events = conversation(&route);
    let mut after = |more: Vec<EventKind>| {
        events.extend(more);
        let sent = body(&events, &route).to_string();
        (sent.matches("data:image/png").count(), sent.contains("U0VBTEVE"))
    };
    assert_eq!(after(vec![instruction("And this?", &[5])]), (2, true));
    assert_eq!(after(vec![refused(), instruction("Again", &[])]), (1, true));
    assert_eq!(after(vec![refused(), instruction("Again", &[])]), (0, false));
}

#[test]
fn the_model_hears_what_the_user_did_as_the_users_own_words() {
    let call = ToolCall { id: ATTEMPT.to_string(), name: "shell".into(), arguments: "{}".into(), seal: None };
    let events = [
        instruction("!ls", &[]),
        reply(vec![Block::ToolCall(call)], Stop::ToolCalls),
        result(&ATTEMPT.to_string(), ToolOutput::new("a.txt", "")),
        EventKind::WorkspaceChanged { text: "Undid 1 file".into() },
        EventKind::Notice { text: "For people".into() },
    ];
    let sent = body(&events, &route_to(FORMATS[0]))["messages"].to_string();
    assert!(["!ls", "a.txt", "Undid 1 file"].iter().all(|told| sent.contains(told)), "{sent}");
    assert!(!sent.contains("assistant") && !sent.contains("For people"), "{sent}");
}
