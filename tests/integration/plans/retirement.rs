//! Each profile of retirement is accepted, and refused once one of its conditions is broken.

use super::*;

fn write(path: &str) -> String {
    call("write", json!({"path": path, "content": "new\n"}))
}

fn spawn(instruction: &str) -> String {
    call("spawn_child", json!({"step_key": "look", "instruction": instruction}))
}

/// Reads, and a child that completes.
fn reading() -> String {
    [call("list", json!({})), spawn("Look"), call("consume_child_result", json!({"child_id": "look"}))].join("\n")
}

/// A plan that does these things in turn, and then fails its one verification run.
fn doing(home: &Home, access: &str, work: &[&str]) -> Value {
    start(
        home,
        &spec(&work.join("\n"), "echo no; exit 1", json!({"access": access, "limits": {"verification_runs": 1}})),
        &[],
    )
}

#[track_caller]
fn assert_retires(home: &Home, plan: &Value, profile: &str, receipt: &str) {
    plans(home, "cancel", plan);
    let retired = plans(home, "retire", plan);
    let retirement = &retired["retirement"];
    assert_eq!(
        (&retired["state"], &retirement["profile"], &retirement["receipt"]),
        (&json!("cancelled"), &json!(profile), &json!(receipt))
    );
    let history = home.events(session_of(plan));
    assert_eq!(plans(home, "retire", plan)["retirement"], *retirement);
    assert_eq!(home.events(session_of(plan)), history);
    assert_eq!(
        history.iter().filter(|event| event["type"] == "plan_audited").count(),
        usize::from(profile == "expired_edit")
    );
    assert_eq!(home.error(&["plans", "continue", text(&plan["id"])])["code"], "invalid_state");
}

#[track_caller]
fn assert_refused_as_it_is(home: &Home, plan: &Value, why: &str) {
    let error = home.error(&["plans", "retire", text(&plan["id"])]);
    assert!(text(&error["message"]).contains(why), "{error}");
    assert_eq!(plans(home, "inspect", plan)["retirement"], Value::Null);
}

#[track_caller]
fn assert_refused(home: &Home, plan: &Value, why: &str) {
    plans(home, "cancel", plan);
    assert_refused_as_it_is(home, plan, why);
}

const PRESERVED: &str = "known_effects_preserved";

#[test]
fn only_a_revoked_and_unsuccessful_plan_with_nothing_unknown_retires() {
    let home = Home::new();
    assert_refused_as_it_is(&home, &finish(&home, &spec("Go", "true", json!({})), &[]), "it has succeeded");
    assert_refused_as_it_is(&home, &ended(&home, &doing(&home, "read", &["Go"])), "failed, and has not been revoked");
    let plan = doing(&home, "auto", &[&shell(HELD)]);
    wait_for_file(&home, "begun");
    assert_refused_as_it_is(&home, &plan, "running, and has not been revoked");
    home.kill_service();
    assert_refused_as_it_is(&home, &plan, "interrupted, and has not been revoked");
    assert_refused(&home, &plan, "is unknown");
}

#[test]
fn a_denied_spawn_retires_only_if_it_is_all_that_happened() {
    let home = Home::new();
    let run = |work: &[&str], limits| finish(&home, &spec(&work.join("\n"), DONE, json!({"limits": limits})), &[]);
    let (one, look) = (json!({"concurrency": 1, "requests": 1}), spawn("Look"));
    assert_retires(&home, &run(&[&look], one.clone()), "concurrency_denial", PRESERVED);
    for broken in [
        run(&[&look], json!({"concurrency": 1, "requests": 2})),
        run(&[&look], json!({"concurrency": 2, "requests": 1})),
        run(&[&look, &look], one.clone()),
        run(&[&look, &call("list", json!({}))], one.clone()),
        run(&[&look, &write("file")], one.clone()),
        run(&[&spawn("")], one),
    ] {
        assert_refused(&home, &broken, "its call of spawn_child");
    }
}

#[test]
fn a_read_only_history_retires_only_with_all_its_receipts() {
    let home = Home::new();
    let read_only = || ended(&home, &doing(&home, "auto", &[&reading()]));
    assert_retires(&home, &read_only(), "read_only", PRESERVED);

    assert_refused(
        &home,
        &ended(&home, &doing(&home, "auto", &[&reading(), &shell("true")])),
        "the operation \"run true\"",
    );
    assert_refused(
        &home,
        &ended(&home, &doing(&home, "read", &[&reading(), &call("launch", json!({}))])),
        "its call of launch",
    );
    let failing_child =
        call("spawn_child", json!({"step_key": "look", "instruction": call("list", json!({})), "requests": 1}));
    let wait = call("consume_child_result", json!({"child_id": "look"}));
    assert_refused(&home, &ended(&home, &doing(&home, "read", &[&failing_child, &wait])), "is failed, not completed");

    let streaming = doing(&home, "read", &["[slow] 600"]);
    wait_until("the request", || plans(&home, "inspect", &streaming)["used"]["requests"] == 1);
    assert_refused(&home, &streaming, "has no whole reply");

    home.write("source", "text\n");
    assert_refused(
        &home,
        &finish(&home, &spec("Go", "echo more >> source; exit 1", runs(1)), &[]),
        "source changed while the check",
    );

    let plan = read_only();
    let result = home.json(&["artifacts", "list", session_of(&plan)])[0]["sha256"].clone();
    std::fs::write(home.state().join("artifacts").join(text(&result)), "other bytes").unwrap();
    assert_refused(&home, &plan, "the result of the child");

    let plan = read_only();
    std::fs::remove_file(home.state().join("artifacts").join(text(&plan["receipts"][0]["output"]))).unwrap();
    assert_refused(&home, &plan, "the output of the check");

    let plan = start(&home, &spec("Go", HELD, json!({})), &[]);
    wait_for_file(&home, "begun");
    home.kill_service();
    assert_refused(&home, &plan, "nobody saw one of its checks end");
}

#[test]
fn one_approved_edit_retires_and_is_preserved() {
    let home = Home::new();
    let answered = |work: &[&str], verbs: &[&str]| {
        let plan = doing(&home, "ask", work);
        for verb in verbs {
            home.decide(&home.approval(session_of(&plan)), verb);
        }
        ended(&home, &plan)
    };
    assert_retires(&home, &answered(&[&reading(), &write("a")], &["approve"]), "approved_edit", PRESERVED);
    assert_eq!(home.read("a"), "new\n");

    assert_refused(&home, &answered(&[&write("b"), &write("c")], &["approve", "approve"]), "more than one edit");
    assert_refused(&home, &answered(&[&write("d"), &shell("true")], &["approve", "approve"]), "\"run true\"");
    assert_refused(&home, &answered(&[&write("e")], &["deny"]), "is denied");
    assert_refused(&home, &ended(&home, &doing(&home, "auto", &[&write("f")])), "never offered");
    for (path, damage, why) in [
        ("g", "DELETE FROM events WHERE type = 'approval_requested'", "its offer"),
        ("h", "DELETE FROM events WHERE type = 'approval_ended'", "its decision"),
        ("i", "DELETE FROM steps", "no saved copy"),
    ] {
        let plan = answered(&[&write(path)], &["approve"]);
        alter_journal(&home, damage);
        assert_refused(&home, &plan, why);
    }

    let plan = doing(&home, "ask", &[&write("j")]);
    let approval = home.approval(session_of(&plan));
    home.write("j", "mine\n");
    home.decide(&approval, "approve");
    assert_refused(&home, &ended(&home, &plan), "no receipt of success");
}

#[test]
fn an_unanswered_edit_retires_only_if_the_revocation_invalidated_it() {
    let home = Home::new();
    let asking = |work: &[&str]| {
        let plan = doing(&home, "ask", work);
        let approval = home.approval(session_of(&plan));
        (plan, approval)
    };
    let (plan, approval) = asking(&[&reading(), &write("a")]);
    assert_retires(&home, &plan, "invalidated_edit", PRESERVED);
    assert_eq!(home.json(&["approvals", "inspect", text(&approval["id"])])["state"], "invalidated");
    assert!(!home.project().join("a").exists());

    assert_refused(&home, &asking(&[&shell("true")]).0, "\"run true\"");
    let (plan, approval) = asking(&[&write("b"), &write("c")]);
    home.decide(&approval, "approve");
    home.approval(session_of(&plan));
    assert_refused(&home, &plan, "more than one edit");
    let (plan, _) = asking(&[&write("d")]);
    home.kill_service();
    assert_refused(&home, &plan, "other than the revocation");
}

#[test]
fn an_expired_edit_retires_only_from_the_plan_s_last_attempt() {
    let home = Home::new();
    home.config("approval_timeout_seconds = 1");
    let started = [[reading(), write("a")].join("\n"), write("b"), shell("true"), write("c")]
        .map(|work| doing(&home, "ask", &[&work]));
    let [clean, continued, command, renewed] = started.map(|plan| ended(&home, &plan));
    assert_eq!((&clean["state"], &clean["error"]["code"]), (&json!("cancelled"), &json!("approval_expired")));
    assert_retires(&home, &clean, "expired_edit", "expired_approval_unapplied");
    let audit = home.events(session_of(&clean)).into_iter().find(|event| event["type"] == "plan_audited").unwrap();
    assert_eq!(audit.as_object().unwrap().keys().collect::<Vec<_>>(), ["cursor", "at", "type", "sha256"]);

    assert_refused(&home, &command, "\"run true\"");
    assert_refused(&home, &ended(&home, &plans(&home, "continue", &continued)), "not the plan's last");
    home.config("");
    home.json(&["approvals", "renew", session_of(&renewed)]);
    assert_eq!(plans(&home, "inspect", &renewed)["state"], "running");
    home.decide(&home.approval(session_of(&renewed)), "approve");
    assert_refused(&home, &ended(&home, &renewed), "more than one edit");
}
