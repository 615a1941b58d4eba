//! A yes covers what was shown, once, and only while its authority lasts.

pub mod dialog;

use crate::support::*;

fn reviewing(targets: &str) -> (Home, String, Value) {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, &format!("[review] {targets}"));
    let approval = home.approval(&session);
    (home, session, approval)
}

fn now(home: &Home, approval: &Value) -> (String, String) {
    let state = |noun, id: &Value| text(&home.json(&[noun, "inspect", text(id)])["state"]).to_owned();
    (state("approvals", &approval["id"]), state("operations", &approval["operation_id"]))
}

#[track_caller]
fn assert_states(home: &Home, approval: &Value, expected: [&str; 2]) {
    assert_eq!(<[String; 2]>::from(now(home, approval)), expected);
}

/// How many model requests the session has made.
fn requests(home: &Home, session: &str) -> usize {
    let usage = salaam::protocol::SessionUsage { session: session.into() };
    Rpc::to(home).call(usage).unwrap().entries.len()
}

fn write(path: &str) -> Value {
    json!({"path": path, "content": "text\n"})
}

fn shell(command: &str) -> Value {
    json!({"command": command})
}

#[test]
fn concurrent_reviews_are_decided_one_by_one() {
    let (home, session, _) = reviewing("alpha,beta");
    let both =
        wait_for("two approvals", || Some(home.json(&["approvals", "list"])).filter(|list| items(list).len() == 2));
    assert_eq!(home.inspect(&session)["state"], "waiting");
    assert_eq!((&both[0]["arguments"], &both[0]["revision"]), (&json!({"target": "alpha"}), &json!(1)));
    assert_ne!(both[0]["digest"], both[1]["digest"]);

    home.decide_with(&both[1], "deny", &["--message", "not on a Friday"]).json();
    assert_states(&home, &both[0], ["pending", "prepared"]);
    home.decide(&both[0], "approve");
    let attempt = home.wait_turn(&session);
    assert!(text(&attempt["reply"]).contains("not on a Friday"), "{attempt}");
    assert_states(&home, &both[0], ["approved", "succeeded"]);
    assert_states(&home, &both[1], ["denied", "cancelled"]);
    assert_eq!(home.json(&["approvals", "list"]), json!([]));
    assert_eq!(items(&home.json(&["approvals", "list", "--all"])).len(), 2);
}

#[test]
fn a_decision_needs_the_reviewed_digest_and_revision() {
    let (home, _, approval) = reviewing("alpha");
    for (field, value, code) in
        [("digest", json!("0".repeat(64)), "digest_mismatch"), ("revision", json!(2), "revision_conflict")]
    {
        let mut wrong = approval.clone();
        wrong[field] = value;
        assert_eq!(home.decide_with(&wrong, "approve", &[]).error()["code"], code);
    }
    assert_states(&home, &approval, ["pending", "prepared"]);
}

#[test]
fn a_decision_is_answered_again_but_never_changed() {
    let (home, _, approval) = reviewing("alpha");
    let same = ["--request-id", "6f1e0c52-7d0b-4b86-9f0a-0c5a7f3e2d11"];
    let first = home.decide_with(&approval, "approve", &same).json();
    assert_eq!(home.decide_with(&approval, "approve", &same).json(), first);
    assert_eq!(home.decide_with(&approval, "deny", &same).error()["code"], "request_conflict");
    assert_eq!(home.decide_with(&approval, "deny", &[]).error()["code"], "invalid_state");
}

#[test]
fn losing_the_worker_invalidates_its_approvals() {
    let (home, session, approval) = reviewing("alpha");
    kill(pid_of(&home.inspect(&session)["worker"]));
    assert_eq!(home.wait_turn(&session)["state"], "interrupted");
    assert_states(&home, &approval, ["invalidated", "cancelled"]);
    assert_eq!(home.decide_with(&approval, "approve", &[]).error()["code"], "invalid_state");
}

#[test]
fn cancelling_invalidates_approvals_and_leaves_nothing_unresolved() {
    let (home, session, approval) = reviewing("alpha");
    assert_eq!(home.json(&["session", "cancel", &session])["unresolved_operations"], json!([]));
    assert_states(&home, &approval, ["invalidated", "cancelled"]);
    assert_eq!(home.inspect(&session)["state"], "ready");
}

#[test]
fn an_expired_approval_is_renewed_with_no_model_request() {
    let home = Home::new();
    home.config("approval_timeout_seconds = 1");
    let session = home.session(&["--access", "ask"]);
    let attempt = home.turn(&session, &format!("[tool] write {}\n[tool] write {}", write("a.txt"), write("b.txt")));
    assert_eq!((&attempt["state"], &attempt["error"]["code"]), (&json!("cancelled"), &json!("approval_expired")));
    let expired = home.json(&["approvals", "list", "--all"])[0].clone();
    assert_states(&home, &expired, ["expired", "cancelled"]);
    assert_eq!(home.decide_with(&expired, "approve", &[]).error()["code"], "approval_expired");

    home.config("");
    home.json(&["approvals", "renew", &session]);
    let fresh = home.approval(&session);
    assert_eq!(fresh["arguments"], expired["arguments"]);
    assert_ne!(fresh["digest"], expired["digest"]);
    assert_eq!(requests(&home, &session), 1);
    home.decide_with(&fresh, "approve", &["--save", "session"]).json();
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert_eq!(home.read("a.txt") + &home.read("b.txt"), "text\ntext\n");
    assert_eq!(home.error(&["approvals", "renew", &session])["code"], "invalid_state");
}

#[test]
fn a_rule_applies_to_its_session_or_its_folder_until_it_is_removed() {
    let home = Home::new();
    let [first, second, third] = [(); 3].map(|()| home.session(&["--access", "ask"]));
    home.start_tool(&first, "write", write("a"));
    home.decide_with(&home.approval(&first), "approve", &["--save", "session"]).json();
    home.wait_turn(&first);
    assert_eq!(home.tool(&first, "write", write("b"))["is_error"], false);

    home.start_tool(&second, "write", write("c"));
    home.decide_with(&home.approval(&second), "approve", &["--save", "folder"]).json();
    assert_eq!(home.tool(&third, "write", write("d"))["is_error"], false);

    let rules = home.json(&["rules", "list"]);
    assert_eq!((&rules[0]["session_id"], &rules[1]["session_id"]), (&json!(first), &Value::Null));
    home.json(&["rules", "remove", &text(&rules[1]["id"])[..8]]);
    home.start_tool(&third, "write", write("e"));
    home.approval(&third);
}

#[test]
fn a_rule_must_cover_every_part_of_a_command() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    home.write("a.txt", "first line\n");
    home.git(&["init", "-q"]);
    for words in ["git status", "head", "cd"] {
        home.json(&["rules", "allow", "--command", words]);
    }
    let output = home.tool(&session, "shell", shell("git status 2>&1 && head a.txt"));
    assert!(text(&output["text"]).contains("first line"), "{output}");
    for command in ["cd . && touch x", r#"cd "$(touch x)""#, "cd . > x"] {
        home.start_tool(&session, "shell", shell(command));
        home.decide(&home.approval(&session), "deny");
        home.wait_turn(&session);
    }
    assert!(!home.project().join("x").exists());
}

#[test]
fn a_deny_rule_holds_at_full_access_and_for_what_already_waits() {
    let home = Home::new();
    let (full, ask) = (home.session(&["--access", "full"]), home.session(&["--access", "ask"]));
    home.start_tool(&ask, "write", write("vendor/a"));
    let waiting = home.approval(&ask);
    home.json(&["rules", "deny", "--edit", "vendor"]);
    home.decide(&waiting, "approve");
    for output in [home.tool_result(&ask), home.tool(&full, "write", write("vendor/b"))] {
        assert!(text(&output["text"]).contains("rule against this"), "{output}");
    }
    assert!(!home.project().join("vendor").exists());
}

#[test]
fn a_bad_call_is_an_error_result_and_long_output_an_artifact() {
    let home = Home::new();
    let session = home.session(&[]);
    assert!(text(&home.tool(&session, "teleport", json!({}))["text"]).contains("salaam_probe"));
    assert_eq!(home.tool(&session, "salaam_probe", json!(["a"]))["is_error"], true);
    assert_eq!(home.tool(&session, "salaam_probe", json!({"target": "a"}))["is_error"], false);

    let long = home.tool(&session, &"x".repeat(100_000), json!({}));
    assert!(text(&long["text"]).len() < 40_000 && text(&long["text"]).contains("left out"));
    let whole = std::fs::read(home.state().join("artifacts").join(text(&long["artifact"]))).unwrap();
    assert!(whole.len() > 100_000);
}

#[test]
fn run_without_a_terminal_prints_the_command_and_waits() {
    let home = Home::new();
    let mut run = home.spawn(&["run", "--access", "ask", &format!("[tool] write {}", write("a.txt"))]);
    run.close_input();
    let printed = run.stderr_has("approvals deny");
    assert!(printed.contains("+text"), "{printed}");
    let command = printed.lines().find_map(|line| line.strip_prefix("salaam approvals approve ")).unwrap();
    home.json(&["approvals", "approve"].into_iter().chain(command.split(' ')).collect::<Vec<_>>());
    assert_eq!(run.finish().code, 0);
    assert_eq!(home.read("a.txt"), "text\n");
}

#[test]
fn run_on_a_terminal_asks_and_takes_no_answer_typed_before() {
    let home = Home::new();
    let mut terminal = home.terminal(&["run", "[review] alpha,beta"], 120, 40);
    terminal.send("y\r");
    let asked = |times| move |screen: &str| screen.matches("Approve?").count() == times;
    terminal.wait_screen("the question", asked(1));
    terminal.send("n wrong target\r");
    terminal.wait_screen("the second question", asked(2));
    terminal.send("y\r");
    assert_eq!(terminal.wait_exit(), 0);
    let all = home.json(&["approvals", "list", "--all"]);
    assert_eq!((&all[0]["message"], &all[1]["state"]), (&json!("wrong target"), &json!("approved")));
}

#[test]
fn an_observer_approves_in_the_plain_client() {
    let (home, session, approval) = reviewing("alpha");
    let mut plain = home.spawn(&["attach", &session, "--plain", "--observe"]);
    let printed = plain.stdout_has(":deny");
    let line = printed.lines().find(|line| line.starts_with(":approve")).unwrap();
    plain.send(format!("{line}\n"));
    let output = plain.finish();
    assert!(output.code == 0 && output.stdout.contains("review of alpha was approved"), "{output:?}");
    assert_states(&home, &approval, ["approved", "succeeded"]);
}
