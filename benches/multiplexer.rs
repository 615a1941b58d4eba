//! Typing beside panes that stream, and Ctrl+P among many sessions.

use crate::measure::{Samples, key_echo, report};
use crate::seed;
use crate::support::{Home, wait_until};

pub fn run() {
    four_panes();
    switcher();
}

fn four_panes() {
    let home = Home::new();
    let mut terminal = home.terminal(&["--provider", "offline"], 200, 50);
    for (running, split) in (1..).zip(["", "\x18v", "\x18s", "\x18h\x18s"]) {
        terminal.send(split);
        terminal.wait_for("Ask anything");
        terminal.enter("[slow] 120");
        wait_until("the turn to begin", || home.json(&["session", "list"]).get(running - 1).is_some());
    }
    let echo = key_echo(&mut terminal, 400);
    report("key echo, four panes streaming, median", echo.median(), "ms", None);
    report("key echo, four panes streaming, p99", echo.p99(), "ms", Some(5.0));
}

fn switcher() {
    let home = Home::new();
    let sessions = seed::sessions(&home, 10_000);
    let mut rpc = seed::connect(&home);
    for (n, session) in sessions[..200].iter().enumerate() {
        seed::turn(&mut rpc, *session, &format!("{}token{n}z", "why does the build fail ".repeat(100)));
    }
    let mut terminal = home.terminal(&["--provider", "offline"], 200, 50);
    terminal.wait_for("release notes");
    let mut open = |query: String, shows: String| {
        let time = terminal.time(format!("\x10{query}"), move |screen| screen.contains(&shows));
        terminal.send("\x1b[27u");
        terminal.wait_gone("Enter open");
        time
    };
    let opening = Samples::take(21, |_| open(String::new(), "▸ ".into()));
    report("Ctrl+P opens, 10,000 sessions", opening.median(), "ms", Some(30.0));
    let name = |n: usize| format!("release notes {}", 1002 + 305 * n);
    let by_name = Samples::take(21, |n| open(name(n), format!("▸ ○ {}", name(n))));
    report("Ctrl+P finds an old session by name", by_name.median(), "ms", Some(30.0));
    let by_words = Samples::take(21, |n| open(format!("build token{n}z"), "▸ ≡".into()));
    report("Ctrl+P finds words in a transcript", by_words.median(), "ms", Some(30.0));
}
