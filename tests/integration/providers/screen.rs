//! Setting a provider up, and changing model, in the full-screen client.

use super::sign_in::{home_with, issued, redirect_from, responses_server};
use super::*;

/// Types into the dialog that shows `title`, and confirms.
fn answer(terminal: &mut Terminal, title: &str, typed: &str) {
    terminal.wait_for(title);
    terminal.send(format!("\x1b[200~{typed}\x1b[201~\r"));
}

fn wait_status(terminal: &Terminal, fact: &str) {
    terminal.wait_screen(fact, |screen| {
        !screen.contains("Type to filter") && screen.lines().last().unwrap().contains(fact)
    });
}

#[test]
fn with_no_credential_setup_leads_to_a_reply_with_no_restart() {
    let mock = Mock::start([Reply::text("Hello there").usage(200_000, 10_000)]);
    let home = Home::new().with_env("ANTHROPIC_BASE_URL", mock.url());
    let mut terminal = home.terminal(&["my first words"], 100, 30);
    terminal.wait_for("Offline");
    answer(&mut terminal, "Choose a provider to begin", "");
    answer(&mut terminal, "Paste your API key", "not a key");
    answer(&mut terminal, "That is not a key", "sk-typed-key");
    answer(&mut terminal, "Choose the model", "");
    wait_status(&terminal, "claude-sonnet-5-5");
    terminal.send("\r");
    terminal.wait_for("Hello there");
    wait_status(&terminal, "context 21% · $0.50");
    let request = &mock.requests()[0];
    assert_eq!((request.header("x-api-key"), &*request.last_user_text()), (Some("sk-typed-key"), "my first words"));
    assert!(!terminal.raw().contains("sk-typed-key"));

    wait_status(&home.terminal(&[], 100, 30), "claude-sonnet-5-5");
}

#[test]
fn a_local_server_names_its_models_and_becomes_the_default() {
    let mock = Mock::start([Reply::raw(r#"{"data": [{"id": "small"}, {"id": "large"}]}"#)]);
    let home = Home::new();
    home.config("\u{feff}# Mine\r\n[providers.lab]\r\nmodel = 'x'\r\n");
    let mut terminal = home.terminal(&[], 100, 30);
    answer(&mut terminal, "Choose a provider", "openai-compatible");
    answer(&mut terminal, "its address", &format!("{}/v1", mock.url()));
    answer(&mut terminal, "Choose the model", "large");
    terminal.wait_for("Saved as the default");
    terminal.enter("greetings");
    terminal.wait_for("Mock reply");
    wait_status(&terminal, "cost unknown");

    assert_eq!(home.run(&["run", "hi"]).code, 0);
    assert_eq!(mock.requests()[2].body["model"], "large");
    assert!(home.read("../.config/salaam/config.toml").ends_with("# Mine\r\n[providers.lab]\r\nmodel = 'x'\r\n"));
}

#[test]
fn a_sign_in_works_on_screen_which_then_says_that_output_is_not_capped() {
    let (issuer, api) = (Mock::start([issued("access", "refresh", 3600)]), responses_server());
    let home = home_with(&["openai-codex"], &issuer, &api);
    let mut terminal = home.terminal(&[], 100, 30);
    answer(&mut terminal, "Choose a provider", "ChatGPT");
    let screen = terminal.wait_for("copy the address");
    let address: String = screen
        .lines()
        .skip_while(|row| !row.starts_with("http"))
        .map(str::trim)
        .take_while(|row| !row.is_empty())
        .collect();
    answer(&mut terminal, "Sign in to", &redirect_from(&address));
    answer(&mut terminal, "Choose the model", "");
    wait_status(&terminal, "cannot cap output");
    terminal.enter("greetings");
    terminal.wait_for("They differ");
}

#[test]
fn the_model_and_effort_pickers_fork_the_session() {
    let mock = Mock::start([]);
    let (home, original) = claude_on(&mock);
    home.turn(&original, "remember the walrus");
    let mut terminal = home.terminal(&["attach", &original], 100, 30);
    terminal.wait_for("Mock reply");
    terminal.enter("/effort");
    answer(&mut terminal, "another effort", "xhigh");
    terminal.wait_for("Forked to claude-sonnet-5-5");
    terminal.enter("/model");
    answer(&mut terminal, "another model", "claude-fable-5-2");
    terminal.wait_for("Forked to claude-fable-5-2");
    terminal.enter("what animal");

    let request = &mock.wait_for(2)[1];
    assert_eq!([&request.body["model"], &request.body["output_config"]["effort"]], ["claude-fable-5-2", "xhigh"]);
    assert!(request.text().contains("walrus"));
    let route = &home.inspect(&original)["route"];
    assert_eq!([&route["model"], &route["effort"]], ["claude-sonnet-5-5", "low"]);
}

#[test]
fn a_refused_key_is_replaced_without_leaving_the_session() {
    let mock = Mock::start([Reply::status(401, "")]);
    let home = Home::new().with_env("ANTHROPIC_BASE_URL", mock.url());
    home.run_with_input(&["auth", "set", "anthropic"], "wrong").json();
    let mut terminal = home.terminal(&["hi"], 100, 30);
    terminal.wait_for("/login sets");
    terminal.enter("/login");
    answer(&mut terminal, "Paste your API key", "right");
    terminal.wait_for("the next request to Anthropic uses it");
    terminal.send("\r");
    terminal.wait_for("Mock reply");
    assert_eq!(mock.requests()[1].header("x-api-key"), Some("right"));
}
