//! Turns a failed request into words of our own. A provider's error may echo a key, so it is read and never repeated.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;

use super::{http, registry, route};
use crate::protocol::{Code, Error, Route};

const TRY_AGAIN: &str = "Nothing was resent. Try again when you are ready.";
const TOO_LONG: [&str; 9] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "input token count",
    "too many input tokens",
];
const NO_CREDIT: [&str; 6] = [
    "credit balance",
    "insufficient_quota",
    "insufficient balance",
    "insufficient credits",
    "billing_error",
    "usage_limit_exceeded",
];
const WRONG_KEY: [&str; 4] = ["api_key_invalid", "invalid_api_key", "incorrect api key", "authentication_error"];

const OUTPUT_LIMIT: [&str; 4] = ["max_tokens", "max_output_tokens", "maxoutputtokens", "max_completion_tokens"];

fn name(route: &Route) -> String {
    match registry::built_in(&route.provider) {
        Some(provider) if provider.needs_key => provider.name.to_string(),
        _ => format!("The server at {}", route::origin(route.base_url.as_deref().unwrap_or_default())),
    }
}

/// How long the provider asks us to stay away.
pub fn retry_after(headers: &HeaderMap, body: &[u8], now: Timestamp) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |text: &str| text.parse::<f64>().ok();
    let until =
        |date: &str| Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp().duration_since(now).as_secs_f64().max(0.0));
    // Google says it in the body.
    let in_body = || {
        let body: serde_json::Value = serde_json::from_slice(body).ok()?;
        let mut details = body["error"]["details"].as_array()?.iter();
        details.find_map(|detail| number(detail["retryDelay"].as_str()?.strip_suffix('s')?))
    };
    let seconds = (header("retry-after-ms").and_then(number).map(|millis| millis / 1000.0))
        .or_else(|| header("retry-after").and_then(|text| number(text).or_else(|| until(text))))
        .or_else(in_body)?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// An answer with an error `status`, or with none an error inside a stream.
pub fn refusal(route: &Route, status: Option<u16>, wait: Option<Duration>, body: &str) -> Error {
    let body = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    let (provider, model) = (&route.provider, &route.model);
    let number = status.unwrap_or_default();
    let in_stream = status.is_none();
    let output_limit = || {
        (
            Code::ProviderError,
            "refused the output limit".into(),
            "Start or fork a session with a lower --max-output-tokens.".into(),
        )
    };
    let (code, what, hint): (_, String, String) = match number {
        _ if number == 402 || says(&NO_CREDIT) => (
            Code::ProviderError,
            "says that the account has no credit or quota left".into(),
            "Add credit or raise the limit with the provider, then try again.".into(),
        ),
        _ if number == 401 || says(&WRONG_KEY) => (
            Code::Unauthorized,
            "refused the credential".into(),
            format!(
                "Replace it with `salaam auth login {provider}`. A key in the environment wins over a saved one: `salaam auth status` shows which is used."
            ),
        ),
        403 => (
            Code::Unauthorized,
            format!("does not allow this credential to use {model}"),
            "Check the account's access to the model, its workspace and its region.".into(),
        ),
        _ if number == 429 || in_stream && says(&["rate_limit", "throttl"]) => {
            (Code::RateLimited, "is limiting the rate of requests".into(), when(wait))
        }
        // Such a message names the context length too, but compacting would not help.
        400 if says(&OUTPUT_LIMIT) && says(&["is too large"]) => output_limit(),
        _ if says(&TOO_LONG) => (
            Code::ContextFull,
            format!("says that the conversation is too long for {model}"),
            "Compact the session, or fork it to a model with a larger context.".into(),
        ),
        413 => (
            Code::TooLarge,
            "refused the request as too large".into(),
            "Try again: the attachments that it has not taken yet are then left out.".into(),
        ),
        _ if matches!(number, 503 | 529) || says(&["overloaded"]) => {
            (Code::RateLimited, "is overloaded".into(), when(wait))
        }
        404 => (
            Code::ProviderError,
            format!("has no model {model} at this address"),
            format!(
                "Check --model (`salaam models list {provider}`) and --base-url, which for most servers ends in /v1."
            ),
        ),
        300..400 => (
            Code::ProviderError,
            "redirected the request".into(),
            "Redirects are not followed, as they would carry the key. Give the final address as --base-url.".into(),
        ),
        400..500 if says(&["image"]) => (
            Code::InvalidInput,
            "refused an image".into(),
            "Try again: the images that it has not taken yet are then left out.".into(),
        ),
        400..500 if says(&OUTPUT_LIMIT) => output_limit(),
        400..500 if says(&["support tools", "tool choice", "--jinja"]) => (
            Code::ProviderError,
            format!("cannot give tools to {model}"),
            "Choose a model that can call tools, or turn tool calling on in the server.".into(),
        ),
        400..500 => (
            Code::InvalidInput,
            "refused the request as invalid".into(),
            "Check --model and --effort. If you try again, the attachments that it has not taken yet are left out."
                .into(),
        ),
        _ => (Code::ProviderError, "failed while answering".into(), TRY_AGAIN.into()),
    };
    let status = status.map_or(String::new(), |status| format!(" (HTTP {status})"));
    Error::new(code, format!("{} {what}{status}", name(route)), hint)
}

fn when(wait: Option<Duration>) -> String {
    let Some(wait) = wait else {
        return "Try again in a minute.".into();
    };
    let seconds = wait.as_secs_f64().ceil();
    let end = Timestamp::now().checked_add(wait).map(|end| end.strftime(", after %H:%M:%S UTC").to_string());
    format!("Try again in {seconds} s{}.", end.unwrap_or_default())
}

/// The server could not be reached, or stopped answering.
pub fn transport(url: &str, cause: reqwest::Error) -> Error {
    let origin = route::origin(url);
    let cause = cause.without_url();
    let detail = http::root_cause(&cause);
    let (message, hint) = if cause.is_connect() && detail.contains("certificate") {
        (
            format!("The certificate of {origin} is not trusted: {detail}"),
            "For a private CA, set SSL_CERT_FILE to its PEM file.",
        )
    } else if cause.is_connect() {
        (
            format!("Could not connect to {origin}: {detail}"),
            "Check the address, the network or proxy, and that the server is running; then try again.",
        )
    } else if cause.is_timeout() {
        return silent(url);
    } else {
        (format!("The connection to {origin} broke before the reply was complete"), TRY_AGAIN)
    };
    Error::new(Code::ProviderError, message, hint)
}

/// The server sent nothing, or nothing but keep-alives.
pub fn silent(url: &str) -> Error {
    Error::new(
        Code::ProviderError,
        format!("{} was silent for too long, so the request timed out", route::origin(url)),
        "Nothing was resent. Try again; for a slow server, raise stream_timeout_seconds in config.toml.",
    )
}

/// The body ended, or made no sense, before the provider said that the reply was whole.
pub fn unfinished(route: &Route, had_events: bool) -> Error {
    let (what, hint) = if had_events {
        ("closed the stream before the reply was complete", TRY_AGAIN)
    } else {
        (
            "did not answer with a stream of events",
            "Check that --base-url is the API's address and that --provider matches its format.",
        )
    };
    Error::new(Code::ProviderError, format!("{} {what}", name(route)), hint)
}
