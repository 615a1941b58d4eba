use super::*;

#[test]
fn providers_and_models_are_listed_with_no_service() {
    let home = Home::new();
    home.config("[providers.lab]\nbase_url = 'http://127.0.0.1:1/v1'");
    let providers = home.json(&["providers", "list"]);
    assert!(items(&providers).len() > 30 && items(&providers).last().unwrap()["id"] == "lab");
    let models = home.json(&["models", "list", "Anthropic"]);
    let sonnet = items(&models).iter().find(|model| model["id"] == "claude-sonnet-5-5").unwrap();
    assert_eq!([&sonnet["context"], &sonnet["max_output_tokens"]], [1_000_000, 128_000]);
    assert_eq!([&sonnet["price"]["input"], &sonnet["price"]["output"]], [2.0, 10.0]);
    assert_eq!(home.json(&["models", "list", "lab"]), json!([]));
    assert!(!home.state().exists());
}

#[test]
fn anthropic_defaults_to_sonnet_at_low_effort_and_binds_its_workspace() {
    let mock = Mock::start([]);
    let mut home = Home::with_anthropic(&mock).with_env("ANTHROPIC_WORKSPACE_ID", "wrkspc_1");
    let session = home.session(&CLAUDE);
    assert!(mock.requests().is_empty());
    home.turn(&session, "hi");
    let request = &mock.requests()[0];
    let controls = ["model", "max_tokens", "thinking", "output_config", "temperature"].map(|name| &request.body[name]);
    assert_eq!(json!(controls), json!(["claude-sonnet-5-5", 4096, {"type": "adaptive"}, {"effort": "low"}, null]));
    assert_eq!(request.header("anthropic-workspace-id"), Some("wrkspc_1"));

    home.json(&["service", "stop"]);
    home.set_env("ANTHROPIC_WORKSPACE_ID", "wrkspc_2");
    assert_error(&home.turn(&session, "hi")["error"], "route_conflict", "was wrkspc_1 and is now wrkspc_2");
    assert_eq!(mock.requests().len(), 1);
    home.set_env("ANTHROPIC_WORKSPACE_ID", "wrkspc_1");
    assert_completed(&home.turn(&session, "hi"));
}

#[test]
fn a_route_that_cannot_work_is_refused_with_the_remedy() {
    let home = Home::new();
    for (flags, words) in [
        ("--provider openai", "salaam models list openai"),
        ("--provider anthropic --max-output-tokens 127", "128"),
        ("--provider anthropic --max-output-tokens 128001", "128000"),
        ("--provider anthropic --effort extreme", "low, medium, high"),
        ("--provider openai-compatible --model m", "--base-url"),
        ("--provider openai-compatible --model m --base-url localhost:8080", "http://"),
        ("--provider openai-compatible --model m --base-url http://me:secret@127.0.0.1/", "salaam auth set"),
        ("--provider amazon-bedrock --model m", "AWS_REGION"),
        ("--provider google-vertex --model m", "GOOGLE_CLOUD_PROJECT"),
    ] {
        let output = home.run(&["session", "create"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>());
        assert!(
            output.code != 0 && output.stderr.contains(words) && !output.stderr.contains("secret"),
            "{flags}: {output:?}"
        );
    }
}

#[test]
fn a_provider_from_the_config_works_with_a_model_of_unknown_price() {
    let mock = Mock::start([]);
    let home = Home::new().with_env("LAB_KEY", "lab-key");
    home.config(&format!(
        "[providers.lab]\nwire = 'anthropic'\nbase_url = {:?}\nkey_variable = 'LAB_KEY'\nmodel = 'own'",
        mock.url()
    ));
    assert_eq!(home.run(&["run", "hi"]).stdout.trim(), "Mock reply");
    let request = &mock.requests()[0];
    assert_eq!((&*request.path, request.header("x-api-key")), ("/v1/messages", Some("lab-key")));
    let usage = &home.json(&["usage", "--by", "model"])[0];
    assert_eq!(json!([usage["model"], usage["input_tokens"], usage["unknown"]]), json!(["lab/own", 10, 1]));
}

#[test]
fn a_fork_does_not_take_the_key_for_a_new_endpoint_to_the_old_one() {
    let (old, new) = (Mock::start([]), Mock::start([]));
    let mut home = Home::with_anthropic(&old);
    let session = home.session(&["--provider", "anthropic"]);
    home.set_anthropic(&new);
    let fork = home.json(&["session", "fork", &session, "--provider", "anthropic"]);
    assert_eq!(home.turn(text(&fork["id"]), "hi")["state"], "completed");
    assert_eq!((old.requests().len(), new.requests().len()), (0, 1));
}

#[test]
fn a_provider_named_in_another_letter_case_keeps_the_configured_endpoint() {
    let (home, url) = (Home::new(), Mock::start([]).url());
    home.config(&format!("provider = 'anthropic'\nbase_url = {url:?}"));
    assert_eq!(home.inspect(&home.session(&["--provider", "Anthropic"]))["route"]["base_url"], url);
}
