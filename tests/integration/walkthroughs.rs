//! Whole command sequences as a script would type them, with the fields that scripts rely on.

use crate::support::connector::{Connector, Fault};
use crate::support::*;

const SESSION: &str = "id name cwd access route state revision worker controller attempts";
const ATTEMPT: &str = "id request_id state text reply error continues";
const APPROVAL: &str = "id operation_id state digest revision expires_at tool arguments";
const OPERATION: &str = "id tool state digest revision receipt attestation";
const HEALTH: &str = "pid version socket route task_budgets task_token_budgets";

/// Runs a line, split as a shell would split it.
#[track_caller]
fn typed(home: &Home, line: &str) -> Output {
    let words = shlex::split(line).unwrap();
    home.run(&words.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The line's answer, which must have every one of `fields`.
#[track_caller]
fn object(home: &Home, line: &str, fields: &str) -> Value {
    let answer = typed(home, line).json();
    assert_fields(&answer, fields);
    answer
}

/// The same, for a list that must not be empty.
#[track_caller]
fn list(home: &Home, line: &str, fields: &str) -> Vec<Value> {
    let answer = items(&typed(home, line).json()).to_vec();
    assert!(!answer.is_empty(), "{line}");
    answer.iter().for_each(|item| assert_fields(item, fields));
    answer
}

#[track_caller]
fn assert_fields(answer: &Value, fields: &str) {
    for field in fields.split(' ') {
        assert!(answer.get(field).is_some(), "no {field} in {answer:#}");
    }
}

#[track_caller]
fn refusal(home: &Home, line: &str) -> Value {
    let error = typed(home, line).error();
    assert_fields(&error, "code message hint");
    error["code"].clone()
}

/// The ID, digest and revision that a decision or a resolution must carry.
fn reviewed(it: &Value) -> String {
    let (id, digest) = (text(&it["id"]), text(&it["digest"]));
    format!("{id} --digest {digest} --revision {}", it["revision"])
}

#[test]
fn a_service_is_started_attached_to_from_two_terminals_and_stopped() {
    // The variable is only for the home, which stops that service if the test fails.
    let home = Home::new();
    let folder = home.path().join("dev").display().to_string();
    let home = home.with_env("SALAAM_STATE", &folder);
    let (state, cwd) = (format!("--state {folder}"), home.project());

    let started = object(&home, &format!("service start {state}"), HEALTH);
    let create = format!("session create --cwd {} {state}", cwd.display());
    let session = object(&home, &create, SESSION);
    let id = text(&session["id"]);
    let status = object(&home, &format!("service status {state}"), HEALTH);
    assert_eq!(status["pid"], started["pid"]);
    let inspected = object(&home, &format!("session inspect {id} {state}"), SESSION);
    assert_eq!(inspected["state"], "ready");
    assert_eq!(inspected["access"], "read");
    assert_eq!(inspected["route"]["provider"], "offline");

    let mut controller = home.terminal(&["attach", id, "--state", &folder], 80, 24);
    wait_until("a controller", || !home.inspect(id)["controller"].is_null());
    let observer = home.terminal(&["attach", id, "--observe", "--state", &folder], 80, 24);
    observer.wait_for("Observing");
    controller.enter("hello");
    observer.wait_for("Offline reply: hello");
    home.wait_turn(id);
    let probed = typed(&home, &format!("session probe {id} {state}")).json();
    assert_eq!(probed["ok"], true);

    let submit = format!("session submit {id} --text 'A new instruction' {state}");
    assert_eq!(refusal(&home, &submit), "controller_held");
    controller.send("\x04");
    assert_eq!(controller.wait_exit(), 0);
    let attempt = object(&home, &format!("{submit} --wait"), ATTEMPT);
    assert_eq!(attempt["reply"], "Offline reply: A new instruction");

    typed(&home, &format!("service stop {state}")).json();
    let status = format!("service status {state}");
    assert_eq!(refusal(&home, &status), "service_not_running");
    assert!(!home.state().exists());
}

#[test]
fn a_script_recovers_from_a_crash_with_resume_and_continue() {
    let home = Home::new();
    let id = home.session(&[]);
    let submit = |words: &str| object(&home, &format!("session submit {id} --text '{words}'"), ATTEMPT);
    let (cut, queued) = (submit("[slow] 600"), submit("Later"));
    wait_until("the reply to begin", || !text(&home.inspect(&id)["attempts"][0]["reply"]).is_empty());
    home.kill_service();
    assert_eq!(home.wait_state(&id, "blocked")["attempts"][0]["state"], "interrupted");

    typed(&home, &format!("session resume {id}"));
    assert_eq!(home.inspect(&id)["attempts"][1]["state"], "queued");
    let attempt = text(&cut["id"]);
    let line = format!("session continue {id} --attempt {attempt} --text 'Look first'");
    let continuation = object(&home, &line, ATTEMPT);
    assert_eq!(continuation["continues"], cut["id"]);
    home.wait_state(&id, "ready");
    let started: Vec<_> = (home.events(&id).into_iter())
        .filter(|event| event["type"] == "attempt_started")
        .map(|event| event["attempt"].clone())
        .collect();
    let expected = [cut, continuation, queued].map(|attempt| attempt["id"].clone());
    assert_eq!(started, expected);
    object(&home, &format!("session resume {id}"), SESSION);
}

#[test]
fn facts_and_evidence_are_recorded_and_the_session_is_compacted() {
    let home = Home::new();
    let id = home.session(&[]);
    let task = object(&home, &format!("task inspect {id}"), "version facts");
    assert_eq!(task["version"], 0);
    let update = format!("task update {id} --task-version 0 --kind objective --text 'Review it'");
    let task = object(&home, &update, "version facts");
    assert_fields(&task["facts"][0], "id kind text");
    assert_eq!(refusal(&home, &update), "revision_conflict");

    let put = format!("artifacts put {id} --text 'Build evidence'");
    let artifact = object(&home, &put, "id sha256 size");
    let get = format!("artifacts get {}", text(&artifact["id"]));
    assert_eq!(typed(&home, &get).stdout, "Build evidence");

    let compact = format!("session compact {id} --task-version 1");
    let compaction = object(&home, &compact, "id state");
    let inspect = format!("compactions inspect {}", text(&compaction["id"]));
    wait_until("the compaction to end", || object(&home, &inspect, "id state")["state"] == "completed");
    assert_eq!(home.json(&["session", "usage", &id])["requests"], 0);
}

#[test]
fn a_service_for_claude_makes_no_request_until_the_first_greeting() {
    let mock = Mock::start([Reply::text("Hello to you.")]);
    let home = Home::with_anthropic(&mock);
    list(&home, "providers list", "id name");
    let model = "id context max_output_tokens price";
    list(&home, "models list anthropic", model);
    let status = list(&home, "auth status anthropic", "provider source");
    assert_eq!(status[0]["source"], "environment");

    let health = object(&home, "service start --provider anthropic", HEALTH);
    assert_eq!(health["route"]["model"], "claude-sonnet-5-5");
    let other = "service start --provider offline";
    assert_eq!(refusal(&home, other), "route_conflict");
    let session = object(&home, "session create --cwd .", SESSION);
    let id = text(&session["id"]);
    typed(&home, &format!("session probe {id}")).json();
    assert!(mock.requests().is_empty());

    let mut terminal = home.terminal(&["attach", id], 80, 24);
    wait_until("a controller", || !home.inspect(id)["controller"].is_null());
    terminal.enter("Hello");
    terminal.wait_for("Hello to you.");
    let [request] = &mock.requests()[..] else { panic!("not exactly one request") };
    assert_eq!(request.body["max_tokens"], 4096);
}

#[test]
fn two_reviews_are_inspected_and_decided_by_digest() {
    let home = Home::new();
    let id = home.session(&[]);
    home.submit(&id, "[review] alpha,beta");
    let pending = format!("approvals list --session {id}");
    wait_until("both approvals", || items(&typed(&home, &pending).json()).len() == 2);
    let both = list(&home, &pending, APPROVAL);
    let first = text(&both[0]["id"]);
    let inspected = object(&home, &format!("approvals inspect {first}"), APPROVAL);
    assert_eq!(inspected["revision"], 1);

    let other_digest = text(&both[1]["digest"]);
    let mixed = format!("approvals approve {first} --digest {other_digest} --revision 1");
    assert_eq!(refusal(&home, &mixed), "digest_mismatch");
    for (approval, verb) in both.iter().zip(["approve", "deny"]) {
        let line = format!("approvals {verb} {}", reviewed(approval));
        object(&home, &line, APPROVAL);
    }
    assert_eq!(home.wait_turn(&id)["state"], "completed");
    for (approval, state) in both.iter().zip(["succeeded", "cancelled"]) {
        let line = format!("operations inspect {}", text(&approval["operation_id"]));
        assert_eq!(object(&home, &line, OPERATION)["state"], state);
    }
    assert_eq!(typed(&home, &pending).json(), json!([]));
}

#[test]
fn an_effect_whose_reply_was_lost_is_resolved_by_hand_and_a_turn_is_cancelled() {
    let home = Home::new();
    let connector = Connector::serve(&home, &["--effect-opaque"]);
    connector.fail(Fault::LoseReply);
    let id = home.session(&[]);
    home.submit(&id, "[effect] alpha");
    let approval = home.approval(&id);
    home.decide(&approval, "approve");
    home.wait_state(&id, "blocked");

    let operation = text(&approval["operation_id"]);
    let unknown = object(&home, &format!("operations reconcile {operation}"), OPERATION);
    assert_eq!(unknown["state"], "outcome_unknown");
    let line = format!("operations resolve {} --outcome succeeded --evidence 'Seen in its log'", reviewed(&unknown));
    let resolved = object(&home, &line, OPERATION);
    assert_eq!(resolved["state"], "succeeded");
    assert!(resolved["receipt"].is_null() && !resolved["attestation"].is_null());
    assert_eq!(connector.writes(), 1);

    let id = home.session(&[]);
    let slow = home.submit(&id, "[slow] 600");
    let attempt = text(&slow["id"]);
    let line = format!("session cancel {id} --attempt {attempt} --takeover");
    let cancelled = object(&home, &line, "attempt unresolved_operations");
    assert_eq!(cancelled["attempt"]["state"], "cancelled");
}

#[test]
fn the_results_of_two_children_are_read_acknowledged_and_counted() {
    const CHILD: &str = "id step_key state result_id acknowledged";
    let home = Home::new();
    let id = home.session(&[]);
    home.turn(&id, "[children] first,second");
    let children = wait_for("both children to end", || {
        let children = list(&home, &format!("session children {id}"), CHILD);
        let ended = children.iter().all(|child| child["state"] == "completed");
        ended.then_some(children)
    });
    assert_eq!(children.len(), 2);
    let (child, result) = (text(&children[0]["id"]), text(&children[0]["result_id"]));
    assert!(text(&home.turn(&id, "[inbox]")["reply"]).contains(result));

    let envelope = "schema_version child_id attempt_id state text error";
    object(&home, &format!("children result {child}"), envelope);
    let inspect = format!("children inspect {child}");
    assert_eq!(object(&home, &inspect, CHILD)["acknowledged"], false);
    let request = "5d1c0a52-7a0e-4c0b-9d53-0f4f3c2b1a90";
    let ack = format!("children ack {child} --result {result} --request-id {request}");
    assert_eq!(object(&home, &ack, CHILD), object(&home, &ack, CHILD));
    assert_eq!(object(&home, &inspect, CHILD)["acknowledged"], true);

    let totals = "requests input_tokens output_tokens known_cost_usd unknown entries";
    let usage = object(&home, &format!("session usage {id}"), totals);
    assert_eq!(usage["requests"], items(&usage["entries"]).len());
    assert_eq!(usage["unknown"], 0);
}

#[test]
fn a_compaction_calls_no_stopped_instruction_completed_and_sizes_agree_with_the_provider() {
    let mock = Mock::start([
        Reply::text("One."),
        Reply::status(500, "{}"),
        Reply::text("Three.").usage(49_990, 10),
        Reply::text("Going on."),
    ]);
    let home = Home::with_anthropic(&mock);
    let id = home.session(&["--provider", "anthropic"]);
    for instruction in ["first", "second", "third"] {
        home.turn(&id, instruction);
    }
    let mut terminal = home.terminal(&["attach", &id], 100, 30);
    terminal.wait_for("context 5%");
    terminal.enter("/context");
    terminal.wait_for("tokens (5%)");

    let compact = format!("session compact {id} --continue --takeover");
    typed(&home, &compact).json();
    let facts = home.json(&["task", "inspect", &id])["facts"].clone();
    let second = items(&facts).iter().find(|fact| text(&fact["text"]).contains("second"));
    assert_eq!(second.unwrap()["kind"], "outstanding", "{facts:#}");
}

#[test]
fn run_with_no_credential_says_that_it_is_offline_and_how_to_get_a_model() {
    let home = Home::new();
    let unasked = typed(&home, "run hello");
    assert_eq!(unasked.stdout, "Offline reply: hello\n");
    assert!(unasked.stderr.contains("salaam auth set"), "{unasked:#?}");
    assert_eq!(typed(&home, "run --provider offline hello").stderr, "");
}

#[test]
fn run_shows_that_it_waits_for_a_slow_model_and_leaves_only_the_reply() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::reasoning("Hm.").wait(&gate).and_text("Done.")]);
    let home = Home::with_anthropic(&mock);
    let mut terminal = home.terminal(&["run", "hello"], 80, 24);
    terminal.wait_for("Working… ");
    gate.open();
    assert_eq!(terminal.wait_exit(), 0);
    assert_eq!(terminal.screen().trim(), "Done.");
}

#[test]
fn a_word_from_another_program_or_an_unquoted_sentence_is_explained_and_not_sent() {
    let home = Home::new();
    for (line, tip) in [
        ("ls", "try 'session list'"),
        ("login anthropic", "try 'auth login'"),
        ("fix the parser", "salaam 'fix the parser'"),
        ("fix the session", "salaam 'fix the session'"),
    ] {
        let output = typed(&home, line);
        assert_eq!(output.code, 2, "{output:#?}");
        assert!(output.stderr.contains(tip), "{output:#?}");
    }
    assert!(!home.state().exists());
}

#[test]
fn the_screen_names_a_key_after_a_crash_and_no_command_with_an_id() {
    let home = Home::new();
    let terminal = home.terminal(&["--provider", "offline", "[slow] 600"], 100, 24);
    terminal.wait_for("Esc stops");
    wait_until("the turn to run", || home.json(&["session", "list"])[0]["state"] == "running");
    home.kill_service();
    terminal.wait_for("Nothing is sent again by itself.");
    let screen = terminal.wait_for("Enter continues");
    assert!(!screen.contains("salaam session"), "{screen}");
}
