//! One terminal controls a session; others observe, take over, or wait for its lease to lapse.

use crate::support::*;

fn plain(home: &Home, session: &str, flags: &[&str]) -> Terminal {
    home.terminal(&[&["attach", session, "--plain"], flags].concat(), 200, 50)
}

fn controller(home: &Home, session: &str) -> Terminal {
    let terminal = plain(home, session, &[]);
    terminal.wait_for("in control");
    terminal
}

#[test]
fn an_observer_sees_the_controllers_turn_and_cannot_send() {
    let home = Home::new();
    let session = home.session(&[]);
    let mut first = controller(&home, &session);
    let mut observer = plain(&home, &session, &["--observe"]);
    observer.wait_for("observing");

    first.send("from the controller\r");
    observer.wait_for("Offline reply: from the controller");
    observer.send("from the observer\r");
    observer.wait_for("Not sent");

    assert_eq!(home.attempts(&session, "text"), ["from the controller"]);
    assert_eq!(pid_of(&home.inspect(&session)["controller"]), first.pid());
}

#[test]
fn a_frozen_controller_is_taken_over_and_its_later_input_refused() {
    let home = Home::new();
    let session = home.session(&[]);
    let mut frozen = controller(&home, &session);
    signal(frozen.pid(), Signal::STOP);
    frozen.send("too late\r");

    let mut second = plain(&home, &session, &["--takeover"]);
    second.wait_for("in control");
    second.send("in time\r");
    second.wait_for("Offline reply: in time");
    signal(frozen.pid(), Signal::CONT);

    frozen.wait_for("Another terminal took control");
    frozen.wait_screen("a refusal", |screen| screen.contains("Not sent") || screen.contains("--takeover"));
    assert_eq!(home.attempts(&session, "text"), ["in time"]);
    assert_eq!(pid_of(&home.inspect(&session)["controller"]), second.pid());
}

#[test]
fn a_killed_controllers_lease_lapses_while_a_living_one_is_renewed() {
    let home = Home::new();
    let (kept, lapsing) = (home.session(&[]), home.session(&[]));
    let living = controller(&home, &kept);
    let rival = plain(&home, &kept, &[]);
    rival.wait_for("another terminal has control");
    kill(controller(&home, &lapsing).pid());

    let mut heir = plain(&home, &lapsing, &[]);
    heir.wait_for("another terminal has control");
    heir.wait_for("This terminal now has control");
    heir.send("mine now\r");
    heir.wait_for("Offline reply: mine now");

    assert_eq!(pid_of(&home.inspect(&kept)["controller"]), living.pid());
    assert!(!rival.screen().contains("now has control"), "{}", rival.screen());
}

#[test]
fn detaching_frees_the_lease_at_once() {
    let home = Home::new();
    let session = home.session(&[]);
    for key in ["\x04", "\x03", ":quit\r"] {
        let mut terminal = controller(&home, &session);
        terminal.send(key);
        assert_eq!(terminal.wait_exit(), 0);
        assert_eq!(home.inspect(&session)["controller"], Value::Null);
    }
}

#[test]
fn scripts_are_refused_while_a_terminal_has_control_unless_they_take_over() {
    let home = Home::new();
    let session = home.session(&[]);
    let terminal = controller(&home, &session);
    let submit = ["session", "submit", &session, "--text", "scripted", "--wait"];

    assert_eq!(home.error(&submit)["code"], "controller_held");
    let piped = home.run_with_input(&["attach", &session, "--plain"], "piped\n");
    assert_eq!(piped.error()["code"], "controller_held");
    assert!(home.attempts(&session, "text").is_empty());

    let attempt = home.json(&[&submit[..], &["--takeover"]].concat());
    assert_eq!(attempt["reply"], "Offline reply: scripted");
    terminal.wait_for("Offline reply: scripted");
}

#[test]
fn an_observer_that_stops_reading_slows_nobody_and_catches_up() {
    let home = Home::new();
    let session = home.session(&[]);
    let mut observer = home.spawn(&["attach", &session, "--plain", "--observe"]);
    // Its answer to a line shows that it has read the history, and follows from there.
    observer.send(":older\n");
    observer.stdout_has("no earlier history");
    signal(observer.pid(), Signal::STOP);

    for turn in 0..12 {
        let attempt = home.turn(&session, &format!("turn-{turn}. {}", "word ".repeat(8_000)));
        assert_eq!(attempt["state"], "completed");
    }
    signal(observer.pid(), Signal::CONT);
    observer.close_input();

    let seen = observer.finish().stdout;
    for turn in 0..12 {
        assert_eq!(seen.matches(&format!("Offline reply: turn-{turn}.")).count(), 1);
    }
}
