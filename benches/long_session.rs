//! A session of 20,000 turns and 200 MB of tool output, beside one of 200 turns.

use std::time::Duration;

use crate::measure::{Samples, key_echo, own_memory, report, time};
use crate::seed;
use crate::support::{Home, Terminal};

const END: &str = "Offline reply: the-end";
const FIGURES: [(&str, &str); 6] = [
    ("attach", "ms"),
    ("key echo", "ms"),
    ("page up", "ms"),
    ("resize", "ms"),
    ("client memory", "MB"),
    ("a whole turn", "ms"),
];

fn figures(turns: usize) -> [f64; 6] {
    let home = Home::new();
    let id = seed::long_session(&home, turns, 10_000);
    let session = id.to_string();
    let open = || home.terminal(&["attach", &session, "--takeover"], 120, 40);
    let attach = Samples::take(21, |_| open().time_from_start(|screen| screen.contains(END)));
    let mut terminal = open();
    terminal.wait_for(END);
    let echo = key_echo(&mut terminal, 100);
    let resize =
        Samples::take(40, |step| answer_to(&mut terminal, |terminal| terminal.resize([60, 120][step % 2], 40)));
    let scroll = Samples::take(100, |_| answer_to(&mut terminal, |terminal| terminal.send("\x1b[5~")));
    let used = own_memory(terminal.pid());
    terminal.send("\x04");
    terminal.wait_exit();
    let mut rpc = seed::connect(&home);
    let turn = Samples::take(21, |_| time(|| seed::turn(&mut rpc, id, "one more")));
    [attach.median(), echo.median(), scroll.median(), resize.median(), used, turn.median()]
}

/// The time until the screen is next drawn.
fn answer_to(terminal: &mut Terminal, act: impl FnOnce(&mut Terminal)) -> Duration {
    std::thread::sleep(Duration::from_millis(30));
    terminal.time_after(act, |_| true)
}

pub fn run() {
    let (short, long) = (figures(200), figures(20_000));
    for (index, (what, unit)) in FIGURES.into_iter().enumerate() {
        report(&format!("{what}, 200 turns"), short[index], unit, None);
        report(&format!("{what}, 20,000 turns"), long[index], unit, None);
        report(&format!("{what}, ratio"), long[index] / short[index], "x", Some(1.5));
    }
}
