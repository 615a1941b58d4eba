//! The approvals dialog, on a terminal.

use std::time::{Duration, Instant};

use crate::support::connector::{Connector, Fault};
use crate::support::*;

pub const APPROVALS: &str = "\x0f";
/// For how long an entry ignores keys.
const GUARD: Duration = Duration::from_millis(300);

pub fn attach(home: &Home, session: &str, columns: u16) -> Terminal {
    let terminal = home.terminal(&["attach", session], columns, 30);
    terminal.wait_for("offline");
    terminal
}

/// Presses a key on an entry that has been on the screen for longer than it ignores keys.
fn answer(terminal: &mut Terminal, shown: &str, key: &str) {
    terminal.wait_for(shown);
    std::thread::sleep(GUARD);
    terminal.send(key);
}

pub fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

#[test]
fn an_arriving_approval_takes_no_keys_and_a_newly_shown_one_ignores_them() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    let mut terminal = attach(&home, &session, 100);
    terminal.enter(&format!("[tool] write {}", write("a.txt", "x")));
    terminal.wait_for("approval · Ctrl+O");
    terminal.enter("yes please");
    wait_until("the words to be queued", || home.inspect(&session)["queued"] == 1);

    terminal.send(APPROVALS);
    terminal.wait_for("create a.txt");
    terminal.send(APPROVALS);
    terminal.wait_gone("create a.txt");
    terminal.send(format!("{APPROVALS}y"));
    answer(&mut terminal, "create a.txt", "n");
    terminal.wait_for("Offline reply: yes please");
    assert_eq!(home.json(&["approvals", "list", "--all"])[0]["state"], "denied");
}

/// A slow machine only makes the answers later.
#[test]
fn a_held_key_answers_no_entry_before_it_has_been_in_view_for_the_guards_time() {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, "[review] alpha,beta");
    let mut rpc = Rpc::to(&home);
    let mut pending = || rpc.call(salaam::protocol::ListApprovals::default()).unwrap().len();
    wait_until("both approvals", || pending() == 2);
    let mut terminal = attach(&home, &session, 100);
    let opened = Instant::now();
    terminal.send(APPROVALS);
    for (left, at_least) in [(1, GUARD), (0, 2 * GUARD)] {
        wait_until("an answer", || {
            terminal.send("y");
            pending() <= left
        });
        assert!(opened.elapsed() >= at_least, "{left} left after {:?}", opened.elapsed());
    }
    let all = home.json(&["approvals", "list", "--all"]);
    assert_eq!([&all[0]["state"], &all[1]["state"]], ["approved"; 2]);
}

#[test]
fn the_dialog_lists_every_session_and_saves_the_rule_that_it_shows() {
    let home = Home::new();
    let [own, other] = ["own", "other"].map(|name| home.session(&["--access", "ask", "--name", name]));
    home.start_tool(
        &other,
        "shell",
        json!({"command": "git status | head -3 # \u{1b}]0;title\u{7}\u{202e}", "unsandboxed": true}),
    );
    home.approval(&other);
    home.start_tool(&own, "write", write("a.txt", "first line\n"));
    home.approval(&own);
    let mut terminal = attach(&home, &own, 80);
    terminal.send(APPROVALS);
    assert!(terminal.wait_for("+ first line").contains("1 of 2"));
    answer(&mut terminal, "+ first line", "m");
    terminal.wait_for("Tell the model why");
    terminal.enter("call it b.txt");
    assert!(text(&home.tool_result(&own)["text"]).contains("call it b.txt"));

    answer(&mut terminal, "run git status … with no sandbox; run head …", "A");
    terminal.wait_gone("Approval ·");
    assert_eq!(items(&home.json(&["rules", "list"])).len(), 2);
    assert!(!terminal.raw().contains("\x1b]0;title") && !terminal.raw().contains('\u{202e}'));

    terminal.enter("/rules");
    terminal.wait_for("allow run git status");
    terminal.send("\r");
    terminal.wait_for("Remove this rule?");
    terminal.send("y");
    terminal.wait_for("Removed the rule");
    assert_eq!(items(&home.json(&["rules", "list"])).len(), 1);
}

#[test]
fn one_key_asks_again_for_an_expired_approval_and_shows_no_other_in_its_place() {
    for (opening, key) in [("", "\r"), (APPROVALS, "r")] {
        let home = Home::new();
        home.config("approval_timeout_seconds = 1");
        let session = home.session(&["--access", "ask"]);
        home.tool(&session, "write", write("a.txt", "late\n"));
        home.config("");
        let other = home.session(&["--access", "ask"]);
        home.start_tool(&other, "write", write("b.txt", "other\n"));
        home.approval(&other);
        let mut terminal = attach(&home, &session, 80);
        terminal.wait_for("asks again");
        terminal.send(opening);
        answer(&mut terminal, if opening.is_empty() { "asks again" } else { "r ask again" }, key);
        terminal.wait_for("y approve");
        assert_eq!(super::requests(&home, &session), 1);
        answer(&mut terminal, "y approve", "y");
        assert_eq!(home.wait_turn(&session)["state"], "completed");
        assert_eq!(home.read("a.txt"), "late\n");
    }
}

#[test]
fn one_dialog_settles_an_unknown_outcome_and_continues() {
    for (fault, key, field) in [(Fault::LoseReply, "r", "receipt"), (Fault::LoseRequest, "f", "attestation")] {
        let home = Home::new();
        let connector = Connector::serve(&home, &[]);
        connector.fail(fault);
        let session = home.session(&[]);
        home.submit(&session, "[effect] alpha");
        home.decide(&home.approval(&session), "approve");
        home.wait_state(&session, "blocked");
        let mut terminal = attach(&home, &session, 80);
        terminal.wait_for("Nobody saw how");
        terminal.send("\r");
        answer(&mut terminal, "look it up", key);
        terminal.wait_for("Offline reply:");
        assert!(home.json(&["operations", "list"])[0][field].is_object());
        assert_eq!(connector.write_requests().len(), 1);
    }
}

#[test]
fn shift_tab_lowers_access_and_withdraws_what_waits_without_running_it() {
    let home = Home::new();
    let session = home.session(&["--access", "ask"]);
    home.start_tool(&session, "write", write("a.txt", "x"));
    home.approval(&session);
    let mut terminal = attach(&home, &session, 80);
    terminal.send("\x1b[Z\x1b[Z");
    home.wait_turn(&session);
    assert_eq!(home.json(&["approvals", "list", "--all"])[0]["state"], "invalidated");
    let levels: Vec<_> = home
        .events(&session)
        .into_iter()
        .filter(|event| event["type"] == "access_changed")
        .map(|event| event["access"].clone())
        .collect();
    assert_eq!(levels, ["read"]);
    assert!(!home.project().join("a.txt").exists());
}

#[test]
fn a_typed_decision_is_never_sent_to_the_model() {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, "[review] alpha");
    let approval = home.approval(&session);
    let mut terminal = attach(&home, &session, 160);
    terminal.enter(&format!(":approve {} {} 1", text(&approval["id"]), text(&approval["digest"])));
    terminal.wait_for("review of alpha was approved");
    assert_eq!(items(&home.inspect(&session)["attempts"]).len(), 1);
}

#[test]
fn a_new_pane_has_no_more_access_than_the_one_that_it_is_split_from() {
    let home = Home::new();
    let mut earlier = home.terminal(&["--provider", "offline"], 100, 30);
    earlier.wait_for("read · offline");
    earlier.enter("/access auto");
    earlier.wait_for("auto · offline");
    let mut terminal = home.terminal(&["--provider", "offline", "--access", "ask"], 100, 30);
    terminal.wait_for("ask · offline");
    terminal.send("\x18v");
    terminal.wait_for("◫");
    terminal.enter("hello");
    terminal.wait_for("Offline reply: hello");
    assert_eq!(home.json(&["session", "list"])[0]["access"], "ask");
}
