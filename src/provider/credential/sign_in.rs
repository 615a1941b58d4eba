//! Signing in through a browser, which may be on another machine than Salaam.
//!
//! ChatGPT and OpenRouter redirect to a port here; if the browser cannot reach it, the user pastes the
//! address that it shows. GitHub has the user enter a code.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::stream::{FuturesUnordered, StreamExt};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;
use uuid::Uuid;

use super::Source;
use super::oauth::{self, CHATGPT_RESOURCE, CHATGPT_TOKEN_PATH, Declined, GITHUB_TOKEN_PATH, Issued};
use super::store::{Saved, Secret, Store};
use crate::protocol::{Code, Config, Env, Error, Result};
use crate::provider::registry::{CODEX, COPILOT, OPENAI, OPENROUTER, Provider};
use crate::provider::route;

const DEADLINE: Duration = Duration::from_secs(15 * 60);
const CHATGPT_PORT: u16 = 1455;
const CHATGPT_SCOPE: &str = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct";
const LONGEST_REDIRECT: u64 = 64 << 10;

pub struct SignIn {
    /// For the user to open.
    pub url: String,
    /// For the user to enter there. Without one, the user may paste where the browser ends up.
    pub user_code: Option<String>,
    flow: Flow,
    provider: Provider,
    env: Env,
    issuer: String,
    /// The origin of the API that the credential is for.
    origin: String,
}

enum Flow {
    Redirect(Redirect),
    Device { client_id: String, device_code: String, interval: u64 },
}

struct Redirect {
    listener: TcpListener,
    address: Url,
    verifier: String,
    /// OpenRouter sends none back, so its address has a random path instead.
    state: Option<String>,
}

/// What the user's consent yielded; [`SignIn::complete`] takes it.
pub struct Consent(Proof);

enum Proof {
    Code { code: String, client_id: String },
    Ready(Secret),
}

fn public_issuer(provider: &Provider) -> Option<&'static str> {
    match &*provider.id {
        OPENAI | CODEX => Some("https://auth.openai.com"),
        OPENROUTER => Some("https://openrouter.ai"),
        COPILOT => Some("https://github.com"),
        _ => None,
    }
}

pub fn is_offered(provider: &Provider) -> bool {
    public_issuer(provider).is_some()
}

/// Whether a sign-in is how this provider is set up unless the user asks otherwise.
pub fn is_usual(provider: &Provider, config: &Config) -> bool {
    let has_app = config.provider(COPILOT).is_some_and(|own| own.client_id.is_some());
    provider.id == CODEX || provider.id == COPILOT && has_app
}

impl SignIn {
    pub async fn begin(provider: Provider, env: Env, config: &Config) -> Result<Self> {
        let id = &*provider.id;
        let no_flow = || {
            Error::new(
                Code::InvalidInput,
                format!("{} has no sign-in for other clients", provider.name),
                format!("Use a key: salaam auth set {id}"),
            )
        };
        let public = public_issuer(&provider).ok_or_else(no_flow)?;
        let own = config.provider(id).cloned().unwrap_or_default();
        let issuer = route::endpoint(own.sign_in_url.as_deref().unwrap_or(public))?;
        let origin = route::origin(provider.base_url.as_deref().unwrap_or_default());
        let (url, user_code, flow) = match id {
            COPILOT => begin_device(&issuer, own.client_id, &env).await?,
            OPENROUTER => {
                let redirect = Redirect::listen(0, &format!("/callback/{}", Uuid::new_v4()), None).await?;
                let url =
                    redirect.consent_url(&format!("{issuer}/auth"), &[("callback_url", redirect.address.as_str())])?;
                (url, None, Flow::Redirect(redirect))
            }
            _ => {
                let (state, nonce) = (random(), random());
                let host = Store::of(&provider, &env)?.lock()?.host_id()?;
                let redirect = Redirect::listen(CHATGPT_PORT, "/auth/callback", Some(state.clone())).await?;
                let query = [
                    ("client_id", "dynamic_agent_client"),
                    ("agent_name_hint", "Salaam"),
                    ("ext_agent_host_id", &host),
                    ("response_type", "code"),
                    ("redirect_uri", redirect.address.as_str()),
                    ("resource", CHATGPT_RESOURCE),
                    ("scope", CHATGPT_SCOPE),
                    ("state", &state),
                    ("nonce", &nonce),
                ];
                let url = redirect.consent_url(&format!("{issuer}/api/accounts/authorize"), &query)?;
                (url, None, Flow::Redirect(redirect))
            }
        };
        Ok(Self { url, user_code, flow, provider, env, issuer, origin })
    }

    /// Opens the address if this machine has a browser in front of the user.
    pub fn open_browser(&self) {
        let has = |name| self.env.get(name).is_some();
        let opener = match self.env.get("BROWSER") {
            _ if has("SSH_CONNECTION") || !self.url.starts_with("http") => return,
            Some(browser) => browser,
            None if cfg!(target_os = "macos") => "open",
            None if has("DISPLAY") || has("WAYLAND_DISPLAY") => "xdg-open",
            None => return,
        };
        // The address is on the screen whether or not this works.
        let _ = tokio::process::Command::new(opener)
            .arg(&self.url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }

    /// Waits for the user to consent in the browser.
    pub async fn consent(&self) -> Result<Consent> {
        let waiting = async {
            match &self.flow {
                Flow::Redirect(redirect) => redirect.serve().await,
                Flow::Device { client_id, device_code, interval } => self.poll(client_id, device_code, *interval).await,
            }
        };
        tokio::time::timeout(DEADLINE, waiting).await.map_err(|_| declined("Nobody signed in within 15 minutes"))?
    }

    /// Reads the address that the browser was sent to. After `invalid_input`, the sign-in is still open.
    pub fn pasted(&self, text: &str) -> Result<Consent> {
        let read = match (&self.flow, Url::parse(text.trim())) {
            (Flow::Redirect(redirect), Ok(url)) => redirect.read(&url),
            _ => None,
        };
        read.unwrap_or_else(|| {
            Err(Error::new(
                Code::InvalidInput,
                "That is not where this sign-in ended",
                "Paste the whole address from the browser, which begins with http://127.0.0.1.",
            ))
        })
    }

    async fn poll(&self, client_id: &str, device_code: &str, mut interval: u64) -> Result<Consent> {
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
            ("client_id", client_id),
            ("device_code", device_code),
        ];
        loop {
            tokio::time::sleep(Duration::from_secs(interval)).await;
            match oauth::post_form::<Issued>(&format!("{}{GITHUB_TOKEN_PATH}", self.issuer), &form, &self.env).await? {
                Ok(issued) => {
                    return Ok(Consent(Proof::Ready(Secret::Oauth(
                        issued.into_grant(client_id.into(), self.issuer.clone()),
                    ))));
                }
                Err(Declined::AuthorizationPending) => {}
                Err(Declined::SlowDown) => interval += 5,
                Err(Declined::Refused) => {
                    return Err(declined("The sign-in was denied, or its code expired"));
                }
            }
        }
    }

    /// Trades the consent for a credential, and saves that.
    pub async fn complete(&self, Consent(proof): Consent) -> Result<Source> {
        let secret = match (proof, &self.flow) {
            (Proof::Ready(secret), _) => secret,
            (Proof::Code { code, client_id }, Flow::Redirect(redirect)) => {
                self.redeem(&code, client_id, redirect).await?
            }
            (Proof::Code { .. }, Flow::Device { .. }) => {
                return Err(declined("That consent is for another sign-in"));
            }
        };
        Store::of(&self.provider, &self.env)?.lock()?.write(&Saved { secret, origin: Some(self.origin.clone()) })?;
        Ok(super::status(&self.provider, &self.env))
    }

    async fn redeem(&self, code: &str, client_id: String, redirect: &Redirect) -> Result<Secret> {
        #[derive(Deserialize)]
        struct Key {
            key: String,
        }
        let refused = |_| declined("The provider refused to complete the sign-in");
        if self.provider.id == OPENROUTER {
            let body = json!({"code": code, "code_verifier": redirect.verifier, "code_challenge_method": "S256"});
            let url = format!("{}/api/v1/auth/keys", self.issuer);
            let Key { key } = oauth::post(&url, &self.env, |request| request.json(&body)).await?.map_err(refused)?;
            return Ok(Secret::ApiKey { key });
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", &client_id),
            ("code", code),
            ("code_verifier", &redirect.verifier),
            ("redirect_uri", redirect.address.as_str()),
            ("resource", CHATGPT_RESOURCE),
        ];
        let issued: Issued = oauth::post_form(&format!("{}{CHATGPT_TOKEN_PATH}", self.issuer), &form, &self.env)
            .await?
            .map_err(refused)?;
        Ok(Secret::Oauth(issued.into_grant(client_id, self.issuer.clone())))
    }
}

async fn begin_device(issuer: &str, client_id: Option<String>, env: &Env) -> Result<(String, Option<String>, Flow)> {
    #[derive(Deserialize)]
    struct Device {
        device_code: String,
        user_code: String,
        verification_uri: String,
        interval: Option<u32>,
    }
    let unusable = |message: &str| {
        let hint = "Save a token instead: gh auth token | salaam auth set github-copilot. Or register a GitHub OAuth app with device flow, and set client_id under [providers.github-copilot] in config.toml.";
        Error::new(Code::InvalidConfig, message, hint)
    };
    // Borrowing an editor's client ID would be posing as that editor.
    let client_id = client_id.ok_or_else(|| unusable("Signing in to GitHub needs an OAuth app's client ID"))?;
    let form = [("client_id", client_id.as_str()), ("scope", "read:user")];
    let device: Device = oauth::post_form(&format!("{issuer}/login/device/code"), &form, env)
        .await?
        .map_err(|_| unusable("GitHub refused the client ID"))?;
    let flow = Flow::Device {
        client_id,
        device_code: device.device_code,
        interval: device.interval.unwrap_or(5).max(1).into(),
    };
    Ok((device.verification_uri, Some(device.user_code), flow))
}

impl Redirect {
    async fn listen(preferred_port: u16, path: &str, state: Option<String>) -> Result<Self> {
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, preferred_port)).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        };
        let address = Url::parse(&format!("http://{}{path}", listener.local_addr()?)).map_err(Error::internal)?;
        Ok(Self { listener, address, verifier: random(), state })
    }

    fn consent_url(&self, page: &str, query: &[(&str, &str)]) -> Result<String> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier));
        let proof = [("code_challenge", challenge.as_str()), ("code_challenge_method", "S256")];
        Ok(Url::parse_with_params(page, query.iter().chain(&proof)).map_err(Error::internal)?.into())
    }

    /// `None` unless `url` answers this very sign-in.
    fn read(&self, url: &Url) -> Option<Result<Consent>> {
        let field = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        if url.path() != self.address.path() || self.state.is_some() && field("state") != self.state {
            return None;
        }
        if field("error").is_some() {
            return Some(Err(declined("The sign-in was denied")));
        }
        Some(Ok(Consent(Proof::Code { code: field("code")?, client_id: field("client_id").unwrap_or_default() })))
    }

    /// Visitors are served side by side, as a browser opens connections that it never uses.
    async fn serve(&self) -> Result<Consent> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(self.visit(accepted?.0)),
                Some(visit) = visits.next() => if let Some(outcome) = visit { return outcome },
            }
        }
    }

    async fn visit(&self, mut stream: TcpStream) -> Option<Result<Consent>> {
        let mut head = BufReader::new((&mut stream).take(LONGEST_REDIRECT)).lines();
        let request = head.next_line().await.ok()??;
        while !head.next_line().await.ok()??.is_empty() {}
        let outcome = self.read(&self.address.join(request.split(' ').nth(1)?).ok()?);
        let (status, text) = match outcome {
            Some(_) => ("200 OK", "Salaam has your answer. You can close this page and go back to the terminal."),
            None => ("404 Not Found", "This is not the sign-in that Salaam is waiting for."),
        };
        let page = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{text}",
            text.len()
        );
        let _ = stream.write_all(page.as_bytes()).await;
        outcome
    }
}

fn random() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn declined(message: &str) -> Error {
    Error::new(Code::Unauthorized, message, "Nothing was saved. Start the sign-in again.")
}
