use super::*;

fn busy(status: u16, seconds: &str) -> Reply {
    Reply::status(status, "{}").header("retry-after", seconds)
}

fn notices(home: &Home, session: &str) -> Vec<String> {
    home.events_of(session, "notice").iter().map(|event| text(&event["text"]).into()).collect()
}

#[test]
fn retries_are_bounded_journaled_and_only_for_definite_refusals() {
    let mock = Mock::start([busy(429, "0"), busy(529, "0")]);
    let (home, session) = claude_on(&mock);
    home.config("retries = 2");
    assert_completed(&home.turn(&session, "hi"));
    let expected = [
        "Anthropic is limiting the rate of requests (HTTP 429). Retry 1 of 2 in 0 s.",
        "Anthropic is overloaded (HTTP 529). Retry 2 of 2 in 0 s.",
    ];
    assert_eq!(notices(&home, &session), expected);
    assert_eq!(home.json(&["session", "usage", &session])["requests"], 3);

    let no_credit = Reply::status(429, r#"{"error": {"code": "insufficient_quota"}}"#);
    for script in [
        vec![busy(429, "0"); 3],
        vec![busy(500, "0")],
        vec![busy(429, "3600")],
        vec![no_credit],
        vec![Reply::text("a").cut()],
    ] {
        let expected = mock.requests().len() + script.len();
        script.into_iter().for_each(|reply| mock.push(reply));
        assert_eq!(home.turn(&session, "hi")["state"], "failed");
        assert_eq!(mock.requests().len(), expected);
    }
}

#[test]
fn the_pause_before_a_retry_is_shown_and_can_be_cancelled() {
    let mock = Mock::start([busy(429, "100")]);
    let (home, session) = claude_on(&mock);
    home.config("retries = 1");
    home.submit(&session, "hi");
    let mut terminal = home.terminal(&["attach", &session], 120, 24);
    terminal.wait_for("Retry 1 of 1 in 100 s");
    terminal.send("\x1b");
    assert_eq!(home.wait_turn(&session)["state"], "cancelled");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn one_command_or_one_action_retries_every_failed_session() {
    let mock = Mock::start([]);
    let (home, healthy) = claude_on(&mock);
    home.turn(&healthy, "fine");
    let failing = [home.session(&CLAUDE), home.session(&CLAUDE)];
    let fail = || {
        for session in &failing {
            mock.push(busy(529, "0"));
            assert_eq!(home.turn(session, "unlucky")["state"], "failed");
        }
    };
    fail();
    assert_eq!(items(&home.json(&["session", "retry-failed", "--dry-run"])).len(), 2);
    assert_eq!(mock.requests().len(), 3);
    home.json(&["session", "retry-failed"]);
    failing.iter().for_each(|session| assert_completed(&home.wait_turn(session)));
    assert_eq!(home.json(&["session", "retry-failed"]), json!([]));

    fail();
    let mut terminal = home.terminal(&["attach", &healthy], 100, 30);
    terminal.wait_for("Mock reply");
    terminal.enter("/retry-failed");
    terminal.wait_for("Try again in these sessions?");
    terminal.send("y");
    mock.wait_for(9);
    failing.iter().for_each(|session| assert_completed(&home.wait_turn(session)));
    assert_eq!(mock.requests().len(), 9);
}
