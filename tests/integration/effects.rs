//! Managed effects: each is sent at most once, and an unknown outcome holds the session until it is settled.

use crate::support::connector::{Connector, Fault, Step};
use crate::support::*;

/// A session whose one effect waits for approval.
fn pending(flags: &[&str]) -> (Home, Connector, String, Value) {
    let home = Home::new();
    let connector = Connector::serve(&home, flags);
    let session = home.session(&[]);
    home.submit(&session, "[effect] alpha");
    let approval = home.approval(&session);
    (home, connector, session, approval)
}

fn operation(home: &Home, approval: &Value) -> Value {
    home.json(&["operations", "inspect", text(&approval["operation_id"])])
}

fn settled(home: &Home, approval: &Value, state: &str) -> Value {
    wait_for(state, || Some(operation(home, approval)).filter(|operation| operation["state"] == state))
}

fn reconcile(home: &Home, approval: &Value) -> Value {
    home.json(&["operations", "reconcile", text(&approval["operation_id"])])
}

#[test]
fn an_approved_effect_is_written_once_and_has_a_receipt() {
    let (home, connector, session, approval) = pending(&[]);
    assert_eq!(connector.write_requests(), []);
    home.decide(&approval, "approve");
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    let operation = settled(&home, &approval, "succeeded");
    assert_eq!(operation["receipt"]["arguments"], json!({"target": "alpha"}));
    assert_eq!(operation["attestation"], Value::Null);
    assert_eq!(connector.write_requests(), [Some(text(&operation["id"]).to_owned())]);
}

#[test]
fn without_a_connector_an_effect_is_declined() {
    let home = Home::new();
    let session = home.session(&[]);
    let attempt = home.turn(&session, "[effect] alpha");
    assert!(text(&attempt["reply"]).contains("--effect-socket"), "{attempt}");
    assert_eq!(home.json(&["approvals", "list", "--all"]), json!([]));
}

#[test]
fn a_target_that_changed_after_review_is_not_written() {
    let (home, connector, _, approval) = pending(&[]);
    connector.touch("alpha");
    home.decide(&approval, "approve");
    settled(&home, &approval, "failed_definite");
    assert_eq!(connector.write_requests(), []);
}

#[test]
fn a_target_that_changes_at_the_last_moment_fails_definitely() {
    let (home, connector, session, approval) = pending(&[]);
    connector.hold(Step::BeforeWrite);
    home.decide(&approval, "approve");
    connector.wait_held();
    connector.touch("alpha");
    connector.release();
    settled(&home, &approval, "failed_definite");
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert_eq!(connector.writes(), 0);
}

#[test]
fn a_lost_reply_blocks_the_session_until_the_receipt_is_found() {
    let (home, connector, session, approval) = pending(&[]);
    connector.fail(Fault::LoseReply);
    home.decide(&approval, "approve");
    home.wait_state(&session, "blocked");
    assert_eq!(operation(&home, &approval)["state"], "outcome_unknown");
    assert_eq!(home.submit(&session, "next")["state"], "queued");
    let refused = home.run(&["run", "--continue", "more"]);
    assert!(refused.code == 1 && refused.stderr.contains("salaam operations"), "{refused:?}");

    let found = reconcile(&home, &approval);
    assert_eq!((&found["state"], &found["receipt"]["source"]), (&json!("succeeded"), &json!("lookup")));
    home.json(&["session", "resume", &session]);
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert_eq!(connector.write_requests().len(), 1);
}

#[test]
fn a_missing_or_mismatched_receipt_stays_unknown() {
    for fault in [Fault::LoseRequest, Fault::WrongReceipt] {
        let (home, connector, session, approval) = pending(&[]);
        connector.fail(fault);
        home.decide(&approval, "approve");
        home.wait_state(&session, "blocked");
        assert_eq!(reconcile(&home, &approval)["state"], "outcome_unknown", "{fault:?}");
        assert_eq!(connector.write_requests().len(), 1);
    }
}

#[test]
fn an_opaque_outcome_needs_an_attestation_which_is_no_receipt() {
    let (home, connector, session, approval) = pending(&["--effect-opaque"]);
    connector.fail(Fault::LoseReply);
    home.decide(&approval, "approve");
    home.wait_state(&session, "blocked");
    let unknown = reconcile(&home, &approval);
    assert_eq!(unknown["state"], "outcome_unknown");
    assert_eq!(connector.write_requests(), [None]);

    let mut outdated = unknown.clone();
    outdated["revision"] = 99.into();
    assert_eq!(home.resolve(&outdated, "succeeded", "seen").error()["code"], "revision_conflict");
    assert_eq!(home.resolve(&unknown, "succeeded", " ").error()["code"], "invalid_input");
    let resolved = home.resolve(&unknown, "succeeded", "Seen in the store").json();
    assert_eq!((&resolved["state"], &resolved["receipt"]), (&json!("succeeded"), &Value::Null));
    assert_eq!(resolved["attestation"]["evidence"], "Seen in the store");
    assert_eq!(home.turn(&session, "next")["state"], "completed");
}

#[test]
fn cancelling_reports_an_effect_that_may_have_happened() {
    let (home, connector, session, approval) = pending(&[]);
    connector.hold(Step::BeforeWrite);
    home.decide(&approval, "approve");
    connector.wait_held();
    let cancelled = home.json(&["session", "cancel", &session]);
    assert_eq!(cancelled["unresolved_operations"], json!([approval["operation_id"]]));
    home.wait_state(&session, "blocked");
    assert_eq!(reconcile(&home, &approval)["state"], "outcome_unknown");

    connector.release();
    wait_until("the late write", || connector.writes() == 1);
    assert_eq!(reconcile(&home, &approval)["state"], "succeeded");
}

#[test]
fn a_crash_at_any_step_never_repeats_a_write() {
    for (flags, after_write) in [(&[][..], "succeeded"), (&["--effect-opaque"][..], "outcome_unknown")] {
        for (step, state, requests) in [
            (None, "cancelled", 0),
            (Some(Step::Version), "cancelled", 0),
            (Some(Step::BeforeWrite), "outcome_unknown", 1),
            (Some(Step::AfterWrite), after_write, 1),
        ] {
            let (home, connector, session, approval) = pending(flags);
            if let Some(step) = step {
                connector.hold(step);
                home.decide(&approval, "approve");
                connector.wait_held();
            }
            home.kill_service();
            let operation = settled(&home, &approval, state);
            connector.release();
            if state == "outcome_unknown" {
                home.resolve(&operation, "succeeded", "checked").json();
            }
            let attempt = text(&approval["attempt_id"]);
            home.json(&["session", "continue", &session, "--attempt", attempt, "--text", "go on", "--wait"]);
            assert_eq!(connector.write_requests().len(), requests, "{flags:?} {step:?}");
            wait_until("the store to agree", || connector.writes() == requests);
        }
    }
}
