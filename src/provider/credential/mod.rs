//! Finds a route's credential, anew for each request, and turns it into that request's headers.

pub(super) mod aws;
mod google;
mod oauth;
pub mod sign_in;
mod store;

use std::time::Duration;

use serde::Serialize;

use self::store::{Saved, Secret, Store};
use super::registry::{self, ANTHROPIC, AZURE, BEDROCK, COMPATIBLE, COPILOT, Provider, VERTEX};
use super::route::{self, setting};
use crate::protocol::bridge::{Admit, Auth};
use crate::protocol::{Code, Config, Env, Error, OFFLINE, Result, Route, Wire};

pub const MAX_KEY: usize = 16 << 10;
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a provider's credential would come from. It holds no secret.
#[derive(Clone, Debug, Serialize)]
pub struct Source {
    pub provider: String,
    pub source: SourceKind,
    /// The variable or the file.
    pub location: Option<String>,
    /// The only origin that a saved credential is sent to.
    pub origin: Option<String>,
    /// Why a saved credential cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

crate::protocol::states! {
    SourceKind { Environment, File, Oauth, Cloud, None }
}

fn key_variable<'a>(provider: &'a Provider, env: &'a Env) -> Option<(&'a str, &'a str)> {
    provider.key_variables.iter().find_map(|name| Some((&**name, env.get(name)?.trim())))
}

/// `None` if it has no credential.
pub fn source(provider: &Provider, env: &Env) -> Option<Source> {
    Some(status(provider, env)).filter(|status| status.source != SourceKind::None)
}

pub fn status(provider: &Provider, env: &Env) -> Source {
    let from =
        |source, location| Source { provider: provider.id.to_string(), source, location, origin: None, problem: None };
    if let Some((name, _)) = key_variable(provider, env) {
        return from(SourceKind::Environment, Some(name.into()));
    }
    match Store::of(provider, env).and_then(|store| store.read()) {
        Ok(Some((saved, path))) => {
            let kind = if saved.is_sign_in() { SourceKind::Oauth } else { SourceKind::File };
            Source { origin: saved.origin(provider), ..from(kind, Some(path.display().to_string())) }
        }
        Err(error) => Source { problem: Some(error.message), ..from(SourceKind::File, None) },
        Ok(None) => {
            let location = match &*provider.id {
                BEDROCK => aws::source(env),
                VERTEX => google::source(env),
                _ => None,
            };
            from(if location.is_some() { SourceKind::Cloud } else { SourceKind::None }, location)
        }
    }
}

pub(super) fn is_signed_in(provider: &Provider, env: &Env) -> bool {
    status(provider, env).source == SourceKind::Oauth
}

/// Saves a key for the origin that `provider` resolves to now, or for `base_url`'s.
pub fn save_key(provider: &Provider, key: &str, base_url: Option<&str>, env: &Env, config: &Config) -> Result<Source> {
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || key.len() > MAX_KEY || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message = if key.is_empty() {
            "No key was given"
        } else {
            "That is not a key: a key is one word of printable ASCII, up to 16 KiB"
        };
        return Err(Error::new(
            Code::InvalidInput,
            message,
            "Nothing was saved. Copy the key again, and only the key.",
        ));
    }
    let origin = key_origin(provider, base_url, env, config)?;
    Store::of(provider, env)?
        .lock()?
        .write(&Saved { secret: Secret::ApiKey { key: key.into() }, origin: Some(origin) })?;
    Ok(status(provider, env))
}

/// The origin that [`save_key`] would bind a key to.
pub fn key_origin(provider: &Provider, base_url: Option<&str>, env: &Env, config: &Config) -> Result<String> {
    if provider.id == OFFLINE || provider.id == registry::CODEX {
        let hint = if provider.id == OFFLINE {
            "`salaam providers list` shows the others."
        } else {
            "Sign in with `salaam auth login openai-codex`."
        };
        return Err(Error::new(Code::InvalidInput, format!("The provider {} takes no key", provider.id), hint));
    }
    let is_default = config.provider.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(&provider.id));
    let given = base_url.or(config.base_url.as_deref().filter(|_| is_default));
    Ok(route::origin(&route::base_url(provider, given, env, config)?))
}

/// Removes what is saved, and says whether there was anything.
pub fn forget(provider: &Provider, env: &Env) -> Result<bool> {
    Store::of(provider, env)?.remove()
}

/// The headers for one admitted request, if this environment still leads where the route does.
pub async fn authenticate(route: &Route, env: &Env, request: &Admit) -> Result<Auth> {
    let Some(wire) = route::wire(route) else {
        return Ok(Auth::default());
    };
    let config = Config::load(env)?;
    let provider = registry::find(&route.provider, &config)?;
    route::check_binding(route, &provider, env, &config)?;
    let base_url = route.base_url.as_deref().unwrap_or_default();
    if !request.url.strip_prefix(base_url).is_some_and(|path| path.starts_with('/')) {
        return Err(Error::new(
            Code::RouteConflict,
            "The request is not addressed to the session's endpoint",
            "Start a new session.",
        ));
    }
    let mut headers = match (token(&provider, route, env).await?, &*provider.id) {
        (Some(token), id) => vec![match wire {
            Wire::Anthropic if id != COPILOT => ("x-api-key".into(), token),
            Wire::Gemini => ("x-goog-api-key".into(), token),
            _ if id == AZURE => ("api-key".into(), token),
            _ => bearer(&token),
        }],
        (None, BEDROCK) => {
            aws::sign(request, route.settings.get(setting::REGION).map_or("", String::as_str), env).await?
        }
        (None, VERTEX) => google::headers(env).await?,
        (None, _) if provider.needs_key => return Err(missing(&provider)),
        (None, _) => Vec::new(),
    };
    if let Some(workspace) = route.settings.get(setting::WORKSPACE).filter(|_| provider.id == ANTHROPIC) {
        headers.push(("anthropic-workspace-id".into(), workspace.clone()));
    }
    Ok(Auth { headers })
}

async fn token(provider: &Provider, route: &Route, env: &Env) -> Result<Option<String>> {
    let origin = route::origin(route.base_url.as_deref().unwrap_or_default());
    if let Some((_, key)) = key_variable(provider, env) {
        return Ok(Some(key.into()));
    }
    // OpenAI's two variables go together; the key alone is not meant for another server.
    let paired =
        provider.id == COMPATIBLE && env.get("OPENAI_BASE_URL").is_some_and(|url| route::origin(url) == origin);
    if let Some(key) = env.get("OPENAI_API_KEY").filter(|_| paired) {
        return Ok(Some(key.trim().into()));
    }
    let store = Store::of(provider, env)?;
    let Some((saved, _)) = store.read()? else {
        return Ok(None);
    };
    let saved_for = saved.origin(provider).unwrap_or_else(|| "no endpoint".into());
    if saved_for != origin {
        if !provider.needs_key {
            return Ok(None);
        }
        let id = &provider.id;
        let message = format!("The saved credential of {id} is for {saved_for}, and this session talks to {origin}");
        return Err(Error::new(
            Code::RouteConflict,
            message,
            format!("It was not sent. If you trust that endpoint: salaam auth set {id} --base-url {origin}"),
        ));
    }
    match saved.secret {
        Secret::ApiKey { key } => Ok(Some(key)),
        Secret::Oauth(grant) => oauth::access_token(grant, store, provider, env).await.map(Some),
    }
}

fn bearer(token: &str) -> (String, String) {
    ("authorization".into(), format!("Bearer {token}"))
}

fn missing(provider: &Provider) -> Error {
    let variable = provider.key_variables.first().map_or(String::new(), |name| format!(", or set {name}"));
    let hint = format!("Run `salaam auth login {}`{variable}; then try again.", provider.id);
    Error::new(Code::NoCredential, format!("There is no credential for {}", provider.name), hint)
}

/// The output of a cloud's own tool, which knows the ways to sign in that we leave to it.
async fn ask_program(program: &str, arguments: &[&str], env: &Env) -> Option<Vec<u8>> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_clear().envs(&env.0).stdin(std::process::Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PROGRAM_TIMEOUT, command.output()).await.ok()?.ok()?;
    output.status.success().then_some(output.stdout)
}
