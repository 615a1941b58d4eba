//! The one way to make an HTTP client: the session's proxy and certificates, no redirects, no resending.

use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy};

use crate::protocol::bridge::Network;
use crate::protocol::{Code, Error, Result, VERSION};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Sends each request once and to the address given, whatever this process's own environment says.
pub fn builder() -> ClientBuilder {
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(format!("salaam/{VERSION}"))
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
}

/// A client for `url`'s origin, which gives up on a server that is silent for `patience`.
pub fn client(network: &Network, url: &str, patience: Duration) -> Result<Client> {
    let variable = |name: &str| network.0.get(&name.to_lowercase()).or_else(|| network.0.get(name));
    let mut builder = builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(patience);
    let mut uses_tls = url.starts_with("https:");
    let names = [if uses_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" }, "ALL_PROXY"];
    if let Some((name, address)) = names.iter().find_map(|name| Some((name, variable(name)?))) {
        let proxy = Proxy::all(address).map_err(|_| misconfigured(format!("{name} is not a proxy's address")))?;
        builder = builder.proxy(proxy.no_proxy(variable("NO_PROXY").and_then(NoProxy::from_string)));
        uses_tls |= address.starts_with("https:");
    }
    // Reading the system's certificates takes milliseconds that a local server has no use for.
    let builder = if uses_tls { trusting(builder, network)? } else { builder.tls_certs_only([]) };
    builder.build().map_err(|cause| misconfigured(format!("HTTPS could not be set up: {}", root_cause(&cause))))
}

fn trusting(builder: ClientBuilder, network: &Network) -> Result<ClientBuilder> {
    let read = |path: &Path| {
        let certificates = Certificate::from_pem_bundle(&std::fs::read(path).ok()?).ok();
        certificates.filter(|certificates| !certificates.is_empty())
    };
    let mut extra = Vec::new();
    if let Some(file) = network.0.get("SSL_CERT_FILE") {
        extra = read(Path::new(file)).ok_or_else(|| {
            misconfigured(format!("SSL_CERT_FILE names {file}, which has no readable PEM certificate"))
        })?;
    }
    let folders = network.0.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
    let files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    extra.extend(files.filter_map(|file| read(&file.path())).flatten());
    Ok(builder.tls_certs_merge(extra))
}

fn misconfigured(message: String) -> Error {
    Error::new(
        Code::InvalidConfig,
        message,
        "Check the proxy and certificate variables of this terminal, then try again.",
    )
}

/// The innermost cause, which is the one that says what happened and never holds a URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// At most `limit` bytes of a body, or as many as arrive.
pub(super) async fn read_some(mut response: reqwest::Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    body
}
