//! Each kind of input at a usual size and at ten times that. Linear cost is a ratio of at most ten.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use salaam::protocol::{PutArtifact, SessionId};

use crate::measure::{Samples, report, time};
use crate::seed;
use crate::support::{Home, Mock, Reply, Rpc, json, picture};

/// Leaves room for noise, and none for a cost that grows with the square.
const MOST: f64 = 15.0;

/// A new session on a mock.
struct Trial<'a> {
    home: &'a Home,
    mock: &'a Mock,
    rpc: Rpc,
    session: SessionId,
}

impl Trial<'_> {
    fn turn(&mut self, instruction: &str) -> Duration {
        time(|| seed::turn(&mut self.rpc, self.session, instruction))
    }
}

fn prose(bytes: usize) -> String {
    let line = "A \"quoted\" word, some more of them, and a new line.\n";
    line.repeat(bytes / line.len())
}

fn scale(what: &str, usual: usize, cost: impl Fn(&mut Trial, usize) -> Duration) {
    let [small, large] = [usual, 10 * usual].map(|size| {
        let (home, mock) = (Home::new(), Mock::start([]));
        let sample = |_| {
            let session = home.session_on(&mock, &["--access", "full"]).parse().unwrap();
            let mut trial = Trial { home: &home, mock: &mock, rpc: Rpc::to(&home), session };
            trial.turn("start the worker");
            cost(&mut trial, size)
        };
        Samples::take(5, sample).median()
    });
    report(what, small, "ms", None);
    report("  ten times as much, as a multiple", large / small, "x", Some(MOST));
}

pub fn run() {
    scale("an instruction of 500 kB", 500_000, |trial, size| trial.turn(&prose(size)));
    scale("a mentioned file of 25 kB", 25_000, |trial, size| {
        trial.home.write("notes.txt", prose(size));
        trial.turn("see @notes.txt")
    });
    scale("an image of 4 megapixels", 4_000_000, |trial, pixels| {
        let side = pixels.isqrt() as u32;
        trial.home.write("shot.png", picture::png(side * 2, side / 2));
        trial.turn("see @shot.png")
    });
    scale("a line of 4 MB on the socket", 3_000_000, |trial, size| {
        let put = PutArtifact {
            session: trial.session.to_string(),
            name: "log".into(),
            base64: BASE64_STANDARD.encode(prose(size)),
        };
        time(|| trial.rpc.command(put).unwrap())
    });
    scale("a reply of 5,000 events", 5_000, |trial, events| {
        let reply = (1..events).fold(Reply::text("word "), |reply, _| reply.and_text("word "));
        trial.mock.push(reply);
        trial.turn("go")
    });
    scale("a write of 300 kB", 300_000, |trial, size| {
        let path = format!("{}.txt", trial.session);
        trial.mock.push(Reply::tool("write", json!({"path": path, "content": prose(size)})));
        let time = trial.turn("go");
        assert!(trial.home.read(path) == prose(size));
        time
    });
    scale("10 MB of a command's output", 10_000_000, |trial, size| {
        let command = format!("yes a line of a build log | head -c {size}");
        trial.mock.push(Reply::tool("shell", json!({"command": command})));
        trial.turn("go")
    });
}
