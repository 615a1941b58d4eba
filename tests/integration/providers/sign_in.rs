use std::io::{Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::*;

const CHATGPT: [&str; 4] = ["--provider", "openai", "--model", "gpt-6.2-sol"];

pub fn issued(access: &str, refresh: &str, seconds: u32) -> Reply {
    Reply::raw(
        json!({"access_token": access, "refresh_token": refresh, "expires_in": seconds, "token_type": "Bearer"})
            .to_string(),
    )
}

pub fn responses_server() -> Mock {
    Mock::with(|_| Reply::raw(stream("responses", "answer")))
}

pub fn home_with(providers: &[&str], issuer: &Mock, api: &Mock) -> Home {
    let home = Home::new();
    let table = |id| {
        format!("[providers.{id}]\nsign_in_url = {:?}\nbase_url = {:?}\nclient_id = 'app'\n", issuer.url(), api.url())
    };
    home.config(&providers.iter().map(table).collect::<String>());
    home
}

/// Where ChatGPT sends a browser that has consented at `address`.
pub fn redirect_from(address: &str) -> String {
    format!("{}?code=granted&client_id=issued-client&state={}", field(address, "redirect_uri"), field(address, "state"))
}

/// Returns the waiting command, and the address that it asks the user to open.
pub fn begin(home: &Home, provider: &str) -> (Running, String) {
    let login = home.spawn(&["auth", "login", provider, "--oauth"]);
    let said = login.stderr_has("address here");
    (login, said.lines().find(|line| line.starts_with("http")).unwrap().into())
}

fn sign_in_by_pasting(home: &Home) -> String {
    let (mut login, address) = begin(home, "openai");
    login.send(redirect_from(&address) + "\n");
    assert_eq!(login.finish().json()["source"], "oauth");
    address
}

fn browse(address: &str) -> String {
    let (host, path) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (mut stream, mut page) = (TcpStream::connect(host).unwrap(), String::new());
    write!(stream, "GET /{path} HTTP/1.1\r\nhost: {host}\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

#[test]
fn chatgpt_signs_in_with_no_local_browser_and_its_routes_refuse_a_cap() {
    let (issuer, api) = (Mock::start([issued("access-1", "refresh-1", 3600)]), responses_server());
    let home = home_with(&["openai", "openai-codex"], &issuer, &api);
    let address = sign_in_by_pasting(&home);
    let form = text(&issuer.requests()[0].body).to_owned();
    assert_eq!([field(&form, "code"), field(&form, "client_id")], ["granted", "issued-client"]);
    assert_eq!(challenge(&field(&form, "code_verifier")), field(&address, "code_challenge"));

    for provider in ["openai", "openai-codex"] {
        let route = ["--provider", provider, "--model", "gpt-6.2-sol"];
        let session = home.session(&route);
        assert_completed(&home.turn(&session, "hi"));
        let request = api.requests().pop().unwrap();
        assert_eq!(request.header("authorization"), Some("Bearer access-1"));
        assert!(request.body.get("max_output_tokens").is_none());
        assert_eq!(home.json(&["session", "usage", &session])["unknown"], 1, "a subscription has no price for a token");
        assert_error(
            &home.error(&[&["session", "create", "--max-output-tokens", "999"], &route[..]].concat()),
            "invalid_input",
            "cannot cap",
        );
    }
    home.json(&["service", "stop"]);
    let health = home.json(&[&["service", "start"], &CHATGPT[..]].concat());
    assert_eq!([&health["task_budgets"], &health["task_token_budgets"]], [true, false]);
}

#[test]
fn only_the_answer_to_this_sign_in_ends_it() {
    let (issuer, api) = (Mock::start([]), Mock::start([]));
    let home = home_with(&["openai"], &issuer, &api);
    let (mut login, address) = begin(&home, "openai");
    let (callback, state) = (field(&address, "redirect_uri"), field(&address, "state"));
    assert!(browse(&format!("{callback}?code=stale&state=earlier")).contains("404"));
    login.send("not an address\n");
    login.stderr_has("not where this sign-in ended");

    browse(&format!("{callback}?error=access_denied&state={state}"));
    assert!(login.finish().stderr.contains("denied"));
    assert!(issuer.requests().is_empty());
    assert_eq!(home.json(&["auth", "status"]), json!([]));
    assert_error(&home.error(&["auth", "login", "anthropic", "--oauth"]), "invalid_input", "salaam auth set anthropic");
}

#[test]
fn openrouter_trades_the_browsers_code_for_a_key() {
    let (issuer, api) = (Mock::start([Reply::raw(r#"{"key": "sk-or-issued"}"#)]), Mock::start([]));
    let home = home_with(&["openrouter"], &issuer, &api);
    let (login, address) = begin(&home, "openrouter");
    assert!(browse(&format!("{}?code=granted", field(&address, "callback_url"))).contains("200 OK"));
    login.finish().json();
    let trade = &issuer.requests()[0];
    assert_eq!((&*trade.path, text(&trade.body["code"])), ("/api/v1/auth/keys", "granted"));
    assert_eq!(challenge(text(&trade.body["code_verifier"])), field(&address, "code_challenge"));

    assert_eq!(home.run(&["run", "hi"]).stdout.trim(), "Mock reply");
    assert_eq!(api.requests()[0].header("authorization"), Some("Bearer sk-or-issued"));
}

#[test]
fn copilot_signs_in_with_a_device_code_and_marks_who_began_each_request() {
    let issuer = Mock::start([]);
    let api = Mock::start([Reply::tool("list", json!({}))]);
    let device =
        json!({"device_code": "device", "user_code": "ABCD-1234", "verification_uri": issuer.url(), "interval": 1});
    [device, json!({"error": "authorization_pending"}), json!({"access_token": "gho_issued"})]
        .iter()
        .for_each(|answer| issuer.push(Reply::raw(answer.to_string())));
    let home = home_with(&["github-copilot"], &issuer, &api);
    let login = home.run(&["auth", "login", "github-copilot"]);
    assert!(login.stderr.contains("ABCD-1234") && login.json()["source"] == "oauth");

    assert_eq!(home.run(&["run", "hi"]).code, 0);
    let requests = api.requests();
    let seen: Vec<_> = requests
        .iter()
        .map(|request| ["authorization", "x-initiator"].map(|name| request.header(name).unwrap()))
        .collect();
    assert_eq!(seen, [["Bearer gho_issued", "user"], ["Bearer gho_issued", "agent"]]);
}

#[cfg(target_os = "linux")]
#[test]
fn ten_services_that_need_a_fresh_token_make_one_refresh() {
    let gate = Gate::new();
    let (issuer, api) = (
        Mock::start([issued("lapsing", "refresh-1", 1), issued("fresh", "refresh-2", 3600).wait(&gate)]),
        responses_server(),
    );
    let home = home_with(&["openai"], &issuer, &api);
    sign_in_by_pasting(&home);
    let users: Vec<_> = (0..10).map(|_| Home::new().with_env("XDG_CONFIG_HOME", home.path().join(".config"))).collect();
    let mut runs: Vec<_> = users.iter().map(|user| user.spawn(&[&["run", "hi"], &CHATGPT[..]].concat())).collect();

    runs.iter_mut().for_each(Running::close_input);

    // The refresh is answered only once each service holds the lock or waits for it.
    let lock = credentials(&home).join(".openai.lock");
    for user in &users {
        let pid = wait_for("a service", || {
            Some(user.run(&["service", "status"]))
                .filter(|status| status.code == 0)
                .map(|status| pid_of(&status.json()))
        });
        wait_until("the service to open the lock", || {
            let mut open = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            open.any(|file| file.path().read_link().is_ok_and(|path| path == lock))
        });
    }
    gate.open();
    runs.into_iter().map(Running::finish).for_each(|output| assert_eq!(output.code, 0, "{output:?}"));

    let refreshes: Vec<_> =
        issuer.requests()[1..].iter().map(|request| field(text(&request.body), "refresh_token")).collect();
    assert_eq!(refreshes, ["refresh-1"]);
    assert_eq!(
        api.requests().iter().filter(|request| request.header("authorization") == Some("Bearer fresh")).count(),
        10
    );
    assert!(home.read(credentials(&home).join("openai.json")).contains("refresh-2"));
}

#[test]
fn a_refresh_that_fails_says_what_to_do_and_repeats_no_token() {
    let revoked = Reply::status(400, r#"{"error": "invalid_grant", "error_description": "refresh-1 was revoked"}"#);
    let (issuer, api) =
        (Mock::start([issued("lapsing", "refresh-1", 1), Reply::status(503, ""), revoked]), responses_server());
    let home = home_with(&["openai"], &issuer, &api);
    sign_in_by_pasting(&home);
    let session = home.session(&CHATGPT);
    assert_error(&home.turn(&session, "hi")["error"], "provider_error", "Try again");
    let attempt = home.turn(&session, "hi");
    assert_error(&attempt["error"], "unauthorized", "salaam auth login openai --oauth");
    assert!(!attempt.to_string().contains("refresh-1") && api.requests().is_empty());
}
