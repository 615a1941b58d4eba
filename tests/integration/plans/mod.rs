//! Checked tasks, schedules and retirement.

mod evidence;
mod files;
mod limits;
mod recovery;
mod retirement;
mod schedules;
mod screen;

use crate::support::*;

/// A check that passes once the test, or a model, has made `done`.
const DONE: &str = "test -f done";
/// A check that says when it has begun, and passes once `go` exists.
const HELD: &str = "touch begun; until test -f go; do sleep 0.05; done";

fn call(tool: &str, arguments: Value) -> String {
    format!("[tool] {tool} {arguments}")
}

fn shell(command: &str) -> String {
    call("shell", json!({"command": command}))
}

/// One step and one check. `rest` adds or replaces top-level keys.
fn spec(objective: &str, check: &str, rest: Value) -> Value {
    let mut spec = json!({"objective": objective, "acceptance": [{"key": "check", "command": check}]});
    spec.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    spec
}

fn runs(count: u32) -> Value {
    json!({"limits": {"verification_runs": count}})
}

fn save(home: &Home, spec: &Value) -> String {
    home.write(home.path().join("plan.json"), spec.to_string()).display().to_string()
}

fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

#[track_caller]
fn start(home: &Home, spec: &Value, flags: &[String]) -> Value {
    home.json(&[vec!["plans", "run", &save(home, spec)], words(flags)].concat())
}

#[track_caller]
fn plans(home: &Home, verb: &str, plan: &Value) -> Value {
    home.json(&["plans", verb, text(&plan["id"])])
}

/// Once its session is at rest too.
#[track_caller]
fn ended(home: &Home, plan: &Value) -> Value {
    wait_until("the plan to end", || {
        let session = home.inspect(session_of(plan));
        session["plan"]["state"] != "running" && session["state"] != "running"
    });
    plans(home, "inspect", plan)
}

/// Runs a plan with `--wait`, whose exit status must agree with its state.
#[track_caller]
fn finish(home: &Home, spec: &Value, flags: &[String]) -> Value {
    let output = home.run(&[vec!["plans", "run", "--wait", &save(home, spec)], words(flags)].concat());
    let plan: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    assert_eq!(output.code == 0, plan["state"] == "succeeded", "{output:#?}");
    ended(home, &plan)
}

fn session_of(plan: &Value) -> &str {
    text(&plan["session_id"])
}

#[track_caller]
fn assert_failed(plan: &Value, why: &str) {
    assert_eq!(plan["state"], "failed", "{plan:#}");
    assert!(text(&plan["error"]["message"]).contains(why), "{plan:#}");
}

/// Each receipt's exit code, and whether it is fresh.
fn receipts(plan: &Value) -> Value {
    items(&plan["receipts"]).iter().map(|it| json!([it["exit_code"], it["fresh"]])).collect()
}

fn wait_for_file(home: &Home, name: &str) {
    wait_until(name, || home.project().join(name).exists());
}

/// Changes the record behind the service's back, as a damaged disk would.
fn alter_journal(home: &Home, sql: &str) {
    let journal = rusqlite::Connection::open(home.state().join("journal.db")).unwrap();
    assert!(journal.execute(sql, ()).unwrap() > 0, "{sql}");
}
