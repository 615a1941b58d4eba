//! What an edit costs beyond its turn, and what snapshots cost, in a small folder and in one of 50,000 files.

use salaam::protocol::{Access, ChangeScope, ReadChanges, SessionId, UpdateSession};

use crate::measure::{Samples, report, time};
use crate::seed;
use crate::support::{Home, Rpc, json};

const SAMPLES: usize = 41;

pub fn run() {
    for files in [10, 50_000] {
        let home = Home::new();
        for n in 0..files {
            home.write(format!("src/{}/{n}.rs", n / 100), format!("pub const N: u32 = {n};\n"));
        }
        home.write("count.txt", "<0>\n");
        home.git(&["init", "-q"]);
        let mut rpc = seed::connect(&home);
        let session = seed::session(&mut rpc, &home, "edits");
        seed::turn(&mut rpc, session, "start the worker");
        let access =
            UpdateSession { session: session.to_string(), access: Some(Access::Full), ..UpdateSession::default() };
        rpc.command(access).unwrap();
        let line = |what: &str, ms, budget| report(&format!("{files} files: {what}"), ms, "ms", budget);

        let reply = time(|| seed::turn(&mut rpc, session, "hello"));
        line("a turn beside the first snapshot", reply.as_secs_f64() * 1000.0, Some(50.0));
        let first = time(|| seed::turn(&mut rpc, session, r#"[tool] shell {"command": "true"}"#));
        line("the first command, which waits for it", first.as_secs_f64() * 1000.0, None);

        let bare = turns(&mut rpc, session, |_| r#"salaam_probe {"target": "a"}"#.into());
        let edit = turns(&mut rpc, session, |n| {
            format!(
                "edit {}",
                json!({"path": "count.txt", "old_string": format!("<{n}>"), "new_string": format!("<{}>", n + 1)})
            )
        });
        assert_eq!(home.read("count.txt"), format!("<{SAMPLES}>\n"));
        line("an edit's overhead", edit - bare, Some(10.0));
        let command = turns(&mut rpc, session, |n| format!(r#"shell {{"command": "echo {n} > src/0/0.rs"}}"#));
        line("a command that writes a file, with its snapshots", command - bare, Some(20.0));

        let read = ReadChanges { session: session.to_string(), scope: ChangeScope::Session, unless: None };
        let list = Samples::take(SAMPLES, |_| time(|| assert_eq!(rpc.call(read.clone()).unwrap().files.len(), 2)));
        line("the list of changes", list.median(), Some(10.0));
    }
}

/// The median time of a turn that makes one call.
fn turns(rpc: &mut Rpc, session: SessionId, call: impl Fn(usize) -> String) -> f64 {
    Samples::take(SAMPLES, |n| time(|| seed::turn(rpc, session, &format!("[tool] {}", call(n))))).median()
}
