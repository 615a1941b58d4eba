//! The view model's promises, on histories made by hand.

use super::*;
use crate::protocol::{AttemptState, Block, EventKind, Source, Stop, ToolCall, ToolOutput};

fn numbered(after: i64, kinds: Vec<EventKind>) -> Vec<Event> {
    let event = |(kind, cursor)| Event { cursor: Cursor(cursor), at: jiff::Timestamp::UNIX_EPOCH, kind };
    kinds.into_iter().zip(after + 1..).map(event).collect()
}

fn queued(attempt: AttemptId) -> EventKind {
    EventKind::AttemptQueued { attempt, text: "later".into(), steer: false }
}

fn started(attempt: AttemptId) -> EventKind {
    EventKind::AttemptStarted { attempt, text: "go".into(), attachments: Vec::new(), continues: None }
}

fn reply(attempt: AttemptId, id: AdmissionId, text: &str, calls: &[&str]) -> EventKind {
    let calls = calls.iter().map(|id| {
        Block::ToolCall(ToolCall {
            id: id.to_string(),
            name: "read".into(),
            arguments: r#"{"path":"a.txt"}"#.into(),
            seal: None,
        })
    });
    let text = Block::Text { text: text.into() };
    EventKind::Reply { attempt, id, blocks: [text].into_iter().chain(calls).collect(), stop: Stop::Finished }
}

fn result(attempt: AttemptId, call_id: &str) -> EventKind {
    EventKind::ToolResult { attempt, call_id: call_id.into(), output: ToolOutput::new(call_id, "1 line") }
}

fn ended(attempt: AttemptId) -> EventKind {
    EventKind::AttemptEnded { attempt, state: AttemptState::Completed, error: None }
}

fn history() -> Vec<Event> {
    let [a, b, c] = [(); 3].map(|()| AttemptId::random());
    let id = AdmissionId::random;
    let kinds = vec![
        queued(a),
        started(a),
        queued(b),
        queued(c),
        reply(a, id(), "looking", &["1", "2"]),
        result(a, "2"),
        result(a, "1"),
        reply(a, id(), "found", &[]),
        ended(a),
        started(b),
        reply(b, id(), "", &["3"]),
    ];
    numbered(0, kinds)
}

fn page_back(transcript: &mut Transcript, events: &[Event], size: usize) {
    while let Some(before) = transcript.older() {
        let end = events.partition_point(|event| event.cursor < before);
        transcript.prepend(Page { events: events[end.saturating_sub(size)..end].to_vec(), more: end > size });
    }
}

fn assert_same(left: &Transcript, right: &Transcript) {
    let items = |t: &Transcript| t.iter().map(|(_, item)| item.clone()).collect::<Vec<_>>();
    assert_eq!(items(left), items(right));
    assert_eq!(left.queued(), right.queued());
    assert_eq!(left.running(), right.running());
}

#[test]
fn pages_of_any_size_fold_to_the_same_transcript() {
    let events = history();
    let mut whole = Transcript::default();
    whole.apply(events.clone(), Vec::new());
    assert_eq!((whole.iter().count(), whole.queued().len()), (8, 1));
    for size in 1..events.len() {
        let mut paged = Transcript::default();
        paged.prepend(Page { events: events[events.len() - size..].to_vec(), more: true });
        let last = paged.ids().end;
        page_back(&mut paged, &events, size);
        assert_same(&paged, &whole);
        assert_eq!(paged.ids().end, last);
    }
}

#[test]
fn forgotten_turns_page_back_in() {
    let events = history();
    let (mut whole, mut trimmed) = (Transcript::default(), Transcript::default());
    whole.apply(events.clone(), Vec::new());
    trimmed.apply(events.clone(), Vec::new());
    trimmed.forget_before(ItemId(7));
    assert_eq!(trimmed.ids(), 6..8);
    page_back(&mut trimmed, &events, 4);
    assert_same(&trimmed, &whole);
}

#[test]
fn each_byte_of_a_reply_is_reported_once_across_a_reconnection() {
    let (attempt, id) = (AttemptId::random(), AdmissionId::random());
    let delta = |text: &str| Delta { source: Source::Text(id), text: text.into() };
    let mut transcript = Transcript::default();
    let mut changes = transcript.apply(numbered(0, vec![started(attempt)]), vec![delta("один ")]);
    transcript.refollow();
    changes.extend(transcript.apply(Vec::new(), vec![delta("од"), delta("ин two")]));
    let commit = numbered(1, vec![reply(attempt, id, "один two three", &[])]);
    changes.extend(transcript.apply(commit.clone(), vec![delta(" three")]));
    changes.extend(transcript.apply(commit, Vec::new()));
    let printed = changes.iter().filter_map(|change| match change {
        Change::Text(_, text) => Some(text.as_str()),
        _ => None,
    });
    assert_eq!(printed.collect::<String>(), "один two three");
    assert_eq!(transcript.last_reply(), Some("один two three"));
    assert_eq!(transcript.iter().count(), 2);
}

#[test]
fn endless_command_output_is_held_to_a_bound() {
    let mut transcript = Transcript::default();
    transcript.apply(history(), Vec::new());
    for _ in 0..100 {
        let source = Source::Output("3".into());
        let text = "é\n".repeat(1000);
        transcript.apply(Vec::new(), vec![Delta { source, text }]);
    }
    let Some((_, Item::Tool(tool))) = transcript.iter().next_back() else {
        panic!("the call is last");
    };
    assert!((1..=32 << 10).contains(&tool.live.len()));
    assert_eq!(tool.subject(), "a.txt");
    assert_eq!(tool.outcome(), "running");
}
