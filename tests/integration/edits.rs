//! `edit` and `write` change what they show, and nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

fn session(access: &str) -> (Home, String) {
    let home = Home::new();
    let session = home.session(&["--access", access]);
    (home, session)
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}

#[track_caller]
fn refusal(output: &Value) -> &str {
    assert_eq!(output["is_error"], true, "{output}");
    text(&output["text"])
}

#[test]
fn an_edit_keeps_the_mark_the_line_endings_and_the_missing_newline() {
    let (home, session) = session("auto");
    home.write("a.txt", "\u{feff}one\r\ntwo\r\nthree");
    let output = home.tool(&session, "edit", edit("a.txt", "one\ntwo", "1\n1.5\ntwo"));
    assert_eq!(home.read("a.txt"), "\u{feff}1\r\n1.5\r\ntwo\r\nthree");
    assert_eq!(output["summary"], "+2 −1");
    assert!(text(&output["diff"]).contains("+1.5"), "{output}");
    assert_eq!(home.json(&["operations", "list"])[0]["state"], "succeeded");
}

#[test]
fn links_and_modes_survive_an_edit() {
    let (home, session) = session("auto");
    let script = home.write("bin/run.sh", "echo a\n");
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    symlink("bin/run.sh", home.project().join("link")).unwrap();
    home.tool(&session, "edit", edit("link", "a", "b"));
    assert!(home.project().join("link").is_symlink());
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o755);

    fs::hard_link(&script, home.project().join("twin")).unwrap();
    home.tool(&session, "edit", edit("twin", "b", "b c"));
    assert_eq!(home.read("bin/run.sh"), "echo b c\n");
    assert_eq!(fs::read_dir(home.project().join("bin")).unwrap().count(), 1);
}

#[test]
fn access_is_judged_on_the_real_target() {
    let (home, session) = session("auto");
    symlink(home.path().join("outside.txt"), home.project().join("link")).unwrap();
    for (path, concern) in [("link", "outside"), (".env", "secret"), (".git/hooks/pre-commit", "runs_later")] {
        home.start_tool(&session, "write", json!({"path": path, "content": "x"}));
        let approval = home.approval(&session);
        assert_eq!(approval["action"]["concern"], concern);
        home.decide(&approval, "deny");
        refusal(&home.tool_result(&session));
        assert!(!home.project().join(path).exists());
    }
}

#[test]
fn a_failed_search_does_not_quote_a_secret_unasked() {
    let (home, session) = session("auto");
    home.write(".env", "KEY = hunter2\n");
    home.start_tool(&session, "edit", edit(".env", "KEY=", "K="));
    home.decide(&home.approval(&session), "deny");
    assert!(!refusal(&home.tool_result(&session)).contains("hunter2"));
}

#[test]
fn a_failed_search_says_how_to_recover() {
    let (home, session) = session("auto");
    home.write("a.go", "func f() {\n\tif x {\n\t\treturn\n\t}\n\treturn\n}\n");
    let spaces = home.tool(&session, "edit", edit("a.go", "    if x {\n        return", "y"));
    assert!(refusal(&spaces).contains("line 2:\n\tif x {\n\t\treturn\n"), "{spaces}");
    assert!(refusal(&home.tool(&session, "edit", edit("a.go", "return", "y"))).contains("lines 3, 5"));
    assert!(refusal(&home.tool(&session, "edit", edit("b.go", "x", "y"))).contains("use write"));
    assert!(refusal(&home.tool(&session, "edit", edit(".", "x", "y"))).contains("not a regular file"));
    assert!(refusal(&home.tool(&session, "edit", json!({"path": "a.go"}))).contains("old_string"));

    home.tool(
        &session,
        "edit",
        json!({"path": "a.go", "old_string": "return", "new_string": "y", "replace_all": true}),
    );
    assert_eq!(home.read("a.go").matches('y').count(), 2);
}

#[test]
fn write_replaces_only_what_the_model_has_read() {
    let (home, session) = session("auto");
    let write = |path: &str, content: &str| home.tool(&session, "write", json!({"path": path, "content": content}));
    home.write("notes.txt", "mine\r\n");
    assert!(refusal(&write("notes.txt", "x\n")).contains("have not read"));
    home.tool(&session, "read", json!({"path": "notes.txt"}));
    home.write("notes.txt", "mine, and more\r\n");
    assert!(refusal(&write("notes.txt", "x\n")).contains("changed since"));
    home.tool(&session, "read", json!({"path": "notes.txt"}));
    write("notes.txt", "x\ny\n");
    assert_eq!(home.read("notes.txt"), "x\r\ny\r\n");

    write("new/deep/a.txt", "first");
    write("new/deep/a.txt", "second");
    assert_eq!(home.read("new/deep/a.txt"), "second");
}

#[test]
fn an_edit_is_stale_after_a_change_but_not_after_a_touch() {
    let (home, session) = session("ask");
    home.write("a.txt", "one\n");
    home.start_tool(&session, "edit", edit("a.txt", "one", "two"));
    let approval = home.approval(&session);
    home.write("a.txt", "one\n");
    home.decide(&approval, "approve");
    assert_eq!(home.tool_result(&session)["is_error"], false);

    home.start_tool(&session, "edit", edit("a.txt", "two", "three"));
    let approval = home.approval(&session);
    home.write("a.txt", "two\nmine\n");
    home.decide(&approval, "approve");
    assert!(refusal(&home.tool_result(&session)).contains("stale"));
    assert_eq!(home.read("a.txt"), "two\nmine\n");
}

#[test]
fn a_folder_swapped_for_a_link_after_review_is_not_followed() {
    let (home, session) = session("ask");
    home.start_tool(&session, "write", json!({"path": "sub/a.txt", "content": "x"}));
    let approval = home.approval(&session);
    symlink(home.path(), home.project().join("sub")).unwrap();
    home.decide(&approval, "approve");
    assert!(refusal(&home.tool_result(&session)).contains("stale"));
    assert!(!home.path().join("a.txt").exists());
}

#[test]
fn a_read_only_session_names_the_key_that_allows_edits() {
    let (home, session) = session("read");
    let output = home.tool(&session, "write", json!({"path": "a.txt", "content": "x"}));
    assert!(refusal(&output).contains("Shift+Tab"));
    assert!(!home.project().join("a.txt").exists());
}

#[test]
fn bytes_that_are_not_utf8_are_kept_or_the_change_is_refused() {
    let (home, session) = session("auto");
    let latin = home.write("a.txt", b"caf\xe9 = 1\n");
    home.tool(&session, "read", json!({"path": "a.txt"}));
    let rewritten = json!({"path": "a.txt", "content": "caf\u{fffd} = 2\n"});
    assert!(refusal(&home.tool(&session, "write", rewritten)).contains("not UTF-8"));
    assert!(refusal(&home.tool(&session, "edit", edit("a.txt", "\u{fffd} = 1", "x"))).contains("not UTF-8"));
    home.tool(&session, "edit", edit("a.txt", "= 1", "= 2"));
    assert_eq!(fs::read(latin).unwrap(), b"caf\xe9 = 2\n");

    home.write("b.txt", b"\xff\xfea\0b\0");
    assert!(refusal(&home.tool(&session, "edit", edit("b.txt", "a", "xy"))).contains("UTF-16"));
}

#[test]
fn write_spares_an_unread_file_that_git_ignores() {
    let (home, session) = session("auto");
    home.git(&["init"]);
    home.write(".gitignore", "local.toml\n");
    home.write("local.toml", "mine");
    let output = home.tool(&session, "write", json!({"path": "local.toml", "content": "x"}));
    assert!(refusal(&output).contains("have not read"));
    assert_eq!(home.read("local.toml"), "mine");
}

#[test]
fn a_failed_search_does_not_quote_a_denied_file() {
    let home = Home::new();
    home.write("private/a.txt", "password = hunter2\n");
    home.json(&["rules", "deny", "--read", "private"]);
    let edit = json!({"path": "private/a.txt", "old_string": "password=", "new_string": "x"});
    let output = home.tool(&home.session(&["--access", "auto"]), "edit", edit);
    assert_has(text(&output["text"]), "a rule against this");
}

#[test]
fn write_does_not_replace_a_file_of_which_only_the_first_page_was_read() {
    let home = Home::new();
    home.write("long.txt", "line\n".repeat(2500));
    let session = home.session(&["--access", "auto"]);
    let write = || home.tool(&session, "write", json!({"path": "long.txt", "content": "short\n"}));
    home.tool(&session, "read", json!({"path": "long.txt"}));
    assert_has(text(&write()["text"]), "to its end");
    home.tool(&session, "read", json!({"path": "long.txt", "offset": 2001}));
    write();
    assert_eq!(home.read("long.txt"), "short\n");
}
