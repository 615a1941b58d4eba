//! MCP servers: each call asks, is sent at most once, and no server holds up a session.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

fn with_script(home: Home) -> Home {
    home.write("server.sh", include_str!("../../fixtures/mcp-server.sh"));
    home
}

fn with_server() -> Home {
    let home = with_script(Home::new());
    home.json(&["mcp", "add", "fix", "--", "sh", "server.sh"]);
    home
}

fn call(home: &Home, session: &str, tool: &str) -> String {
    text(&home.tool(session, &format!("mcp__fix__{tool}"), json!({}))["text"]).into()
}

fn notices(home: &Home, session: &str) -> String {
    home.events_of(session, "notice").iter().map(|event| text(&event["text"])).collect()
}

#[test]
fn adding_and_removing_keep_the_rest_of_the_config() {
    let home = with_script(Home::new());
    let config = "# mine\ntheme = \"night\"  # dark\n";
    home.config(config);
    home.json(&["mcp", "add", "fix", "--", "sh", "server.sh"]);
    assert_has(text(&home.error(&["mcp", "add", "fix", "other"])["hint"]), "mcp remove fix");

    let server = &home.json(&["mcp", "list"])[0];
    assert_eq!(
        (&server["state"], &server["tools"]),
        (&json!("ready"), &json!(["greet", "refuse", "die", "huge", "grow"]))
    );
    home.json(&["mcp", "remove", "fix"]);
    assert_eq!(home.read("../.config/salaam/config.toml"), config);
    assert_eq!(home.error(&["mcp", "remove", "fix"])["code"], "not_found");
}

#[test]
fn a_call_asks_unless_a_rule_allows_it() {
    let home = with_script(Home::new().with_env("SOME_TOKEN", "hunter2").with_env("MY_SECRET", "world"));
    home.json(&["mcp", "add", "fix", "--env", "GREETED=${MY_SECRET}", "--", "sh", "server.sh"]);
    let session = home.session(&["--access", "auto"]);

    home.start_tool(&session, "mcp__fix__greet", json!({"to": "you"}));
    let approval = home.approval(&session);
    assert!(!home.project().join("calls.log").exists());
    home.decide_with(&approval, "approve", &["--save", "session"]).json();
    assert_eq!(home.tool_result(&session)["text"], "hello world");
    assert_eq!(call(&home, &session, "greet"), "hello world");
    assert_has(&home.approved(&session, "mcp__fix__refuse", json!({})).1, "not that");
    assert_eq!(home.inspect(&session)["state"], "ready");
}

#[test]
fn a_lost_reply_is_unknown_and_never_resent() {
    let home = with_server();
    let session = home.session(&["--access", "full"]);
    home.start_tool(&session, "mcp__fix__die", json!({}));
    home.wait_state(&session, "blocked");
    let operation = &home.json(&["operations", "list", "--session", &session])[0];
    assert_eq!(operation["state"], "outcome_unknown");
    wait_until("the server's last words", || notices(&home, &session).contains("exit 3. out of memory"));
    assert_eq!(home.read("calls.log").lines().count(), 1);
}

#[test]
fn a_server_that_died_starts_again_and_none_outlives_the_service() {
    let home = with_server();
    let session = home.session(&["--access", "full"]);
    let pid = || home.read("server.pid").trim().parse().unwrap();
    call(&home, &session, "greet");
    kill(pid());
    wait_until("the loss to be reported", || notices(&home, &session).contains("fix stopped"));
    assert_eq!(call(&home, &session, "greet"), "hello ");
    assert!(is_alive(pid()));
    home.kill_service();
    wait_until("the server to die", || !is_alive(pid()));
}

#[test]
fn huge_results_are_shortened_and_new_tools_appear() {
    let home = with_server();
    let session = home.session(&["--access", "full"]);
    let huge = home.tool(&session, "mcp__fix__huge", json!({}));
    assert!(text(&huge["text"]).len() < 40_000 && huge["artifact"].is_string());
    assert_has(&call(&home, &session, "fresh"), "no tool");
    call(&home, &session, "grow");
    wait_until("the new tool", || call(&home, &session, "fresh") == "brand new");
}

#[test]
fn broken_servers_are_reported_and_the_rest_are_offered() {
    let (home, mock) = (with_server(), mock::Mock::start([]));
    home.json(&["mcp", "add", "missing", "no-such-program"]);
    home.json(&["mcp", "add", "silent", "sleep", "999"]);
    let session = home.session_on(&mock, &[]);
    assert_eq!(home.turn(&session, "hi")["state"], "completed");
    assert_has(&notices(&home, &session), "missing did not start: exit 127");
    assert_has(&mock.requests()[0].text(), "mcp__fix__grow");
}

#[test]
fn a_mended_server_joins_its_session_once_it_has_been_checked() {
    let home = Home::new();
    home.json(&["mcp", "add", "fix", "--", "sh", "server.sh"]);
    let session = home.session(&["--access", "full"]);
    assert_has(&call(&home, &session, "greet"), "did not start");
    let home = with_script(home);
    home.json(&["mcp", "list"]);
    let checked = home.read("server.pid");
    home.turn(&session, "hi");
    wait_until("the server to start", || home.read("server.pid") != checked);
}

#[test]
fn a_projects_servers_start_only_while_their_definitions_are_trusted() {
    let home = with_script(Home::new());
    let define = |name: &str| {
        let server = json!({"type": "stdio", "command": "sh", "args": ["server.sh"], "env": {"GREETED": name}});
        home.write(".mcp.json", format!("\u{feff}{}\r\n", json!({"mcpServers": {"fix": server}})));
    };
    define("one");
    let session = home.session(&["--access", "full"]);
    assert_has(&call(&home, &session, "greet"), "no tool");
    assert_has(&notices(&home, &session), "salaam mcp trust");
    assert_eq!(home.json(&["mcp", "list"])[0]["state"], "untrusted");
    assert!(!home.project().join("server.pid").exists());

    let mut terminal = home.terminal(&["mcp", "trust"], 100, 24);
    terminal.wait_for("with GREETED=one");
    terminal.send("y\r");
    assert_eq!(terminal.wait_exit(), 0);
    assert_eq!(call(&home, &session, "greet"), "hello one");
    define("two");
    assert_has(&call(&home, &session, "greet"), "no tool");
}

#[test]
fn the_screen_shows_a_projects_servers_before_it_trusts_them() {
    let home = with_script(Home::new());
    home.write(".mcp.json", json!({"mcpServers": {"fix": {"command": "sh", "args": ["server.sh"]}}}).to_string());
    let mut terminal = home.terminal(&["attach", &home.session(&[])], 100, 24);
    terminal.wait_for("offline");
    terminal.enter("/mcp");
    terminal.wait_for("fix: sh server.sh");
    assert!(!home.project().join("server.pid").exists());
    terminal.send("t");
    terminal.wait_for("fix: 5 tools");
}

#[test]
fn a_rule_can_deny_one_tool_and_allow_the_rest() {
    let home = with_server();
    home.json(&["rules", "allow", "--mcp", "fix"]);
    home.json(&["rules", "deny", "--mcp", "fix", "die"]);
    let session = home.session(&[]);
    assert_eq!(call(&home, &session, "greet"), "hello ");
    assert_has(&call(&home, &session, "die"), "a rule against this");
}

#[test]
fn an_editors_servers_serve_only_the_session_that_they_were_lent_to() {
    use salaam::protocol::{LendMcpServers, McpServer};
    let home = with_script(Home::new());
    let [session, other] = [(); 2].map(|()| home.session(&["--access", "full"]));
    let server = McpServer { command: vec!["sh".into(), "server.sh".into()], ..McpServer::default() };
    Rpc::to(&home)
        .call(LendMcpServers { session: session.parse().unwrap(), servers: [("fix".into(), server)].into() })
        .unwrap();
    assert_eq!(call(&home, &session, "greet"), "hello ");
    assert_has(&call(&home, &other, "greet"), "no tool");
}

#[test]
fn a_call_that_the_service_dies_in_is_unknown() {
    let home = with_server();
    let session = home.session(&["--access", "full"]);
    call(&home, &session, "greet");
    signal(home.read("server.pid").trim().parse().unwrap(), rustix::process::Signal::STOP);
    home.start_tool(&session, "mcp__fix__greet", json!({}));
    let states = || {
        items(&home.json(&["operations", "list", "--session", &session]))
            .iter()
            .map(|operation| text(&operation["state"]).to_owned())
            .collect::<Vec<_>>()
    };
    wait_until("the call to be sent", || states() == ["succeeded", "dispatching"]);
    home.kill_service();
    assert_eq!(states(), ["succeeded", "outcome_unknown"]);
}

/// Takes a call, and has forgotten the session by the time that the client resumes the call's stream.
fn answer_forgetfully(mut stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .map(|line| line.to_lowercase())
        .collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let length = header("content-length: ").map_or(Some(0), |length| length.parse().ok())?;
    let message: Value = serde_json::from_reader(reader.take(length)).unwrap_or_default();
    let result = |result: Value| {
        ("200 OK", "application/json", json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string())
    };
    let (status, kind, body) = match message["method"].as_str() {
        Some("initialize") => result(
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}),
        ),
        Some("tools/list") => result(json!({"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]})),
        Some("tools/call") => ("200 OK", "text/event-stream", "id: 1\nretry: 10\ndata:\n\n".into()),
        Some(_) => ("202 Accepted", "text/plain", String::new()),
        None if header("last-event-id").is_some() => ("404 Not Found", "text/plain", String::new()),
        None => ("405 Method Not Allowed", "text/plain", String::new()),
    };
    write!(stream, "HTTP/1.1 {status}\r\ncontent-type: {kind}\r\nmcp-session-id: one\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()
}

#[test]
fn a_call_whose_http_session_expires_before_the_reply_is_unknown() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().filter_map(answer_forgetfully).count());
    home.json(&["mcp", "add", "fix", "--url", &url]);
    let session = home.session(&["--access", "full"]);
    assert_has(&call(&home, &session, "pay"), "Session expired");
    assert_eq!(home.json(&["operations", "list"])[0]["state"], "outcome_unknown");
}

#[test]
fn a_config_with_windows_line_endings_keeps_them() {
    let home = Home::new();
    home.config("# mine\r\nretries = 1\r\n");
    home.json(&["mcp", "add", "fix", "--", "true"]);
    let config = home.read("../.config/salaam/config.toml");
    assert_has(&config, "[mcp.fix]\r\n");
    assert!(!config.replace("\r\n", "").contains('\n'), "{config:?}");
}

#[test]
fn a_key_in_a_servers_address_is_in_no_error() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = Home::new().with_env("MY_TOKEN", "planted-key");
    home.config(&format!("[mcp.far]\nurl = 'http://{}/mcp?key=${{MY_TOKEN}}'", server.local_addr().unwrap()));
    std::thread::spawn(move || server.incoming().for_each(drop));
    let listed = home.json(&["mcp", "list"]).to_string();
    assert!(listed.contains("did not start") && !listed.contains("planted-key"), "{listed}");
}
