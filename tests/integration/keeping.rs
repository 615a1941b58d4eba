//! A session outlasts crashes, time and its folder, and has an environment of its own.

use crate::support::*;

#[test]
fn a_service_killed_during_a_tool_lists_the_session_blocked_with_all_that_was_said() {
    let command = json!({"command": "touch started; sleep 600"});
    let mock = Mock::start([Reply::text("first answer"), Reply::text("about to run it").and_tool("shell", command)]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic", "--access", "full"]);
    home.turn(&session, "one");
    home.submit(&session, "two");
    home.submit(&session, "three");
    wait_until("the command", || home.project().join("started").exists());
    home.kill_service();

    assert_eq!(home.json(&["session", "list"])[0]["state"], "blocked");
    let attempts = home.inspect(&session)["attempts"].clone();
    let said = |it: &Value| json!([it["text"], it["reply"], it["state"]]);
    assert_eq!(
        items(&attempts).iter().map(said).collect::<Value>(),
        json!([
            ["one", "first answer", "completed"],
            ["two", "about to run it", "interrupted"],
            ["three", "", "queued"]
        ])
    );
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_session_400_days_old_is_still_the_one_that_continues() {
    let home = Home::new();
    assert_eq!(home.run(&["run", "long ago"]).code, 0);
    home.json(&["service", "stop"]);
    let journal = rusqlite::Connection::open(home.state().join("journal.db")).unwrap();
    let age = 400 * 86_400 * 1_000_000_i64;
    journal
        .execute_batch(&format!(
            "UPDATE sessions SET created_at = created_at - {age}, updated_at = updated_at - {age};
             UPDATE events SET at = at - {age};"
        ))
        .unwrap();
    drop(journal);
    home.json(&["session", "delete", &home.session(&[])]);

    assert_eq!(home.run(&["run", "--continue", "today"]).code, 0);
    let attempts = home.inspect("long ago")["attempts"].clone();
    assert_eq!(attempts[0]["reply"], "Offline reply: long ago");
    assert_eq!(attempts[1]["text"], "today");
}

#[test]
fn a_session_whose_folder_was_renamed_opens_and_asks_for_the_new_one() {
    let home = Home::new();
    home.write("old/a.txt", "found again\n");
    let session = home.session(&["--cwd", "old"]);
    home.turn(&session, "before the move");
    std::fs::rename(home.project().join("old"), home.project().join("new")).unwrap();

    let opened = home.run_with_input(&["attach", &session, "--plain"], "go on\n");
    assert!(opened.stdout.contains("before the move"), "{opened:#?}");
    let hint = text(&opened.error()["hint"]).replace("NEW_FOLDER", "new");
    let command = hint.split('`').nth(1).unwrap();
    home.json(&command.split(' ').skip(1).collect::<Vec<_>>());
    let read = home.tool(&session, "read", json!({"path": "a.txt"}));
    assert!(text(&read["text"]).contains("found again"), "{read}");
}

#[test]
fn a_session_has_its_own_variables_path_proxy_and_key_and_an_observer_changes_none() {
    let (direct, proxy) = (Mock::start([]), Mock::start([]));
    let mut home = Home::with_anthropic(&direct).with_env("FOO", "service's");
    home.json(&["service", "start"]);

    home.executable("../bin/only-here", "#!/bin/sh\necho \"FOO is $FOO\"\n");
    let path = format!("{}/bin:/usr/bin:/bin", home.path().display());
    home.set_env("PATH", path);
    home.set_env("FOO", "session's");
    home.set_env("ANTHROPIC_API_KEY", "sessions-key");
    home.set_env("HTTP_PROXY", proxy.url());
    let session = home.session(&["--provider", "anthropic", "--access", "full"]);

    home.set_env("PATH", "/usr/bin:/bin");
    home.set_env("FOO", "observer's");
    home.set_env("ANTHROPIC_API_KEY", "observers-key");
    home.set_env("HTTP_PROXY", "");
    assert_eq!(home.run(&["attach", "--plain", "--observe"]).code, 0);
    proxy.push(Reply::tool("shell", json!({"command": "only-here"})));
    assert_eq!(home.turn(&session, "run it")["state"], "completed");

    let requests = proxy.requests();
    assert_eq!(requests[0].header("x-api-key"), Some("sessions-key"));
    assert!(requests[1].tool_results()[0].contains("FOO is session's"));
    assert!(direct.requests().is_empty());
    home.json(&["service", "stop"]);
    let journal = std::fs::read(home.state().join("journal.db")).unwrap();
    assert!(memchr::memmem::find(&journal, b"sessions-key").is_none());
}

#[test]
fn a_small_frozen_observer_leaves_the_controllers_screen_alone_and_catches_up() {
    let home = Home::new();
    let session = home.session(&[]);
    let mut controller = home.terminal(&["attach", &session], 120, 30);
    controller.enter("first");
    let observer = home.terminal(&["attach", &session, "--observe"], 40, 10);
    observer.wait_for("reply: first");
    signal(observer.pid(), Signal::STOP);

    let wide = "wide ".repeat(16) + "END";
    controller.enter(&wide);
    controller.wait_for(&format!("Offline reply: {wide}"));
    signal(observer.pid(), Signal::CONT);
    observer.wait_for("END");
}
