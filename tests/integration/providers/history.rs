//! No item in a session's history has later requests refused.

use super::*;

/// Each block of an Anthropic request that has this type.
fn blocks<'a>(request: &'a Request, kind: &str) -> Vec<&'a Value> {
    items(&request.body["messages"])
        .iter()
        .flat_map(|message| items(&message["content"]))
        .filter(|block| block["type"] == kind)
        .collect()
}

#[test]
fn after_a_cancel_or_a_crash_among_three_calls_each_has_one_result_and_none_runs_again() {
    for crash in [false, true] {
        let write = |path: &str| json!({"path": path, "content": "new"});
        let mock =
            Mock::start([Reply::tool("write", write("1")).and_tool("write", write("2")).and_tool("write", write("3"))]);
        let home = Home::with_anthropic(&mock);
        let session = home.session(&["--provider", "anthropic", "--access", "ask"]);
        home.submit(&session, "go");
        home.decide(&home.approval(&session), "approve");
        assert_eq!(home.approval(&session)["arguments"]["path"], "2");
        match crash {
            true => home.kill_service(),
            false => drop(home.json(&["session", "cancel", &session])),
        }
        std::fs::remove_file(home.project().join("1")).unwrap();
        assert_completed(&home.json(&["session", "continue", &session, "--text", "hi", "--wait"]));

        let [_, next] = &mock.requests()[..] else { panic!("two requests") };
        let answers: Vec<_> = blocks(next, "tool_result")
            .iter()
            .map(|result| json!([result["tool_use_id"], result["is_error"]]))
            .collect();
        assert_eq!(json!(answers), json!([["call_1_0", false], ["call_1_1", true], ["call_1_2", true]]));
        assert_eq!(home.project().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_reply_that_is_only_a_newline_is_never_sent_back() {
    let mock = Mock::start([Reply::text("\n")]);
    let (home, session) = claude_on(&mock);
    home.turn(&session, "one");
    home.turn(&session, "two");
    let texts: Vec<_> = blocks(&mock.requests()[1], "text").iter().map(|block| block["text"].clone()).collect();
    assert_eq!(texts, ["one", "two"]);
}

#[test]
fn signed_reasoning_outlasts_a_restart_and_unsigned_or_foreign_reasoning_is_left_out() {
    let gate = Gate::new();
    let unsigned =
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Unsigned"}});
    let mock = Mock::start([
        Reply::reasoning("Signed").and_text("First"),
        Reply::raw(format!("data: {unsigned}\n\n")).wait(&gate),
    ]);
    let (home, session) = claude_on(&mock);
    home.turn(&session, "one");
    home.submit(&session, "two");
    let mut watcher = home.terminal(&["attach", &session, "--observe"], 100, 30);
    watcher.wait_for("Unsigned");
    watcher.send("\x04");
    watcher.wait_exit();
    home.json(&["session", "cancel", &session]);
    gate.open();
    home.json(&["service", "stop"]);

    home.turn(&session, "three");
    assert_eq!(
        blocks(&mock.requests()[2], "thinking"),
        [&json!({"type": "thinking", "thinking": "Signed", "signature": "signed-call_1_0"})]
    );
    let fork = home.json(&["session", "fork", &session, "--model", "claude-haiku-4-5"]);
    home.turn(text(&fork["id"]), "four");
    let forked = &mock.requests()[3];
    assert!(forked.text().contains("First") && blocks(forked, "thinking").is_empty(), "{:#}", forked.body);
}

#[test]
fn broken_or_empty_arguments_get_an_error_and_stay_valid_json() {
    for arguments in [r#"{"path":"a"#, ""] {
        let mock = Mock::start([Reply::raw_tool("read", arguments)]);
        let (home, session) = claude_on(&mock);
        home.write("a", "content");
        assert_completed(&home.turn(&session, "hi"));
        let next = &mock.requests()[1];
        assert_eq!(blocks(next, "tool_use")[0]["input"], json!({}));
        assert_eq!(blocks(next, "tool_result")[0]["is_error"], true);
    }
}

#[test]
fn broken_unicode_from_a_provider_or_a_tool_becomes_valid_text() {
    let broken = [
        &br#"data: {"choices": [{"delta": {"content": "a\ud83d b"#[..],
        b"\xff",
        br#"c"}, "finish_reason": "stop"}]}"#,
    ]
    .concat();
    let (mock, home) =
        (Mock::start([Reply::raw(broken), Reply::tool("read", json!({"path": "wide.txt"}))]), Home::new());
    home.write("wide.txt", [&b"caf\xe9\nx"[..], "🐈".repeat(100_000).as_bytes()].concat());
    let session = home.session_on(&mock, &[]);
    assert_eq!(home.turn(&session, "hi")["reply"], "a\u{fffd} b\u{fffd}c");
    assert_completed(&home.turn(&session, "read"));
    let read = &mock.requests()[2].tool_results()[0];
    assert!(read.contains("caf") && read.contains('🐈') && read.len() < 400_000, "{read:.200}");
}

#[test]
fn each_request_begins_with_the_one_before_so_that_caches_hit() {
    let (mock, home) = (Mock::start([Reply::reasoning("Hm").and_tool("list", json!({}))]), Home::new());
    let session = home.session_on(&mock, &[]);
    home.turn(&session, "one");
    home.json(&["service", "stop"]);
    home.turn(&session, "two");
    let requests = mock.requests();
    assert_eq!(requests.len(), 3);
    for pair in requests.windows(2) {
        assert!(items(&pair[1].body["messages"]).starts_with(items(&pair[0].body["messages"])));
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
    }
}
