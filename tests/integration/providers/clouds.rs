//! Each wire format and each cloud, end to end, on the golden streams.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use super::*;

/// Runs the golden conversation, and returns its second request.
fn converse(home: &Home, format: &str, provider: &str, model: &str) -> Request {
    let mock = Mock::start(["calls", "answer"].map(|name| Reply::raw(stream(format, name))));
    home.write("a.txt", "alpha");
    let session = home.session(&["--provider", provider, "--model", model, "--base-url", &mock.url()]);
    let attempt = home.turn(&session, "Do they differ?");
    assert_eq!(attempt["reply"], "I’ll read both.\n\nThey differ: naïve 🐈", "{attempt:#}");
    let usage = home.json(&["session", "usage", &session]);
    assert_eq!(
        ["input_tokens", "cached_tokens", "output_tokens", "unknown"].map(|name| &usage[name]),
        [2200, 1000, 70, 0],
        "{provider}"
    );
    let second = mock.requests().remove(1);
    let reasoning = if format == "chat" { "Both files are needed." } else { "U0VBTEVE" };
    assert!(second.text().contains("alpha") && second.text().contains(reasoning), "{:#}", second.body);
    second
}

/// A home where the only programs are stand-ins, so that no cloud's real tool runs.
fn home_with_program(name: &str, prints: &str) -> Home {
    let home = Home::new();
    let program = home.executable(home.path().join("bin").join(name), format!("#!/bin/sh\necho '{prints}'\n"));
    home.with_env("PATH", program.parent().unwrap())
}

#[test]
fn each_wire_format_carries_a_whole_turn() {
    let variables = [
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "DEEPSEEK_API_KEY",
        "GEMINI_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AZURE_OPENAI_API_KEY",
    ];
    let home = variables.iter().fold(Home::new(), |home, name| home.with_env(name, "key"));
    home.config(
        "[providers.amazon-bedrock]\nregion = 'eu-west-1'\n[providers.azure]\ndeployments = { 'gpt-6.2-sol' = 'ours' }",
    );
    for (format, provider, model, path, header) in [
        ("anthropic", "anthropic", "claude-sonnet-5-5", "/v1/messages", ("x-api-key", "key")),
        ("responses", "openai", "gpt-6.2-sol", "/responses", ("authorization", "Bearer key")),
        ("responses", "azure", "gpt-6.2-sol", "/openai/v1/responses", ("api-key", "key")),
        ("chat", "deepseek", "deepseek-v4-pro", "/chat/completions", ("authorization", "Bearer key")),
        (
            "gemini",
            "google",
            "gemini-3.8-flash",
            "/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
            ("x-goog-api-key", "key"),
        ),
        (
            "bedrock",
            "amazon-bedrock",
            "anthropic.claude-haiku-4-5-20251001-v1:0",
            "/model/anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream",
            ("authorization", "Bearer key"),
        ),
    ] {
        let request = converse(&home, format, provider, model);
        assert_eq!((&*request.path, request.header(header.0)), (path, Some(header.1)));
        assert_eq!(request.body["model"] == "ours", provider == "azure");
    }
}

#[test]
fn bedrock_follows_the_aws_credential_chain() {
    let mut home = home_with_program(
        "aws",
        r#"{"Version": 1, "AccessKeyId": "FROMCLI", "SecretAccessKey": "s", "SessionToken": "t"}"#,
    );
    let signer = |home: &Home| {
        let request = converse(home, "bedrock", "amazon-bedrock", "anthropic.claude-fable-5");
        let credential: Vec<_> = request
            .header("authorization")
            .unwrap()
            .strip_prefix("AWS4-HMAC-SHA256 Credential=")
            .unwrap()
            .split('/')
            .collect();
        format!("{} {}", credential[0], credential[2])
    };
    home.write("../.aws/config", "[default]\r\nregion = us-east-2\r\n\r\n[profile work]\r\nregion = eu-west-1\r\n");
    home.write("../.aws/credentials", "[work]\naws_access_key_id = FROMFILE\naws_secret_access_key = s\n");
    assert_eq!(signer(&home), "FROMCLI us-east-2");
    home.set_env("AWS_PROFILE", "work");
    assert_eq!(signer(&home), "FROMFILE eu-west-1");
    let home = home
        .with_env("AWS_ACCESS_KEY_ID", "FROMENV")
        .with_env("AWS_SECRET_ACCESS_KEY", "s")
        .with_env("AWS_REGION", "ap-south-1");
    assert_eq!(signer(&home), "FROMENV ap-south-1");
}

#[test]
fn vertex_uses_application_default_credentials() {
    let issuer = Mock::start(["of-user", "of-account"].map(|token| super::sign_in::issued(token, "", 3600)));
    let home = home_with_program("gcloud", "of-gcloud").with_env("GOOGLE_CLOUD_PROJECT", "ours");
    let token = || {
        let request = converse(&home, "gemini", "google-vertex", "gemini-3.8-flash");
        assert!(request.path.starts_with("/projects/ours/locations/global/publishers/google/models/gemini-3.8-flash:"));
        request.header("authorization").unwrap().to_owned()
    };
    let save = |credentials: Value| {
        home.write("../.config/gcloud/application_default_credentials.json", credentials.to_string())
    };
    assert_eq!(token(), "Bearer of-gcloud");
    save(
        json!({"type": "authorized_user", "token_uri": issuer.url(), "client_id": "i", "client_secret": "s", "refresh_token": "r"}),
    );
    assert_eq!(token(), "Bearer of-user");
    let pem = home.read(fixture("tls/server.pem"));
    save(
        json!({"type": "service_account", "token_uri": issuer.url(), "client_email": "robot@example.com", "private_key": pem}),
    );
    assert_eq!(token(), "Bearer of-account");

    let [user, account] = &issuer.requests()[..] else { panic!("a token serves until it lapses") };
    assert_eq!(field(text(&user.body), "refresh_token"), "r");
    let assertion = field(text(&account.body), "assertion");
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    let key =
        RsaKeyPair::from_pkcs8(PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).unwrap().secret_pkcs8_der()).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
}
