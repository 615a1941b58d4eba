//! Talks to token endpoints, and keeps a sign-in fresh with one refresh however many processes need it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::store::{Grant, Saved, Secret, Store};
use crate::protocol::bridge::Network;
use crate::protocol::{Code, Env, Error, Result};
use crate::provider::registry::{COPILOT, Provider};
use crate::provider::{failure, http, route};

/// The API that a ChatGPT token is asked for.
pub(super) const CHATGPT_RESOURCE: &str = "https://api.openai.com/v1";
pub(super) const CHATGPT_TOKEN_PATH: &str = "/api/accounts/oauth/token";
pub(super) const GITHUB_TOKEN_PATH: &str = "/login/oauth/access_token";

const PATIENCE: Duration = Duration::from_secs(30);
const MARGIN: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_ANSWER: usize = 256 << 10;

#[derive(Deserialize)]
pub struct Issued {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub expires_in: Option<u32>,
}

impl Issued {
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_in.map(|seconds| Timestamp::now() + SignedDuration::from_secs(seconds.into()))
    }

    pub fn into_grant(self, client_id: String, issuer: String) -> Grant {
        Grant {
            expires_at: self.expires_at(),
            access: self.access_token,
            refresh: self.refresh_token,
            client_id,
            issuer,
        }
    }
}

/// Why a server issued nothing. Its own words are dropped, as they may repeat a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Declined {
    AuthorizationPending,
    SlowDown,
    #[default]
    #[serde(other)]
    Refused,
}

pub fn is_lapsing(end: Timestamp) -> bool {
    end.duration_since(Timestamp::now()) < MARGIN
}

pub async fn post_form<T: DeserializeOwned>(
    url: &str,
    form: &[(&str, &str)],
    env: &Env,
) -> Result<Result<T, Declined>> {
    post(url, env, |request| request.form(form)).await
}

pub async fn post<T: DeserializeOwned>(
    url: &str,
    env: &Env,
    fill: impl FnOnce(reqwest::RequestBuilder) -> reqwest::RequestBuilder,
) -> Result<Result<T, Declined>> {
    #[derive(Deserialize)]
    struct Failure {
        error: Declined,
    }
    let request = http::client(&Network::of(env), url, PATIENCE)?.post(url).header("accept", "application/json");
    let response = fill(request).send().await.map_err(|cause| failure::transport(url, cause))?;
    let status = response.status();
    if status.is_server_error() || status.as_u16() == 429 {
        let message = format!("The sign-in server at {} is unavailable (HTTP {})", route::origin(url), status.as_u16());
        return Err(Error::new(Code::ProviderError, message, "Try again in a minute."));
    }
    let body = http::read_some(response, LONGEST_ANSWER).await;
    let declined = || serde_json::from_slice(&body).map_or(Declined::Refused, |failure: Failure| failure.error);
    Ok(serde_json::from_slice(&body).ok().filter(|_| status.is_success()).ok_or_else(declined))
}

pub async fn access_token(grant: Grant, store: Store, provider: &Provider, env: &Env) -> Result<String> {
    if !grant.expires_at.is_some_and(is_lapsing) {
        return Ok(grant.access);
    }
    // A refresh token works once, so its successor must be saved even if this request is cancelled.
    tokio::spawn(refresh(grant.access, store, provider.clone(), env.clone())).await?
}

async fn refresh(stale: String, store: Store, provider: Provider, env: Env) -> Result<String> {
    let lapsed = || {
        Error::new(
            Code::Unauthorized,
            format!("The sign-in to {} has expired", provider.name),
            format!("Sign in again: salaam auth login {} --oauth", provider.id),
        )
    };
    let locked = tokio::task::spawn_blocking(move || store.holder().lock()).await??;
    let Some((Saved { secret: Secret::Oauth(grant), origin }, _)) = locked.store.read()? else {
        return Err(lapsed());
    };
    if grant.access != stale {
        return Ok(grant.access);
    }
    let refresh = grant.refresh.ok_or_else(lapsed)?;
    let mut form = vec![("grant_type", "refresh_token"), ("client_id", &grant.client_id), ("refresh_token", &refresh)];
    let path = if provider.id == COPILOT {
        GITHUB_TOKEN_PATH
    } else {
        form.push(("resource", CHATGPT_RESOURCE));
        CHATGPT_TOKEN_PATH
    };
    let mut issued: Issued = post_form(&format!("{}{path}", grant.issuer), &form, &env).await?.map_err(|_| lapsed())?;
    issued.refresh_token.get_or_insert(refresh);
    let access = issued.access_token.clone();
    let saved = Saved { secret: Secret::Oauth(issued.into_grant(grant.client_id, grant.issuer)), origin };
    tokio::task::spawn_blocking(move || locked.write(&saved)).await??;
    Ok(access)
}
