//! The client of an effect connector: HTTP on a Unix socket. Nothing here is ever sent twice.

use std::time::Duration;

use reqwest::header::{ETAG, IF_MATCH};
use reqwest::{Method, RequestBuilder, Response, StatusCode};

use crate::protocol::{Code, Connector, Effect, Error, Operation, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RECEIPT: usize = 64 << 10;

pub enum Written {
    Receipt(Effect),
    /// The target is no longer at the version that was approved.
    Refused,
    Unknown(String),
}

fn request(connector: &Connector, method: Method, collection: &str, name: &str) -> Result<RequestBuilder> {
    let client = crate::provider::http::builder()
        .unix_socket(connector.socket.as_path())
        .tls_certs_only([])
        .http1_title_case_headers()
        .timeout(TIMEOUT);
    let mut url = url::Url::parse("http://localhost").map_err(Error::internal)?;
    if let Ok(mut path) = url.path_segments_mut() {
        path.extend([collection, name]);
    }
    Ok(client.build().map_err(Error::internal)?.request(method, url))
}

pub async fn version(connector: &Connector, target: &str) -> Result<String> {
    let unusable = |problem: String| {
        let hint = format!("Nothing was sent. Check the connector at {}.", connector.socket.display());
        Error::new(Code::NotFound, format!("The connector gave no version for {target}: {problem}"), hint)
    };
    let response = request(connector, Method::GET, "targets", target)?
        .send()
        .await
        .map_err(|_| unusable("it did not answer".into()))?;
    match (response.status(), response.headers().get(ETAG).and_then(|tag| tag.to_str().ok())) {
        (StatusCode::OK, Some(version)) => Ok(version.to_owned()),
        (StatusCode::OK, None) => Err(unusable("its answer has no ETag".into())),
        (status, _) => Err(unusable(format!("it answered {status}"))),
    }
}

fn effect_of(operation: &Operation) -> Effect {
    Effect { action_key: operation.id.to_string(), arguments: operation.arguments.clone() }
}

pub async fn write(connector: &Connector, operation: &Operation, target: &str, version: &str) -> Written {
    let effect = effect_of(operation);
    let mut put = match request(connector, Method::PUT, "targets", target) {
        Ok(put) => put.header(IF_MATCH, version).json(&effect),
        Err(error) => return Written::Unknown(error.message),
    };
    if !connector.opaque {
        put = put.header("Idempotency-Key", &effect.action_key);
    }
    match put.send().await {
        Ok(response) => match response.status() {
            StatusCode::OK => verified(response, effect)
                .await
                .map_or_else(|| Written::Unknown("its receipt does not match".into()), Written::Receipt),
            StatusCode::PRECONDITION_FAILED => Written::Refused,
            status => Written::Unknown(format!("it answered {status}")),
        },
        Err(_) => Written::Unknown("it did not answer".into()),
    }
}

/// `None` proves nothing: the write may still be on its way.
pub async fn look_up(connector: &Connector, operation: &Operation) -> Option<Effect> {
    if connector.opaque {
        return None;
    }
    let effect = effect_of(operation);
    let response = request(connector, Method::GET, "receipts", &effect.action_key).ok()?.send().await.ok()?;
    verified(Some(response).filter(|response| response.status() == StatusCode::OK)?, effect).await
}

async fn verified(mut response: Response, expected: Effect) -> Option<Effect> {
    let mut body = Vec::new();
    while body.len() <= MAX_RECEIPT
        && let Some(chunk) = response.chunk().await.ok()?
    {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).ok().filter(|receipt| *receipt == expected)
}
