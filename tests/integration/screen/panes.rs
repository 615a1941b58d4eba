//! Splits, tabs and the sidebar, by key and by mouse, and getting them back.

use super::*;

/// `one` on the left and `two`, which has the focus, on the right.
fn side_by_side(home: &Home) -> Terminal {
    let mut terminal = offline(home, 100, 30);
    turn(&mut terminal, "one");
    leader(&mut terminal, "v");
    turn(&mut terminal, "two");
    terminal
}

#[test]
fn keys_split_focus_resize_and_zoom() {
    let home = Home::new();
    let mut terminal = side_by_side(&home);
    leader(&mut terminal, "s");
    turn(&mut terminal, "three");
    let [one, two, three] = ["reply: one", "reply: two", "reply: three"].map(|text| terminal.find(text));
    assert!(one.0 < two.0 && two.0 == three.0 && two.1 < three.1);

    leader(&mut terminal, "h");
    turn(&mut terminal, "left again");
    assert_eq!(home.attempts("one", "text"), ["one", "left again"]);
    leader(&mut terminal, "H");
    wait_until("the divider to move", || terminal.find("reply: two").0 < two.0);
    leader(&mut terminal, "z");
    assert!(terminal.wait_gone("reply: two").contains("zoomed"));
    leader(&mut terminal, "z");
    terminal.wait_for("reply: three");
}

#[test]
fn the_mouse_focuses_resizes_splits_closes_and_changes_tab() {
    let home = Home::new();
    let mut terminal = side_by_side(&home);
    click(&mut terminal, "reply: one");
    turn(&mut terminal, "clicked");
    assert_eq!(home.attempts("one", "text"), ["one", "clicked"]);

    let (divider, before) = (terminal.find("┬").0, terminal.find("reply: two").0);
    terminal.select((divider, 10), (divider + 15, 10));
    wait_until("the divider to move", || terminal.find("reply: two").0 == before + 15);

    click(&mut terminal, "×");
    terminal.wait_gone("reply: one");
    leader(&mut terminal, "c");
    terminal.wait_gone("reply: two");
    click(&mut terminal, "1 two");
    terminal.wait_for("reply: two");
    click(&mut terminal, "◫");
    terminal.wait_for("┬");
    click(&mut terminal, " + ");
    terminal.wait_for("3 new session");
}

#[test]
fn closing_a_pane_only_detaches() {
    let home = Home::new();
    let mut terminal = side_by_side(&home);
    say(&mut terminal, "[slow] 600");
    home.wait_state("two", "running");
    leader(&mut terminal, "x");
    terminal.wait_gone("┬");
    wait_until("the lease to be free", || home.inspect("two")["controller"].is_null());
    assert_eq!(home.inspect("two")["state"], "running");
    terminal.wait_for("1 working");
}

#[test]
fn the_layout_comes_back_after_a_kill_with_its_tabs_and_roles() {
    let home = Home::new();
    let mut terminal = side_by_side(&home);
    leader(&mut terminal, "L");
    say(&mut terminal, "/observe");
    terminal.wait_for("Observing");
    let places = |terminal: &Terminal| ["reply: one", "reply: two", "Observing"].map(|text| terminal.find(text).0);
    let before = places(&terminal);
    leader(&mut terminal, "c");
    turn(&mut terminal, "three");
    drop(terminal);

    let mut terminal = home.terminal(&["--continue"], 100, 30);
    terminal.wait_for("reply: three");
    leader(&mut terminal, "1");
    assert_eq!(places(&terminal), before);
    assert!(home.inspect("two")["controller"].is_null());
}

#[test]
fn a_layout_does_without_a_deleted_session_and_a_torn_file_is_no_layout() {
    let home = Home::new();
    detach(side_by_side(&home));
    home.json(&["session", "delete", "one"]);
    let terminal = attach(&home, "two", 100, 30);
    terminal.wait_screen("one pane", |screen| screen.contains("reply: two") && !screen.contains('┬'));
    detach(terminal);

    home.write(home.state().join("screen/local/layouts.json"), "[{\"layout\":");
    attach(&home, "two", 100, 30).wait_for("reply: two");
}

#[test]
fn the_sidebar_groups_by_folder_and_marks_what_is_unread_until_it_is_opened() {
    let home = Home::new();
    home.write("docs/a.md", "");
    let notes = home.session(&["--name", "notes", "--cwd", "docs"]);
    let mut terminal = offline(&home, 100, 30);
    turn(&mut terminal, "mine");
    leader(&mut terminal, "b");
    assert_eq!(terminal.find("~/project/docs").1 + 1, terminal.find("○ notes").1);

    home.turn(&notes, "draft them");
    click(&mut terminal, "✓ notes");
    terminal.wait_for("reply: draft them");
    terminal.wait_for("○ notes");
}

#[test]
fn a_pause_after_the_leader_shows_what_may_follow() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    leader(&mut terminal, "");
    terminal.wait_for("v split right");
    terminal.send("v");
    assert!(!terminal.wait_for("┬").contains("split right"));
}

#[test]
fn a_second_writing_session_in_a_folder_is_offered_a_worktree() {
    let home = Home::new();
    home.write("a.txt", "a");
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
        home.git(args);
    }
    let mut terminal = home.terminal(&["--provider", "offline", "--access", "ask", "first"], 160, 30);
    terminal.wait_for("reply: first");
    let offer = "“first” also writes in this folder";
    for name in ["second", "third"] {
        leader(&mut terminal, "c");
        terminal.wait_gone("reply:");
        say(&mut terminal, "/access ask");
        terminal.wait_for(offer);
        if name == "second" {
            leader(&mut terminal, "w");
        }
        turn(&mut terminal, name);
        terminal.wait_gone(offer);
        leader(&mut terminal, "1");
        assert!(!terminal.wait_for("reply: first").contains("also writes"));
    }
    let folder = |session| std::path::PathBuf::from(text(&home.inspect(session)["cwd"]));
    assert!(folder("second") != home.project() && folder("second").join("a.txt").exists());
    assert_eq!(folder("third"), home.project());

    leader(&mut terminal, "3");
    leader(&mut terminal, "w");
    wait_until("the third to move", || folder("third") != home.project());
}
