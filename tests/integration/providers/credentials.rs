use std::os::unix::fs::PermissionsExt;

use super::*;

const KEY: &str = "sk-planted-0123456789abcdef";

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn last_key(mock: &Mock) -> String {
    mock.requests().last().unwrap().header("x-api-key").unwrap().into()
}

fn files_holding(folder: &Path, secret: &str) -> Vec<PathBuf> {
    let mut files = files_under(folder);
    files.retain(|path| {
        path.is_file()
            && std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, secret.as_bytes()).is_some())
    });
    files
}

#[cfg(target_os = "linux")]
#[test]
fn a_key_is_saved_privately_from_a_hidden_prompt() {
    use rustix::fs::{Mode, OFlags, open};
    use rustix::termios::{LocalModes, tcgetattr};

    let home = Home::new();
    let mut terminal = home.terminal(&["auth", "set", "anthropic"], 120, 10);
    terminal.wait_for("(hidden)");
    wait_until("echo to be turned off", || {
        let tty = open(
            format!("/proc/{}/fd/0", terminal.pid()),
            OFlags::RDONLY | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        !tcgetattr(tty.unwrap()).unwrap().local_modes.contains(LocalModes::ECHO)
    });
    terminal.send(format!("{KEY}\r"));
    assert_eq!(terminal.wait_exit(), 0);
    assert!(!terminal.raw().contains(KEY));

    let file = credentials(&home).join("anthropic.json");
    assert_eq!((mode(&credentials(&home)), mode(&file)), (0o700, 0o600));
    assert_eq!(files_holding(home.path(), KEY), [file]);
    assert_eq!(home.json(&["auth", "status"])[0]["source"], "file");
    assert!(!home.state().exists());

    assert_eq!(home.json(&["auth", "logout", "anthropic"])["removed"], true);
    assert_eq!(home.json(&["auth", "status"]), json!([]));
}

#[test]
fn what_is_no_key_is_refused_and_keeps_the_saved_one() {
    let home = Home::new();
    home.run_with_input(&["auth", "set", "anthropic"], format!("\u{feff}{KEY}\r\n")).json();
    for input in ["", "two words", "one\ntwo", &"k".repeat(20_000)] {
        assert_error(
            &home.run_with_input(&["auth", "set", "anthropic"], input).error(),
            "invalid_input",
            "Nothing was saved",
        );
    }
    let as_argument = home.run(&["auth", "set", "anthropic", "sk-other"]);
    assert_error(&as_argument.error(), "invalid_input", "never taken as an argument");
    assert!(!as_argument.stderr.contains("sk-other"));
    assert_error(&home.error(&["auth", "set", "gemini"]), "not_found", "Did you mean google?");
    assert!(home.read(credentials(&home).join("anthropic.json")).contains(&format!("\"{KEY}\"")));
}

#[test]
fn the_environment_wins_over_the_file_and_the_file_over_the_legacy_one() {
    let mock = Mock::start([]);
    let mut home = Home::new();
    home.config(&format!("[providers.anthropic]\nbase_url = {:?}", mock.url()));
    home.write(".env", "ANTHROPIC_API_KEY=from-dotenv\n");
    let session = home.session(&CLAUDE);
    assert_error(&home.turn(&session, "hi")["error"], "no_credential", "salaam auth login anthropic");
    assert_eq!(home.json(&["session", "usage", &session])["requests"], 0);

    home.write(credentials(&home).join("anthropic"), "legacy-key\n");
    assert_completed(&home.turn(&session, "hi"));
    assert_eq!(last_key(&mock), "legacy-key");

    home.run_with_input(&["auth", "login", "anthropic"], "saved-key").json();
    home.turn(&session, "hi");
    assert_eq!(last_key(&mock), "saved-key");

    home.set_env("ANTHROPIC_API_KEY", "variable-key");
    home.turn(&home.session(&CLAUDE), "hi");
    assert_eq!(last_key(&mock), "variable-key");
    assert_eq!(home.json(&["auth", "status", "anthropic"])[0]["source"], "environment");
}

#[test]
fn a_saved_key_goes_only_to_the_origin_that_it_was_saved_for() {
    let (trusted, other) = (Mock::start([]), Mock::start([]));
    let home = Home::new().with_env("ANTHROPIC_BASE_URL", other.url());
    home.run_with_input(&["auth", "set", "anthropic", "--base-url", &trusted.url()], KEY).json();
    assert_error(&home.turn(&home.session(&CLAUDE), "hi")["error"], "route_conflict", "It was not sent");
    assert!(other.requests().is_empty());

    home.turn(&home.session(&["--provider", "anthropic", "--base-url", &trusted.url()]), "hi");
    assert_eq!(last_key(&trusted), KEY);
}

#[test]
fn a_planted_key_shows_in_no_file_and_no_output() {
    let echo = |kind: &str| {
        json!({"type": "error", "error": {"type": kind, "message": format!("{kind} for {KEY}")}}).to_string()
    };
    let failures = [
        (Reply::status(401, echo("authentication_error")), "unauthorized", "salaam auth login anthropic"),
        (Reply::status(400, echo("Your credit balance is too low")), "provider_error", "Add credit"),
        (Reply::status(429, echo("rate_limit_error")).header("retry-after", "42"), "rate_limited", "in 42 s, after"),
        (Reply::status(400, echo("prompt is too long")), "context_full", "session compact"),
        (Reply::status(500, echo("api_error")), "provider_error", "HTTP 500"),
        (Reply::status(307, "").header("location", &format!("/elsewhere?key={KEY}")), "provider_error", "redirected"),
        (Reply::raw(format!("data: {}\n\n", echo("overloaded_error"))), "rate_limited", "overloaded"),
        (Reply::raw(format!("<html>{KEY}</html>")), "provider_error", "--base-url"),
    ];
    for saved in [true, false] {
        let gate = Gate::new();
        let mock = Mock::start([Reply::tool("list", json!({})), Reply::text("Done").wait(&gate)]);
        let mut home = Home::new().with_env("ANTHROPIC_BASE_URL", mock.url());
        let mut shown = String::new();
        match saved {
            true => shown += &format!("{:?}", home.run_with_input(&["auth", "set", "anthropic"], KEY)),
            false => home.set_env("ANTHROPIC_API_KEY", KEY),
        }
        let session = home.session(&CLAUDE);
        home.submit(&session, "hi");
        mock.wait_for(2);
        if cfg!(target_os = "linux") {
            let (worker, service) =
                (pid_of(&home.inspect(&session)["worker"]), pid_of(&home.json(&["service", "status"])));
            shown.extend([
                home.read(format!("/proc/{worker}/environ")),
                home.read(format!("/proc/{worker}/cmdline")),
                home.read(format!("/proc/{service}/cmdline")),
            ]);
        }
        gate.open();
        assert_completed(&home.wait_turn(&session));
        for (reply, code, words) in &failures {
            mock.push(reply.clone());
            assert_error(&home.turn(&session, "again")["error"], code, words);
        }
        let requests = mock.requests();
        assert_eq!(requests.len(), 2 + failures.len(), "nothing is resent");
        assert!(
            requests.iter().all(|request| request.header("x-api-key") == Some(KEY) && !request.text().contains(KEY))
        );

        let about_session = ["inspect", "events", "usage", "export"].map(|verb| vec!["session", verb, &session]);
        for command in about_session.into_iter().chain([
            vec!["auth", "status"],
            vec!["providers", "list"],
            vec!["service", "status"],
            vec!["usage"],
        ]) {
            let output = home.run(&command);
            assert_eq!(output.code, 0, "{output:?}");
            shown += &format!("{output:?}");
        }
        assert!(!shown.contains(KEY), "{shown}");
        assert_eq!(
            files_holding(home.path(), KEY),
            Vec::from_iter(saved.then(|| credentials(&home).join("anthropic.json")))
        );
    }
}

#[test]
fn a_key_variable_is_not_stored_whatever_its_name() {
    let mock = Mock::start([]);
    let home = Home::new().with_env("WORK_LLM", KEY);
    let url = mock.url();
    home.config(&format!("[providers.lab]\nwire = 'anthropic'\nbase_url = {url:?}\nkey_variable = 'WORK_LLM'"));
    let session = home.session(&["--provider", "lab", "--model", "own"]);
    home.turn(&session, "hi");
    assert_eq!(last_key(&mock), KEY);
    // Nor when a mistake keeps the config from being read. After a restart, the environment is lent again.
    home.json(&["service", "stop"]);
    home.config("[providers.lab\nkey_variable = 'WORK_LLM'");
    home.run(&["session", "submit", &session, "--text", "again", "--wait"]);
    assert_eq!(files_holding(&home.state(), KEY), Vec::<PathBuf>::new());
}
