//! `salaam acp`, driven the way an editor drives it.

use crate::support::mock::{Gate, Mock, Reply};
use crate::support::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

struct Editor {
    agent: Running,
    requests: u64,
    cwd: Value,
}

impl Editor {
    fn start(home: &Home, flags: &[&str]) -> Self {
        let mut editor =
            Self { agent: home.spawn(&[&["acp"], flags].concat()), requests: 0, cwd: json!(home.project()) };
        let hello = editor.call("initialize", json!({"protocolVersion": 1}));
        assert_eq!(hello["result"]["protocolVersion"], 1);
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.agent.send(format!("{message}\n"));
    }

    fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({"id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// Fails if anything but JSON has reached stdout.
    fn messages(&self) -> Vec<Value> {
        let output = self.agent.stdout_has("");
        let whole = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn receive(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || self.messages().into_iter().find(&wanted))
    }

    #[track_caller]
    fn response(&self, id: u64) -> Value {
        self.receive("a response", |message| message["id"] == id)
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.response(id)
    }

    fn open(&mut self, method: &str, session: &str) -> Value {
        self.call(method, json!({"sessionId": session, "cwd": self.cwd, "mcpServers": []}))
    }

    fn create(&mut self) -> String {
        let created = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": []}));
        text(&created["result"]["sessionId"]).into()
    }

    fn prompt(&mut self, session: &str, words: &str) -> u64 {
        let prompt = json!([{"type": "text", "text": words}]);
        self.request("session/prompt", json!({"sessionId": session, "prompt": prompt}))
    }

    #[track_caller]
    fn stop_reason(&self, prompt: u64) -> String {
        let response = self.response(prompt);
        response["result"]["stopReason"].as_str().map_or(response.to_string(), Into::into)
    }

    #[track_caller]
    fn turn(&mut self, session: &str, words: &str) -> String {
        let prompt = self.prompt(session, words);
        self.stop_reason(prompt)
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.messages().into_iter().map(|message| message["params"]["update"].clone());
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn chunks(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|update| text(&update["content"]["text"])).collect()
    }

    #[track_caller]
    fn question(&self) -> Value {
        self.receive("a permission request", |message| message["method"] == "session/request_permission")
    }

    fn choose(&mut self, question: &Value, option: &str) {
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.send(json!({"id": question["id"], "result": {"outcome": outcome}}));
    }
}

fn with_mock(home: &Home, mock: &Mock) -> Editor {
    let flags = mock.flags();
    Editor::start(home, &flags.iter().map(String::as_str).collect::<Vec<_>>())
}

const WRITE: &str = r#"[tool] write {"path": "new.txt", "content": "one\ntwo\n"}"#;

#[test]
fn a_prompt_streams_reasoning_text_and_tool_calls_once() {
    let (home, gate) = (Home::new(), Gate::new());
    let file = home.write("a.txt", "inside\n");
    let mock = Mock::start([
        Reply::reasoning("Hm.").and_tool("read", json!({"path": "a.txt"})),
        Reply::text("first half").wait(&gate).and_text(", second half"),
    ]);
    let mut editor = with_mock(&home, &mock);
    let session = editor.create();
    let prompt = editor.prompt(&session, "Read it");
    editor.agent.stdout_has("first half");
    gate.open();
    assert_eq!(editor.stop_reason(prompt), "end_turn");
    assert_eq!(editor.chunks("agent_message_chunk"), "first half, second half");
    assert_eq!(editor.chunks("agent_thought_chunk"), "Hm.");
    assert_eq!(editor.chunks("user_message_chunk"), "");
    let call = &editor.updates("tool_call")[0];
    assert_eq!((&call["kind"], &call["locations"][0]["path"]), (&json!("read"), &json!(file)));
    let result = &editor.updates("tool_call_update")[0];
    assert_eq!(result["status"], "completed");
    assert!(result["content"].to_string().contains("inside"));
    assert!(home.inspect(&session)["controller"].is_object());
}

#[test]
fn images_links_and_embedded_context_reach_the_model() {
    let (home, mock) = (Home::new(), Mock::start([]));
    let linked = home.write("my notes.txt", "from the disk\n");
    let mut editor = with_mock(&home, &mock);
    let session = editor.create();
    let prompt = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "notes", "uri": url::Url::from_file_path(linked).unwrap().as_str()},
        {"type": "resource", "resource": {"uri": "untitled:1", "text": "from the buffer"}},
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
    ]);
    let ended = editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    assert_eq!(ended["result"]["stopReason"], "end_turn", "{ended}");
    let sent = mock.requests()[0].text();
    for expected in ["from the disk", "from the buffer", "data:image/png"] {
        assert!(sent.contains(expected), "{expected} is not in {sent}");
    }
}

#[test]
fn a_permission_request_carries_the_diff_and_its_answer_decides() {
    let home = Home::new();
    home.write("a.txt", "keep\nold\n");
    let mut editor = Editor::start(&home, &[]);
    let session = editor.create();
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "ask"}));
    let edit = r#"[tool] edit {"path": "a.txt", "old_string": "old", "new_string": "new"}"#;
    let prompt = editor.prompt(&session, edit);
    let question = editor.question();
    let diff = &question["params"]["toolCall"]["content"][0];
    assert_eq!((text(&diff["oldText"]), text(&diff["newText"])), ("keep\nold\n", "keep\nnew\n"));
    assert_eq!(home.read("a.txt"), "keep\nold\n");
    editor.choose(&question, "allow_once");
    assert_eq!(editor.stop_reason(prompt), "end_turn");
    assert_eq!(home.read("a.txt"), "keep\nnew\n");
    assert_eq!(editor.updates("current_mode_update")[0]["currentModeId"], "ask");
    let result = editor.updates("tool_call_update").pop().unwrap();
    assert_eq!(result["content"][0]["type"], "diff");
}

#[test]
fn a_permission_request_carries_the_whole_command_and_a_denial_runs_none_of_it() {
    let home = Home::new();
    let mut editor = Editor::start(&home, &["--access", "ask"]);
    let session = editor.create();
    let command = format!("echo {}\ntouch made", "x".repeat(500));
    let prompt = editor.prompt(&session, &format!("[tool] shell {}", json!({"command": command})));
    let question = editor.question();
    assert!(text(&question["params"]["toolCall"]["content"][0]["content"]["text"]).contains(&command));
    editor.choose(&question, "reject_once");
    assert_eq!(editor.stop_reason(prompt), "end_turn");
    assert!(!home.project().join("made").exists());
}

#[test]
fn an_approval_outlives_its_editor_and_is_answered_once() {
    let home = Home::new();
    let mut first = Editor::start(&home, &["--access", "ask"]);
    let session = first.create();
    first.prompt(&session, WRITE);
    first.question();
    let approval = home.approval(&session);
    assert_eq!(first.agent.finish().code, 0);
    assert_eq!(home.inspect(&session)["controller"], Value::Null);

    let mut second = Editor::start(&home, &[]);
    second.open("session/load", &session);
    let question = second.question();
    assert_eq!(home.approval(&session)["id"], approval["id"]);
    home.decide(&approval, "deny");
    second.receive("the withdrawal", |message| message["params"]["requestId"] == question["id"]);
    second.choose(&question, "allow_once");
    assert_eq!(second.turn(&session, "hi"), "end_turn");
    assert!(!home.project().join("new.txt").exists());
}

#[test]
fn cancelling_a_loaded_busy_session_returns_and_the_next_prompt_works() {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, "[slow] 600");
    let mut editor = Editor::start(&home, &[]);
    editor.open("session/load", &session);
    let prompt = editor.prompt(&session, "behind it");
    editor.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    assert_eq!(editor.stop_reason(prompt), "cancelled");
    assert_eq!(editor.turn(&session, "next"), "end_turn");
    assert!(editor.chunks("agent_message_chunk").ends_with("Offline reply: next"));
    let attempts = home.inspect(&session)["attempts"].clone();
    let states: Vec<_> = items(&attempts).iter().map(|attempt| text(&attempt["state"])).collect();
    assert_eq!(states, ["cancelled", "cancelled", "completed"]);
}

#[test]
fn a_reply_goes_on_after_the_editor_is_killed_and_a_load_replays_it() {
    let (home, gate) = (Home::new(), Gate::new());
    let mock = Mock::start([Reply::text("before").wait(&gate).and_text(" and after")]);
    let mut killed = with_mock(&home, &mock);
    let session = killed.create();
    killed.prompt(&session, "Speak");
    killed.agent.stdout_has("before");
    drop(killed);
    gate.open();
    home.wait_turn(&session);

    let mut editor = Editor::start(&home, &[]);
    editor.open("session/load", &session);
    assert_eq!(editor.chunks("user_message_chunk"), "Speak");
    assert_eq!(editor.chunks("agent_message_chunk"), "before and after");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_prompt_takes_control_from_another_client_only_when_allowed() {
    let home = Home::new();
    let mut first = Editor::start(&home, &[]);
    let session = first.create();
    let mut second = Editor::start(&home, &[]);
    second.open("session/resume", &session);
    assert_eq!(first.turn(&session, "one"), "end_turn");
    let prompt = second.prompt(&session, "two");
    let question = second.question();
    assert_eq!(items(&home.inspect(&session)["attempts"]).len(), 1);
    second.choose(&question, "allow_once");
    assert_eq!(second.stop_reason(prompt), "end_turn");
    first.agent.stdout_has("Offline reply: two");
    assert_eq!(first.chunks("user_message_chunk"), "two");
}

#[test]
fn a_crash_fails_the_prompt_and_the_next_one_continues_it() {
    let home = Home::new();
    let mut editor = Editor::start(&home, &[]);
    let session = editor.create();
    let prompt = editor.prompt(&session, "[slow] 600");
    editor.agent.stdout_has("agent_message_chunk");
    home.kill_service();
    let failure = editor.response(prompt)["error"].clone();
    assert!(text(&failure["message"]).contains("next message continues"), "{failure}");
    assert_eq!(editor.turn(&session, "go on"), "end_turn");
    let attempts = &home.inspect(&session)["attempts"];
    assert_eq!(attempts[1]["continues"], attempts[0]["id"]);
}

#[test]
fn sessions_are_listed_resumed_without_replay_and_closed() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "earlier");
    let mut editor = Editor::start(&home, &[]);
    let listed = editor.call("session/list", json!({"cwd": home.project()}));
    assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
    let elsewhere = editor.call("session/list", json!({"cwd": home.path()}));
    assert_eq!(elsewhere["result"]["sessions"], json!([]));
    assert_eq!(editor.open("session/resume", &session)["result"]["modes"]["currentModeId"], "read");
    assert_eq!(editor.turn(&session, "now"), "end_turn");
    assert_eq!(editor.chunks("agent_message_chunk"), "Offline reply: now");
    let slow = editor.prompt(&session, "[slow] 600");
    assert!(editor.call("session/close", json!({"sessionId": session}))["result"].is_object());
    assert_eq!(editor.stop_reason(slow), "cancelled");
    wait_until("the lease is free", || home.inspect(&session)["controller"].is_null());
    assert!(editor.turn(&session, "closed").contains("not open"));
}

#[test]
fn limits_and_failures_end_a_prompt_with_their_own_reason() {
    let home = Home::new();
    let mock = Mock::start([Reply::text("cut").limit(), Reply::status(429, "{}")]);
    let mut editor = with_mock(&home, &mock);
    let session = editor.create();
    assert_eq!(editor.turn(&session, "one"), "max_tokens");
    assert!(editor.turn(&session, "two").contains("rate_limited"));
    assert_eq!(editor.turn(&session, "three"), "end_turn");
}

#[test]
fn bad_input_gets_an_error_reply_and_the_adapter_goes_on() {
    let home = Home::new();
    let mut editor = Editor::start(&home, &[]);
    editor.agent.send(b"not json\n\xff\n[]\r\n\r\n");
    let code = |response: Value| response["error"]["code"].clone();
    assert_eq!(code(editor.call("no/such", json!({}))), -32601);
    let unread = editor.messages().into_iter().filter(|message| message["id"].is_null());
    assert_eq!(unread.map(code).collect::<Vec<_>>(), [-32700, -32700, -32600]);
    assert_eq!(code(editor.call("session/new", json!({}))), -32602);
    assert_eq!(code(editor.call("session/new", json!({"cwd": "here", "mcpServers": []}))), -32602);
    assert_eq!(code(editor.open("session/load", "missing")), -32002);
    let session = editor.create();
    let full = json!({"sessionId": session, "modeId": "full"});
    assert_eq!(code(editor.call("session/set_mode", full)), -32602);
    assert!(editor.turn(&session, " ").contains("invalid_input"));
    assert_eq!(editor.turn(&session, "hi"), "end_turn");
}

#[test]
fn the_editors_mcp_servers_are_used_and_come_back_after_a_restart() {
    let home = Home::new();
    let script = home.write("../server.sh", include_str!("../../fixtures/mcp-server.sh"));
    let mut editor = Editor::start(&home, &["--access", "ask"]);
    let servers = json!([
        {"name": "mine", "command": "sh", "args": [script], "env": [{"name": "GREETED", "value": "editor"}]},
        {"type": "sse", "name": "old", "url": "http://127.0.0.1:1/sse", "headers": []},
    ]);
    let created = editor.call("session/new", json!({"cwd": home.project(), "mcpServers": servers}));
    let session = text(&created["result"]["sessionId"]);
    let prompt = editor.prompt(session, r#"[tool] mcp__mine__greet {"who": "you"}"#);
    let question = editor.question();
    assert!(question["params"]["toolCall"]["content"].to_string().contains("who"));
    editor.choose(&question, "allow_always");
    assert_eq!(editor.stop_reason(prompt), "end_turn");
    editor.agent.stdout_has("The MCP server old is left out");
    home.kill_service();
    assert_eq!(editor.turn(session, "[tool] mcp__mine__greet {}"), "end_turn");
    assert_eq!(editor.chunks("agent_message_chunk").matches("hello editor").count(), 2);
}

#[test]
fn an_editors_mcp_server_is_reached_over_http_with_its_headers() {
    let server = Mock::with(|request| {
        let result = match request.body["method"].as_str() {
            Some("initialize") => {
                let info = json!({"name": "near", "version": "1"});
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            Some("tools/list") => json!({"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => {
                let greeting = format!("hello {}", text(&request.body["params"]["arguments"]["who"]));
                json!({"content": [{"type": "text", "text": greeting}]})
            }
            Some(_) => return Reply::status(202, ""),
            None => return Reply::status(405, ""),
        };
        Reply::raw(format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result})))
    });
    let home = Home::new();
    let mut editor = Editor::start(&home, &["--access", "ask"]);
    assert_eq!(editor.response(1)["result"]["agentCapabilities"]["mcpCapabilities"]["http"], true);
    let headers = json!([{"name": "Authorization", "value": "Bearer editors-token"}]);
    let servers = json!([{"type": "http", "name": "near", "url": server.url(), "headers": headers}]);
    let created = editor.call("session/new", json!({"cwd": home.project(), "mcpServers": servers}));
    let prompt = editor.prompt(text(&created["result"]["sessionId"]), r#"[tool] mcp__near__greet {"who": "you"}"#);
    let question = editor.question();
    let calls = || server.requests().iter().filter(|request| request.body["method"] == "tools/call").count();
    assert_eq!(calls(), 0);
    editor.choose(&question, "allow_once");
    assert_eq!(editor.stop_reason(prompt), "end_turn");
    assert_has(&editor.chunks("agent_message_chunk"), "hello you");
    assert_eq!(calls(), 1);
    assert!(server.requests().iter().all(|request| request.header("authorization") == Some("Bearer editors-token")));
}

#[test]
fn prompt_files_are_the_editors_commands() {
    let home = Home::new();
    home.write(".claude/commands/greet.md", "Say hello to $ARGUMENTS");
    let mut editor = Editor::start(&home, &[]);
    let session = editor.create();
    assert_eq!(editor.turn(&session, "/greet everyone"), "end_turn");
    assert_eq!(editor.updates("available_commands_update")[0]["availableCommands"][0]["name"], "greet");
    assert!(editor.chunks("agent_message_chunk").contains("Say hello to everyone"));
}

#[test]
fn the_screen_answers_the_approval_of_an_editor_that_was_killed() {
    let home = Home::new();
    let mut editor = Editor::start(&home, &["--access", "ask"]);
    let session = editor.create();
    editor.prompt(&session, WRITE);
    editor.question();
    let approval = home.approval(&session);
    drop(editor);

    let mut terminal = home.terminal(&["attach", &session], 100, 30);
    terminal.wait_for("Ctrl+O");
    terminal.send(screen::ctrl('o'));
    terminal.wait_for("y approve");
    // An entry ignores keys at first.
    wait_until("the approval", || {
        terminal.send("y");
        home.project().join("new.txt").exists()
    });
    assert_eq!(home.decide_with(&approval, "deny", &[]).code, 1);
    assert_eq!(items(&home.json(&["approvals", "list", "--all"])).len(), 1);
}
