//! The terminal is left as it was found, and any size or colour depth works.

use super::*;

/// Runs the client from a shell with job control, which then says whether the line discipline is as before.
fn from_a_shell(home: &Home, then: &str) -> Terminal {
    let script = format!(
        r#"set -m; before=$(stty -g); check() {{ [ "$(stty -g)" = "$before" ] && echo "$1: cooked"; }}
           echo scrollback; "$0" attach mine; {then}"#
    );
    let terminal = Terminal::start(&home.program("sh", &["-c", &script, SALAAM]), 80, 24);
    terminal.wait_for("reply: hello");
    terminal
}

#[track_caller]
fn assert_restored(terminal: &Terminal) {
    terminal.with_screen(|screen| {
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(screen.contents().starts_with("scrollback"));
    });
    let raw = terminal.raw();
    for (on, off) in
        [("[>1u", "[<u"), ("[>4;2m", "[>4m"), ("[?1004h", "[?1004l"), ("[?7l", "[?7h"), ("[22;0t", "[23;0t")]
    {
        assert_eq!(raw.matches(on).count(), raw.matches(off).count(), "{on}");
    }
}

#[test]
fn every_signal_that_ends_the_client_restores_the_terminal() {
    let home = Home::new();
    let session = finished(&home, "mine", "hello");
    for ending in [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT] {
        let terminal = from_a_shell(&home, "check ended");
        let pid = wait_for("a controller", || home.inspect(&session)["controller"]["pid"].as_u64());
        signal(pid as u32, ending);
        terminal.wait_for("ended: cooked");
        assert_restored(&terminal);
    }
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_brings_the_screen_back() {
    let home = Home::new();
    finished(&home, "mine", "hello");
    let mut terminal = from_a_shell(&home, "check stopped; read line; fg; check ended");
    terminal.send("draft\x1a");
    terminal.wait_for("stopped: cooked");
    assert_restored(&terminal);

    terminal.resize(60, 20);
    terminal.send("\r");
    terminal.wait_for("› draft");
    terminal.send("ed\r");
    terminal.wait_for("reply: drafted");
    terminal.send(CTRL_C);
    terminal.wait_for("ended: cooked");
    assert_restored(&terminal);
}

#[test]
fn every_screen_survives_every_size_from_one_cell_up() {
    let home = Home::new();
    let mut terminal = home.terminal(&["--provider", "offline", "tiny"], 1, 1);
    wait_until("the turn", || home.json(&["session", "list"])[0]["latest"]["state"] == "completed");
    terminal.resize(100, 30);
    terminal.wait_for("reply: tiny");
    for key in ["v", "s", "b"] {
        leader(&mut terminal, key);
    }
    leader(&mut terminal, "h");
    let frames = |terminal: &Terminal| terminal.raw().matches("\x1b[2J").count();
    let screens = [
        ("", COMPOSER),
        (CTRL_P, "Sessions"),
        (CTRL_K, "Actions"),
        ("\x18", "split right"),
        ("\x18r", "Rename"),
        ("\x06", "Search this"),
        ("/", "/sessions"),
    ];
    for (keys, shows) in screens {
        terminal.send(keys);
        terminal.wait_for(shows);
        for (columns, rows) in [
            (1, 1),
            (2, 2),
            (1, 30),
            (100, 1),
            (3, 3),
            (5, 4),
            (7, 5),
            (12, 6),
            (20, 8),
            (31, 10),
            (61, 3),
            (61, 12),
            (300, 70),
            (100, 30),
        ] {
            let before = frames(&terminal);
            terminal.resize(columns, rows);
            terminal.wait_screen(&format!("{shows} at {columns}x{rows}"), |_| frames(&terminal) > before);
        }
        terminal.wait_for(shows);
        terminal.send(ESC);
    }
    terminal.send("\x7f");
    turn(&mut terminal, "alive");
}

#[test]
fn colours_fit_what_the_terminal_has() {
    let drawn_with = |name: &str, value: &str| {
        let home = Home::new().with_env(name, value);
        let mut terminal = offline(&home, 80, 24);
        turn(&mut terminal, "hello");
        terminal.send(CTRL_K);
        terminal.wait_for("Actions");
        let raw = terminal.raw();
        let named = (30..38).any(|code| raw.contains(&format!(";{code}m")));
        (raw.contains(";38;2;"), raw.contains(";38;5;"), named)
    };
    assert_eq!(drawn_with("COLORTERM", "truecolor"), (true, false, false));
    assert_eq!(drawn_with("TERM", "tmux-256color"), (false, true, false));
    assert_eq!(drawn_with("TERM", "xterm"), (false, false, true));
    assert_eq!(drawn_with("NO_COLOR", "1"), (false, false, false));
}

#[test]
fn a_session_name_cannot_act_on_the_terminal_through_the_title() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    say(&mut terminal, "a\u{202e}b\u{9c}\x07\x1b]52;c;aGk=\x07 end");
    terminal.wait_for("reply:");
    terminal.wait_gone("Working");
    let raw = terminal.raw();
    assert!(raw.contains("\x1b]2;a") || raw.contains("\x1b]2;● a"));
    assert!(!raw.contains("\x1b]52") && !raw.contains(['\u{202e}', '\u{9c}']));
}
