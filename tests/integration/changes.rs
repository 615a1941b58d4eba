//! What a session changed is known, with or without Git, and undoing it loses nobody else's work.

mod pane;
mod repositories;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::support::*;

fn working() -> (Home, String) {
    let home = Home::new();
    let session = home.session(&["--access", "full"]);
    (home, session)
}

#[track_caller]
pub fn shell(home: &Home, session: &str, command: &str) {
    let output = home.tool(session, "shell", json!({"command": command}));
    assert_eq!(output["is_error"], false, "{output}");
}

/// One line a file: its status, path and counts.
#[track_caller]
pub fn listed(home: &Home, verb: &str, session: &str, flags: &[&str]) -> Vec<String> {
    let line = |file: &Value| {
        format!("{} {} +{} -{}", text(&file["status"]), text(&file["path"]), file["added"], file["removed"])
    };
    items(&home.json(&[&["session", verb, session], flags].concat())).iter().map(line).collect()
}

/// A repository with one commit, and a user who can make more.
pub fn repository() -> Home {
    let home = Home::new();
    home.write(home.path().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    home.write("a.txt", "one\n");
    home.git(&["init", "-q", "-b", "main"]);
    home.git(&["add", "."]);
    home.git(&["commit", "-qm", "Start"]);
    home
}

#[test]
fn edits_and_commands_are_listed_without_git_and_the_users_own_changes_are_not() {
    let (home, session) = working();
    home.write("a.txt", "one\n");
    home.write("old.txt", "gone\nsoon\n");
    home.tool(&session, "edit", json!({"path": "a.txt", "old_string": "one", "new_string": "1\n2"}));
    home.write("mine.txt", "by hand\n");
    shell(&home, &session, "rm old.txt; mkdir sub; echo new > 'sub/b c.txt'");
    let by_command = ["deleted old.txt +0 -2", "added sub/b c.txt +1 -0"];
    assert_eq!(listed(&home, "changes", &session, &["--attempt"]), by_command);
    assert_eq!(listed(&home, "changes", &session, &[]), [&["modified a.txt +2 -1"][..], &by_command].concat());
    assert!(!home.project().join(".git").exists());
}

#[test]
fn the_diff_is_one_that_git_applies() {
    let home = repository();
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "printf 'two' > a.txt; echo new > 'b c'; chmod +x 'b c'; echo odd > '\"\t\n'");
    let patch = home.write("../patch", home.run(&["session", "changes", &session, "--diff"]).stdout);
    home.git(&["apply", "--reverse", patch.to_str().unwrap()]);
    assert_eq!(home.git(&["status", "--porcelain"]), "");
}

#[test]
fn undo_reverses_only_the_last_attempt_and_can_itself_be_undone() {
    let (home, session) = working();
    let script = home.write("run.sh", "echo a\n");
    fs::set_permissions(&script, Permissions::from_mode(0o700)).unwrap();
    shell(&home, &session, "echo first > a.txt");
    shell(&home, &session, "echo second > a.txt; rm run.sh; mkdir d; echo x > d/x");
    let preview = listed(&home, "undo", &session, &["--dry-run"]);
    assert_eq!(home.read("a.txt"), "second\n");

    assert_eq!(listed(&home, "undo", &session, &[]), preview);
    assert_eq!(home.read("a.txt") + &home.read("run.sh"), "first\necho a\n");
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!home.project().join("d").exists());
    assert_eq!(listed(&home, "changes", &session, &[]), ["added a.txt +1 -0"]);
    assert!(listed(&home, "undo", &session, &[]).is_empty());

    listed(&home, "undo", &session, &["--redo"]);
    assert_eq!(home.read("a.txt") + &home.read("d/x"), "second\nx\n");
    assert!(!script.exists());
}

#[test]
fn undo_skips_and_names_a_file_that_changed_since() {
    let (home, session) = working();
    home.write("a.txt", "one\n");
    shell(&home, &session, "echo two > a.txt; echo b > b.txt");
    home.write("a.txt", "two\nmine\n");
    let undone = home.json(&["session", "undo", &session]);
    assert_eq!((&undone[0]["status"], &undone[0]["reason"]), (&json!("skipped"), &json!("changed since")));
    assert_eq!(home.read("a.txt"), "two\nmine\n");
    assert!(!home.project().join("b.txt").exists());

    listed(&home, "undo", &session, &["--file", "a.txt"]);
    assert_eq!(home.read("a.txt"), "one\n");
    listed(&home, "undo", &session, &["--redo"]);
    assert_eq!(home.read("a.txt"), "two\nmine\n");
}

#[test]
fn an_ignored_file_that_a_tool_wrote_is_tracked_across_a_restart() {
    let (home, session) = working();
    home.write(".gitignore", "out/\n");
    home.tool(&session, "write", json!({"path": "out/notes", "content": "kept\n"}));
    home.json(&["service", "stop"]);
    shell(&home, &session, "echo lost > out/notes; echo junk > out/junk");
    assert_eq!(listed(&home, "undo", &session, &[]), ["modified out/notes +1 -1"]);
    assert_eq!(home.read("out/notes"), "kept\n");
}

#[test]
fn what_the_user_changes_while_an_approval_waits_is_not_the_sessions() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    home.start_tool(&session, "shell", json!({"command": "echo x > made", "unsandboxed": true}));
    let approval = home.approval(&session);
    home.write("mine", "y\n");
    assert_eq!(home.error(&["session", "undo", &session])["code"], "invalid_state");
    home.decide(&approval, "approve");
    home.wait_turn(&session);
    assert_eq!(listed(&home, "changes", &session, &[]), ["added made +1 -0"]);
}

#[test]
fn a_crash_during_a_command_keeps_its_changes_undoable() {
    let (home, session) = working();
    home.write("a.txt", "one\n");
    home.start_tool(&session, "shell", json!({"command": "echo half > a.txt; sleep 600"}));
    wait_until("the running command's change", || listed(&home, "changes", &session, &[]) == ["modified a.txt +1 -1"]);
    home.kill_service();
    assert_eq!(home.inspect(&session)["state"], "blocked");
    listed(&home, "undo", &session, &[]);
    assert_eq!(home.read("a.txt"), "one\n");
}

#[test]
fn what_the_user_writes_after_a_crash_is_not_undone_with_the_command() {
    let (home, session) = working();
    home.write("mine.txt", "old\n");
    home.start_tool(&session, "shell", json!({"command": "echo half > a.txt; sleep 600"}));
    wait_until("the command's file", || home.project().join("a.txt").exists());
    home.kill_service();
    let mine = fs::File::open(home.write("mine.txt", "an hour's work\n")).unwrap();
    mine.set_modified(SystemTime::now() + Duration::from_hours(1)).unwrap();
    assert_eq!(home.inspect(&session)["state"], "blocked");
    wait_until("the recording to be closed", || {
        listed(&home, "undo", &session, &["--dry-run"]) == ["added a.txt +1 -0", "skipped mine.txt +1 -1"]
    });
    listed(&home, "undo", &session, &[]);
    assert_eq!(home.read("mine.txt"), "an hour's work\n");
}

#[test]
fn two_sessions_in_one_folder_keep_their_changes_apart() {
    let (home, first) = working();
    let second = home.session(&["--access", "full"]);
    home.start_tool(&first, "shell", json!({"command": "touch began; until [ -e b ]; do sleep 0.02; done"}));
    wait_until("the command to begin", || home.project().join("began").exists());
    home.tool(&second, "write", json!({"path": "b", "content": "b\n"}));
    home.wait_turn(&first);
    assert_eq!(listed(&home, "changes", &first, &[]), ["added began +0 -0"]);
    assert_eq!(listed(&home, "changes", &second, &[]), ["added b +1 -0"]);
}

#[test]
fn a_commit_takes_the_sessions_files_alone_and_runs_no_hook() {
    let home = repository();
    let hook = home.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n");
    fs::set_permissions(hook, Permissions::from_mode(0o755)).unwrap();
    home.write("staged.txt", "mine\n");
    home.git(&["add", "staged.txt"]);
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "rm a.txt; echo x > '*'");
    let commit = ["session", "commit", &session, "-m", "Replace a"];
    assert_eq!(home.json(&commit)["files"], 2);
    assert_eq!(home.git(&["show", "--name-status", "--no-renames", "--format=%s"]), "Replace a\n\nA\t*\nD\ta.txt\n");
    assert_eq!(home.git(&["status", "--porcelain"]), "A  staged.txt\n");
    assert!(text(&home.error(&commit)["message"]).contains("nothing to commit"));
}

#[test]
fn a_home_folder_is_never_copied_and_the_list_says_what_it_lacks() {
    let home = Home::new();
    let session = home.session(&["--access", "full", "--cwd", home.path().to_str().unwrap()]);
    shell(&home, &session, "echo x > made");
    let output = home.run(&["session", "changes", &session]);
    assert!(output.stderr.contains("home folder"), "{output:?}");
    assert!(!home.state().join("snapshots").exists());
}

#[test]
fn old_copies_are_freed_except_those_that_an_undo_needs() {
    let (home, session) = working();
    home.write("a.txt", "needed\n");
    home.write("b.txt", "only ever looked at\n");
    shell(&home, &session, "echo changed > a.txt");
    home.json(&["service", "stop"]);
    let store = home.state().join("snapshots");
    let has = |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"only ever looked at").is_some();
    let is_stored = || files_under(&store).iter().flat_map(fs::read).any(has);
    assert!(is_stored());
    let mark = fs::File::open(store.join("swept")).unwrap();
    mark.set_modified(UNIX_EPOCH).unwrap();

    home.json(&["service", "start"]);
    wait_until("the sweep to end", || mark.metadata().unwrap().modified().unwrap() > UNIX_EPOCH);
    assert!(!is_stored());
    listed(&home, "undo", &session, &[]);
    assert_eq!(home.read("a.txt"), "needed\n");
}

#[test]
fn what_the_user_saved_during_a_command_is_shown_by_undo_and_comes_back_after_several_undos() {
    let (home, session) = working();
    home.write("mine.txt", "draft\n");
    shell(&home, &session, "echo a > a.txt");
    home.start_tool(&session, "shell", json!({"command": "touch began; until [ -e go ]; do sleep 0.02; done"}));
    wait_until("the command to begin", || home.project().join("began").exists());
    home.write("mine.txt", "an hour's work\n");
    home.write("go", "");
    home.wait_turn(&session);
    assert!(listed(&home, "undo", &session, &["--dry-run"]).contains(&"modified mine.txt +1 -1".into()));

    listed(&home, "undo", &session, &[]);
    assert_eq!(listed(&home, "undo", &session, &["--all"]), ["added a.txt +1 -0"]);
    listed(&home, "undo", &session, &["--redo"]);
    assert_eq!(home.read("a.txt") + &home.read("mine.txt"), "a\ndraft\n");
    listed(&home, "undo", &session, &["--redo"]);
    assert_eq!(home.read("a.txt") + &home.read("mine.txt"), "a\nan hour's work\n");
    assert!(listed(&home, "undo", &session, &["--redo"]).is_empty());
}

#[test]
fn the_model_is_told_of_an_undo_in_a_fork_to_another_route_too() {
    let home = Home::new();
    let mock = Mock::start([Reply::text("Noted.")]);
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "echo x > a.txt");
    listed(&home, "undo", &session, &[]);
    let flags = mock.flags();
    let route: Vec<_> = flags.iter().map(String::as_str).collect();
    let fork = home.json(&[&["session", "fork", &session][..], &route].concat());
    home.turn(text(&fork["id"]), "and now?");
    assert!(mock.requests()[0].text().contains("Undid the changes to a.txt"));
}

#[test]
fn the_kept_turn_still_says_that_its_edit_was_undone() {
    let mock = Mock::start([Reply::tool("write", json!({"path": "a.txt", "content": "x"}))]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic", "--access", "auto"]);
    home.turn(&session, "Write it");
    home.json(&["session", "undo", &session]);
    for _ in 0..2 {
        home.json(&["session", "compact", &session, "--wait"]);
    }
    home.turn(&session, "Next");
    assert_has(&mock.requests()[2].text(), "the changes to a.txt");
}
