//! Mentions in a huge folder, keys beside huge content, and a pane's memory as its session grows.

use crate::measure::{Samples, key_echo, own_memory, report};
use crate::seed;
use crate::support::screen::{ctrl, open};
use crate::support::{Gate, Home, Mock, Reply, Terminal, json};

const ECHO_BUDGET: f64 = 10.0;

pub fn run() {
    mentions();
    huge_drafts();
    huge_transcripts();
    growth();
}

fn mentions() {
    let home = Home::new();
    for n in 0..200_000 {
        home.write(format!("crates/part{}/src/mod{}/item_{n}.rs", n / 2000, n / 50), "");
    }
    let mut rpc = seed::connect(&home);
    let mut ask = |query: &str| {
        let (cwd, query) = (home.project(), query.into());
        let complete = salaam::protocol::CompletePath { cwd, query, wait: true };
        crate::measure::time(|| assert!(!rpc.call(complete).unwrap().paths.is_empty()))
    };
    report("indexing 200,000 files", ask("").as_secs_f64() * 1000.0, "ms", None);
    let typed = ["item_123456.rs", "crates/part77/src/mod", "p9m39i19"];
    let queries: Vec<_> = typed.iter().flat_map(|query| (1..=query.len()).map(|end| &query[..end])).collect();
    let keys = Samples::take(queries.len() * 3, |key| ask(queries[key % queries.len()]));
    report("@ results for a key among 200,000 files, median", keys.median(), "ms", Some(30.0));
    report("@ results for a key among 200,000 files, p99", keys.p99(), "ms", Some(30.0));
}

fn echo(what: &str, terminal: &mut Terminal) {
    let p99 = key_echo(terminal, 100).p99();
    report(&format!("key echo p99 {what}"), p99, "ms", Some(ECHO_BUDGET));
}

fn huge_drafts() {
    let log = "a line of a long log, which goes on for 50 bytes.\n".repeat(20_000);
    for (what, pasted) in [("a 1 MB paste", log), ("a pasted line of 5 MB", "x".repeat(5 << 20))] {
        let (home, mock) = (Home::new(), Mock::start([]));
        let mut terminal = open(&home, &mock, 120, 40);
        terminal.paste(&pasted);
        terminal.wait_for("[Pasted");
        echo(&format!("after {what}"), &mut terminal);
        terminal.send("\x1bo\x1b<");
        terminal.wait_gone("[Pasted");
        echo(&format!("at the start of {what}, opened"), &mut terminal);
    }
}

fn huge_transcripts() {
    let (home, end) = (Home::new(), Gate::new());
    let file: String = (0..10_000).map(|n| format!("let added_{n} = 1;\n")).collect();
    let steps: Vec<_> = (0..500).map(|_| Gate::new()).collect();
    let code = Reply::text(format!("```rust\n{}", "let x = f(\"y\");\n".repeat(5000)));
    let code = steps.iter().fold(code, |reply, step| reply.wait(step).and_text("let more = 1;\n"));
    let mock = Mock::start([
        Reply::tool("write", json!({"path": "big.rs", "content": file})),
        Reply::text("Written."),
        code.wait(&end),
    ]);
    let flags = [mock.flags(), vec!["--access".into(), "auto".into(), "go".into()]].concat();
    let mut terminal = home.terminal(&flags.iter().map(String::as_str).collect::<Vec<_>>(), 120, 40);
    terminal.wait_for("Written.");
    terminal.send(ctrl('x') + "e");
    terminal.wait_for("added_1990");
    echo("beside a 10,000-line diff, expanded", &mut terminal);

    terminal.enter("code");
    terminal.wait_for("let x");
    let streaming = std::thread::spawn(move || {
        for step in steps {
            step.open();
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
    echo("beside 5,000 lines of code that still stream", &mut terminal);
    streaming.join().unwrap();
    end.open();
    terminal.wait_gone("Working");

    terminal.paste(&"x".repeat(5 << 20));
    terminal.wait_for("[Pasted");
    terminal.send("\r");
    terminal.wait_for("Mock reply");
    echo("beside a line of 5 MB, expanded", &mut terminal);
}

fn growth() {
    let home = Home::new();
    let mut rpc = seed::connect(&home);
    let id = seed::session(&mut rpc, &home, "growing");
    let terminal = home.terminal(&["attach", &id.to_string(), "--observe"], 120, 40);
    let mut after = |turns: std::ops::Range<usize>| {
        for turn in turns.clone() {
            seed::turn(&mut rpc, id, &format!("{}turn-{turn}.", "word ".repeat(1000)));
            if turn % 20 == 10 {
                seed::compact(&mut rpc, id);
            }
        }
        terminal.wait_for(&format!("turn-{}.", turns.end - 1));
        own_memory(terminal.pid())
    };
    let (early, late) = (after(0..200), after(200..5000));
    report("client memory after watching 200 turns", early, "MB", None);
    report("client memory after watching 5,000 turns", late, "MB", Some(early * 1.5));
}
