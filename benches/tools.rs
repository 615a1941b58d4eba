//! Commands and search in large trees. A tool's time is its turn's, less that of a turn that does nothing.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use salaam::protocol::{Access, CreateSession, NewSession};

use crate::measure::{Samples, report, time};
use crate::seed;
use crate::support::{Home, Value, json};

const FILES: usize = 50_000;
const FILES_IN_FOLDER: usize = 10;

fn tool_time(home: &Home, cwd: &Path, access: Access, tool: &str, arguments: Value, expected: &str) -> f64 {
    let mut rpc = seed::connect(home);
    let new = NewSession { cwd: cwd.into(), access, ..NewSession::default() };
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
        let time = tool_time(home, &home.project(), access, "shell", json!({"command": "true"}), "[exit 0]");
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
        search(&home, &home.project(), pattern, ".rs:61:");
    }

    let crates = PathBuf::from(std::env::var_os("CARGO_HOME").expect("Cargo runs this")).join("registry/src");
    println!("  In the sources of the crates that Cargo has unpacked, {}:", crates.display());
    for pattern in ["wal_autocheckpoint", r"(?i)fn \w+_autocheck\w*\(", r"\bsqlite3[A-Z]\w+Busy\w+"] {
        search(&home, &crates, pattern, "libsqlite3-sys");
    }
}

fn search(home: &Home, tree: &Path, pattern: &str, expected: &str) {
    let ours = tool_time(home, tree, Access::Read, "search", json!({"pattern": pattern}), expected);
    report(&format!("search for {pattern}"), ours, "ms", None);
    let mut ripgrep = home.program("rg", &["--line-number", "--hidden", "--glob=!.git", pattern, "."]);
    ripgrep.current_dir(tree).stdin(Stdio::null()).stdout(Stdio::null());
    let theirs = Samples::take(21, |_| time(|| assert!(ripgrep.status().expect("ripgrep is installed").success())));
    report("  as a multiple of ripgrep's time", ours / theirs.median(), "x", Some(1.2));
}
