//! The changes pane, on a terminal.

use super::{repository, shell};
use crate::approvals::dialog::{APPROVALS, attach, write};
use crate::support::*;

const CHANGES: &str = "\x07";
const DOWN: &str = "\x1b[B";

#[test]
fn the_pane_follows_a_running_command_and_shows_either_layout() {
    let home = Home::new();
    home.write("a.txt", "old words\n");
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "echo earlier > b.txt");
    let command = "until [ -e ../go ]; do sleep 0.02; done; echo new words > a.txt; sleep 600";
    home.start_tool(&session, "shell", json!({"command": command}));
    let mut terminal = attach(&home, &session, 100);
    terminal.send(CHANGES);
    terminal.wait_for("+ earlier");
    terminal.send("\t");
    terminal.wait_for("This turn has no changes");
    home.write("../go", "");
    let beside = |screen: &str| screen.lines().any(|row| row.contains("- old words") && row.contains("+ new words"));
    let screen = terminal.wait_for("+ new words");
    assert!(!beside(&screen) && !screen.contains("b.txt"), "{screen}");
    terminal.send("s");
    terminal.wait_screen("two sides", beside);
    terminal.send("[");
    terminal.wait_for("+ earlier");
}

#[test]
fn the_pane_reverts_undoes_opens_the_editor_and_commits() {
    let mut home = repository();
    let editor = home.executable("../nano", "#!/bin/sh\necho \"edited at $1\" >> \"$2\"\n");
    home.set_env("EDITOR", editor);
    let session = home.session(&["--access", "full", "--name", "Add two"]);
    shell(&home, &session, "echo two >> a.txt; echo junk > b.txt");
    shell(&home, &session, "echo more > c.txt");
    let mut terminal = attach(&home, &session, 80);
    terminal.send(CHANGES);
    terminal.wait_for("3 files");
    terminal.send("u");
    terminal.wait_for("delete   c.txt");
    terminal.send("y");
    terminal.wait_for("2 files");
    terminal.send(format!("{DOWN}r"));
    terminal.wait_for("delete   b.txt");
    terminal.send("y");
    terminal.wait_for("+ two");
    assert_eq!(home.git(&["status", "--porcelain"]), " M a.txt\n");

    terminal.send("e");
    terminal.wait_for("+ edited at +2");
    terminal.send("c");
    terminal.wait_for("Commit message");
    terminal.send("\r");
    terminal.wait_for("Committed 1 file to main");
    assert_eq!(home.git(&["log", "-1", "--format=%s"]), "Add two\n");
}

#[test]
fn an_undo_is_refused_if_the_files_changed_after_it_was_shown() {
    let home = Home::new();
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "echo a > a.txt; echo b > b.txt");
    let mut terminal = attach(&home, &session, 80);
    terminal.send(CHANGES);
    terminal.wait_for("2 files");
    terminal.send("u");
    terminal.wait_for("delete   a.txt");
    home.write("a.txt", "mine\n");
    terminal.send("y");
    terminal.wait_for("nothing was undone");
    assert_eq!(home.read("a.txt") + &home.read("b.txt"), "mine\nb\n");
}

#[test]
fn the_pane_brings_a_worktrees_work_back() {
    let home = repository();
    let session = home.session(&["--access", "full", "--worktree"]);
    shell(&home, &session, "echo two > a.txt");
    let mut terminal = attach(&home, &session, 80);
    terminal.send(CHANGES);
    terminal.wait_for("m merge");
    terminal.send("m");
    terminal.wait_for("Bring the work back");
    terminal.send("\r");
    terminal.wait_for("Merged 1 file to main");
    assert_eq!(home.read("a.txt"), "two\n");
}

#[test]
fn rewinding_offers_the_files_and_puts_the_instruction_in_the_draft() {
    let home = Home::new();
    let session = home.session(&["--access", "full", "--name", "log"]);
    shell(&home, &session, "echo one > log");
    shell(&home, &session, "echo two > log");
    let mut terminal = attach(&home, &session, 100);
    terminal.enter("/rewind");
    terminal.wait_for("turn 2");
    terminal.send("\r");
    terminal.wait_for("revert   log");
    terminal.send("y");
    terminal.wait_screen("the fork and its draft", |screen| {
        screen.contains("Forked from") && screen.matches("[tool]").count() == 2
    });
    assert_eq!(home.read("log"), "one\n");
    assert_eq!(items(&home.inspect("log (fork)")["attempts"]).len(), 1);
}

#[test]
fn both_panes_survive_any_size() {
    let home = Home::new();
    let session = home.session(&["--access", "auto"]);
    home.tool(&session, "write", write("深い/フォルダ/名前.txt", "長い行\tと\u{1b}[2J\n"));
    home.start_tool(&session, "write", write(".env", "KEY=1\n"));
    home.approval(&session);
    let mut terminal = attach(&home, &session, 80);
    for (key, shown) in [(APPROVALS, "+ KEY=1"), (CHANGES, "+ 長い行")] {
        terminal.send(key);
        terminal.wait_for(shown);
        for (columns, rows) in [(2, 2), (5, 4), (12, 6), (31, 9), (200, 3), (110, 5), (80, 30)] {
            let drawn = terminal.raw().len();
            terminal.resize(columns, rows);
            wait_until("a frame", || terminal.raw().len() > drawn);
        }
        terminal.wait_for(shown);
        terminal.send(key);
        terminal.wait_gone("Esc close");
    }
}

#[test]
fn switching_lists_without_end_does_not_clog_the_connection() {
    let home = Home::new();
    let session = home.session(&["--access", "full"]);
    shell(&home, &session, "echo a > a.txt");
    shell(&home, &session, "echo b > b.txt");
    let mut terminal = attach(&home, &session, 80);
    terminal.send(CHANGES);
    for shown in ["2 files", "1 file "].into_iter().cycle().take(140) {
        terminal.wait_for(shown);
        terminal.send("\t");
    }
    terminal.wait_for("2 files");
}
