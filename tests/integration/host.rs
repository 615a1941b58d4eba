//! `--host`, with a script in OpenSSH's place that runs the remote command as another user of the test.

use std::os::unix::fs::symlink;

use crate::support::*;

/// A user whose `ssh` is `script`, with the remote command in `$command`.
fn with_ssh(script: &str) -> Home {
    let home = Home::new();
    home.executable("../bin/ssh", format!("#!/bin/sh\nfor command; do :; done\n{script}\n"));
    let path = format!("{}/bin:/usr/bin:/bin", home.path().display());
    home.with_env("PATH", path)
}

fn logging_in_to(far: &Home) -> Home {
    let far = far.path().display();
    with_ssh(&format!(
        "cd '{far}'; printf 'Last login: today\\n{{}}\\nno newline'\n\
         exec env -i HOME='{far}' PATH=/usr/bin:/bin sh -c \"$command\""
    ))
}

fn with_salaam_installed() -> Home {
    let far = Home::new();
    std::fs::create_dir_all(far.path().join(".cargo/bin")).unwrap();
    symlink(SALAAM, far.path().join(".cargo/bin/salaam")).unwrap();
    far
}

#[test]
fn commands_reach_the_far_service_past_a_banner_and_local_keys_stay_here() {
    let far = with_salaam_installed();
    let near = logging_in_to(&far).with_env("ANTHROPIC_API_KEY", "local");
    let status = ["service", "status", "--host", "far"];
    assert_eq!(near.error(&status)["code"], "service_not_running");

    let output = near.run(&["--host", "far", "run", "--cwd", "~/project", "hello"]);
    assert_eq!(output.stdout, "Offline reply: hello\n", "{output:#?}");
    assert_eq!(far.json(&["session", "list"])[0]["cwd"], json!(far.project()));
    assert_eq!(near.json(&status)["pid"], far.json(&["service", "status"])["pid"]);

    assert_eq!(near.json(&["service", "stop", "--host", "far"])["stopped"], true);
    assert_eq!(far.error(&["service", "status"])["code"], "service_not_running");
}

#[test]
fn a_state_folder_with_shell_characters_arrives_as_typed() {
    let far = with_salaam_installed();
    let near = logging_in_to(&far);
    let state = far.path().join("it's $HOME; here");
    let state = state.to_str().unwrap();
    let session = near.session(&["--host", "far", "--state", state]);

    let listed = far.json(&["session", "list", "--state", state]);
    far.json(&["service", "stop", "--state", state]);
    assert_eq!(listed[0]["id"], session);
}

#[test]
fn a_missing_binary_an_unreachable_host_and_a_bad_name_are_explained() {
    let list = ["session", "list", "--host", "far"];
    let missing = with_ssh("exit 127").error(&list);
    assert_eq!(missing["message"], "Salaam is not installed on far");

    let unreachable = with_ssh("echo 'Connection refused' >&2; exit 255");
    assert!(text(&unreachable.error(&list)["message"]).ends_with("Connection refused"));
    let option = unreachable.error(&["session", "list", "--host=-v"]);
    assert_eq!(option["code"], "invalid_input");
}

#[test]
fn the_screen_mentions_far_files_sends_near_images_and_outlasts_its_link() {
    let (far, mock) = (with_salaam_installed(), Mock::start([]));
    let near = logging_in_to(&far);
    far.write("far-notes.txt", "kept over there");
    let flags = [mock.flags(), ["--host", "far", "--cwd", "~/project"].map(String::from).into()].concat();
    let mut terminal = near.terminal(&flags.iter().map(String::as_str).collect::<Vec<_>>(), 100, 24);
    terminal.wait_for("mock");
    terminal.paste(near.write("a.png", picture::png(3, 2)).to_str().unwrap());
    terminal.send("@far-n\t");
    terminal.wait_for("@far-notes.txt");
    terminal.send("\r");
    terminal.wait_for("Mock reply");
    let request = &mock.requests()[0];
    assert!(request.text().contains("kept over there"));
    assert_eq!(picture::sizes(request), [(3, 2)]);

    near.executable("../bin/ssh", "#!/bin/sh\nexit 255\n");
    far.kill_service();
    terminal.wait_for("Reconnecting");
    terminal.send(screen::ctrl('c'));
    terminal.wait_exit();
    assert!(terminal.is_restored());
}

#[test]
fn control_from_another_machine_leaves_the_session_its_own_environment() {
    let mut far = with_salaam_installed();
    far.json(&["service", "start"]);
    far.set_env("FOO", "the session's");
    let session = far.session(&["--access", "full"]);

    let line = format!("[tool] shell {}\n", json!({"command": "echo \"<$FOO>\""}));
    let attach = ["--host", "far", "attach", &session, "--plain"];
    let output = logging_in_to(&far).run_with_input(&attach, line);
    assert!(output.stdout.contains("<the session's>"), "{output:#?}");
}

#[test]
fn a_far_salaam_of_another_protocol_is_named_as_the_one_to_upgrade() {
    let relaying = json!({"method": "stdio.relaying", "params": {"Ok": "/"}});
    let welcome = json!({"id": 0, "result": {"version": "0.0.1", "protocol": 0, "pid": 1}});
    let near = with_ssh(&format!("echo '{relaying}'; read hello; echo '{welcome}'"));
    let error = near.error(&["session", "list", "--host", "far"]);
    assert_eq!(error["code"], "version_mismatch");
    assert!(text(&error["message"]).starts_with("Salaam on far (0.0.1) is older"));
}
