//! Fields are read leniently, and completion strictly.

use super::*;

fn results(home: &Home, session: &str) -> usize {
    home.events_of(session, "tool_result").len()
}

#[test]
fn a_sloppy_stream_completes_and_its_call_runs_once() {
    let sloppy = r#": keep-alive

id: 1
data: {"choices": [], "usage": null}

data: {"choices": [{"index": 0}]}

data: {"choices": [{"delta": {"reasoning": "Hm.", "reasoning_content": "Hm.", "content": null}}]}

data: {"choices": [{"delta": {"tool_calls": [{"function": {"name": "list", "arguments": null}}]}}]}

data: {"choices": [{"delta": {"tool_calls": null}, "finish_reason": "stop"}], "usage": null}"#;
    let (mock, home) = (Mock::start([Reply::raw(sloppy)]), Home::new());
    home.write("only.txt", "");
    let session = home.session_on(&mock, &[]);
    assert_completed(&home.turn(&session, "hi"));
    let next = &mock.requests()[1];
    assert!(matches!(&next.tool_results()[..], [listed] if listed.contains("only.txt")), "{:#}", next.body);
    assert_eq!(next.text().matches("Hm.").count(), 1);
    assert_eq!(home.json(&["session", "usage", &session])["entries"][0]["tokens"], Value::Null);
}

#[test]
fn a_stream_that_closes_inside_a_call_runs_nothing_and_keeps_its_text() {
    let cut = Reply::text("Let me look.").and_tool("list", json!({})).cut();
    let mock = Mock::start([cut.clone(), cut, Reply::raw_tool("read", r#"{"path":"a"#).cut()]);
    let (home, claude) = claude_on(&mock);
    for (session, kept) in
        [(&claude, "Let me look."), (&home.session_on(&mock, &[]), "Let me look."), (&home.session(&CLAUDE), "")]
    {
        let attempt = home.turn(session, "hi");
        assert_error(&attempt["error"], "provider_error", "before the reply was complete");
        assert_eq!([&attempt["state"], &attempt["reply"]], ["failed", kept]);
        assert_eq!(results(&home, session), 0);
        assert_eq!(home.json(&["session", "usage", session])["unknown"], 1);
    }
    assert_eq!(mock.requests().len(), 3);
}

#[test]
fn a_reply_cut_by_the_output_limit_says_so_and_runs_no_call() {
    let mock = Mock::start([Reply::text("Half a").and_tool("list", json!({})).limit()]);
    let output = Home::with_anthropic(&mock).run(&["run", "hi"]);
    assert!(output.stdout.contains("Half a") && output.stderr.contains("output limit"), "{output:?}");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_silent_server_times_out_and_is_not_asked_again() {
    let (gate, mock) = (Gate::new(), Mock::start([]));
    mock.push(Reply::text("Beginning").wait(&gate));
    let (home, session) = claude_on(&mock);
    home.config("stream_timeout_seconds = 1\nretries = 3");
    assert_error(&home.turn(&session, "hi")["error"], "provider_error", "stream_timeout_seconds");
    assert_eq!(mock.wait_for(1).len(), 1);
    gate.open();
}

#[test]
fn a_server_that_sends_only_keep_alives_times_out() {
    use std::io::{Read, Write};

    let chat = r#"{"choices": [{"index": 0, "delta": {"content": ""}}]}"#;
    for (provider, event) in [("anthropic", r#"{"type": "ping"}"#), ("openai-compatible", chat)] {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        std::thread::spawn(move || -> std::io::Result<()> {
            let (mut stream, _) = server.accept()?;
            stream.read_exact(&mut [0])?;
            stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            loop {
                write!(stream, ": still here\n\ndata: {event}\n\n")?;
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        let home = Home::new().with_env("ANTHROPIC_API_KEY", "dummy");
        home.config("stream_timeout_seconds = 1");
        let session = home.session(&["--provider", provider, "--base-url", &url, "--model", "any"]);
        assert_error(&home.turn(&session, "hi")["error"], "provider_error", "stream_timeout_seconds");
    }
}
