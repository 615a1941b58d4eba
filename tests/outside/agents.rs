//! OpenCode and Pi as hosted agents, with their models on a mock.

use crate::acp::Installed;
use crate::support::*;

/// A model that writes `made.txt` with the agent's own tool, then says so once the gate opens.
fn model(path_argument: &'static str, gate: &Gate) -> Mock {
    let gate = gate.clone();
    Mock::with(move |request| {
        if request.tool_names().is_empty() {
            Reply::text("A title")
        } else if request.last_user_text().contains("And now") {
            Reply::text(if request.text().contains("It is ") { "I remember" } else { "I forget" })
        } else if request.text().contains("made.txt") {
            Reply::text("It is ").wait(&gate).and_text("written")
        } else {
            Reply::tool("write", json!({path_argument: "made.txt", "content": "made\n"}))
        }
    })
}

fn finishes_with_the_terminal_closed(home: &Home, agent: &str, gate: &Gate, asks: bool) {
    let mut terminal = home.terminal(&["--agent", agent], 100, 30);
    terminal.wait_for("no sandbox");
    terminal.enter("Write the file");
    let session = wait_for("the session", || Some(home.json(&["session", "list"])[0]["id"].as_str()?.to_owned()));
    if asks {
        let approval = home.approval(&session);
        assert!(text(&approval["action"]["detail"]).contains("+made"), "{approval:#}");
        assert!(!home.project().join("made.txt").exists());
        home.decide(&approval, "approve");
    }
    terminal.wait_for("It is");
    kill(terminal.pid());
    drop(terminal);
    gate.open();
    let attempt = home.wait_turn(&session);
    assert!(attempt["state"] == "completed" && text(&attempt["reply"]).ends_with("It is written"), "{attempt:#}");
    assert_eq!(home.tool_result(&session)["is_error"], false);
    assert_eq!(home.read("made.txt"), "made\n");
    assert_eq!(home.json(&["session", "changes", &session])[0]["path"], "made.txt");

    home.json(&["service", "stop"]);
    let again = home.turn(&session, "And now?");
    assert!(text(&again["reply"]).ends_with("I remember"), "{again:#}");
    let events = json!(home.events(&session)).to_string();
    assert!(!events.contains("does not have this session's history"), "{events}");
}

#[test]
fn opencode_asks_finishes_with_the_terminal_closed_and_remembers() {
    let (installed, gate) = (Installed::new(), Gate::new());
    let mock = model("filePath", &gate);
    let home =
        installed.home().with_env("OPENCODE_DISABLE_MODELS_FETCH", "1").with_env("OPENCODE_DISABLE_AUTOUPDATE", "1");
    let options = json!({"baseURL": format!("{}/v1", mock.url()), "apiKey": "sk-ant-mock-key"});
    let config = json!({"model": "anthropic/claude-opus-5-5", "provider": {"anthropic": {"options": options}}});
    home.write("../.config/opencode/opencode.json", config.to_string());
    home.config("[agents.opencode]\nenv = { OPENCODE_PERMISSION = '{\"edit\": \"ask\", \"bash\": \"ask\"}' }");
    finishes_with_the_terminal_closed(&home, "opencode", &gate, true);
}

#[test]
fn pi_finishes_with_the_terminal_closed_and_remembers() {
    let (installed, gate) = (Installed::new(), Gate::new());
    let mock = model("path", &gate);
    let home = installed.home().with_env("PI_OFFLINE", "1");
    let provider = json!({"baseUrl": format!("{}/v1", mock.url()), "api": "openai-completions", "apiKey": "mock-key", "models": [{"id": "mock"}]});
    let models = json!({"providers": {"mock": provider}});
    home.write("../.pi/agent/models.json", models.to_string());
    finishes_with_the_terminal_closed(&home, "pi", &gate, false);
}
