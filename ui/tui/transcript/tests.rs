//! The transcript widget, fed events and drawn into buffers.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;
use salaam::protocol::{AdmissionId, Cursor, Delta, Event, Page, Source};
use serde_json::{Value, json};

use super::*;
use crate::tui::wrap::rows_of;

const ID: &str = "00000000-0000-0000-0000-000000000001";

fn event(cursor: i64, mut event: Value) -> Event {
    event["cursor"] = cursor.into();
    event["at"] = "2026-01-01T00:00:00Z".into();
    event["attempt"] = ID.into();
    serde_json::from_value(event).unwrap()
}

fn instruction(text: &str) -> Value {
    json!({"type": "attempt_started", "text": text, "attachments": []})
}

fn reply(block: Value) -> Value {
    json!({"type": "reply", "id": AdmissionId::random(), "blocks": [block], "stop": "finished"})
}

#[derive(Default)]
struct Pane {
    transcript: Transcript,
    view: TranscriptView,
}

impl Pane {
    fn saying(text: &str) -> Self {
        let mut pane = Self::default();
        pane.stream(text);
        pane
    }

    fn commit(&mut self, kind: Value) {
        let event = event(self.transcript.cursor().0 + 1, kind);
        self.transcript.apply(vec![event], Vec::new());
    }

    fn stream(&mut self, text: &str) {
        let source = Source::Text(ID.parse().unwrap());
        let text = text.into();
        self.transcript.apply(Vec::new(), vec![Delta { source, text }]);
    }

    fn run_tool(&mut self, command: &str, printed: &str) {
        let arguments = json!({"command": command}).to_string();
        self.commit(reply(json!({"type": "tool_call", "id": "1", "name": "shell", "arguments": arguments})));
        let output = json!({"text": printed, "summary": "exit 0"});
        self.commit(json!({"type": "tool_result", "call_id": "1", "output": output}));
    }

    fn draw(&mut self, width: u16, height: u16) -> Vec<String> {
        let mut buf = Buffer::empty(Rect::new(0, 0, width, height));
        thread_local!(static THEME: Theme = Theme::default());
        THEME.with(|theme| self.view.render(&self.transcript, buf.area, &mut buf, theme));
        rows_of(&buf)
    }

    fn shown(&mut self, width: u16) -> String {
        self.draw(width, 60).join("\n").trim_end().trim_end_matches('▍').into()
    }

    fn drag(&mut self, from: (u16, u16), to: (u16, u16)) -> Option<String> {
        let mut send = |kind: fn(MouseButton) -> MouseEventKind, (column, row)| {
            let event = MouseEvent { kind: kind(MouseButton::Left), column, row, modifiers: KeyModifiers::NONE };
            self.view.mouse(&self.transcript, event)
        };
        send(MouseEventKind::Down, from);
        if from != to {
            send(MouseEventKind::Drag, to);
        }
        send(MouseEventKind::Up, to)
    }
}

const SAMPLE: &str = "# Plan\n\nUse **bold**, `code`, <T> and [docs](https://x.dev).\n\n\
    1. First step, which is long enough to wrap around\n   - nested\n\n   ```sh\n   make\n\n   make test\n   ```\n   then look\n\
    2. Second\n\n> quoted\n>\n> more\n\n- [x] done\n\n\
    | Name | Count |\n|---|--:|\n| 你好 | 1 |\n| b | 22 |\n\n[ref]: https://y.dev\n";

#[test]
fn markdown_is_laid_out() {
    let expected = "  Plan

  Use bold, code, <T> and docs
  (https://x.dev).

  1. First step, which is long enough to
     wrap around
     • nested

       make

       make test

     then look
  2. Second

  ▎ quoted
  ▎
  ▎ more

  • [✓] done

  Name │ Count
  ─────┼──────
  你好 │     1
  b    │    22

  [ref]: https://y.dev";
    assert_eq!(Pane::saying(SAMPLE).shown(40), expected);
}

#[test]
fn a_table_wraps_and_then_becomes_records() {
    let mut pane = Pane::saying("| Option | Meaning |\n|-|-|\n| verbose | says what it does |\n");
    assert!(pane.shown(24).ends_with("verbose │ says what it\n          │ does"));
    assert!(pane.shown(18).starts_with("  Option: verbose\n  Meaning: says"));
}

fn markdown() -> impl Strategy<Value = Vec<String>> {
    let piece = "\n|\n\n|\r\n|  |- |1\\. |> |# |```|~~~|\\||\\|-\\|\n|\\*\\*|`|\\[a\\]: b|<b>|\t|word |你|\x1b";
    prop::collection::vec(piece, 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn streamed_and_whole_replies_look_the_same(pieces in markdown(), width in 1..40u16) {
        let mut streamed = Pane::default();
        for piece in &pieces {
            streamed.stream(piece);
            streamed.draw(width, 8);
        }
        prop_assert_eq!(streamed.shown(width), Pane::saying(&pieces.concat()).shown(width));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: prop::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_reply_longer_than_its_blocks_looks_the_same_however_it_is_cut(
        runs in prop::collection::vec((markdown(), 1..40usize), 1..4),
        sizes in prop::collection::vec(1..1500usize, 1..8),
    ) {
        let text: String = runs.iter().map(|(pieces, times)| pieces.concat().repeat(*times)).collect();
        let (mut streamed, mut rest) = (Pane::default(), &text[..]);
        for size in sizes.into_iter().cycle().flat_map(|size| [size, 400]) {
            let chunk;
            (chunk, rest) = rest.split_at(rest.ceil_char_boundary(size));
            streamed.stream(chunk);
            streamed.draw(30, 8);
            if rest.is_empty() {
                break;
            }
        }
        prop_assert_eq!(streamed.draw(30, 2000), Pane::saying(&text).draw(30, 2000));
    }
}

#[test]
fn scrolled_text_stays_in_view_through_streaming_and_resizing() {
    let line = |n| format!("line {n} {}\n", "of some length ".repeat(6));
    let mut pane = Pane::saying(&(0..5_000).map(line).collect::<String>());
    pane.draw(120, 20);
    pane.view.scroll(&pane.transcript, -2_000);
    let before = pane.draw(120, 20);
    assert!(before[0].starts_with("  line 2980 "));
    pane.stream("more\n\nand more");
    assert!(pane.draw(60, 20)[0].starts_with("  line 2980 "));
    assert_eq!(pane.draw(120, 20), before);
    pane.view.scroll(&pane.transcript, 3_000);
    assert!(pane.view.is_following());
    assert_eq!(pane.draw(120, 20)[19], "  and more▍");
}

#[test]
fn a_frame_lays_out_only_what_is_in_view_and_new() {
    let code = format!("```\n{}", "let x = 1;\n".repeat(5_000));
    for huge in [code, "x".repeat(5 << 20), "- item\n".repeat(50_000)] {
        let mut pane = Pane::default();
        (0..2_000).for_each(|_| pane.commit(instruction("earlier")));
        pane.stream(&huge);
        pane.draw(80, 24);
        let work = pane.view.layout.work;
        assert!(work <= 3);
        assert!(pane.view.rows.iter().all(|row| row.part.lines.len() < 700));
        pane.draw(80, 24);
        assert_eq!(pane.view.layout.work, work);
        pane.stream("END");
        assert!(pane.draw(80, 24).concat().contains("END"));
        assert!(pane.view.layout.work <= work + 2);
    }
}

#[test]
fn an_older_page_arrives_without_moving_the_view() {
    let page = |cursors: std::ops::Range<i64>| Page {
        more: cursors.start > 1,
        events: cursors.map(|n| event(n, instruction(&format!("turn {n}.")))).collect(),
    };
    let mut pane = Pane::default();
    pane.transcript.prepend(page(80..100));
    pane.draw(40, 10);
    assert!(!pane.view.wants_older(&pane.transcript));
    pane.view.top(&pane.transcript);
    let before = pane.draw(40, 10);
    assert!(pane.view.wants_older(&pane.transcript));
    pane.transcript.prepend(page(40..80));
    assert_eq!(pane.draw(40, 10), before);
    pane.view.jump_instruction(&pane.transcript, true);
    assert_eq!(pane.draw(40, 10)[0], "› turn 79.");

    assert!(!pane.view.search(&pane.transcript, "turn 7."));
    assert_eq!(pane.view.search_progress().get(), Progress::Reading);
    assert!(pane.view.wants_older(&pane.transcript));
    assert_eq!(pane.transcript.older(), Some(Cursor(40)));
    pane.transcript.prepend(page(1..40));
    assert_eq!(pane.draw(40, 10)[5], "› turn 7.");
}

#[test]
fn a_copied_command_has_no_wraps_or_margins() {
    let command = format!("\tcurl {}", "--flag value ".repeat(23).trim_end());
    let mut pane = Pane::saying(&format!("Run:\n\n```\n{command}\n```\n- a\n- b"));
    pane.draw(60, 20);
    assert_eq!(pane.drag((0, 2), (59, 7)), Some(command.clone()));
    assert_eq!(pane.drag((59, 10), (0, 9)).unwrap(), "- a\n- b");
    assert_eq!(last_code_block(&pane.transcript), Some(command));
}

#[test]
fn a_tool_call_is_one_line_until_it_is_clicked() {
    let mut pane = Pane::default();
    pane.run_tool("cargo test", "\x1b[32mok\x1b[0m\n");
    assert_eq!(pane.shown(40), "▸ shell cargo test  exit 0");
    pane.drag((5, 0), (5, 0));
    assert_eq!(pane.shown(40), "▾ shell cargo test  exit 0\n    $ cargo test\n    ok");
    pane.drag((5, 0), (5, 0));
    assert_eq!(pane.shown(20), "▸ shell car…  exit 0");
}

#[test]
fn search_sees_through_markup_and_into_collapsed_output() {
    let mut pane = Pane::default();
    pane.run_tool("ls", "the needle is here");
    pane.stream(&format!("The **Needle** is\n{}", "filler\n".repeat(100)));
    pane.draw(40, 10);
    assert!(pane.view.search(&pane.transcript, "the needle is"));
    assert!(pane.draw(40, 10).contains(&"  The Needle is".into()));
    assert!(pane.view.search_next(&pane.transcript, true));
    assert!(pane.draw(40, 10).contains(&"    the needle is here".into()));
    assert!(!pane.view.search_next(&pane.transcript, true));
    assert!(pane.view.search_next(&pane.transcript, false));
    assert!(pane.draw(40, 10)[0].starts_with('▸'));
}

#[test]
fn no_control_reaches_a_cell_from_any_kind_of_item() {
    let hostile = "a\rb\x1b]0;t\x07\u{202e}&#27;[2J";
    let mut pane = Pane::default();
    pane.commit(instruction(hostile));
    pane.commit(reply(json!({"type": "reasoning", "text": hostile})));
    pane.run_tool(hostile, hostile);
    pane.stream(&format!("{hostile}\n```\n{hostile}"));
    pane.view.toggle_details();
    let shown = pane.draw(60, 30).concat();
    assert_eq!(shown.matches("␛]0;t␇\u{fffd}").count(), 7);
    assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'));
}

#[test]
fn a_long_paste_is_collapsed_and_every_size_draws() {
    let mut pane = Pane::default();
    pane.commit(instruction(&"pasted\n".repeat(150_000)));
    assert!(pane.shown(40).ends_with("pasted\n▸ … 149984 more lines"));
    pane.run_tool("你好", "x");
    pane.stream(SAMPLE);
    for width in 0..24 {
        pane.view.toggle_details();
        pane.view.page(&pane.transcript, -1);
        pane.draw(width, width * 3);
        pane.drag((0, 0), (width, 40));
    }
}

#[test]
fn a_pane_keeps_a_bounded_window_but_never_forgets_what_is_in_view() {
    let mut pane = Pane::default();
    let grow = |pane: &mut Pane| {
        for turn in 0..300 {
            pane.commit(instruction(&format!("turn {turn}")));
            pane.run_tool("cat", &"x".repeat(10_000));
            pane.view.trim(&mut pane.transcript);
        }
    };
    pane.draw(40, 10);
    grow(&mut pane);
    assert!(pane.transcript.iter().count() < 200);
    pane.draw(40, 10);
    assert!(pane.transcript.older().is_some() && !pane.view.wants_older(&pane.transcript));

    pane.view.scroll(&pane.transcript, -50);
    let before = pane.draw(40, 10);
    grow(&mut pane);
    assert_eq!(pane.draw(40, 10), before);
    pane.view.bottom();
    pane.view.trim(&mut pane.transcript);
    assert!(pane.transcript.iter().count() < 200);
}

#[test]
fn a_search_that_is_typed_reads_only_recent_turns_until_it_is_asked_for_all() {
    let mut pane = Pane::default();
    let events = (50..60).map(|n| event(n, instruction(&"x".repeat(1 << 20)))).collect();
    pane.transcript.prepend(Page { events, more: true });
    pane.draw(40, 10);
    pane.view.search(&pane.transcript, "needle");
    assert_eq!(pane.view.search_progress().get(), Progress::NotRecent);
    assert!(!pane.view.wants_older(&pane.transcript));
    pane.view.search_next(&pane.transcript, true);
    assert!(pane.view.wants_older(&pane.transcript));
    let events = vec![event(1, instruction("hay"))];
    pane.transcript.prepend(Page { events, more: false });
    pane.draw(40, 10);
    assert_eq!(pane.view.search_progress().get(), Progress::Missing);
}

/// One of each kind of item.
fn session() -> Pane {
    let mut pane = Pane::default();
    let call = |id: &str, name: &str, arguments: Value| {
        reply(json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments.to_string()}))
    };
    let result = |id: &str, output: Value| json!({"type": "tool_result", "call_id": id, "output": output});
    let diff = "--- a/src/retry.rs\n+++ b/src/retry.rs\n@@ -7,6 +7,6 @@\n /// Waits.\n #[inline]\n fn pause(n: u32) -> u64 {\n-\t50\n+\t50 << n\n }\n \n\
        @@ -98,2 +98,3 @@\n mod tests {\n+    use super::pause;\n }\n";
    let image = json!({"artifact": "", "media_type": "image/png", "width": 1280, "height": 720, "size": 9});
    let attachments = json!([
        {"type": "text", "label": "@src/retry.rs:7-20", "artifact": "", "size": 1234},
        {"type": "image", "label": "Image 1", "image": image},
    ]);
    for kind in [
        json!({"type": "attempt_started", "text": "Why does @src/retry.rs:7-20 fail like [Image 1]?", "attachments": attachments}),
        reply(json!({"type": "reasoning", "text": "**The pause is fixed.**\n\nSo it cannot outlast a slow server."})),
        call("1", "shell", json!({"command": "cargo test retry"})),
        result("1", json!({"text": "test retry ... FAILED\n[exit 101]", "summary": "exit 101", "is_error": true})),
        call("2", "edit", json!({"path": "src/retry.rs"})),
        result("2", json!({"summary": "+2 −1", "diff": diff})),
        reply(
            json!({"type": "text", "text": "## Fixed\n\nThe pause now doubles:\n\n| Try | Pause |\n|---|--:|\n| first | 50 ms |\n| fifth | 800 ms |\n\n```rust\nassert_eq!(pause(4), 800);\n```"}),
        ),
    ] {
        pane.commit(kind);
    }
    let mut ended = event(20, json!({"type": "attempt_ended", "state": "completed"}));
    ended.at = "2026-01-01T00:01:05Z".parse().unwrap();
    pane.transcript.apply(vec![ended], Vec::new());
    let error = json!({"code": "rate_limited", "message": "Anthropic is overloaded", "hint": "Try again shortly."});
    for kind in [
        instruction("!git status --short"),
        call(ID, "shell", json!({"command": "git status --short"})),
        result(ID, json!({"text": " M src/retry.rs\n[exit 0]", "summary": "exit 0"})),
        instruction("Commit it"),
        json!({"type": "attempt_ended", "state": "failed", "error": error}),
        json!({"type": "notice", "text": "Access is now ask"}),
        instruction("Continue."),
        call("3", "shell", json!({"command": "git commit -am 'Back off'"})),
        json!({"type": "approval_requested", "approval": ID, "call_id": "3", "summary": ""}),
    ] {
        pane.commit(kind);
    }
    pane
}

#[test]
fn every_kind_of_item_keeps_its_look() {
    let mut pane = session();
    let mut shown = |width| pane.draw(width, 99).join("\n").trim_end().to_owned();
    insta::assert_snapshot!("wide", shown(80));
    insta::assert_snapshot!("narrow", shown(28));
    pane.view.toggle_details();
    insta::assert_snapshot!("expanded", pane.draw(80, 99).join("\n").trim_end());
}
