//! The full-screen client on a pseudo-terminal.

mod attention;
mod looks;
mod panes;
mod sessions;
mod settings;
mod switcher;
mod terminal;

use crate::support::screen::ESC;
use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_K: &str = "\x0b";
const CTRL_N: &str = "\x0e";
const CTRL_P: &str = "\x10";
const CTRL_T: &str = "\x14";
const COMPOSER: &str = "Ask anything";

/// A new offline session.
fn offline(home: &Home, columns: u16, rows: u16) -> Terminal {
    let terminal = home.terminal(&["--provider", "offline"], columns, rows);
    terminal.wait_for("· offline");
    terminal
}

fn attach(home: &Home, session: &str, columns: u16, rows: u16) -> Terminal {
    let terminal = home.terminal(&["attach", session], columns, rows);
    wait_controller(home, session, &terminal);
    terminal.wait_for("╰");
    terminal
}

#[track_caller]
fn wait_controller(home: &Home, session: &str, terminal: &Terminal) {
    wait_until("the terminal to have control", || home.inspect(session)["controller"]["pid"] == terminal.pid());
}

/// Pasted, so that it is never taken for a burst with whatever is sent next.
fn say(terminal: &mut Terminal, text: &str) {
    terminal.paste(text);
    terminal.send("\x1b[13u");
}

/// One whole turn with the offline provider.
#[track_caller]
fn turn(terminal: &mut Terminal, text: &str) {
    say(terminal, text);
    terminal.wait_answered(&format!("reply: {text}"));
}

fn leader(terminal: &mut Terminal, key: &str) {
    terminal.send(format!("\x18{key}"));
}

#[track_caller]
fn detach(mut terminal: Terminal) -> String {
    terminal.send(CTRL_C);
    assert_eq!(terminal.wait_exit(), 0);
    terminal.screen()
}

#[track_caller]
fn click(terminal: &mut Terminal, text: &str) {
    let at = terminal.find(text);
    terminal.select(at, at);
}

/// A session with a name and one finished turn.
fn finished(home: &Home, name: &str, instruction: &str) -> String {
    let session = home.session(&["--name", name]);
    home.turn(&session, instruction);
    session
}
