//! A crash interrupts a plan. It goes on only when asked, from where it was.

use super::*;

#[test]
fn a_plan_goes_on_from_its_step_and_repeats_no_earlier_one() {
    let home = Home::new();
    let steps = json!([{"key": "one", "instruction": shell("echo x >> count")}, {"key": "two", "instruction": "[slow] 600"}, {"key": "three", "instruction": shell("touch done")}]);
    let plan = start(&home, &spec("Three steps", DONE, json!({"steps": steps})), &[]);
    wait_until("the second step", || plans(&home, "inspect", &plan)["steps"][1]["state"] == "working");
    home.kill_service();
    let found = plans(&home, "inspect", &plan);
    assert_eq!((&found["state"], &found["steps"][1]["state"]), (&json!("interrupted"), &json!("stopped")));
    assert!(text(&found["error"]["hint"]).contains("salaam plans continue"));
    assert_eq!(home.json(&["plans", "continue", text(&plan["id"]), "--wait"])["state"], "succeeded");
    assert_eq!(home.read("count"), "x\n");
}

#[test]
fn checks_that_were_cut_off_run_again_with_no_request() {
    let home = Home::new();
    let plan = start(&home, &spec("Go", HELD, json!({"limits": {"requests": 1}})), &[]);
    wait_for_file(&home, "begun");
    home.json(&["service", "stop"]);
    home.write("go", "");
    assert_eq!(plans(&home, "inspect", &plan)["state"], "interrupted");
    home.json(&["session", "continue", session_of(&plan), "--wait"]);
    let plan = ended(&home, &plan);
    assert_eq!((&plan["state"], receipts(&plan)), (&json!("succeeded"), json!([[null, false], [0, true]])));
}

#[test]
fn an_attestation_makes_no_success() {
    let home = Home::new();
    let plan = start(&home, &spec(&shell(&format!("{HELD}; touch done")), DONE, runs(1)), &[]);
    wait_for_file(&home, "begun");
    home.kill_service();
    assert_eq!(home.error(&["plans", "continue", text(&plan["id"])])["code"], "blocked");
    home.resolve(&home.json(&["operations", "list"])[0], "succeeded", "It passed").json();
    assert_eq!(plans(&home, "inspect", &plan)["state"], "interrupted");
    plans(&home, "continue", &plan);
    assert_failed(&ended(&home, &plan), "did not pass");
}

#[test]
fn a_stopped_turn_or_a_provider_s_failure_can_be_continued_but_a_cancelled_plan_cannot() {
    let (home, mock) = (Home::new(), Mock::start([Reply::status(500, "")]));
    let plan = finish(&home, &spec("Go", HELD, json!({})), &mock.flags());
    assert_eq!((&plan["state"], &plan["resumable"]), (&json!("failed"), &json!(true)));
    plans(&home, "continue", &plan);
    wait_for_file(&home, "begun");
    home.json(&["session", "cancel", session_of(&plan)]);
    assert_eq!(plans(&home, "inspect", &plan)["state"], "cancelled");
    assert_eq!(plans(&home, "continue", &plan)["state"], "running");
    assert_eq!(plans(&home, "cancel", &plan)["state"], "cancelled");
    home.write("go", "");
    assert_eq!(home.error(&["plans", "continue", text(&plan["id"])])["code"], "invalid_state");
    home.json(&["session", "continue", session_of(&plan), "--wait"]);
    assert_eq!(plans(&home, "cancel", &plan)["state"], "cancelled");
}

#[test]
fn the_work_outlasts_its_client_and_a_repeated_request_is_the_same_plan() {
    let home = Home::new();
    let line = ["run", "--check", HELD, "--request-id", "0b9f6f0e-5c0a-4d53-9a53-0d6f3c1f2a11", "Go"];
    let mut first = home.spawn(&line);
    first.close_input();
    wait_for_file(&home, "begun");
    kill(first.pid());
    home.write("go", "");
    wait_until("the plan to succeed", || home.json(&["plans", "list"])[0]["state"] == "succeeded");
    assert_eq!((home.run(&line).code, items(&home.json(&["plans", "list"])).len()), (0, 1));
}

#[test]
fn a_crash_at_any_commit_leaves_a_plan_that_ends_as_it_deserves() {
    let home = Home::new();
    let faults = Faults::of(&home);
    let steps =
        json!([{"key": "one", "instruction": "First", "checks": ["good"]}, {"key": "two", "instruction": "Second"}]);
    let checks = json!([{"key": "good", "command": "true"}, {"key": "last", "command": DONE}]);
    let file = save(
        &home,
        &spec("Two steps", "", json!({"steps": steps, "acceptance": checks, "limits": {"verification_runs": 3}})),
    );
    let mut interrupted = 0;
    for nth in 1.. {
        let deserved = if nth % 2 == 0 { "succeeded" } else { "failed" };
        let _ = std::fs::remove_file(home.project().join("done"));
        if deserved == "succeeded" {
            home.write("done", "");
        }
        home.json(&["service", "start"]);
        faults.kill_at(nth, "commit after");
        home.run(&["plans", "run", &file, "--wait", "--name", &format!("round {nth}")]);
        let hit = faults.disarm();
        let latest = home.json(&["plans", "list", "--session", &format!("round {nth}")]);
        assert_eq!(items(&latest).len(), 1);
        let mut plan = ended(&home, &latest[0]);
        if plan["state"] == "interrupted" {
            interrupted += 1;
            plan = ended(&home, &plans(&home, "continue", &plan));
        }
        assert_eq!(plan["state"], deserved, "commit {nth}: {plan:#}");
        if hit.is_none() {
            break;
        }
    }
    assert!(interrupted >= 8, "{interrupted}");
}
