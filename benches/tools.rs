//! Commands and search in a repository of 50,000 files. A tool's time is its turn's, less that of a turn that does nothing.

use std::process::Stdio;
use std::time::Duration;

use salaam::protocol::{Access, CreateSession, NewSession};

use crate::measure::{Samples, report, time};
use crate::seed;
use crate::support::{Home, Value, json};

const FILES: usize = 50_000;
const FILES_IN_FOLDER: usize = 10;

fn tool_time(home: &Home, access: Access, tool: &str, arguments: Value, expected: &str) -> f64 {
    let mut rpc = seed::connect(home);
    let new = NewSession { cwd: home.project(), access, ..NewSession::default() };
    let session = rpc.command(CreateSession(new)).unwrap().id;
    let mut turns = |call: String, expected: &str| {
        let mut turn = || {
            let reply = seed::turn(&mut rpc, session, &call).reply;
            assert!(reply.contains(expected), "{reply}");
        };
        turn();
        let paced = |_| {
            std::thread::sleep(Duration::from_millis(50));
            time(&mut turn)
        };
        Samples::take(21, paced).median()
    };
    turns(format!("[tool] {tool} {arguments}"), expected) - turns("[tool] nothing {}".into(), "no tool")
}

fn commands(home: &Home, place: &str) {
    for (access, how, budget) in [(Access::Auto, "a sandboxed", Some(20.0)), (Access::Full, "an unsandboxed", None)] {
        let time = tool_time(home, access, "shell", json!({"command": "true"}), "[exit 0]");
        report(&format!("{how} `true` {place}"), time, "ms", budget);
    }
}

pub fn run() {
    commands(&Home::new(), "in an empty folder");

    let home = Home::new();
    let filler = "let total = parts.iter().map(|part| part.len()).sum::<usize>();\n".repeat(60);
    for n in 0..FILES {
        let folder = n / FILES_IN_FOLDER;
        home.write(format!("crates/{}/src/{folder}/file_{n}.rs", folder % 70), format!("{filler}fn item_{n}() {{}}\n"));
    }
    home.write(".gitignore", "target/\n*.log\n");
    home.git(&["init"]);
    commands(&home, "in 50,000 files and 5,000 folders");

    for pattern in ["item_31337", r"(?i)\bITEM_\d+7777\("] {
        let ours = tool_time(&home, Access::Read, "search", json!({"pattern": pattern}), ".rs:61:");
        report(&format!("search for {pattern}"), ours, "ms", None);
        let mut ripgrep = home.program("rg", &["--line-number", "--hidden", "--glob=!.git", pattern, "."]);
        ripgrep.stdin(Stdio::null()).stdout(Stdio::null());
        let theirs = Samples::take(21, |_| time(|| assert!(ripgrep.status().expect("ripgrep is installed").success())));
        report("  as a multiple of ripgrep's time", ours / theirs.median(), "x", Some(1.2));
    }
}
