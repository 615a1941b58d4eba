//! No work waits unseen: counts, the title, notifications, and the `notify` command.

use salaam::protocol::{CreateSession, NewSession};

use super::*;

fn notifications(terminal: &Terminal) -> Vec<String> {
    let raw = terminal.raw();
    let texts = raw.split("\x1b]9;").skip(1);
    texts.map(|rest| rest.split('\x07').next().unwrap().into()).collect()
}

fn title(terminal: &Terminal) -> String {
    let raw = terminal.raw();
    let (_, rest) = raw.rsplit_once("\x1b]2;").unwrap_or_default();
    rest.split('\x07').next().unwrap().into()
}

fn ask_to_write(home: &Home, session: &str) -> Value {
    home.start_tool(session, "write", json!({"path": format!("{session}.txt"), "content": "x"}));
    home.approval(session)
}

#[test]
fn three_of_ten_need_a_person_one_count_one_notice_each_one_key_to_the_next() {
    let home = Home::new();
    let names: Vec<_> = (0..10).map(|number| format!("job{number}")).collect();
    for name in &names {
        home.session(&["--name", name, "--access", "ask"]);
    }
    let mut terminal = attach(&home, "job0", 120, 30);
    terminal.wait_for(COMPOSER);
    let waiting = ["job2", "job5", "job7"];
    let approvals = waiting.map(|name| ask_to_write(&home, name));

    terminal.wait_for("3 need you · Ctrl+N");
    wait_until("the count in the title", || title(&terminal).starts_with("(3 need you)"));
    for name in ["job2", "job5", "job7", "job2"] {
        terminal.send(CTRL_N);
        terminal.wait_for(&format!("{name}.txt"));
    }
    // Changes reach the client in batches, and those of one batch have no order.
    let mut told = notifications(&terminal);
    told.sort();
    assert_eq!(told, waiting.map(|name| format!("Salaam: “{name}” needs an approval")));
    home.decide(&approvals[1], "deny");
    terminal.wait_for("2 need you");
}

#[test]
fn a_session_that_waits_is_counted_however_many_came_after_it() {
    let home = Home::new();
    home.config("approval_timeout_seconds = 3600");
    ask_to_write(&home, &home.session(&["--name", "forgotten", "--access", "ask"]));
    let mut rpc = Rpc::to(&home);
    let new = NewSession { cwd: home.project(), ..NewSession::default() };
    let later: Vec<_> = (0..210).map(|_| rpc.command(CreateSession(new.clone())).unwrap().id).collect();

    let mut terminal = attach(&home, &later[0].to_string(), 100, 24);
    terminal.wait_for("1 needs you");
    terminal.wait_for("Ctrl+O approvals");
    terminal.send(CTRL_N);
    wait_controller(&home, "forgotten", &terminal);
}

#[test]
fn an_approval_that_expired_still_needs_a_person() {
    let home = Home::new();
    home.config("approval_timeout_seconds = 1");
    let session = home.session(&["--access", "ask"]);
    home.start_tool(&session, "write", json!({"path": "a.txt", "content": "x"}));
    home.wait_turn(&session);
    let mut terminal = offline(&home, 80, 24);
    terminal.wait_for("1 needs you");
    terminal.send(CTRL_N);
    terminal.wait_for("The approval expired");
    home.terminal(&["session", "list"], 160, 24).wait_for("ready (approval expired)");
}

#[test]
fn a_queue_that_esc_held_is_kept_in_order_and_one_key_sends_it() {
    let home = Home::new();
    let mock = Mock::start([Reply::text("Begun").wait(&Gate::new())]);
    let session = home.session_on(&mock, &["--name", "queue"]);
    let mut terminal = attach(&home, &session, 80, 24);
    say(&mut terminal, "go");
    terminal.wait_for("Begun");
    say(&mut terminal, "first in line");
    say(&mut terminal, "second in line");
    terminal.wait_for("queued  second in line");
    terminal.send(ESC);
    terminal.wait_for("2 queued instructions are held");
    detach(terminal);

    let mut terminal = attach(&home, &session, 80, 24);
    terminal.wait_for("Enter sends them");
    assert_eq!(mock.requests().len(), 1);
    terminal.send("\r");
    let sent: Vec<_> = mock.wait_for(3).iter().map(Request::last_user_text).collect();
    assert_eq!(sent[1..], ["first in line", "second in line"]);
}

#[test]
fn work_that_finishes_in_view_is_told_only_while_the_terminal_is_out_of_focus() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    turn(&mut terminal, "watched");
    // The sidebar shows that the news of this turn has arrived.
    leader(&mut terminal, "b");
    terminal.wait_for("○ watched");
    assert_eq!(notifications(&terminal), [""; 0]);

    terminal.send("\x1b[O");
    turn(&mut terminal, "away");
    wait_until("a notification", || notifications(&terminal) == ["Salaam: “watched” has finished"]);
    wait_until("the title to be at rest", || title(&terminal) == "watched · salaam");
}

#[test]
fn the_notify_command_runs_only_while_nobody_is_attached() {
    let home = Home::new();
    home.config(r#"notify = ["sh", "-c", 'echo "$SALAAM_EVENT $1" >> "$SALAAM_FOLDER/told"', "sh"]"#);
    let told = || std::fs::read_to_string(home.project().join("told")).unwrap_or_default();
    let mut terminal = offline(&home, 80, 24);
    turn(&mut terminal, "attended");
    finished(&home, "seen on the screen", "hello");
    terminal.wait_for("“seen on the screen” has finished");
    detach(terminal);
    // `run` follows its turn once that is accepted, so the turn must last until then.
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("Begun").wait(&gate)]);
    let mut run = home.command(&["run", "followed"]);
    run.args(mock.flags());
    let mut run = Running::start(run);
    run.close_input();
    run.stdout_has("Begun");
    gate.open();
    assert_eq!(run.finish().code, 0);

    let session = home.session(&["--name", "$(touch x); -n", "--access", "ask"]);
    let approval = ask_to_write(&home, &session);
    let first = "approval “$(touch x); -n” needs an approval\n";
    wait_until("the first notice", || !told().is_empty());
    assert_eq!(told(), first);
    home.decide(&approval, "approve");
    wait_until("the second notice", || told() != first);
    assert_eq!(told(), format!("{first}finished “$(touch x); -n” has finished\n"));
}

#[test]
fn a_notify_command_that_fails_is_logged_and_harms_nothing() {
    let home = Home::new();
    home.config("notify = ['no-such-notifier']");
    let session = home.session(&[]);
    assert_eq!(home.turn(&session, "hello")["state"], "completed");
    wait_until("the log to name it", || home.read(home.state().join("service.log")).contains("no-such-notifier"));
}

#[test]
fn a_long_name_leaves_room_for_its_fork_suffix_and_the_key_in_a_notice() {
    let home = Home::new();
    let session = home.session(&["--access", "ask", "--name", &format!("{}(fork)", "long ".repeat(30))]);
    let mut terminal = offline(&home, 80, 24);
    leader(&mut terminal, "b");
    terminal.wait_for("long long long lo… (fork)");
    home.start_tool(&session, "write", json!({"path": "a.txt", "content": "x"}));
    // The notice is soon gone from the screen, but stays in what was written to it.
    wait_until("the notice's end", || terminal.raw().contains("there"));
}
