//! One session on the screen: leaving and returning, and the one key out of each state that holds it.

use super::*;

#[test]
fn a_reply_is_whole_and_requested_once_after_a_hang_up() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("First half.").wait(&gate).and_text(" Second half.")]);
    let home = Home::with_anthropic(&mock);
    let mut terminal = home.terminal(&["what is here?"], 80, 24);
    terminal.wait_for("First half.");
    signal(terminal.pid(), Signal::HUP);
    terminal.wait_exit();
    gate.open();

    home.terminal(&["--continue"], 80, 24).wait_for("First half. Second half.");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_session_without_an_instruction_leaves_no_trace() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    say(&mut terminal, "/nonsense");
    terminal.wait_for("Unknown command /nonsense");
    detach(terminal);
    assert_eq!(home.json(&["session", "list"]), json!([]));
}

#[test]
fn a_path_is_text_and_a_command_is_not() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    turn(&mut terminal, "/src/x.rs is broken");
    say(&mut terminal, "/rename parser");
    wait_until("the new name", || home.json(&["session", "list"])[0]["name"] == "parser");
    assert_eq!(home.attempts("parser", "text"), ["/src/x.rs is broken"]);
}

#[test]
fn detaching_says_what_still_runs_and_how_to_return_or_stop() {
    let home = Home::new();
    let mock = Mock::start([Reply::text("Begun").wait(&Gate::new())]);
    let session = home.session_on(&mock, &["--name", "long job"]);
    let mut terminal = attach(&home, &session, 80, 24);
    say(&mut terminal, "go");
    terminal.wait_for("Begun");

    let farewell = detach(terminal);
    for line in ["Still working: long job", "salaam attach ", "salaam session cancel "] {
        assert!(farewell.contains(line), "{farewell}");
    }
    assert_eq!(home.inspect(&session)["state"], "running");
}

#[test]
fn an_observer_keeps_its_draft_and_takes_over_with_one_key() {
    let home = Home::new();
    let session = finished(&home, "shared", "hello");
    let first = attach(&home, &session, 80, 24);
    let mut second = home.terminal(&["attach", &session], 80, 24);
    second.wait_for("Ctrl+T takes over");
    say(&mut second, "mine");
    second.wait_for("nothing was sent");

    second.send(CTRL_T);
    second.wait_gone("Observing");
    second.send("\r");
    first.wait_for("Offline reply: mine");
    first.wait_for("Observing: another terminal has control");
    assert_eq!(home.attempts(&session, "text"), ["hello", "mine"]);
}

#[test]
fn a_killed_service_comes_back_and_enter_continues_before_the_queue() {
    let home = Home::new();
    let mock = Mock::start([
        Reply::text("Begun").wait(&Gate::new()),
        Reply::text("Carried on"),
        Reply::text("Then the queue"),
    ]);
    let session = home.session_on(&mock, &["--name", "crash"]);
    let mut terminal = attach(&home, &session, 80, 24);
    say(&mut terminal, "go");
    terminal.wait_for("Begun");
    say(&mut terminal, "afterwards");
    terminal.wait_for("queued  afterwards");

    home.kill_service();
    terminal.wait_for("nothing was repeated · Enter continues");
    assert_eq!(mock.requests().len(), 1);
    terminal.send("\r");
    terminal.wait_for("Then the queue");
    assert_eq!(mock.requests()[2].last_user_text(), "afterwards");
}

#[test]
fn a_stopped_service_stays_stopped_until_enter() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    turn(&mut terminal, "before");
    home.json(&["service", "stop"]);
    terminal.wait_for("The service was stopped");
    assert_eq!(home.error(&["service", "status"])["code"], "service_not_running");

    terminal.send("\r");
    terminal.wait_gone("The service was stopped");
    turn(&mut terminal, "after");
}

#[test]
fn enter_tries_a_failed_turn_again() {
    let home = Home::new();
    let mock = Mock::start([Reply::status(500, "{}"), Reply::text("Better now")]);
    let mut terminal = attach(&home, &home.session_on(&mock, &["--name", "flaky"]), 80, 24);
    say(&mut terminal, "go");
    terminal.wait_for("Enter tries again");
    assert_eq!(mock.requests().len(), 1);
    terminal.send("\r");
    terminal.wait_for("Better now");
}

#[test]
fn a_session_whose_folder_was_renamed_opens_and_asks_for_it() {
    let home = Home::new();
    home.write("old/a.txt", "");
    let session = home.session(&["--cwd", "old"]);
    home.turn(&session, "hello");
    std::fs::rename(home.project().join("old"), home.project().join("new")).unwrap();

    let mut terminal = attach(&home, &session, 100, 24);
    terminal.wait_for("asks where it is now");
    terminal.send("\r");
    terminal.wait_for("Where is the folder now?");
    terminal.send("\x17new\r");
    terminal.wait_for("The folder is now");
    assert_eq!(home.inspect(&session)["cwd"], json!(home.project().join("new")));
}

#[test]
fn stepping_through_auto_grants_nothing_and_the_choice_is_kept_for_the_folder() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    let mut terminal = attach(&home, &session, 80, 24);
    terminal.wait_for(" ask · offline");
    terminal.send("\x1b[Z".repeat(2));
    wait_until("read access", || home.inspect(&session)["access"] == "read");
    assert!(home.events(&session).iter().all(|event| event["access"] != "auto"));

    terminal.wait_for(" read · offline");
    terminal.send("\x1b[Z");
    terminal.wait_for(" ask · offline");
    detach(terminal);
    offline(&home, 80, 24).wait_for(" ask · offline");
    assert_eq!(home.inspect(&home.session(&[]))["access"], "read");
}

#[test]
fn the_delete_key_edits_and_only_a_confirmed_command_deletes_the_session() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    turn(&mut terminal, "keep me");
    terminal.send("xdraft\x1b[H\x1b[3~");
    terminal.wait_for("› draft");

    terminal.send(format!("{CTRL_K}delete-session\r"));
    terminal.wait_for("Delete the session?");
    terminal.send("y");
    terminal.wait_gone("keep me");
    assert_eq!(home.json(&["session", "list"]), json!([]));
    turn(&mut terminal, "afresh");
}

#[test]
fn quitting_an_embedded_service_during_work_asks_first() {
    let home = Home::new();
    let mut terminal = home.terminal(&["--embedded", "--provider", "offline", "--name", "own", "[slow] 600"], 80, 24);
    terminal.wait_for("Offline reply");
    terminal.send(CTRL_C);
    terminal.wait_for("Quit and interrupt the work?");
    terminal.send("y");
    assert_eq!(terminal.wait_exit(), 0);
    assert_eq!(home.inspect("own")["state"], "blocked");
}

#[test]
fn quitting_an_embedded_service_that_only_has_a_background_job_asks_first() {
    let home = Home::new();
    let job = r#"[tool] shell {"command": "sleep 600", "background": true}"#;
    let flags = ["--embedded", "--provider", "offline", "--access", "full", "--name", "own", job];
    let mut terminal = home.terminal(&flags, 80, 24);
    terminal.wait_for("job 1");
    home.wait_turn("own");
    terminal.enter("/quit");
    terminal.wait_for("Quit and interrupt the work?");
    terminal.send("y");
    assert_eq!(terminal.wait_exit(), 0);
}
