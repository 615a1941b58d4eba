//! One model request, from its final bytes to its whole reply. It is sent once, and only by value.

use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use tokio::time::{Instant, timeout_at};

use super::offline::Script;
use super::reply::{Draft, Reply};
use super::request::Request;
use super::wire::{self, Decoder};
use super::{failure, http, route};
use crate::protocol::bridge::{Admit, Auth};
use crate::protocol::{Code, Digest, Error, Result, Route, Wire};

/// About a million tokens.
const LONGEST_REPLY: usize = 4 << 20;
const LONGEST_ERROR_BODY: usize = 64 << 10;
/// How many times longer a server may keep a stream alive than be silent: a model may think for long without a word.
const KEPT_ALIVE: u32 = 6;
/// How long the rest of a finished stream may take, for its connection to be used again.
const DRAIN: Duration = Duration::from_secs(1);

/// A request that is ready to be admitted.
pub struct Outgoing {
    pub admit: Admit,
    payload: Payload,
}

enum Payload {
    Offline(Script),
    Http { wire: Wire, headers: Vec<(&'static str, &'static str)>, body: Vec<u8> },
}

/// A request that got no stream.
pub struct Refusal {
    pub error: Error,
    /// The provider turned it away as too busy, so nothing ran and sending another is safe.
    pub definite: bool,
    pub wait: Option<Duration>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, definite: false, wait: None }
    }
}

impl Outgoing {
    pub fn new(request: &Request) -> Result<Self> {
        let route = request.route;
        let Some(wire) = route::wire(route) else {
            let content = format!("{}{:?}", request.system, request.messages.last());
            let admit = Admit {
                url: String::new(),
                model: route.model.clone(),
                max_output_tokens: request.max_output_tokens,
                size: content.len() as u64,
                digest: Digest::of(content.as_bytes()),
            };
            return Ok(Self { admit, payload: Payload::Offline(Script::answering(request)) });
        };
        let encoded = wire::encode(wire, request);
        let body = serde_json::to_vec(&encoded.body)?;
        let limit = wire::limits(wire).request_bytes;
        if body.len() > limit {
            let message = format!("The request is over the provider's limit of {} MB", limit / 1_000_000);
            return Err(Error::new(
                Code::TooLarge,
                message,
                "Try again, which leaves out the newest attachments, or compact the session.",
            ));
        }
        let named = encoded.body["model"].as_str().unwrap_or(&route.model);
        let limit = encoded.body.pointer(encoded.output_limit).and_then(|limit| limit.as_u64());
        let admit = Admit {
            url: format!("{}{}", route.base_url.as_deref().unwrap_or_default(), encoded.path),
            // A deployment stands for the route's model.
            model: if named == route::wire_model(route) { route.model.clone() } else { named.into() },
            max_output_tokens: limit.and_then(|limit| limit.try_into().ok()),
            size: body.len() as u64,
            digest: Digest::of(&body),
        };
        Ok(Self { admit, payload: Payload::Http { wire, headers: wire::headers(wire, request), body } })
    }

    /// Only the offline provider does without a `client`.
    pub async fn send<'a>(
        self,
        route: &'a Route,
        auth: Auth,
        client: Option<reqwest::Client>,
        patience: Duration,
    ) -> Result<Incoming<'a>, Refusal> {
        let source = match self.payload {
            Payload::Offline(script) => Source::Offline(script),
            Payload::Http { wire, headers, body } => {
                let client = client.ok_or_else(|| Error::internal("The route has no endpoint"))?;
                let mut post = client.post(&self.admit.url).header("content-type", "application/json");
                for (name, value) in headers {
                    post = post.header(name, value);
                }
                for (name, value) in &auth.headers {
                    let (name, value) = secret_header(name, value)?;
                    post = post.header(name, value);
                }
                let response =
                    post.body(body).send().await.map_err(|cause| failure::transport(&self.admit.url, cause))?;
                if !response.status().is_success() {
                    return Err(refusal(route, response).await);
                }
                Source::Http(Box::new((response, Decoder::new(wire))))
            }
        };
        let patience = patience.saturating_mul(KEPT_ALIVE);
        Ok(Incoming { route, source, draft: Draft::default(), patience, gives_up: Instant::now() + patience })
    }
}

fn secret_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
        return Err(Error::new(
            Code::NoCredential,
            "The credential holds a character that cannot be sent",
            "Copy the key again, as one line; `salaam auth status` shows where it comes from.",
        ));
    };
    value.set_sensitive(true);
    Ok((name, value))
}

async fn refusal(route: &Route, response: reqwest::Response) -> Refusal {
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let body = http::read_some(response, LONGEST_ERROR_BODY).await;
    let wait = failure::retry_after(&headers, &body, jiff::Timestamp::now());
    let error = failure::refusal(route, Some(status), wait, &String::from_utf8_lossy(&body));
    Refusal { definite: matches!(status, 429 | 529) && error.code == Code::RateLimited, wait, error }
}

pub struct Incoming<'a> {
    route: &'a Route,
    source: Source,
    pub draft: Draft,
    patience: Duration,
    /// Moves on with the reply, and not with keep-alives, which a stuck server may send for ever.
    gives_up: Instant,
}

enum Source {
    Offline(Script),
    Http(Box<(reqwest::Response, Decoder)>),
}

impl Incoming<'_> {
    /// Adds what arrives next to the draft, until that has ended. Cancel safe.
    pub async fn advance(&mut self) -> Result<()> {
        let (response, decoder) = match &mut self.source {
            Source::Offline(script) => {
                script.advance(&mut self.draft).await;
                return Ok(());
            }
            Source::Http(stream) => &mut **stream,
        };
        let progress = decoder.progress;
        match timeout_at(self.gives_up, response.chunk()).await {
            Ok(Ok(Some(bytes))) => decoder.feed(&bytes, self.route, &mut self.draft)?,
            Ok(Err(cause)) if self.draft.stop.is_none() => {
                return Err(failure::transport(response.url().as_str(), cause));
            }
            Err(_) if self.draft.stop.is_none() => return Err(failure::silent(response.url().as_str())),
            _ => decoder.close(self.route, &mut self.draft)?,
        }
        if decoder.progress != progress {
            self.gives_up = Instant::now() + self.patience;
        }
        if self.draft.size() > LONGEST_REPLY {
            // Not `too_large`, which blames the request and takes its attachments out of the next.
            return Err(Error::new(
                Code::ProviderError,
                format!("The reply grew past {} MiB, so it was stopped", LONGEST_REPLY >> 20),
                "Ask for less at once.",
            ));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Reply> {
        let Source::Http(stream) = self.source else {
            return self.draft.finish().ok_or_else(|| failure::unfinished(self.route, true));
        };
        let (mut response, decoder) = *stream;
        tokio::spawn(tokio::time::timeout(DRAIN, async move { while let Ok(Some(_)) = response.chunk().await {} }));
        decoder.finish(self.route, self.draft)
    }
}
