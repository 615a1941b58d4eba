//! `salaam demo`.

use crate::support::screen::*;
use crate::support::*;

#[test]
fn the_demo_shows_a_reply_a_diff_an_approval_and_an_effect_and_leaves_nothing() {
    let home = Home::new();
    let mut terminal = home.terminal(&["demo"], 120, 40);
    terminal.wait_for("+    let ms = 50 << n.min(6);");
    terminal.wait_for("Waiting for approval");
    terminal.send(ctrl('o'));
    terminal.wait_for("deny");
    // The dialog ignores a key that comes too soon to be an answer.
    wait_until("the approval to be taken", || {
        terminal.send("y");
        !terminal.screen().contains("deny")
    });
    terminal.wait_for("receipt verified");
    terminal.wait_for("cd my-project && salaam");
    terminal.send(ctrl('c'));
    assert_eq!(terminal.wait_exit(), 0);
    terminal.wait_for("are gone");
    assert!(!home.state().exists());
    assert_eq!(home.project().read_dir().unwrap().count(), 0);
}
