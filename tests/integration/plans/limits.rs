//! Each limit stops a runaway, and a restart gives nothing back.

use super::*;

fn restless(tokens: u64) -> Reply {
    Reply::tool("list", json!({})).usage(tokens, 10)
}

/// Two answered requests, a crash during the third, then a model that never stops. Returns how many were sent.
fn run_away(limits: Value, tokens: u64) -> (Value, Vec<Request>) {
    let (gate, count) = (Gate::new(), std::sync::atomic::AtomicU32::new(0));
    let held = gate.clone();
    let mock = Mock::with(move |_| match count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
        2 => Reply::text("Thinking").wait(&held),
        _ => restless(tokens),
    });
    let home = Home::with_anthropic(&mock);
    let plan = start(&home, &spec("Go", DONE, json!({"limits": limits, "output_token_bound": 1000})), &[]);
    mock.wait_for(3);
    home.kill_service();
    gate.open();
    assert_eq!(plans(&home, "inspect", &plan)["state"], "interrupted");
    plans(&home, "continue", &plan);
    let plan = ended(&home, &plan);
    assert_eq!((&plan["error"]["code"], &plan["resumable"]), (&json!("budget_exhausted"), &json!(false)), "{plan:#}");
    (plan, mock.requests())
}

#[test]
fn requests_are_limited_across_a_crash() {
    let (plan, sent) = run_away(json!({"requests": 5}), 10);
    assert_failed(&plan, "all of its 5 model requests");
    assert_eq!(sent.len(), 5);
    assert!(sent.iter().all(|request| request.body["max_tokens"] == 1000));
}

#[test]
fn tokens_are_limited_and_an_unanswered_request_counts_at_its_bound() {
    let (plan, sent) = run_away(json!({"token_units": 120_000}), 20_000);
    assert_failed(&plan, "of its 120000 tokens");
    assert_eq!(sent.len(), 5);
    let used = plan["used"]["token_units"].as_u64().unwrap();
    assert!((4 * 20_010 + 21_000..=120_000).contains(&used), "{used}");
}

#[test]
fn cost_is_limited_across_a_crash() {
    let (plan, sent) = run_away(json!({"cost_usd": 0.25}), 20_000);
    assert_failed(&plan, "of its $0.25");
    let used = plan["used"]["cost_usd"].as_f64().unwrap();
    assert!(sent.len() == 5 && (0.22..=0.25).contains(&used), "{} requests, ${used}", sent.len());
}

#[test]
fn runtime_is_limited_across_a_crash_and_downtime_is_free() {
    let home = Home::new();
    let faults = Faults::of(&home);
    let plan = start(
        &home,
        &spec(&shell("touch begun; sleep 600"), "sleep 600", json!({"limits": {"runtime_seconds": 600}})),
        &[],
    );
    wait_for_file(&home, "begun");
    let used = || plans(&home, "inspect", &plan)["used"]["runtime_seconds"].as_u64().unwrap();
    wait_until("runtime to be counted", || used() > 0);
    home.json(&["service", "stop"]);
    faults.shift_clock(86_400);
    assert!((1..300).contains(&used()));
    alter_journal(&home, "UPDATE plans SET runtime_micros = 598e6");
    plans(&home, "continue", &plan);
    assert_failed(&ended(&home, &plan), "all of its 600 seconds");
}

#[test]
fn running_out_of_time_kills_the_command_and_the_children() {
    let home = Home::new();
    let work = format!(
        "{}\n{}",
        call("spawn_child", json!({"step_key": "slow", "instruction": "[slow] 600"})),
        shell("touch begun; sleep 600")
    );
    let plan = start(&home, &spec(&work, DONE, json!({"limits": {"runtime_seconds": 600}})), &[]);
    wait_for_file(&home, "begun");
    alter_journal(&home, "UPDATE plans SET runtime_micros = 600e6");
    assert_failed(&ended(&home, &plan), "seconds");
    wait_until("the child to end", || {
        home.json(&["session", "children", session_of(&plan)])[0]["state"] == "cancelled"
    });
    assert_eq!(home.json(&["operations", "list"])[0]["state"], "failed_definite");
}

#[test]
fn a_verification_run_that_a_crash_cut_off_is_spent() {
    let home = Home::new();
    let plan = start(&home, &spec("Go", &format!("{HELD}; exit 1"), runs(3)), &[]);
    wait_for_file(&home, "begun");
    home.kill_service();
    assert_eq!(receipts(&plans(&home, "inspect", &plan)), json!([[null, false]]));
    home.write("go", "");
    plans(&home, "continue", &plan);
    let plan = ended(&home, &plan);
    assert_failed(&plan, "all of its 3 verification runs");
    assert_eq!(receipts(&plan), json!([[null, false], [1, true], [1, true]]));
}

fn spawn_results(home: &Home, plan: &Value) -> Vec<String> {
    let results = home.events(session_of(plan)).into_iter().filter(|event| event["type"] == "tool_result");
    results.map(|event| text(&event["output"]["text"]).to_owned()).collect()
}

#[test]
fn concurrency_counts_the_parent_and_holds_after_a_restart() {
    let home = Home::new();
    let spawn = |key: &str| call("spawn_child", json!({"step_key": key, "instruction": "[slow] 600"}));
    let steps = json!([
        {"key": "one", "instruction": format!("{}\n{}", spawn("a"), spawn("b")), "checks": ["check"]},
        {"key": "two", "instruction": format!("{}\n{}", spawn("c"), spawn("d"))},
    ]);
    let plan = start(&home, &spec("Delegate", HELD, json!({"steps": steps, "limits": {"concurrency": 2}})), &[]);
    wait_for_file(&home, "begun");
    home.kill_service();
    home.write("go", "");
    plans(&home, "continue", &plan);
    assert_eq!(ended(&home, &plan)["state"], "succeeded");
    let denied: Vec<_> = spawn_results(&home, &plan).iter().map(|result| result.contains("concurrency of 2")).collect();
    assert_eq!(denied, [false, true, false, true]);
    wait_until("the last child to be stopped", || {
        home.json(&["session", "children", session_of(&plan)])[1]["state"] == "cancelled"
    });
}

#[test]
fn children_draw_on_the_plan_s_requests_and_tokens() {
    let home = Home::new();
    let spawn = |key: &str, requests: u32| {
        call("spawn_child", json!({"step_key": key, "instruction": "Look", "requests": requests}))
    };
    let work = [spawn("a", 3), spawn("b", 2), call("consume_child_result", json!({"child_id": "a"}))].join("\n");
    let plan = finish(&home, &spec(&work, DONE, json!({"limits": {"requests": 5}})), &[]);
    assert_failed(&plan, "all of its 5 model requests");
    assert!(spawn_results(&home, &plan)[1].contains("has 1 left"));
    let usage = home.json(&["session", "usage", session_of(&plan)]);
    let tokens = usage["input_tokens"].as_u64().unwrap() + usage["output_tokens"].as_u64().unwrap();
    assert_eq!((&usage["requests"], &plan["used"]["token_units"]), (&json!(3), &json!(tokens)));
}

#[test]
fn a_plan_s_requests_replace_those_of_an_attempt() {
    let mock = Mock::start((0..20).map(|_| restless(10)));
    let plan = finish(&Home::new(), &spec("Read on", "true", json!({"access": "read"})), &mock.flags());
    assert_eq!((&plan["state"], &plan["used"]["requests"]), (&json!("succeeded"), &json!(21)));
}

#[test]
fn limits_that_a_route_cannot_keep_are_refused_before_anything_runs() {
    let (home, mock) = (Home::new(), Mock::start([]));
    let refusal = |rest, flags: &[&str]| {
        let error = home.error(&[&["plans", "run", &save(&home, &spec("Go", "true", rest))], flags].concat());
        assert_eq!(error["code"], "invalid_plan", "{error}");
        text(&error["message"]).to_owned()
    };
    assert!(refusal(json!({"limits": {"cost_usd": 1}}), &words(&mock.flags())).contains("line 1: `limits.cost_usd`"));
    let uncapped = ["--provider", "openai-codex", "--model", "gpt-5.5", "--base-url", &mock.url()];
    assert!(refusal(json!({}), &uncapped).contains("`limits.token_units`"));
    assert!(refusal(json!({"limits": {"token_units": 9000}}), &uncapped).contains("`limits.token_units`"));
    assert!(
        refusal(json!({"limits": {"token_units": null}, "output_token_bound": 512}), &uncapped)
            .contains("`output_token_bound`")
    );
    assert_eq!(home.json(&["session", "list"]), json!([]));
    let lifted = spec("Go", "true", json!({"limits": {"token_units": null}, "output_token_bound": null}));
    assert_eq!(start(&home, &lifted, &uncapped.map(String::from))["limits"]["token_units"], Value::Null);
    let schedule = home
        .json(&[&["schedules", "create", "--every", "1d", "--plan", &save(&home, &lifted)], &uncapped[..]].concat());
    assert_eq!((&schedule["limits"]["token_units"], mock.requests().len()), (&Value::Null, 0));
}
