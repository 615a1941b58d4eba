//! Terminals, workers and the service die; what was accepted is kept, and nothing uncertain is repeated.

use crate::support::mock::{Gate, Mock, Reply};
use crate::support::*;

/// A mock whose first reply stops half-way until the gate opens.
fn half_way() -> (Home, Mock, Gate) {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("first half").wait(&gate).and_text(", second half")]);
    (Home::with_anthropic(&mock), mock, gate)
}

/// A terminal in the middle of a reply, with a second instruction queued behind it.
fn mid_reply_with_a_queue(home: &Home) -> (String, Terminal) {
    let session = home.session(&["--provider", "anthropic"]);
    let mut terminal = home.terminal(&["attach", &session, "--plain"], 200, 50);
    terminal.wait_for("in control");
    terminal.send("running\r");
    terminal.wait_for("first half");
    terminal.send("queued\r");
    terminal.wait_for("Queued as");
    (session, terminal)
}

fn assert_continuation_runs_first(home: &Home, mock: &Mock, session: &str, mut terminal: Terminal) {
    terminal.wait_for(":continue goes on");
    assert_eq!(home.inspect(session)["state"], "blocked");
    assert_eq!(home.attempts(session, "state"), ["interrupted", "queued"]);
    assert_eq!(mock.requests().len(), 1);

    terminal.send(":continue carry on\r");
    let requests = mock.wait_for(3);
    assert!(requests[1].last_user_text().contains("carry on"));
    assert!(requests[2].last_user_text().contains("queued"));
    home.wait_state(session, "ready");
    assert_eq!(home.attempts(session, "state"), ["interrupted", "completed", "completed"]);
    assert_eq!(mock.requests().len(), 3);
}

#[test]
fn hanging_up_mid_reply_keeps_the_whole_reply_requested_once() {
    let (home, mock, gate) = half_way();
    let mut terminal = home.terminal(&[], 80, 24);
    terminal.enter("what is in this folder");
    terminal.wait_for("first half");
    signal(terminal.pid(), Signal::HUP);
    terminal.wait_exit();
    gate.open();

    let mut reopened = home.terminal(&["--continue"], 80, 24);
    reopened.wait_for("first half, second half");
    assert_eq!(mock.requests().len(), 1);
    reopened.enter("and then");
    reopened.wait_for("Mock reply");
}

#[test]
fn attaching_mid_reply_shows_each_word_once() {
    let (home, _mock, gate) = half_way();
    let (session, first) = mid_reply_with_a_queue(&home);
    kill(first.pid());

    let second = home.terminal(&["attach", &session, "--plain", "--observe"], 200, 50);
    second.wait_for("first half");
    gate.open();
    let screen = second.wait_for("Mock reply");
    assert!(screen.contains("first half, second half"), "{screen}");
    assert_eq!(screen.matches("first half").count(), 1, "{screen}");
}

#[test]
fn a_killed_worker_holds_the_queue_until_a_continuation_has_run() {
    let (home, mock, _gate) = half_way();
    let (session, terminal) = mid_reply_with_a_queue(&home);
    kill(pid_of(&home.inspect(&session)["worker"]));

    assert_continuation_runs_first(&home, &mock, &session, terminal);
}

#[test]
fn a_killed_service_is_restarted_and_holds_the_queue_until_a_continuation_has_run() {
    let (home, mock, _gate) = half_way();
    let (session, terminal) = mid_reply_with_a_queue(&home);
    let worker = pid_of(&home.inspect(&session)["worker"]);
    home.kill_service();

    terminal.wait_for("Connected again");
    wait_until("the worker to die with its service", || !is_alive(worker));
    assert_continuation_runs_first(&home, &mock, &session, terminal);
}

#[test]
fn a_service_stopped_on_purpose_stays_stopped_until_the_next_instruction() {
    let home = Home::new();
    let session = home.session(&[]);
    let mut terminal = home.terminal(&["attach", "--plain"], 200, 50);
    terminal.wait_for("in control");
    home.json(&["service", "stop"]);
    terminal.wait_for("The service was stopped");
    terminal.send(":older\r");
    terminal.wait_for("no earlier history");
    assert_eq!(home.error(&["service", "status"])["code"], "service_not_running");

    terminal.send("wake up\r");
    terminal.wait_for("Offline reply: wake up");
    home.wait_turn(&session);
    assert_eq!(home.attempts(&session, "state"), ["completed"]);
}

#[test]
fn cancelling_keeps_the_queue_in_order_until_it_is_resumed() {
    let (home, mock, _gate) = half_way();
    let (session, mut terminal) = mid_reply_with_a_queue(&home);
    terminal.send("queued too\r:cancel\r");
    terminal.wait_for(":resume releases it");
    terminal.send("\x04");
    terminal.wait_exit();
    assert_eq!(home.attempts(&session, "state"), ["cancelled", "queued", "queued"]);

    home.json(&["session", "resume", &session]);
    assert!(mock.wait_for(3)[2].last_user_text().contains("queued too"));
}

#[test]
fn waiting_behind_an_interruption_fails_with_the_command_that_clears_it() {
    let (home, mock, _gate) = half_way();
    let session = home.session(&["--provider", "anthropic"]);
    home.submit(&session, "running");
    mock.wait_for(1);
    home.kill_service();

    let refusal = home.error(&["run", "--continue", "never queued"]);
    assert_eq!(refusal["code"], "blocked");
    assert_eq!(home.error(&["session", "submit", &session, "--text", "x", "--wait"]), refusal);

    let command = text(&refusal["hint"]).split('`').nth(1).unwrap();
    home.json(&command.split(' ').skip(1).collect::<Vec<_>>());
    home.wait_state(&session, "ready");
    assert_eq!(home.attempts(&session, "state"), ["interrupted", "completed", "completed"]);
}

#[test]
fn an_embedded_service_serves_the_socket_and_ends_with_its_client() {
    let home = Home::new();
    let mut terminal = home.terminal(&["--embedded", "--provider", "offline"], 80, 24);
    terminal.enter("inside");
    terminal.wait_for("Offline reply: inside");
    assert_eq!(pid_of(&home.json(&["service", "status"])), terminal.pid());

    signal(terminal.pid(), Signal::TERM);
    terminal.wait_exit();
    assert_eq!(home.error(&["service", "status"])["code"], "service_not_running");
    assert_eq!(home.json(&["session", "list"])[0]["name"], "inside");
}
