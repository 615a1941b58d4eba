//! Compaction and history search in a session of 50,000 events.

use crate::measure::{Samples, report, time};
use crate::seed;
use crate::support::Home;

/// A turn with one tool call is five events.
const TURNS: usize = 10_000;

pub fn run() {
    let home = Home::new();
    let session = seed::long_session(&home, TURNS, 1000);
    let mut rpc = seed::connect(&home);
    let searches =
        [("the oldest entry", "turn-1."), ("a word in no entry", "zebra"), ("a word in every turn", "total")];
    for (what, query) in searches {
        let call = format!(r#"[tool] salaam_history {{"query": "{query}"}}"#);
        let times = Samples::take(9, |_| time(|| seed::turn(&mut rpc, session, &call)));
        report(&format!("a whole turn that searches history for {what}"), times.median(), "ms", Some(50.0));
    }
    let times = Samples::take(9, |_| {
        seed::turn(&mut rpc, session, "more");
        time(|| seed::compact(&mut rpc, session))
    });
    report("compaction", times.median(), "ms", Some(100.0));
}
