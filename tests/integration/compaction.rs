//! Compaction makes room with no model's help, and forgets nothing that cannot be found again.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

/// Reads a page of text `pages` times, searches its history, and reports honest sizes throughout.
fn reader(home: &Home, pages: usize) -> Mock {
    home.config("context_window = 8000\nrequests_per_attempt = 500");
    // Long enough to be left out: a compaction keeps output that is about as short as its placeholder.
    home.write("0.txt", format!("The vault code is PELICAN-7.\n{}", "more\n".repeat(60)));
    home.write("page.txt", "filler words that take up room in the window\n".repeat(120));
    let step = AtomicUsize::new(0);
    Mock::with(move |request| {
        let reply = match step.fetch_add(1, Ordering::SeqCst) {
            0 => Reply::tool("read", json!({"path": "0.txt"})),
            step if step <= pages => Reply::tool("read", json!({"path": "page.txt"})),
            step if step == pages + 1 => Reply::tool("salaam_history", json!({"query": "VAULT code"})),
            _ => Reply::text("All read."),
        };
        reply.usage(request.text().len() as u64 / 4, 20)
    })
}

#[test]
fn the_next_request_has_instructions_facts_and_the_latest_turn_word_for_word() {
    let (mock, home) = (Mock::start([]), Home::new());
    home.write("AGENTS.md", "Always run the linter.");
    let session = home.session_on(&mock, &[]);
    home.turn(&session, "An early instruction");
    let latest = "The  latest\ninstruction, with \"quotes\"";
    home.turn(&session, latest);
    home.json(&["task", "update", &session, "--kind", "constraint", "--text", "No unsafe code"]);
    assert_eq!(home.error(&["session", "compact", &session, "--task-version", "0"])["code"], "revision_conflict");
    let started = home.json(&["session", "compact", &session, "--task-version", "1"]);
    assert_eq!(started["state"], "running");
    let ended = wait_for("the compaction", || {
        Some(home.json(&["compactions", "inspect", text(&started["id"])])).filter(|it| it["state"] != "running")
    });
    assert_eq!((&ended["state"], &ended["cost_usd"]), (&json!("completed"), &json!(0.0)));
    assert_eq!(home.json(&["session", "usage", &session])["requests"], 2);

    home.turn(&session, "Next");
    let [_, _, next] = &mock.requests()[..] else { panic!("a compaction made a request") };
    for kept in ["Always run the linter.", "No unsafe code", json!(latest).to_string().trim_matches('"')] {
        assert!(next.text().contains(kept), "{kept}");
    }
    assert!(!next.text().contains("An early instruction"));
}

#[test]
fn a_compaction_that_gains_no_room_says_so() {
    let home = Home::new();
    let session = home.session(&[]);
    home.turn(&session, "The only turn");
    let ended = home.json(&["session", "compact", &session, "--wait"]);
    assert!(text(&ended["outcome"]).contains("gained no room"), "{ended}");
}

#[test]
fn one_attempt_outgrows_its_window_five_times_and_still_finds_an_early_detail() {
    let home = Home::new();
    let mock = reader(&home, 30);
    let session = home.session_on(&mock, &[]);
    let facts = ["Read everything", "Never skip a page"];
    for fact in facts {
        home.json(&["task", "update", &session, "--kind", "constraint", "--text", fact]);
    }
    let (mut attempt, mut compactions) = (home.turn(&session, "Read the pages"), 0);
    while attempt["state"] == "failed" {
        assert_eq!(attempt["error"]["code"], "context_full", "{attempt}");
        assert!(text(&attempt["error"]["hint"]).contains("session compact"));
        compactions += 1;
        assert!(compactions < 30, "compaction makes no progress");
        home.json(&["session", "compact", &session, "--continue"]);
        attempt = home.wait_turn(&session);
    }
    assert_eq!(attempt["reply"], "All read.");
    assert!(compactions >= 5, "{compactions}");
    let requests = mock.requests();
    assert!(requests.iter().all(|request| request.text().len() / 4 < 8000));
    let [.., before, last] = &requests[..] else { unreachable!() };
    assert!(!before.text().contains("PELICAN-7"));
    assert!(last.tool_results().last().unwrap().contains("PELICAN-7"));
    assert!(facts.iter().chain(&["Read the pages"]).all(|fact| last.text().contains(fact)));
}

#[test]
fn history_is_paged_from_the_newest_entry_to_the_oldest() {
    let home = Home::new();
    let session = home.session(&[]);
    for turn in 0..4 {
        home.turn(&session, &format!("turn-{turn} {}", "word ".repeat(2000)));
    }
    home.json(&["session", "compact", &session, "--wait"]);
    let (mut arguments, mut pages) = (json!({}), Vec::new());
    loop {
        let page = text(&home.tool(&session, "salaam_history", arguments)["text"]).to_owned();
        let next = page.rsplit_once("before=").and_then(|(_, rest)| rest.trim_end_matches('.').parse::<i64>().ok());
        pages.push(page);
        let Some(before) = next else { break };
        arguments = json!({"before": before});
    }
    assert!(pages.len() > 2);
    for turn in 0..4 {
        assert_eq!(pages.concat().matches(&format!("user: turn-{turn}")).count(), 1);
    }
}

#[test]
fn run_and_the_plain_client_name_the_command_that_makes_room() {
    for face in ["run", "plain"] {
        let home = Home::new();
        let mock = reader(&home, 30);
        let session = home.session_on(&mock, &[]);
        let output = match face {
            "run" => home.run(&["run", "--continue", "Read the pages"]),
            _ => home.run_with_input(&["attach", &session, "--plain"], "Read the pages\n"),
        };
        let command = format!("salaam session compact {} --continue", &session[..8]);
        assert!((output.stdout + &output.stderr).contains(&command), "{face}");
    }
}

#[test]
fn the_screen_warns_and_one_key_compacts_and_continues() {
    let home = Home::new();
    home.config("context_window = 8000");
    home.write("page.txt", "filler words that take up room in the window\n".repeat(120));
    let mock = Mock::start([
        Reply::text("Earlier."),
        Reply::tool("read", json!({"path": "page.txt"})).usage(6600, 20),
        Reply::text("All read."),
    ]);
    let session = home.session_on(&mock, &[]);
    home.turn(&session, "The first wish");
    home.turn(&session, "Read the page");
    let mut screen = home.terminal(&["attach", &session], 100, 30);
    screen.wait_for("▲ context 82%");
    screen.wait_for("compacts and continues");
    screen.send("\r");
    screen.wait_for("All read.");
    assert_eq!(home.json(&["task", "inspect", &session])["facts"][0]["text"], "The first wish");
}

#[test]
fn suggested_facts_stay_few_however_often_a_session_is_compacted() {
    let home = Home::new();
    let session = home.session(&[]);
    for turn in 0..20 {
        home.turn(&session, &format!("wish {turn}"));
        if turn % 5 == 4 {
            home.json(&["session", "compact", &session, "--continue", "--wait"]);
        }
    }
    let facts = home.json(&["task", "inspect", &session])["facts"].clone();
    assert_eq!((items(&facts).len(), &facts[0]["text"]), (10, &json!("wish 0")));
    assert!(facts.to_string().contains("Asked earlier: wish 18"));
}

#[test]
fn a_history_search_finds_quotes_and_words_that_are_also_keys_of_events() {
    let home = Home::new();
    let session = home.session(&[]);
    for instruction in [r#"it said "error": none"#, "unrelated", "an ERROR"] {
        home.turn(&session, instruction);
    }
    let before = home.inspect(&session)["cursor"].as_i64().unwrap() + 1;
    for (query, found) in [("error", "4 found"), (r#""error":"#, "2 found")] {
        let output = home.tool(&session, "salaam_history", json!({"query": query, "before": before}));
        assert_eq!(output["summary"], found, "{output}");
    }
}

#[test]
fn inspect_lists_every_attempt_of_a_session_that_takes_several_pages() {
    let home = Home::new();
    let session = home.session(&[]);
    home.submit(&session, "[slow] 600");
    let mut rpc = Rpc::to(&home);
    for number in 1..=3 {
        let text = number.to_string().repeat(600_000);
        rpc.command(salaam::protocol::Submit { session: session.clone(), text, ..Default::default() }).unwrap();
    }
    let page = rpc.call(salaam::protocol::ListAttempts { session: session.clone(), before: None }).unwrap();
    assert_eq!(page.len(), 2);
    let starts: String = home.attempts(&session, "text").iter().map(|text| &text[..1]).collect();
    assert_eq!(starts, "[123");
}

#[test]
fn an_instruction_typed_into_a_full_context_is_sent_after_a_compaction() {
    let home = Home::new();
    home.config("context_window = 8000");
    let mock = Mock::start([Reply::text("Earlier.").usage(7900, 20), Reply::text("There is room.")]);
    let session = home.session_on(&mock, &[]);
    home.turn(&session, "The first wish");
    assert_eq!(home.turn(&session, "The second wish")["error"]["code"], "context_full");
    let mut screen = home.terminal(&["attach", &session], 100, 30);
    screen.wait_for("compacts and continues");
    screen.enter("The third wish");
    screen.wait_for("There is room.");
    assert_has(&mock.requests()[1].last_user_text(), "The third wish");
    assert_eq!(home.attempts(&session, "state").len(), 3);
}
