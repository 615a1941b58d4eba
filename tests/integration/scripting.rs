//! The faces without a screen: `run`, piped `attach --plain`, and what the command line refuses.

use crate::support::mock::{Gate, Mock, Reply};
use crate::support::*;

#[track_caller]
fn assert_refused(error: &Value, code: &str, cause: &str) {
    assert_eq!(error["code"], code, "{error}");
    assert!(text(&error["message"]).contains(cause), "{error}");
    assert!(!text(&error["hint"]).is_empty(), "{error}");
}

#[test]
fn run_prints_the_reply_on_stdout_and_progress_on_stderr() {
    let mock = Mock::start([Reply::tool("read", json!({"path": "a.txt"})), Reply::text("It says hi.")]);
    let home = Home::with_anthropic(&mock);
    home.write("a.txt", "hi\n");

    let output = home.run_with_input(&["run", "explain"], "piped words");
    assert_eq!((output.code, output.stdout.as_str()), (0, "It says hi.\n"), "{output:#?}");
    assert!(output.stderr.contains("read a.txt"), "{output:#?}");
    assert!(mock.requests()[0].text().contains("piped words"));
}

#[test]
fn run_continues_this_folders_session_and_gives_events_as_json() {
    let home = Home::new();
    assert_eq!(home.run(&["run", "one"]).stdout, "Offline reply: one\n");
    home.session(&["--cwd", home.path().to_str().unwrap()]);

    let output = home.run_with_input(&["run", "--continue", "--json", "-"], "two");
    let last: Value = serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap();
    assert_eq!((text(&last["type"]), text(&last["state"])), ("attempt_ended", "completed"));
    assert_eq!(items(&home.inspect("one")["attempts"])[1]["reply"], "Offline reply: two");
}

#[test]
fn a_repeated_run_under_one_request_id_asks_the_model_once() {
    let mock = Mock::start([Reply::text("once")]);
    let home = Home::with_anthropic(&mock);
    let run = ["run", "hi", "--request-id", "0f0e0d0c-0b0a-4908-8706-050403020100"];
    assert_eq!(home.run(&run).stdout, "once\n");
    assert_eq!(home.run(&run).stdout, "once\n");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn interrupting_run_detaches_and_a_queued_run_prints_only_its_own_reply() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("slow").wait(&gate).and_text(" reply"), Reply::text("mine")]);
    let home = Home::with_anthropic(&mock);
    let mut first = home.spawn(&["run", "first"]);
    first.close_input();
    first.stdout_has("slow");
    signal(first.pid(), Signal::INT);
    assert_refused(&first.finish().error(), "cancelled", "the work goes on");

    let mut second = home.spawn(&["run", "--continue", "second"]);
    second.close_input();
    second.stderr_has("Queued");
    gate.open();
    assert_eq!(second.finish().stdout, "mine\n");
    assert_eq!(home.inspect("first")["attempts"][0]["reply"], "slow reply");
}

#[test]
fn a_detached_run_returns_at_acceptance_and_its_events_can_be_followed() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("late").wait(&gate)]);
    let home = Home::with_anthropic(&mock);
    let attempt = home.json(&["run", "--detach", "hi"]);
    let events = home.spawn(&["session", "events", text(&attempt["session_id"]), "--follow"]);
    events.stdout_has("attempt_started");
    gate.open();
    events.stdout_has("attempt_ended");

    home.json(&["service", "stop"]);
    assert_eq!(events.finish().stdout.matches("attempt_started").count(), 1);
}

#[test]
fn piped_plain_waits_for_its_replies_and_prints_no_escape_codes() {
    let mock = Mock::start([Reply::text("red \x1b[31m\x1b]0;title\x07"), Reply::text("second")]);
    let home = Home::with_anthropic(&mock).with_env("TERM", "dumb");
    home.session(&["--provider", "anthropic"]);

    let output = home.run_with_input(&["attach", "--plain"], "one\r\n\r\n:help\r\ntwo");
    assert_eq!(output.code, 0, "{output:#?}");
    assert!(output.stdout.contains(":cancel") && output.stdout.ends_with("> two\nsecond\n"), "{output:#?}");
    assert!(!output.stdout.contains(['\x1b', '\x07']));

    let refused = home.run_with_input(&["attach", "--plain"], "/model opus\n");
    assert_refused(&refused.error(), "invalid_input", "/model");
    assert!(refused.stdout.contains("> two\nsecond\n"), "{refused:#?}");
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_long_session_opens_at_its_end_and_pages_back() {
    let home = Home::new();
    let session = home.session(&[]);
    let turns: String = (0..40).map(|turn| format!("turn {turn}.\n")).collect();
    assert_eq!(home.run_with_input(&["attach", &session, "--plain"], turns).code, 0);

    let recent = home.run(&["attach", "--plain"]).stdout;
    assert!(recent.contains("reply: turn 39.") && !recent.contains("reply: turn 0."), "{recent}");
    let paged = home.run_with_input(&["attach", "--plain"], ":older\n").stdout;
    for turn in 0..40 {
        assert_eq!(paged.matches(&format!("reply: turn {turn}.")).count(), 1, "{paged}");
    }
}

#[test]
fn bad_input_gets_a_cause_and_a_next_step_and_makes_no_session() {
    let home = Home::new();
    assert_refused(&home.error(&[]), "invalid_input", "terminal");
    assert_refused(&home.error(&["run", "--cwd", "gone", "hi"]), "not_found", "gone");
    assert_refused(&home.error(&["run", " \n"]), "invalid_input", "empty");
    assert_refused(&home.error(&["session", "inspect", "ffff"]), "not_found", "ffff");
    assert_refused(&home.error(&["run", "-c", "--access", "full", "hi"]), "invalid_input", "--continue");
    assert_refused(&home.run_with_input(&["run", "-"], b"caf\xe9").error(), "invalid_input", "UTF-8");
    assert_refused(&home.run_with_input(&["run", "-"], vec![b'a'; 9 << 20]).error(), "too_large", "8 MiB");
    assert_eq!(home.json(&["session", "list"]), json!([]));

    let file = home.write("state", "");
    let error = home.error(&["session", "create", "--state", file.to_str().unwrap()]);
    assert_refused(&error, "denied", "not a folder");
}

#[test]
fn a_state_folder_of_another_user_is_refused() {
    let home = Home::new();
    let theirs = home.path().join("theirs");
    std::fs::create_dir(&theirs).unwrap();
    // Only root can give a folder away; for anyone else the root folder is another user's.
    let given_away = std::os::unix::fs::chown(&theirs, Some(54321), None).is_ok();
    let theirs = if given_away { theirs.to_str().unwrap() } else { "/" };
    assert_refused(&home.error(&["session", "list", "--state", theirs]), "denied", "another user");
}

#[test]
fn an_ambiguous_id_is_refused_and_a_longer_prefix_works() {
    let home = Home::new();
    let mut ids: Vec<String> = Vec::new();
    let id = loop {
        let id = home.session(&[]);
        if ids.iter().any(|other| other[..1] == id[..1]) {
            break id;
        }
        ids.push(id);
    };
    assert_refused(&home.error(&["session", "delete", &id[..1]]), "ambiguous", &id[..1]);
    assert_eq!(home.inspect(&id[..8])["id"], id);
}

#[test]
fn a_wrong_key_or_a_dead_endpoint_fails_the_run_and_keeps_the_instruction() {
    let mock = Mock::start([Reply::status(401, "{}")]);
    let home = Home::with_anthropic(&mock);
    assert_refused(&home.error(&["run", "wrong key"]), "unauthorized", "");
    assert_eq!(home.inspect("wrong key")["attempts"][0]["state"], "failed");

    // Bound, so that no other test's server gets the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", closed.local_addr().unwrap());
    let route = ["--provider", "openai-compatible", "--model", "any", "--base-url", &url];
    assert_refused(&home.error(&[&["run", "dead end"], &route[..]].concat()), "provider_error", "127.0.0.1");
    assert_eq!(home.inspect("dead end")["attempts"][0]["text"], "dead end");
}

#[test]
fn wrong_usage_exits_with_two_and_sal_is_the_same_program() {
    let home = Home::new();
    for line in [&["session", "lsit"][..], &["run"], &["doctr"], &["--access", "auto", "session", "list"]] {
        let output = home.run(line);
        assert_eq!(output.code, 2, "{output:#?}");
        assert!(output.stderr.contains("invalid_input"), "{output:#?}");
    }
    let sal = Running::start(home.program(env!("CARGO_BIN_EXE_sal"), &["--version"])).finish();
    assert_eq!(sal.stdout, format!("salaam {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_terminal_gets_words_and_names_stay_text() {
    let home = Home::new();
    let session = home.session(&["--name", "first"]);
    home.json(&["session", "rename", "first", "你好 \u{202e}notes"]);
    let mut terminal = home.terminal(&["session", "list"], 160, 10);
    assert_eq!(terminal.wait_exit(), 0);
    let screen = terminal.screen();
    assert!(screen.starts_with("ID  ") && screen.contains(&session[..8]), "{screen}");
    assert!(!terminal.raw().contains('\u{202e}'));
}

#[test]
fn a_misspelt_command_is_not_sent_as_an_instruction_unless_it_is_meant() {
    let home = Home::new();
    for line in [&["sessions"][..], &["sesion", "list"]] {
        let output = home.run(line);
        assert!(output.stderr.contains("try 'session'"), "{output:#?}");
    }
    for (line, reply) in [(&["hello"][..], "hello"), (&["--", "sessions"], "sessions")] {
        let terminal = home.terminal(&[&["--provider", "offline"], line].concat(), 80, 24);
        terminal.wait_for(&format!("Offline reply: {reply}"));
    }
}

#[test]
fn run_says_when_it_is_waiting_for_input_that_does_not_come() {
    let home = Home::new();
    let run = home.spawn(&["run", "hi"]);
    run.stderr_has("</dev/null");
    assert_eq!(run.finish().stdout, "Offline reply: hi\n");
}

/// Other tests read these from the socket.
#[test]
fn the_commands_that_read_print_what_the_service_answers() {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, "[review] alpha");
    let approval = home.approval(&session);
    assert_eq!(home.json(&["approvals", "list", "--session", &session]), json!([approval]));
    assert_eq!(home.json(&["session", "inspect", &session]), home.inspect(&session));
    let lines = home.run(&["session", "events", &session]).stdout;
    let events: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events, home.events(&session));
}
