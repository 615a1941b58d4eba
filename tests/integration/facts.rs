//! Facts and artifacts: what a session must not forget.

use crate::support::*;

fn update(home: &Home, session: &str, kind: &str, fact: &str, flags: &[&str]) -> Output {
    home.run(&[&["task", "update", session, "--kind", kind, "--text", fact], flags].concat())
}

#[test]
fn the_task_has_a_version_of_its_own_and_refuses_a_stale_one() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "raises the revision");
    assert_eq!(home.json(&["task", "inspect", &session])["version"], 0);
    let task = update(&home, &session, "objective", "Ship it", &["--task-version", "0"]).json();
    assert_eq!((&task["version"], &task["facts"][0]["kind"]), (&json!(1), &json!("objective")));
    let stale = update(&home, &session, "constraint", "Late", &["--task-version", "0"]).error();
    assert_eq!(stale["code"], "revision_conflict");
    assert_eq!(update(&home, &session, "constraint", " ", &[]).error()["code"], "invalid_input");
    assert_eq!(update(&home, &session, "constraint", &"x".repeat(17 << 10), &[]).error()["code"], "too_large");
    home.kill_service();
    assert_eq!(home.json(&["task", "inspect", &session]), task);
}

#[test]
fn requests_carry_the_current_facts_and_not_the_superseded() {
    let mock = Mock::start([]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic"]);
    let first = update(&home, &session, "constraint", "Use tabs", &[]).json();
    update(&home, &session, "objective", "Fix the lexer", &[]).json();
    let task =
        update(&home, &session, "correction", "Use spaces", &["--supersedes", &text(&first["facts"][0]["id"])[..8]])
            .json();
    assert_eq!(task["superseded"][0]["text"], "Use tabs");
    home.turn(&session, "go");
    let sent = mock.requests()[0].text();
    assert!(sent.contains("Use spaces") && sent.contains("Fix the lexer") && !sent.contains("Use tabs"), "{sent}");
}

#[test]
fn evidence_cites_an_artifact_whose_bytes_come_back_whole() {
    let home = Home::new();
    let session = home.session(&[]);
    let log = "é\r\n\u{1b}[31m".repeat(200_000);
    home.write("build.log", &log);
    let stored = home.json(&["artifacts", "put", &session, "--file", "build.log"]);
    let id = text(&stored["id"]);
    assert_eq!(stored["size"], log.len());
    assert!(home.run(&["artifacts", "get", id]).stdout == log);
    assert_eq!(home.json(&["artifacts", "list", &session]), json!([stored]));
    assert_eq!(
        update(&home, &session, "evidence", "It builds", &["--artifact", id]).json()["facts"][0]["artifact"],
        id
    );
    assert_eq!(
        update(&home, &session, "evidence", "It builds", &["--artifact", "ffffffffffff"]).error()["code"],
        "not_found"
    );
}

#[test]
fn facts_artifacts_and_compaction_need_the_controller_and_an_idle_session() {
    let home = Home::new();
    let session = home.session(&[]);
    let commands: [&[&str]; 3] = [
        &["task", "update", &session, "--kind", "objective", "--text", "x"],
        &["artifacts", "put", &session, "--text", "x"],
        &["session", "compact", &session],
    ];
    home.submit(&session, "[slow] 600");
    for command in commands {
        assert_eq!(home.error(command)["code"], "invalid_state", "{command:?}");
    }
    home.json(&["session", "cancel", &session]);
    home.wait_state(&session, "ready");
    for command in commands {
        let _controller = home.spawn(&["attach", &session, "--plain", "--takeover"]);
        wait_until("a controller", || !home.inspect(&session)["controller"].is_null());
        assert_eq!(home.error(command)["code"], "controller_held", "{command:?}");
        home.json(&[command, &["--takeover"]].concat());
    }
}

#[test]
fn the_context_pane_adds_edits_and_drops_facts() {
    let home = Home::new();
    let facts = || {
        items(&home.json(&["task", "inspect", "first"])["facts"])
            .iter()
            .map(|fact| text(&fact["text"]).to_owned())
            .collect::<Vec<_>>()
    };
    let mut screen = home.terminal(&["--provider", "offline", "first"], 100, 30);
    screen.wait_for("Offline reply: first");
    home.wait_state("first", "ready");
    screen.enter("/context");
    screen.wait_for("system prompt");
    screen.send("a");
    screen.enter("Keep it small");
    wait_until("the fact", || facts() == ["Keep it small"]);
    screen.wait_for("  objective   Keep it small");
    screen.send("\r");
    screen.wait_for("› Keep it small");
    screen.enter("er");
    wait_until("the edit", || facts() == ["Keep it smaller"]);
    screen.wait_for("  objective   Keep it smaller");
    screen.send("d");
    wait_until("the retraction", || facts().is_empty());
}

#[test]
fn a_fact_is_reworded_or_retracted_without_naming_its_kind() {
    let home = Home::new();
    let session = home.session(&[]);
    let supersede = |task: &Value, words: &str| {
        home.json(&["task", "update", &session, "--text", words, "--supersedes", text(&task["facts"][0]["id"])])
    };
    let reworded = supersede(&update(&home, &session, "constraint", "Use tabs", &[]).json(), "Use spaces");
    assert_eq!(reworded["facts"][0]["kind"], "constraint");
    assert_eq!(supersede(&reworded, "")["facts"], json!([]));
}
