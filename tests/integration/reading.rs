//! The transcript on a terminal: scrolling, searching, copying, and text that must stay text.

use crate::support::screen::*;
use crate::support::*;

fn replying(reply: Reply, columns: u16) -> (Home, Mock, Terminal) {
    let (home, mock) = (Home::new(), Mock::start([reply]));
    let mut terminal = open(&home, &mock, columns, 24);
    terminal.enter("go");
    (home, mock, terminal)
}

fn first_numbered(screen: &str) -> Option<&str> {
    screen.split("line ").nth(1)?.split(' ').next()
}

#[test]
fn scrolled_text_stays_in_view_while_a_reply_streams_and_the_window_changes() {
    let (more, end) = (Gate::new(), Gate::new());
    let line = |n| format!("line {n} {}\n", "of some length ".repeat(6));
    let lines = |range: std::ops::Range<u32>| range.map(line).collect::<String>();
    let reply = Reply::text(lines(0..5000)).wait(&more).and_text(lines(5000..5100)).wait(&end);
    let (_home, _mock, mut terminal) = replying(reply, 120);
    terminal.wait_for("line 4999");
    terminal.send(PAGE_UP.repeat(9) + "typed");
    let top = first_numbered(&terminal.wait_for("typed")).unwrap().to_owned();
    assert!(top.parse::<u32>().unwrap() < 4900);
    let drawn = terminal.raw().len();

    more.open();
    end.open();
    terminal.wait_gone("Working");
    assert!(!terminal.raw()[drawn..].contains("\x1b[2J"));
    for (columns, key) in [(120, "A"), (60, "B"), (120, "C")] {
        terminal.resize(columns, 24);
        terminal.send(key);
        let edge = format!("╰{}╯", "─".repeat(usize::from(columns) - 2));
        let screen = terminal.wait_screen(key, |screen| screen.contains(&edge) && screen.contains(&format!("{key} ")));
        assert_eq!(first_numbered(&screen), Some(&*top));
    }
    terminal.send(ESC);
    terminal.wait_for("line 5099");
}

#[test]
fn a_long_session_opens_on_its_end_and_search_reaches_its_start() {
    let home = Home::new();
    home.write("big.txt", "some text\n".repeat(1000));
    let session = home.session(&[]);
    home.turn(&session, "the needle was here");
    let reads = "[tool] read {\"path\":\"big.txt\"}\n".repeat(2);
    let mut rpc = Rpc::to(&home);
    for text in std::iter::repeat_n(&*reads, 60).chain(["the end"]) {
        let (session, text) = (session.clone(), text.into());
        rpc.command(salaam::protocol::Submit { session, text, ..Default::default() }).unwrap();
    }
    home.wait_turn(&session);
    let mut terminal = home.terminal(&["attach", &session], 80, 24);
    terminal.wait_for("Offline reply: the end");
    terminal.send(format!("{}needle was", ctrl('f')));
    terminal.wait_for("Offline reply: the needle was here");
}

#[test]
fn a_copy_is_the_source_with_no_wraps_or_borders() {
    let command = format!("curl {}--end", "--flag value ".repeat(23));
    let reply = format!("Run **this**:\n\n```sh\n{command}\n```\nDone.");
    let (_home, _mock, mut terminal) = replying(Reply::text(&reply), 60);
    terminal.wait_answered("Done.");
    let (end, start) = (terminal.find("Done."), terminal.find("curl"));
    terminal.send(ctrl('x') + "y");
    terminal.wait_copied(&reply);
    terminal.select((start.0 + 5, start.1), (59, end.1 - 2));
    terminal.wait_copied(&command[5..]);
    terminal.send(ctrl('x') + "Y");
    terminal.wait_copied(&command);
}

#[test]
fn reasoning_and_calls_are_one_line_until_they_are_clicked() {
    let reply = Reply::reasoning("First thought.\n\nSecond thought.").and_tool("read", json!({"path": "a.txt"}));
    let (home, mock) = (Home::new(), Mock::start([reply]));
    home.write("a.txt", "inside the file\n");
    let mut terminal = open(&home, &mock, 80, 24);
    terminal.enter("go");
    let screen = terminal.wait_answered("Mock reply");
    assert!(!screen.contains("Second thought") && !screen.contains("inside the file"));
    let call = terminal.find("read  a.txt");
    terminal.select(call, call);
    assert!(!terminal.wait_for("inside the file").contains("Second thought"));
    terminal.send(ctrl('x') + "e");
    terminal.wait_for("Second thought");
}

#[test]
fn code_is_highlighted() {
    let (_home, _mock, terminal) = replying(Reply::text("```rust\nfn main() { \"text\" }\n```\nplain"), 80);
    terminal.wait_answered("plain");
    let places = ["fn main", "text", "plain"].map(|text| terminal.find(text));
    terminal.wait_screen("three colours", |_| {
        let colour =
            |(column, row)| terminal.with_screen(|screen| screen.cell(row as u16, column as u16).unwrap().fgcolor());
        let [keyword, string, plain] = places.map(colour);
        keyword != string && string != plain && plain != keyword
    });
}

#[test]
fn no_control_sequence_in_a_reply_an_output_a_name_or_an_approval_acts() {
    const HOSTILE: &str = "a\rb\x1b[3J\x1b]0;owned\x07\x1b]52;c;aGk=\x07\u{9b}3J\u{202e}cba";
    let pieces = HOSTILE.chars().fold(Reply::text("said "), |reply, c| reply.and_text(c));
    let (home, mock) = (Home::new(), Mock::start([]));
    home.write(format!("name{HOSTILE}"), HOSTILE);
    mock.push(pieces.and_tool("read", json!({"path": format!("name{HOSTILE}")})));
    mock.push(Reply::tool("write", json!({"path": format!("new{HOSTILE}"), "content": HOSTILE})));
    let flags = [mock.flags(), vec!["--access".into(), "ask".into(), "go".into()]].concat();
    let mut terminal = home.terminal(&flags.iter().map(String::as_str).collect::<Vec<_>>(), 160, 40);
    terminal.wait_for("Waiting for approval");
    terminal.send(ctrl('x') + "e@name");
    terminal.wait_for("› namea␍b␛[3J");
    terminal.send("\t");
    terminal.wait_for("@\"namea");
    terminal.send(ctrl('o'));
    terminal.wait_for("deny");
    let raw = terminal.raw();
    for sequence in ["a\rb", "\x1b[3J", "\x1b]0;", "\x1b]52", "\u{9b}", "\u{202e}"] {
        assert!(!raw.contains(sequence), "{sequence:?} reached the terminal");
    }
}

#[test]
fn keys_are_taken_beside_a_huge_line_a_huge_diff_and_code_that_still_streams() {
    let (home, gate) = (Home::new(), Gate::new());
    home.write("line.txt", "x".repeat(5 << 20));
    let file: String = (0..10_000).map(|n| format!("let added_{n} = 1;\n")).collect();
    let mock = Mock::start([
        Reply::tool("write", json!({"path": "big.rs", "content": file})).and_tool("read", json!({"path": "line.txt"})),
        Reply::text(format!("```rust\n{}let last = 1;\n", "let x = f(\"y\");\n".repeat(5000))).wait(&gate),
    ]);
    let flags = [mock.flags(), vec!["--access".into(), "auto".into(), "go".into()]].concat();
    let mut terminal = home.terminal(&flags.iter().map(String::as_str).collect::<Vec<_>>(), 100, 30);
    terminal.wait_for("let last = 1;");
    terminal.send(format!("{}e\x1b[1;5Htyped", ctrl('x')));
    terminal.wait_for("+let added_0 = 1;");
    terminal.wait_for("› typed");
    gate.open();
}

#[test]
fn export_writes_a_new_markdown_file_each_time() {
    let (home, _mock, mut terminal) = replying(Reply::text("**The** answer"), 80);
    terminal.wait_answered("The answer");
    terminal.enter("/export notes.md");
    terminal.wait_for("Wrote notes.md");
    assert!(home.read("notes.md").contains("> go\n\n## Assistant\n\n**The** answer"));
    terminal.enter("/export notes.md ");
    terminal.wait_for("exists already");
    terminal.send("/export\r");
    terminal.wait_for("Wrote session-");
    terminal.send("/export\r");
    terminal.wait_for("-2.md");
}

#[test]
fn a_panic_restores_the_terminal_and_keeps_the_draft() {
    let home = Home::new();
    let faults = Faults::of(&home);
    let script = format!("stty -g > before; {SALAAM} --provider offline; stty -g > after");
    let mut terminal = Terminal::start(&home.program("sh", &["-c", &script]), 100, 24);
    terminal.wait_for("Ask anything");
    terminal.send(format!("a draft{}", ctrl('k')));
    terminal.wait_for("Actions");
    terminal.send(ESC);
    terminal.wait_gone("Actions");
    assert!(!terminal.is_restored());
    faults.panic();
    terminal.send(ctrl('l'));
    terminal.wait_exit();
    assert!(terminal.is_restored() && terminal.screen().contains("panicked"));
    assert_eq!(home.read("before"), home.read("after"));
    std::fs::remove_dir_all(home.path().join("faults")).unwrap();
    home.terminal(&["--provider", "offline"], 80, 24).wait_for("› a draft");
}

/// A process that polled, or a screen that redrew by itself, would never rest for this long.
#[cfg(target_os = "linux")]
#[test]
fn twenty_idle_sessions_on_screen_wake_no_process() {
    const REST: std::time::Duration = std::time::Duration::from_millis(1100);
    let home = Home::new();
    let mut terminal = home.terminal(&["--provider", "offline"], 120, 24);
    terminal.wait_for("Ask anything");
    for tab in 0..20 {
        terminal.send(if tab == 0 { String::new() } else { ctrl('x') + "c" });
        terminal.enter(&format!("turn {tab}."));
        terminal.wait_for(&format!("Offline reply: turn {tab}."));
    }
    let pids = [terminal.pid(), pid_of(&home.json(&["service", "status"]))];
    let wakings = || -> Vec<String> {
        let threads = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap());
        let status = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        status.filter_map(|status| Some(status.split_once("voluntary_ctxt_switches")?.1.into())).collect()
    };
    wait_until("the client and the service to rest", || {
        let before = wakings();
        std::thread::sleep(REST);
        !before.is_empty() && wakings() == before
    });
}
