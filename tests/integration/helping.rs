//! What explains Salaam: the doctor, completions, manual pages and help.

use crate::support::*;

fn check(report: &Value, name: &str) -> Value {
    let found = items(report).iter().find(|check| check["check"] == name);
    found.unwrap().clone()
}

#[test]
fn the_doctor_creates_nothing_and_gives_each_lack_a_remedy() {
    let home = Home::new();
    let report = home.json(&["doctor"]);
    assert!(!home.state().exists());
    for lack in ["credentials", "clipboard", "terminal"] {
        assert_eq!(check(&report, lack)["status"], "warning", "{report:#}");
        assert!(check(&report, lack)["remedy"].is_string());
    }

    let home = home.with_env("ANTHROPIC_API_KEY", "not-to-be-shown");
    let service = pid_of(&home.json(&["service", "start"]));
    let mut terminal = home.terminal(&["doctor"], 200, 40);
    assert_eq!(terminal.wait_exit(), 0);
    let screen = terminal.screen();
    for fact in [&format!("pid {service}"), "ANTHROPIC_API_KEY", "200×40"] {
        assert!(screen.contains(fact), "{screen}");
    }
    assert!(!screen.contains("not-to-be-shown"));
}

#[test]
fn the_doctor_fails_on_a_broken_config_and_names_the_line() {
    let home = Home::new();
    home.config("provider = \"offline\"\nthem = \"night\"\n");
    let output = home.run(&["doctor"]);
    assert!(text(&output.error()["message"]).contains("config"));
    let report = serde_json::from_str(&output.stdout).unwrap();
    assert!(text(&check(&report, "config")["detail"]).contains("line 2"));
}

/// What the script gets for the last of these words.
fn complete(home: &Home, shell: &str, words: &[&str]) -> Vec<String> {
    let mut command = home.command(&[&["--", "salaam"], words].concat());
    command.env("SALAAM_COMPLETE", shell);
    command.env("_CLAP_COMPLETE_INDEX", words.len().to_string());
    let output = Running::start(command).finish();
    let value = |line: &str| line.split('\t').next().unwrap().to_owned();
    output.stdout.lines().map(value).collect()
}

#[test]
fn completion_offers_commands_and_sessions_and_keeps_names_as_text() {
    let home = Home::new();
    let script = home.run(&["completions", "bash"]).stdout;
    assert!(script.contains("SALAAM_COMPLETE") && script.contains(" sal\n"));
    assert_eq!(home.run(&["completions", "csh"]).code, 2);
    assert_eq!(complete(&home, "fish", &["session", "ren"]), ["rename"]);
    assert!(complete(&home, "fish", &["attach", "f"]).is_empty());
    assert!(!home.state().exists());

    home.session(&["--name", "pay $5; now"]);
    let twin = ["twin"; 2].map(|name| home.session(&["--name", name]));
    assert_eq!(complete(&home, "fish", &["attach", "p"]), ["pay $5; now"]);
    assert_eq!(complete(&home, "bash", &["approvals", "list", "--session", r"pay\ "]), [r"pay\ \$5\;\ now"]);
    let all = complete(&home, "fish", &["session", "inspect", ""]);
    assert!(twin.iter().all(|id| all.contains(&id[..8].into())), "{all:?}");
    assert!(complete(&home, "fish", &["--state", "other", "attach", "p"]).is_empty());
}

#[test]
fn help_and_manual_pages_end_with_examples() {
    let home = Home::new();
    let help = home.run(&["session", "move", "--help"]).stdout;
    assert!(help.contains("salaam session move review"), "{help}");
    assert!(home.run(&["man"]).stdout.contains(".TH salaam 1"));
    home.json(&["man", "--output", "man1"]);
    assert!(home.read("man1/salaam-session-move.1").contains("session move review"));
}

#[test]
fn a_hint_names_the_state_folder_that_was_given() {
    let home = Home::new();
    let state = home.path().join("other");
    let state = state.to_str().unwrap();
    home.session(&["--state", state]);
    let error = home.error(&["session", "inspect", "nobody", "--state", state]);
    home.json(&["service", "stop", "--state", state]);
    let command = format!("`salaam --state {state} session list`");
    assert!(text(&error["hint"]).contains(&command), "{error}");
}
