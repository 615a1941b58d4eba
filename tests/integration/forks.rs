//! A fork has the history and none of the authority. A worktree keeps work apart until it is brought back.

use std::path::PathBuf;

use crate::changes::{listed, repository, shell};
use crate::support::*;

fn instructions(session: &Value) -> Vec<&str> {
    items(&session["attempts"]).iter().map(|attempt| text(&attempt["text"])).collect()
}

#[test]
fn a_fork_has_the_history_but_not_the_approvals_or_the_queue() {
    let home = Home::new();
    let session = home.session(&["--name", "plan"]);
    home.turn(&session, "first");
    home.submit(&session, "[review] alpha");
    home.approval(&session);
    home.submit(&session, "queued");
    let fork = home.json(&["session", "fork", "plan"]);
    assert_eq!((text(&fork["name"]), text(&fork["state"])), ("plan (fork)", "ready"));
    assert_eq!(instructions(&fork), ["first"]);
    assert_eq!(fork["attempts"][0]["reply"], "Offline reply: first");
    assert_eq!(home.json(&["approvals", "list", "--session", text(&fork["id"])]), json!([]));
    assert_eq!(home.turn(text(&fork["id"]), "next")["state"], "completed");
    assert_eq!(home.inspect(&session)["state"], "waiting");
}

#[test]
fn rewinding_forks_before_an_instruction_and_restores_the_files() {
    let home = Home::new();
    let session = home.session(&["--access", "full"]);
    for word in ["one", "two", "three"] {
        shell(&home, &session, &format!("echo {word} >> log"));
    }
    let original = home.inspect(&session);
    let second = text(&original["attempts"][1]["id"]);
    listed(&home, "undo", &session, &["--since", second]);
    let fork = home.json(&["session", "fork", &session, "--before", second]);
    assert_eq!(instructions(&fork), instructions(&original)[..1]);
    assert_eq!(home.read("log"), "one\n");
    assert_eq!(listed(&home, "undo", text(&fork["id"]), &[]), ["added log +1 -0"]);
}

#[test]
fn a_fork_keeps_denials_and_forgets_allowances() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    home.json(&["rules", "deny", "--edit", "vendor", "--session", &session]);
    home.json(&["rules", "allow", "--edit", ".", "--session", &session]);
    let fork = home.json(&["session", "fork", &session]);
    let fork = text(&fork["id"]);
    let refused = home.tool(fork, "write", json!({"path": "vendor/a", "content": ""}));
    assert!(text(&refused["text"]).contains("rule against"), "{refused}");
    home.start_tool(fork, "write", json!({"path": "a", "content": "x"}));
    home.approval(fork);
}

fn in_worktree(home: &Home, access: &str) -> (String, PathBuf) {
    let session = home.session(&["--worktree", "--access", access, "--name", "Fix it"]);
    assert_eq!(home.inspect(&session)["checkout"], json!(home.project()));
    let folder = text(&home.inspect(&session)["cwd"]).into();
    (session, folder)
}

#[test]
fn work_in_a_worktree_stays_there_until_it_is_merged() {
    let home = repository();
    let (session, folder) = in_worktree(&home, "auto");
    home.tool(&session, "edit", json!({"path": "a.txt", "old_string": "one", "new_string": "two"}));
    assert_eq!(home.read("a.txt") + &home.read(folder.join("a.txt")), "one\ntwo\n");
    assert_eq!(listed(&home, "changes", &session, &[]), ["modified a.txt +1 -1"]);
    assert!(home.git(&["branch"]).contains("salaam/fix-it-"));

    assert_eq!(home.json(&["session", "merge", &session])["branch"], "main");
    assert_eq!(home.read("a.txt"), "two\n");
    home.json(&["session", "delete", &session]);
    assert!(!folder.exists());
    assert_eq!(home.git(&["branch"]), "* main\n");
}

#[test]
fn a_conflict_leaves_the_checkout_alone_and_a_worktree_with_work_is_kept() {
    let home = repository();
    let (session, folder) = in_worktree(&home, "full");
    shell(&home, &session, "echo theirs > a.txt");
    home.write("a.txt", "mine\n");
    let merge = ["session", "merge", &session];
    assert_eq!(home.error(&merge)["code"], "invalid_state");
    home.git(&["commit", "-qam", "Mine"]);
    assert!(text(&home.error(&merge)["message"]).contains("both sides changed a.txt"));
    assert_eq!(home.read("a.txt") + &home.git(&["status", "--porcelain"]), "mine\n");
    home.json(&["session", "delete", &session]);
    assert_eq!(home.read(folder.join("a.txt")), "theirs\n");
}

#[test]
fn a_worktree_obeys_the_rules_of_its_checkout() {
    let home = repository();
    home.json(&["rules", "deny", "--edit", "vendor"]);
    let (session, _) = in_worktree(&home, "full");
    for path in ["vendor/a".into(), home.project().join("vendor/a")] {
        let refused = home.tool(&session, "write", json!({"path": path, "content": "x"}));
        assert!(text(&refused["text"]).contains("rule against"), "{refused}");
    }
}

#[test]
fn a_worktree_needs_a_repository_with_a_commit() {
    let home = Home::new();
    let create = ["session", "create", "--worktree"];
    assert!(text(&home.error(&create)["hint"]).contains("git init"));
    home.git(&["init", "-q"]);
    assert!(text(&home.error(&create)["hint"]).contains("first commit"));
    assert_eq!(home.json(&["session", "list"]), json!([]));
}

#[test]
fn a_kept_worktree_is_cleared_away_once_it_holds_nothing() {
    let home = repository();
    let (session, folder) = in_worktree(&home, "read");
    let note = home.write(folder.join("note"), "mine\n");
    home.json(&["session", "delete", &session]);
    std::fs::remove_file(note).unwrap();
    let (_, in_use) = in_worktree(&home, "read");
    home.json(&["service", "stop"]);
    home.json(&["service", "start"]);
    wait_until("the worktree to go", || !folder.exists());
    assert!(in_use.exists());
}
