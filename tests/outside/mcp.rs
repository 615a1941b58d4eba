//! The reference server, `@modelcontextprotocol/server-everything`, over both transports.

use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::*;

fn program() -> String {
    let path =
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("target/outside/mcp/node_modules/.bin/mcp-server-everything");
    assert!(path.exists(), "`.ci/run` installs {}", path.display());
    path.to_str().unwrap().into()
}

fn over_stdio() -> Home {
    let home = Home::new();
    home.json(&[
        "mcp",
        "add",
        "all",
        "--",
        "sh",
        "-c",
        r#"echo $$ > server.pid; tee -a sent.log | "$0" stdio"#,
        &program(),
    ]);
    home
}

fn listening(home: &Home, port: u16) -> Running {
    // The server would listen on every address.
    let loopback = "const { Server } = require('node:net'), listen = Server.prototype.listen;
        Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', ...rest); };";
    let mut command = home.program(
        "node",
        &["--require", home.write("../loopback.cjs", loopback).to_str().unwrap(), &program(), "streamableHttp"],
    );
    command.env("PORT", port.to_string());
    let server = Running::start(command);
    server.stderr_has("listening");
    server
}

fn over_http() -> (Home, Running, u16) {
    let (home, port) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    home.json(&["mcp", "add", "all", "--url", &format!("http://127.0.0.1:{port}/mcp")]);
    let server = listening(&home, port);
    (home, server, port)
}

fn assert_serves(home: &Home) {
    let server = &home.json(&["mcp", "list"])[0];
    assert!(server["state"] == "ready" && items(&server["tools"]).len() > 10, "{server:#}");
    let session = home.session(&[]);
    assert_eq!(home.approved(&session, "mcp__all__echo", json!({"message": "你好"})).1, "Echo: 你好");

    home.json(&["rules", "allow", "--mcp", "all"]);
    let call = |tool: &str, arguments| home.tool(&session, &format!("mcp__all__{tool}"), arguments);
    assert_has(text(&call("get-sum", json!({"a": 2, "b": 40}))["text"]), "42");
    assert_eq!(call("get-sum", json!({"a": "two"}))["is_error"], true);
    assert_eq!(call("get-tiny-image", json!({}))["images"][0]["media_type"], "image/png");
    assert_has(text(&call("get-structured-content", json!({"location": "Chicago"}))["text"]), "temperature");
    let huge = call("echo", json!({"message": "x".repeat(60_000)}));
    assert!(huge["artifact"].is_string() && text(&huge["text"]).len() < 40_000);
}

fn start_long_call(home: &Home, session: &str) {
    home.start_tool(session, "mcp__all__trigger-long-running-operation", json!({"duration": 600, "steps": 600}));
}

/// The call is unknown; once a person has resolved it, the session and its server work again.
fn assert_unknown_then_recovers(home: &Home, session: &str, revive: impl FnOnce()) {
    home.wait_state(session, "blocked");
    let operations = home.json(&["operations", "list", "--session", session]);
    let lost = items(&operations).last().unwrap();
    assert_eq!(lost["state"], "outcome_unknown");
    revive();
    home.resolve(lost, "failed_definite", "It was killed").json();
    assert_eq!(home.tool(session, "mcp__all__echo", json!({"message": "back"}))["text"], "Echo: back");
}

#[test]
fn its_tools_work_over_standard_streams() {
    assert_serves(&over_stdio());
}

#[test]
fn its_tools_work_over_http() {
    let (home, _server, _) = over_http();
    assert_serves(&home);
}

#[test]
fn a_call_is_unknown_and_not_resent_when_its_process_is_killed() {
    let home = over_stdio();
    let session = home.session(&["--access", "full"]);
    let sent = || {
        std::fs::read_to_string(home.project().join("sent.log"))
            .unwrap_or_default()
            .matches("trigger-long-running-operation")
            .count()
    };
    start_long_call(&home, &session);
    wait_until("the call to arrive", || sent() == 1);
    kill(home.read("server.pid").trim().parse().unwrap());
    assert_unknown_then_recovers(&home, &session, || {});
    assert_eq!(sent(), 1);
}

#[test]
fn a_call_is_unknown_when_its_http_server_is_killed() {
    let (home, server, port) = over_http();
    let session = home.session(&["--access", "full"]);
    let posts = |server: &Running| server.stdout_has("").matches("Received MCP POST request").count();
    home.tool(&session, "mcp__all__echo", json!({"message": "ready"}));
    let before = posts(&server);
    start_long_call(&home, &session);
    wait_until("the call to arrive", || posts(&server) > before);
    kill(server.pid());
    let mut revived = None;
    assert_unknown_then_recovers(&home, &session, || revived = Some(listening(&home, port)));
}
