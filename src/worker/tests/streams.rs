//! Streams as servers really send them: split anywhere, cut off anywhere, and with fields left out.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::*;
use crate::protocol::Code;

fn golden() -> impl Strategy<Value = (Route, Vec<u8>)> {
    (select(&FORMATS[..]), select(&["calls", "answer"][..])).prop_map(|(format, name)| {
        let route = route_to(format);
        let bytes = fixtures::stream(&format_of(&route), name);
        (route, bytes)
    })
}

/// The same events, in each way that a server or a proxy may frame them.
fn reframed(sse: &[u8], ending: &str, noise: &str, space: &str) -> Vec<u8> {
    let text = str::from_utf8(sse).unwrap().replace("data: ", &format!("{noise}data:{space}"));
    text.replace('\n', ending).into()
}

fn nodes<'a>(value: &'a mut Value, wanted: &mut usize) -> Option<&'a mut Value> {
    if *wanted == 0 {
        return Some(value);
    }
    *wanted -= 1;
    match value {
        Value::Array(items) => items.iter_mut().find_map(|item| nodes(item, wanted)),
        Value::Object(fields) => fields.values_mut().find_map(|field| nodes(field, wanted)),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn framing_and_splitting_never_change_a_reply(
        (route, whole) in golden(),
        ending in select(&["\n", "\r\n", "\r"][..]),
        noise in select(&["", ": keep-alive\n\n", "id: 7\nretry: 100\n", "data:\n\n"][..]),
        space in select(&["", " "][..]),
        size in 1..200usize,
    ) {
        let bytes = if format_of(&route) == "bedrock" { whole.clone() } else { reframed(&whole, ending, noise, space) };
        prop_assert_eq!(decode(&route, bytes.chunks(size)).unwrap(), decode(&route, [&whole[..]]).unwrap());
    }

    #[test]
    fn a_stream_that_is_cut_off_fails_or_has_lost_nothing((route, whole) in golden(), end in any::<Index>()) {
        match decode(&route, [&whole[..end.index(whole.len())]]) {
            Ok(reply) => prop_assert_eq!(reply.blocks, decode(&route, [&whole[..]]).unwrap().blocks),
            Err(error) => prop_assert_eq!(error.code, Code::ProviderError),
        }
    }

    #[test]
    fn fields_of_the_wrong_type_yield_a_reply_or_a_providers_error(
        route in select(&FORMATS[..4]).prop_map(route_to),
        changes in vec((any::<Index>(), 1..14usize, select(vec![json!(null), json!(u64::MAX), json!(-1), json!(""), json!([]), json!({})])), 1..8),
    ) {
        let sse = String::from_utf8(fixtures::stream(&format_of(&route), "calls")).unwrap();
        let mut events: Vec<Value> = sse.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
        for (event, mut node, value) in changes {
            if let Some(node) = nodes(event.get_mut(&mut events), &mut node) {
                *node = value;
            }
        }
        match decode(&route, [as_sse(&events).as_bytes()]) {
            Ok(reply) => {
                prop_assert_eq!(reply.stop == Stop::ToolCalls, Block::calls_of(&reply.blocks).next().is_some());
                prop_assert!(reply.tokens.unwrap_or_default().total() < 1 << 40);
            }
            Err(error) => prop_assert_eq!(error.code, Code::ProviderError),
        }
    }
}

fn as_sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// The calls of a Chat Completions stream whose deltas hold these pieces, and which ends with `stop`.
fn calls_from(pieces: Value) -> Vec<String> {
    let deltas =
        pieces.as_array().unwrap().iter().map(|piece| json!({"choices": [{"delta": {"tool_calls": [piece]}}]}));
    let events: Vec<_> = deltas.chain([json!({"choices": [{"finish_reason": "stop"}]})]).collect();
    let reply = decode(&route_to(FORMATS[2]), [as_sse(&events).as_bytes()]).unwrap();
    assert_eq!(reply.stop, Stop::ToolCalls);
    Block::calls_of(&reply.blocks).map(|call| format!("{} {}", call.name, call.arguments)).collect()
}

#[test]
fn each_call_is_read_once_however_a_server_spreads_it() {
    let piece = |index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let (zero, one, a, b, read) = (Some(0), Some(1), Some("a"), Some("b"), Some("read"));
    let (first, second) = (|| json!(r#"{"n":1}"#), || json!(r#"{"n":2}"#));
    let (head, tail, other_tail) = (|| json!(r#"{"n":"#), || json!("1}"), || json!("2}"));
    let cases = [
        (
            "no index",
            json!([piece(None, a, read, head()), piece(None, None, None, tail()), piece(None, b, read, second())]),
        ),
        ("no ID", json!([piece(zero, None, read, first()), piece(one, None, read, second())])),
        ("neither", json!([piece(None, None, read, first()), piece(None, None, read, second())])),
        ("every index 0", json!([piece(zero, a, read, first()), piece(zero, b, read, second())])),
        ("one ID for all", json!([piece(zero, a, read, first()), piece(one, a, read, second())])),
        (
            "late ID and name",
            json!([piece(zero, None, None, head()), piece(zero, a, read, tail()), piece(one, b, read, second())]),
        ),
        (
            "ID and name repeated",
            json!([piece(zero, a, read, head()), piece(zero, a, read, tail()), piece(one, b, read, second())]),
        ),
        (
            "whole call repeated",
            json!([piece(zero, a, read, first()), piece(zero, a, read, first()), piece(one, b, read, second())]),
        ),
        (
            "interleaved",
            json!([
                piece(zero, a, read, head()),
                piece(one, b, read, head()),
                piece(zero, None, None, tail()),
                piece(one, None, None, other_tail())
            ]),
        ),
        (
            "null, then an object",
            json!([
                piece(zero, a, read, Value::Null),
                piece(zero, None, None, first()),
                piece(one, b, read, json!({"n": 2}))
            ]),
        ),
    ];
    for (case, pieces) in cases {
        assert_eq!(calls_from(pieces), [r#"read {"n":1}"#, r#"read {"n":2}"#], "{case}");
    }
}

#[test]
fn an_exception_in_a_bedrock_stream_is_told_in_our_words() {
    let frame = fixtures::aws_frame(
        &[(":message-type", "exception"), (":exception-type", "throttlingException")],
        r#"{"message":"secret"}"#,
    );
    let error = decode(&route_to(FORMATS[4]), [&frame[..]]).unwrap_err();
    assert_eq!((error.code, &*error.message), (Code::RateLimited, "Amazon Bedrock is limiting the rate of requests"));
}

#[test]
fn an_event_may_span_lines_or_lack_its_blank_line() {
    let stream = r#"data: {"choices": [{"delta": {"content": "one"}
data: }]}

data: {"choices": [{"delta": {"content": " two"}}]}
data: {"choices": [{"finish_reason": "stop"}]}
"#;
    let reply = decode(&route_to(FORMATS[2]), [stream.as_bytes()]).unwrap();
    assert_eq!(Block::text_of(&reply.blocks), "one two");
}
