//! `--agent`: another ACP agent in the worker's place.

use crate::support::*;

/// Has the agents `inner`, which is `salaam acp` on a state folder of its own, and `script`.
fn home_with(inner_flags: &[String], more_config: &str) -> Home {
    let home = Home::new();
    let script = home.write("../agent.sh", include_str!("../../fixtures/acp/agent.sh"));
    let state = home.path().join("inner");
    let mut inner = vec![SALAAM, "acp", "--access", "ask", "--state", state.to_str().unwrap()];
    inner.extend(inner_flags.iter().map(String::as_str));
    let (inner, script) = (json!(inner), json!(["sh", script]));
    home.config(&format!("{more_config}\n[agents.inner]\ncommand = {inner}\n[agents.script]\ncommand = {script}\n"));
    home
}

fn scripted(flags: &[&str]) -> (Home, String) {
    let home = home_with(&[], "");
    let session = home.session(&[&["--agent", "script"], flags].concat());
    (home, session)
}

fn heard(home: &Home, part: &str) -> Vec<String> {
    let log = home.read("../heard.log");
    log.lines().filter(|line| line.contains(part)).map(Into::into).collect()
}

fn script_pid(home: &Home) -> u32 {
    home.read("../agent.pid").trim().parse().unwrap()
}

fn operation_states(home: &Home) -> Vec<String> {
    let operations = home.json(&["operations", "list"]);
    items(&operations).iter().map(|operation| text(&operation["state"]).into()).collect()
}

fn go_on(home: &Home, session: &str, attempt: &Value, words: &str) -> Value {
    home.json(&["session", "continue", session, "--attempt", text(&attempt["id"]), "--text", words, "--wait"])
}

#[test]
fn a_turn_is_journaled_with_its_reasoning_calls_and_attachments() {
    let mock = Mock::start([
        Reply::reasoning("Hm.").and_text("Looking.").and_tool("read", json!({"path": "a.txt"})),
        Reply::text("Done."),
    ]);
    let home = home_with(&mock.flags(), "");
    home.write("a.txt", "inside\n");
    home.write("b.txt", "mentioned\n");
    let session = home.session(&["--agent", "inner"]);
    assert_eq!(home.inspect(&session)["access"], "ask");
    let attempt = home.turn(&session, "Read it, and @b.txt");
    assert_eq!((text(&attempt["state"]), text(&attempt["reply"])), ("completed", "Looking.\n\nDone."));
    assert!(mock.requests()[0].text().contains("mentioned"));
    let blocks = &home.events_of(&session, "reply")[0]["blocks"];
    assert_eq!((text(&blocks[0]["text"]), text(&blocks[2]["name"])), ("Hm.", "read"));
    assert!(text(&home.tool_result(&session)["text"]).contains("inside"));
    assert!(text(&home.events_of(&session, "notice")[0]["text"]).contains("sandbox"));
    let usage = home.json(&["session", "usage", &session]);
    assert_eq!((&usage["requests"], &usage["unknown"]), (&json!(1), &json!(1)));
}

#[test]
fn a_permission_request_is_an_approval_and_its_edit_can_be_undone() {
    let home = home_with(&[], "");
    home.write("a.txt", "old\n");
    let session = home.session(&["--agent", "inner"]);
    let edit = json!({"path": "a.txt", "old_string": "old", "new_string": "new"});
    home.start_tool(&session, "edit", edit.clone());
    home.decide(&home.approval(&session), "deny");
    assert_eq!(home.tool_result(&session)["is_error"], true);
    assert_eq!(home.read("a.txt"), "old\n");

    home.start_tool(&session, "edit", edit);
    let approval = home.approval(&session);
    assert!(text(&approval["action"]["detail"]).contains("-old\n+new\n"), "{approval:#}");
    assert_eq!(home.inspect(&session)["state"], "waiting");
    home.decide(&approval, "approve");
    assert_eq!(home.tool_result(&session)["summary"], "+1 −1");
    assert_eq!(operation_states(&home), ["cancelled", "succeeded"]);
    assert_eq!(home.json(&["session", "changes", &session])[0]["path"], "a.txt");
    home.json(&["session", "undo", &session]);
    assert_eq!(home.read("a.txt"), "old\n");
}

#[test]
fn a_change_that_was_never_asked_for_is_listed_and_the_agent_hears_once_of_its_undoing() {
    let (home, session) = scripted(&[]);
    home.turn(&session, "unasked");
    assert_eq!(home.json(&["session", "changes", &session])[0]["path"], "made.txt");
    home.json(&["session", "undo", &session]);
    assert!(!home.project().join("made.txt").exists());
    home.turn(&session, "hi");
    home.turn(&session, "hi");
    let told: Vec<_> = heard(&home, "session/prompt").iter().map(|line| line.contains("made.txt")).collect();
    assert_eq!(told, [false, true, false]);
}

#[test]
fn auto_allows_only_plain_edits_and_a_rule_is_ours_and_never_the_agents() {
    let (home, session) = scripted(&["--access", "auto"]);
    assert_eq!(home.turn(&session, "edit")["state"], "completed");
    home.submit(&session, "secret");
    home.decide_with(&home.approval(&session), "deny", &["--message", "keep out"]).json();
    home.wait_turn(&session);
    home.submit(&session, "run");
    let approval = home.approval(&session);
    assert_eq!(
        (text(&approval["action"]["command"]), text(&approval["action"]["sandbox"])),
        ("git status", "unsandboxed")
    );
    home.decide_with(&approval, "approve", &["--save", "session"]).json();
    home.wait_turn(&session);
    home.turn(&session, "run");
    home.turn(&session, "always");
    assert_eq!(operation_states(&home), ["succeeded", "cancelled", "succeeded", "succeeded"]);
    assert_eq!((heard(&home, "allow_once").len(), heard(&home, "reject_once").len()), (3, 2));
    assert!(heard(&home, "allow_always").is_empty());
    assert_eq!(heard(&home, "keep out").len(), 1);
}

#[test]
fn a_request_that_is_withdrawn_or_cancelled_leaves_no_approval() {
    let (home, session) = scripted(&[]);
    assert_eq!(home.turn(&session, "withdraw")["state"], "completed");
    home.submit(&session, "edit");
    home.approval(&session);
    home.json(&["session", "cancel", &session]);
    assert_eq!(home.wait_turn(&session)["state"], "cancelled");
    assert_eq!(home.json(&["approvals", "list"]), json!([]));
    assert!(heard(&home, "allow_").is_empty());
}

#[test]
fn an_expired_approval_is_renewed_by_asking_the_agent() {
    let home = home_with(&[], "approval_timeout_seconds = 1");
    let session = home.session(&["--agent", "script"]);
    assert_eq!(home.turn(&session, "edit")["error"]["code"], "approval_expired");
    home.json(&["approvals", "renew", &session]);
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert_eq!(heard(&home, "Ask me again").len(), 1);
    assert_eq!(home.events_of(&session, "tool_result").len(), 1);
}

#[test]
fn cancel_keeps_the_partial_reply_and_an_agent_that_obeys() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("so far").wait(&gate)]);
    let home = home_with(&mock.flags(), "");
    let session = home.session(&["--agent", "inner"]);
    home.submit(&session, "Speak");
    home.wait_reply(&session, "so far");
    home.json(&["session", "cancel", &session]);
    let attempt = home.wait_turn(&session);
    assert_eq!((text(&attempt["state"]), text(&attempt["reply"])), ("cancelled", "so far"));
    assert_eq!(home.turn(&session, "Next")["reply"], "Mock reply");
    assert_eq!(mock.requests()[1].last_user_text(), "Next");
}

#[test]
fn an_agent_that_ignores_a_cancel_is_killed_and_the_next_one_is_briefed() {
    let (home, session) = scripted(&[]);
    home.submit(&session, "stubborn");
    home.wait_reply(&session, "not stopping");
    let pid = script_pid(&home);
    home.json(&["session", "cancel", &session]);
    assert!(!is_alive(pid));
    assert_eq!(home.events_of(&session, "tool_result").len(), 2);
    assert_eq!(home.turn(&session, "hi")["reply"], "Scripted reply");
    assert!(heard(&home, "session/prompt")[1].contains("Assistant: not stopping"));
}

#[test]
fn a_crash_of_the_agent_interrupts_and_nothing_is_sent_again() {
    let (home, session) = scripted(&[]);
    let attempt = home.turn(&session, "crash");
    assert_eq!((text(&attempt["state"]), text(&attempt["reply"])), ("interrupted", "so far"));
    assert!(text(&attempt["error"]["message"]).contains("exit 3: out of memory"), "{attempt:#}");
    assert_eq!(home.inspect(&session)["state"], "blocked");
    assert_eq!(go_on(&home, &session, &attempt, "hi")["reply"], "Scripted reply");
    assert_eq!(heard(&home, "session/prompt").len(), 2);
}

#[test]
fn an_allowed_call_whose_end_nobody_saw_is_unknown() {
    let (home, session) = scripted(&["--access", "full"]);
    assert_eq!(home.turn(&session, "doomed")["state"], "interrupted");
    assert_eq!(operation_states(&home), ["outcome_unknown"]);
}

#[test]
fn the_agent_dies_with_the_service_and_each_open_call_gets_a_result() {
    let (home, session) = scripted(&[]);
    home.submit(&session, "stubborn");
    home.wait_reply(&session, "not stopping");
    home.kill_service();
    wait_until("the agent is gone", || !is_alive(script_pid(&home)));
    let attempt = home.wait_turn(&session);
    assert_eq!((text(&attempt["state"]), text(&attempt["reply"])), ("interrupted", "not stopping"));
    assert_eq!(home.events_of(&session, "tool_result").len(), 2);
}

#[test]
fn after_a_restart_the_agent_reopens_its_own_session() {
    let mock = Mock::start([Reply::text("Noted")]);
    let home = home_with(&mock.flags(), "");
    let session = home.session(&["--agent", "inner"]);
    home.turn(&session, "Remember this");
    home.json(&["service", "stop"]);
    let inner = home.path().join("inner/service.lock");
    wait_until("the inner service is gone", || std::fs::File::open(&inner).unwrap().try_lock().is_ok());
    assert_eq!(home.turn(&session, "And now")["reply"], "Mock reply");
    let sent = mock.requests()[1].text();
    assert!(sent.contains("Noted") && !sent.contains("session-record"), "{sent}");
}

#[test]
fn a_fork_moves_a_session_between_an_agent_and_our_worker() {
    let (home, session) = scripted(&["--access", "full"]);
    home.turn(&session, "edit");
    let mock = Mock::start([]);
    let flags = mock.flags();
    let mut fork = vec!["session", "fork", &session];
    fork.extend(flags.iter().map(String::as_str));
    let ours = home.json(&fork);
    assert_eq!(home.turn(text(&ours["id"]), "hi")["reply"], "Mock reply");
    assert_eq!(mock.requests()[0].tool_results().len(), 1);

    let reading = home.session(&[]);
    home.turn(&reading, "earlier");
    let theirs = home.json(&["session", "fork", &reading, "--agent", "script"]);
    assert_eq!(theirs["access"], "ask");
    home.turn(text(&theirs["id"]), "hi");
    assert!(heard(&home, "session/prompt")[1].contains("Offline reply: earlier"));
}

#[test]
fn reported_usage_is_counted_once_and_a_model_is_chosen_from_the_agents() {
    let (home, session) = scripted(&["--model", "large"]);
    home.turn(&session, "spend");
    home.turn(&session, "spend");
    let usage = home.json(&["session", "usage", &session]);
    assert_eq!(json!([usage["known_cost_usd"], usage["input_tokens"], usage["unknown"]]), json!([2.0, 14, 0]));
    assert_eq!(home.inspect(&session)["context_tokens"], 500);
    assert!(heard(&home, "set_config_option")[0].contains("large"));
    let wrong = home.session(&["--agent", "script", "--model", "huge"]);
    assert!(text(&home.turn(&wrong, "hi")["error"]["hint"]).contains("small, large"));
}

#[test]
fn an_effort_is_chosen_from_those_of_the_agents_model() {
    let (home, session) = scripted(&["--model", "large", "--effort", "Deep"]);
    assert_eq!(home.turn(&session, "hi")["reply"], "Scripted reply");
    let chosen = heard(&home, "set_config_option").into_iter().map(|line| {
        let params = &serde_json::from_str::<Value>(&line).unwrap()["params"];
        json!([params["configId"], params["value"]])
    });
    assert_eq!(chosen.collect::<Value>(), json!([["m", "large"], ["e", "deep"]]));

    for (model, hint) in [(&["--model", "large"][..], "brief, deep"), (&[], "without --effort")] {
        let wrong = home.session(&[&["--agent", "script", "--effort", "high"], model].concat());
        assert_has(text(&home.turn(&wrong, "hi")["error"]["hint"]), hint);
    }
    assert_eq!(heard(&home, "session/prompt").len(), 1);
}

#[test]
fn no_plan_or_schedule_is_given_to_an_agent() {
    let home = home_with(&[], "");
    home.write("plan.toml", "objective = 'hi'\n[[acceptance]]\nkey = 'a'\ncommand = 'true'\n");
    for command in [
        &["run", "--check", "true", "hi"][..],
        &["plans", "run", "plan.toml"],
        &["schedules", "create", "--every", "1h", "--plan", "plan.toml"],
    ] {
        let error = home.error(&[command, &["--agent", "script"]].concat());
        assert_has(text(&error["message"]), "held to a plan");
        assert_has(text(&error["hint"]), "without --agent");
    }
    assert_eq!(home.json(&["session", "list"]), json!([]));

    let mut terminal = home.terminal(&["attach", &home.session(&["--agent", "script"])], 140, 30);
    terminal.wait_for("no sandbox");
    terminal.enter("/check true");
    terminal.wait_for("held to a plan");
    assert_eq!([home.json(&["plans", "list"]), home.json(&["schedules", "list"])], [json!([]), json!([])]);
}

#[test]
fn what_cannot_work_is_refused_with_a_next_step() {
    let more = "[agents.broken]\ncommand = [\"sh\", \"-c\", \"echo bad flag >&2; exit 2\"]\n\
                [agents.pi]\nenv = { PATH = \"/nowhere\" }";
    let mut home = home_with(&[], more);
    let refusal = |flags: &[&str]| home.error(&[&["session", "create", "--agent"], flags].concat()).to_string();
    assert!(refusal(&["nobody"]).contains("opencode, pi, script"));
    assert!(refusal(&["Pi"]).contains("npm install -g pi-acp"));
    assert!(refusal(&["script", "--access", "read"]).contains("--access ask"));
    assert!(refusal(&["script", "--max-output-tokens", "500"]).contains("do not apply"));
    let error = home.turn(&home.session(&["--agent", "broken"]), "hi")["error"].clone();
    assert!(text(&error["message"]).contains("did not start (exit 2: bad flag)"), "{error}");

    let session = home.session(&["--agent", "script"]);
    assert!(text(&home.turn(&session, "fail")["error"]["message"]).contains("over quota"));
    for verb in ["compact", "probe"] {
        assert!(text(&home.error(&["session", verb, &session])["message"]).contains("its own tools"));
    }
    home.set_env("SIGNED_OUT", "1");
    assert_eq!(home.turn(&home.session(&["--agent", "script"]), "hi")["error"]["code"], "no_credential");
}

#[test]
fn the_screen_says_that_our_limits_do_not_apply() {
    let home = home_with(&[], "");
    let mut terminal = home.terminal(&["--agent", "script"], 100, 30);
    terminal.wait_for("ask · script · no sandbox");
    terminal.enter("Greetings");
    terminal.wait_for("Scripted reply");
    terminal.wait_for("runs its own tools");
    terminal.send("\x1b[Z");
    terminal.wait_for("auto · script");
    terminal.send("\x1b[Z");
    terminal.wait_for("ask · script");
}

#[test]
fn a_users_command_runs_in_our_worker_and_the_agent_is_told() {
    let (home, session) = scripted(&[]);
    let command = salaam::protocol::Submit {
        session: session.clone(),
        text: "!echo $((6 * 7))0".into(),
        command: true,
        ..Default::default()
    };
    Rpc::to(&home).command(command).unwrap();
    assert_eq!(home.turn(&session, "hi")["reply"], "Scripted reply");
    let prompts = heard(&home, "session/prompt");
    assert!(prompts.len() == 1 && prompts[0].contains("It printed:\\n420"), "{prompts:?}");
}
