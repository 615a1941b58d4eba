//! Providers: credentials, routes, wire formats and the usage ledger, against servers on loopback.

mod clouds;
mod credentials;
mod history;
mod network;
mod retries;
mod routes;
mod screen;
mod sign_in;
mod streams;
mod usage;

use std::path::{Path, PathBuf};

use crate::support::*;

const CLAUDE: [&str; 2] = ["--provider", "anthropic"];

/// A user with one session on the mock, as Anthropic.
fn claude_on(mock: &Mock) -> (Home, String) {
    let home = Home::with_anthropic(mock);
    let session = home.session(&CLAUDE);
    (home, session)
}

fn credentials(home: &Home) -> PathBuf {
    home.path().join(".config/salaam/credentials")
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// A field of a form or a query.
#[track_caller]
fn field(form: &str, name: &str) -> String {
    let form = form.split_once('?').map_or(form, |(_, query)| query);
    let found = url::form_urlencoded::parse(form.as_bytes()).find(|(key, _)| key == name);
    found.unwrap_or_else(|| panic!("no {name} in {form}")).1.into()
}

#[track_caller]
fn assert_completed(attempt: &Value) {
    assert_eq!(attempt["state"], "completed", "{attempt:#}");
}

/// `words` are in the error's message or its hint.
#[track_caller]
fn assert_error(error: &Value, code: &str, words: &str) {
    assert!(error["code"] == code && error.to_string().contains(words), "expected {code} with {words:?}: {error:#}");
}
