//! Children: bounded, read-only work that outlives its parent's worker and is never run twice.

use crate::support::*;

fn spawn(home: &Home, parent: &str, arguments: Value) -> Value {
    home.tool(parent, "spawn_child", arguments)
}

fn slow(key: &str) -> Value {
    json!({"step_key": key, "instruction": "[slow] 600"})
}

fn children(home: &Home, parent: &str) -> Vec<Value> {
    items(&home.json(&["session", "children", parent])).to_vec()
}

fn ended(home: &Home, parent: &str) -> Vec<Value> {
    wait_for("the children to end", || {
        Some(children(home, parent)).filter(|all| all.iter().all(|child| child["result_id"].is_string()))
    })
}

fn result(home: &Home, child: &Value) -> Value {
    home.json(&["children", "result", text(&child["id"])])
}

#[test]
fn a_result_is_read_without_being_acknowledged_and_acknowledged_once() {
    let home = Home::new();
    let parent = home.session(&[]);
    home.turn(&parent, "[children] first,second");
    let all = ended(&home, &parent);
    let (id, result_id) = (text(&all[0]["id"]), text(&all[0]["result_id"]));
    let envelope = result(&home, &all[0]);
    assert_eq!(
        envelope,
        json!({"schema_version": 1, "child_id": id, "attempt_id": all[0]["attempt_id"], "state": "completed", "text": envelope["text"], "error": null})
    );
    assert!(text(&envelope["text"]).contains("first"));
    assert!(text(&home.turn(&parent, "[inbox]")["reply"]).contains(result_id));
    assert_eq!(home.json(&["children", "inspect", id])["acknowledged"], false);
    assert_eq!(home.error(&["children", "ack", id, "--result", text(&all[1]["result_id"])])["code"], "not_found");
    for _ in 0..2 {
        assert_eq!(home.json(&["children", "ack", id, "--result", result_id])["acknowledged"], true);
    }
    assert_eq!(home.events(&parent).iter().filter(|event| event["child"]["acknowledged"] == true).count(), 1);
    assert_eq!(items(&home.json(&["session", "list"])).len(), 1);
}

#[test]
fn a_step_key_is_bound_to_its_inputs_for_the_life_of_the_parent() {
    let home = Home::new();
    let parent = home.session(&[]);
    let step = json!({"step_key": "look", "instruction": "one"});
    spawn(&home, &parent, step.clone());
    let first = ended(&home, &parent);
    home.kill_service();
    assert_eq!(spawn(&home, &parent, step)["is_error"], false);
    let changed = spawn(&home, &parent, json!({"step_key": "look", "instruction": "two"}));
    assert!(text(&changed["text"]).contains("other inputs"), "{changed}");
    assert_eq!(children(&home, &parent), first);
}

#[test]
fn two_children_run_at_once_each_in_its_own_worker_and_a_third_is_refused() {
    let home = Home::new();
    let parent = home.session(&[]);
    let refused = ["a", "b", "c"].map(|key| spawn(&home, &parent, slow(key))["is_error"] == true);
    assert_eq!(refused, [false, false, true]);
    let worker = |id: &str| wait_for("a worker", || home.inspect(id)["worker"]["pid"].as_u64());
    let all = children(&home, &parent);
    assert_ne!(worker(text(&all[0]["id"])), worker(text(&all[1]["id"])));
    assert_eq!(home.error(&["session", "submit", text(&all[0]["id"]), "--text", "hi"])["code"], "invalid_state");
}

#[test]
fn a_child_has_only_the_read_only_tools_that_were_asked_for() {
    let home = Home::new();
    home.write("notes.txt", "plain notes");
    home.write(".env", "SECRET=hidden-value");
    let parent = home.session(&["--access", "full"]);
    let cases = [
        (json!(["read"]), r#"read {"path": "notes.txt"}"#, true),
        (json!(["list"]), r#"read {"path": "notes.txt"}"#, false),
        (json!(["read"]), r#"read {"path": ".env"}"#, false),
        (json!(["read", "write"]), r#"write {"path": "made", "content": "x"}"#, false),
        (json!(["spawn_child"]), r#"spawn_child {"step_key": "deep", "instruction": "x"}"#, false),
    ];
    for (step, (tools, call, allowed)) in cases.into_iter().enumerate() {
        spawn(
            &home,
            &parent,
            json!({"step_key": format!("s{step}"), "instruction": format!("[tool] {call}"), "tools": tools}),
        );
        let child = ended(&home, &parent).remove(step);
        assert_eq!(home.tool_result(text(&child["id"]))["is_error"], !allowed, "{call}");
    }
    assert!(!home.project().join("made").exists());
    assert_eq!(home.json(&["approvals", "list", "--all"]), json!([]));
}

#[test]
fn reservations_come_out_of_the_parents_budget_and_bound_the_child() {
    let home = Home::new();
    let parent = home.session(&[]);
    for requests in [0, 9] {
        assert_eq!(
            spawn(&home, &parent, json!({"step_key": "x", "instruction": "x", "requests": requests}))["is_error"],
            true
        );
    }
    let probing = r#"[tool] salaam_probe {"target": "x"}"#;
    let greedy = |key| format!("[tool] spawn_child {}", json!({"step_key": key, "instruction": "hi", "requests": 8}));
    let reply = home.turn(&parent, &format!("{}\n{}", greedy("a"), greedy("b")));
    assert!(text(&reply["reply"]).contains("has 7 left"), "{reply}");
    spawn(&home, &parent, json!({"step_key": "short", "instruction": probing, "requests": 1}));
    assert_eq!(result(&home, &ended(&home, &parent)[1])["error"]["code"], "budget_exhausted");
}

#[test]
fn waiting_for_children_costs_no_request_and_usage_sums_the_tree_once() {
    let (gate, home) = (Gate::new(), Home::new());
    let held = gate.clone();
    let child = |key: &str| json!({"step_key": key, "instruction": key});
    let mock = Mock::with(move |request| match (request.last_user_text().as_str(), request.tool_results().len()) {
        ("good", _) => Reply::text("Found it").wait(&held).usage(100, 7),
        ("bad", _) => Reply::status(500, "{}"),
        (_, 0) => Reply::tool("spawn_child", child("good"))
            .and_tool("spawn_child", child("bad"))
            .and_tool("consume_child_result", json!({"child_id": "good"})),
        _ => Reply::text("Both ended"),
    });
    let parent = home.session_on(&mock, &[]);
    home.submit(&parent, "delegate");
    let first = mock.wait_for(3);
    assert!(
        first[1..]
            .iter()
            .all(|request| request.body["model"] == "mock" && !request.tool_names().contains(&"spawn_child".into()))
    );
    gate.open();
    assert_eq!(home.wait_turn(&parent)["reply"], "Both ended");
    assert_eq!(ended(&home, &parent)[0]["acknowledged"], true);
    let requests = mock.requests();
    assert!(requests[3].tool_results()[2].contains("Found it"));
    let usage = home.json(&["session", "usage", &parent]);
    assert_eq!(
        (requests.len(), &usage["requests"], &usage["input_tokens"], &usage["output_tokens"]),
        (4, &json!(4), &json!(120), &json!(17))
    );
}

#[test]
fn a_model_that_always_spawns_is_stopped_by_the_budget() {
    let home = Home::new();
    let mock = Mock::with(|request| {
        let key = format!("step-{}", request.tool_results().len());
        Reply::tool("spawn_child", json!({"step_key": key, "instruction": "again"}))
    });
    let parent = home.session_on(&mock, &[]);
    assert_eq!(home.turn(&parent, "go")["error"]["code"], "budget_exhausted");
    assert!(!ended(&home, &parent).is_empty());
    assert!(mock.requests().len() <= 16);
}

#[test]
fn children_outlive_the_parents_worker_but_not_a_restart_and_never_run_again() {
    let home = Home::new();
    let parent = home.session(&[]);
    spawn(&home, &parent, json!({"step_key": "quick", "instruction": "hi"}));
    let quick = ended(&home, &parent).remove(0);
    spawn(&home, &parent, slow("long"));
    home.submit(&parent, "[slow] 600");
    home.wait_reply(&parent, "Offline reply");
    kill(pid_of(&home.inspect(&parent)["worker"]));
    home.wait_state(&parent, "blocked");
    assert_eq!(children(&home, &parent)[1]["state"], "running");

    home.kill_service();
    let after = children(&home, &parent);
    assert_eq!((&after[0], &result(&home, &after[1])["state"]), (&quick, &json!("interrupted")));
    let again = format!("[tool] spawn_child {}", slow("long"));
    let attempt = home.inspect(&parent)["latest"]["id"].clone();
    home.json(&["session", "continue", &parent, "--attempt", text(&attempt), "--text", &again, "--wait"]);
    assert_eq!(children(&home, &parent), after);
}

#[test]
fn cancelling_the_parent_revokes_its_children_and_no_others() {
    let home = Home::new();
    let parents = [home.session(&[]), home.session(&[])];
    for parent in &parents {
        spawn(&home, parent, slow("long"));
        home.start_tool(parent, "consume_child_result", json!({"child_id": "long"}));
    }
    home.json(&["session", "cancel", &parents[0]]);
    assert_eq!(ended(&home, &parents[0])[0]["state"], "cancelled");
    assert_eq!(children(&home, &parents[1])[0]["state"], "running");
}

#[test]
fn a_kill_between_a_results_bytes_and_its_commit_leaves_one_honest_result() {
    let home = Home::new();
    let faults = Faults::of(&home);
    let parent = home.session(&[]);
    faults.kill_at(1, "artifact after");
    home.run(&["session", "submit", &parent, "--text", "[children] only"]);
    wait_for("the kill", || faults.hit());
    let child = ended(&home, &parent).remove(0);
    assert_eq!((&child["state"], &result(&home, &child)["state"]), (&json!("interrupted"), &json!("interrupted")));
    assert_eq!(items(&home.json(&["artifacts", "list", &parent])).len(), 1);
    assert_eq!(home.events(&parent).iter().filter(|event| event["child"]["result_id"].is_string()).count(), 1);
}

#[test]
fn children_nest_under_their_parent_on_screen_and_open_as_an_observer() {
    let home = Home::new();
    let parent = home.session(&["--name", "the parent"]);
    let mut screen = home.terminal(&["attach", &parent], 120, 30);
    screen.wait_for("offline");
    screen.enter("/sidebar");
    screen.enter(r#"[tool] spawn_child {"step_key":"scout","instruction":"[slow] 600"}"#);
    let shown = screen.wait_for("   ● scout");
    let row = shown.lines().position(|line| line.starts_with("   ● scout")).unwrap();
    assert!(shown.lines().nth(row - 1).unwrap().contains("the parent"));
    screen.send(format!("\x1b[<0;8;{0}M\x1b[<0;8;{0}m", row + 1));
    screen.wait_for("A child takes no instructions");
    screen.wait_for("Offline reply: [slow] 600");
    screen.send("\r");
    screen.wait_for("spawn_child");
}
