use super::*;

#[track_caller]
fn assert_dollars(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn the_total_of_a_parent_two_children_and_a_failed_request_is_the_providers() {
    let spawn = |key: &str| json!({"step_key": key, "instruction": "child task"});
    let mock = Mock::with(|request| match &*request.last_user_text() {
        "child task" => Reply::raw(stream("anthropic", "answer")),
        "fail" => Reply::status(500, ""),
        _ => Reply::text("Done").usage(300, 30),
    });
    mock.push(Reply::tool("spawn_child", spawn("a")).and_tool("spawn_child", spawn("b")).usage(100, 10));
    let (home, session) = claude_on(&mock);
    home.turn(&session, "go");
    wait_until("both children to complete", || {
        items(&home.json(&["session", "children", &session]))
            .iter()
            .filter(|child| child["state"] == "completed")
            .count()
            == 2
    });
    home.turn(&session, "fail");

    let usage = home.json(&["session", "usage", &session]);
    assert_eq!(mock.requests().len(), 5);
    assert_eq!(
        ["requests", "input_tokens", "cached_tokens", "output_tokens", "unknown"].map(|name| &usage[name]),
        [5, 2800, 2000, 80, 1]
    );
    let cost = (800.0 * 2.0 + 2000.0 * 0.1 + 80.0 * 10.0) / 1e6;
    [&usage["known_cost_usd"], &usage["estimated_cost_usd"], &home.inspect(&session)["cost_usd"]]
        .into_iter()
        .for_each(|found| assert_dollars(found, cost));
    assert_eq!(usage["entries"][4]["cost_usd"], Value::Null);
    home.kill_service();
    assert_eq!(home.json(&["session", "usage", &session]), usage);
}

#[test]
fn a_request_is_in_the_ledger_before_it_is_answered_and_stays_after_a_crash() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("Partly").wait(&gate)]);
    let (home, session) = claude_on(&mock);
    home.submit(&session, "hi");
    mock.wait_for(1);
    let during = home.json(&["session", "usage", &session]);
    assert_eq!([&during["requests"], &during["unknown"]], [1, 1]);
    home.kill_service();
    assert_eq!(home.json(&["session", "usage", &session]), during);
    gate.open();
}

#[test]
fn a_model_that_always_calls_a_tool_is_stopped_by_the_budget() {
    let mock = Mock::with(|_| Reply::tool("list", json!({})));
    let (home, session) = claude_on(&mock);
    assert_error(&home.turn(&session, "hi")["error"], "budget_exhausted", "session continue");
    assert_eq!(mock.requests().len(), 16);
    assert_eq!(home.json(&["session", "retry-failed"]), json!([]), "more requests are granted one session at a time");
}

#[test]
fn usage_is_summed_by_day_model_and_folder_and_outlasts_its_sessions() {
    let mock = Mock::start([Reply::text("a").usage(1000, 100)]);
    let home = Home::with_anthropic(&mock);
    assert_eq!(home.json(&["usage"]), json!([]));
    home.write("other/file", "");
    let (paid, free) = (home.session(&CLAUDE), home.session(&["--cwd", "other"]));
    home.turn(&paid, "hi");
    home.turn(&free, "hi");
    let day = text(&home.json(&["session", "usage", &paid])["entries"][0]["at"])[..10].to_owned();
    assert_eq!(home.json(&["session", "usage", &free])["entries"][0]["basis"], "known");
    home.json(&["session", "delete", &paid]);

    let groups = home.json(&["usage", "--by", "folder,model,day", "--days", "2"]);
    let keys: Vec<_> = items(&groups).iter().map(|group| json!([group["model"], group["folder"]])).collect();
    assert_eq!(
        json!(keys),
        json!([["anthropic/claude-sonnet-5-5", home.project()], ["offline/offline", home.project().join("other")]])
    );
    assert_eq!(groups[0]["day"], day);
    assert_dollars(&groups[0]["estimated_cost_usd"], 0.003);
    assert_dollars(&groups[1]["known_cost_usd"], 0.0);
}
