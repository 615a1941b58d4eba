//! Adding a check to the session at hand, and the plan pane.

use super::*;

#[test]
fn a_check_is_added_to_a_session_and_its_receipts_are_shown_with_their_output() {
    let (home, mock) = (Home::new(), Mock::start([Reply::tool("write", json!({"path": "done", "content": "x"}))]));
    let session = home.session(&words(&mock.flags()));
    let mut screen = home.terminal(&["attach", &session], 100, 36);
    screen.wait_for("mock");
    screen.enter("/check test -f done && echo $((6 * 7)) || ! echo $((9 * 9))");
    screen.wait_for("This session is read-only");
    screen.send("a");
    screen.wait_for("✓ verified");
    assert!(mock.requests()[0].text().contains("81"));

    screen.enter("/plan");
    let shown = screen.wait_screen("the latest output", |shown| shown.contains("│ 42 "));
    assert!(
        ["✗ exit 1, stale", "✓ exit 0, fresh", "2 of 200", "2 of 10"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
    screen.send("\x1b[A");
    screen.wait_for("│ 81 ");
    home.write("done", "edited");
    screen.wait_for("so not verified: done");
}

#[test]
fn a_plan_is_stopped_continued_and_cancelled_from_the_screen() {
    let home = Home::new();
    let plan = start(&home, &spec("Go", HELD, json!({})), &[]);
    let mut screen = home.terminal(&["attach", session_of(&plan), "--takeover"], 80, 24);
    wait_for_file(&home, "begun");
    screen.wait_for("● checking");
    screen.send("\x1b");
    screen.wait_for("The plan is stopped");
    screen.send("\r");
    screen.wait_for("● checking");
    screen.enter("/plan");
    screen.wait_for("x cancel");
    screen.send("x");
    screen.wait_for("Cancel this plan?");
    screen.send("y");
    screen.wait_for("The plan was cancelled");
    assert_eq!(ended(&home, &plan)["resumable"], false);
}
