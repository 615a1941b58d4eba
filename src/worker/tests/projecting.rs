//! Any sequence of events, even one that no service would write, projects to a request that is valid.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::protocol::{AttemptState, Code, CompactionId, Error, OperationId, OperationState, Seal, ToolCall, Wire};
use crate::provider::request::{Part, Request, Role};
use crate::provider::{catalog, wire};
use crate::worker::projection::project;

const IDS: &[&str] = &[
    "",
    "a",
    "b",
    "abcDEF123",
    "functions.read:0",
    "é",
    "call_01234567890123456789012345678901234567890123456789012345678901",
];

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(texts).prop_map(String::from)
}

fn text() -> impl Strategy<Value = String> {
    one_of(&["", "\n", " \u{a0}\t", "hello", "\u{fffd}\0 🐈"])
}

fn block() -> impl Strategy<Value = Block> {
    let seal = || proptest::option::of(Just(Seal { origin: "foreign".into(), data: r#"{"type":"reasoning"}"#.into() }));
    let name = one_of(&["read", "", "no such tool", "mcp__a__b"]);
    let arguments = one_of(&["{}", r#"{"path":"a"}"#, r#"{"path":"a"#, "", "[1]", "null", r#"{"a":"\ud800"}"#]);
    prop_oneof![
        text().prop_map(|text| Block::Text { text }),
        (text(), seal()).prop_map(|(text, seal)| Block::Reasoning { text, seal }),
        (one_of(IDS), name, arguments, seal())
            .prop_map(|(id, name, arguments, seal)| { Block::ToolCall(ToolCall { id, name, arguments, seal }) }),
    ]
}

fn event() -> impl Strategy<Value = EventKind> {
    let sizes = |most| vec(select(&[1, 3_750_000][..]), 0..most);
    let stop = select(&[Stop::Finished, Stop::ToolCalls, Stop::OutputLimit, Stop::Incomplete][..]);
    let code = select(&[Code::InvalidInput, Code::ContextFull, Code::Interrupted][..]);
    let plain = prop_oneof![
        3 => (text(), prop_oneof![sizes(2), sizes(30)]).prop_map(|(text, images)| instruction(&text, &images)),
        5 => (vec(block(), 0..5), stop).prop_map(|(blocks, stop)| reply(blocks, stop)),
        4 => (one_of(IDS), text(), sizes(2)).prop_map(|(id, text, images)| result(&id, ToolOutput { text, images: images.into_iter().map(image).collect(), ..ToolOutput::default() })),
        1 => code.prop_map(|code| EventKind::AttemptEnded { attempt: ATTEMPT, state: AttemptState::Failed, error: Some(Error::new(code, "", "")) }),
        1 => text().prop_map(|text| EventKind::WorkspaceChanged { text }),
        1 => text().prop_map(|summary| EventKind::OperationChanged { operation: OperationId::random(), summary, state: OperationState::Succeeded, attested: true }),
    ];
    let compacted = vec(plain.clone(), 0..4).prop_map(|kept| EventKind::Compacted {
        id: CompactionId::random(),
        outcome: String::new(),
        kept,
    });
    prop_oneof![12 => plain, 1 => compacted]
}

fn is_word(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// The rules that providers enforce, each of which would refuse a session for ever.
fn assert_valid(request: &Request) {
    let wire = route::wire(request.route).unwrap();
    assert!(request.messages.len() % 2 == 1, "the user speaks first and last");
    let (mut ids, mut open, mut images) = (HashSet::new(), Vec::new(), 0);
    for (message, role) in request.messages.iter().zip([Role::User, Role::Assistant].into_iter().cycle()) {
        assert_eq!(message.role, role);
        let answered = message.parts.iter().map_while(|part| match part {
            Part::Result { id, text, .. } if !text.trim().is_empty() => Some(*id),
            _ => None,
        });
        assert_eq!(answered.collect::<Vec<_>>(), open, "results come first, one for each call");
        assert!(!matches!(message.parts.last(), None | Some(Part::Reasoning { .. })));
        for part in &message.parts[std::mem::take(&mut open).len()..] {
            match (part, role) {
                (Part::Text(text), _) => assert!(!text.trim().is_empty()),
                (Part::Image { .. }, Role::User) => images += 1,
                (Part::Reasoning { .. }, Role::Assistant) => {}
                (Part::Call { id, name, arguments, .. }, Role::Assistant) => {
                    assert!(ids.insert(*id) && is_word(name));
                    assert!(match (wire, &*request.route.provider) {
                        (_, "mistral") => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
                        (Wire::Chat, _) => (1..=40).contains(&id.len()),
                        _ => is_word(id),
                    });
                    assert!(serde_json::from_str::<serde_json::Value>(arguments).unwrap().is_object());
                    open.push(*id);
                }
                misplaced => panic!("{misplaced:?}"),
            }
        }
    }
    let sees = catalog::of(request.route).is_none_or(|model| model.images);
    assert!(images <= if sees { wire::limits(wire).images } else { 0 });
    assert!(wire::encode(wire, request).body.is_object());
}

proptest! {
    #![proptest_config(seeded(300))]

    /// `own` marks the replies whose seals are made for this very history, as a worker's are.
    #[test]
    fn every_journal_projects_to_a_valid_request(
        events in vec((event(), any::<bool>()), 0..16),
        route in select([&FORMATS[..], &[("mistral", "mistral-medium-latest"), ("deepseek", "deepseek-v4-pro")]].concat()).prop_map(route_to),
    ) {
        let (mut history, setup) = (History::default(), setup());
        for (mut event, own) in events {
            load(&mut history, &route);
            let (request, origin) = project(&history, &route, &setup);
            assert_valid(&request);
            if own && let EventKind::Reply { blocks, .. } = &mut event {
                history.adopt(blocks, &origin);
            }
            history.apply(event, &route);
        }
        load(&mut history, &route);
        assert_valid(&project(&history, &route, &setup).0);
    }
}
