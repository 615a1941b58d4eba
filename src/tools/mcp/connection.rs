//! One connection to an MCP server, over a child's standard streams or streamable HTTP.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceExt};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::protocol::bridge::Network;
use crate::protocol::{Code, Env, Error, McpServer, Result, StateDir, VERSION};
use crate::provider::http;
use crate::tools::command::{Daemon, End, Finished};

/// Long enough for `npx` to download a server.
const START_PATIENCE: Duration = Duration::from_secs(60);
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(1);
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const MAX_PAGES: usize = 100;

/// All that is needed to start a server.
#[derive(Clone)]
pub struct Launch {
    pub name: String,
    pub server: McpServer,
    pub folder: PathBuf,
    pub env: Arc<Env>,
    pub state: StateDir,
}

/// Dropping it ends the server's process, or its HTTP session.
pub struct Connection {
    service: RunningService<RoleClient, Listener>,
    process: Option<Daemon>,
    pub tools: Vec<Tool>,
}

struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.client_info = Implementation::new("salaam", VERSION);
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

impl Launch {
    pub async fn connect(&self) -> Result<Connection> {
        let mut process = None;
        let attempt = async {
            let listener = Listener(Arc::default());
            let service = match (&self.server.url, self.server.command.is_empty()) {
                (Some(url), true) => listener.serve(self.over_http(url).await?).await,
                (None, false) => {
                    let (started, socket) = self.spawn().await?;
                    process = Some(started);
                    listener.serve(socket).await
                }
                _ => return Err("it needs either a command or a url".to_owned()),
            };
            let service = service.map_err(|cause| http::root_cause(&cause))?;
            let tools = list(&service).await?;
            Ok((service, tools))
        };
        let cause = match timeout(START_PATIENCE, attempt).await {
            Ok(Ok((service, tools))) => {
                return Ok(Connection { service, process, tools });
            }
            Ok(Err(cause)) => cause,
            Err(_) => format!("no answer in {} seconds", START_PATIENCE.as_secs()),
        };
        Err(self.failure("did not start", last_words(process).await.unwrap_or(cause)))
    }

    fn failure(&self, what: &str, cause: String) -> Error {
        let message = format!("The MCP server {} {what}: {}", self.name, without_url(&cause));
        Error::new(Code::InvalidConfig, message, "Once it is mended, /mcp or `salaam mcp list` tries it again.")
    }

    /// The server gets no secret variable but those that its definition names.
    async fn spawn(&self) -> Result<(Daemon, tokio::net::UnixStream), String> {
        let mut env = self.env.without_secrets();
        for (name, value) in &self.server.env {
            env.0.insert(name.clone(), expand(value, &self.env)?);
        }
        let words: Vec<_> = self.server.command.iter().map(|word| expand(word, &self.env)).collect::<Result<_, _>>()?;
        Daemon::start(&words, self.folder.clone(), env, self.state.clone()).await.map_err(|error| error.message)
    }

    async fn over_http(&self, url: &str) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
        let url = expand(url, &self.env)?;
        // A new session would send the call that found the old one gone a second time.
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).reinit_on_expired_session(false);
        // Resuming a stream repeats no call, but a server that is gone must be given up.
        let mut resumption = FixedInterval::default();
        resumption.max_times = Some(2);
        config.retry_config = Arc::new(resumption);
        for (name, value) in &self.server.headers {
            let header = name.parse().ok().zip(expand(value, &self.env)?.parse().ok());
            config.custom_headers.extend([header.ok_or(format!("the header {name} is not valid"))?]);
        }
        let network = Network::of(&self.env);
        let client = async { tokio::task::spawn_blocking(move || http::client(&network, &url, NO_DEADLINE)).await? };
        Ok(StreamableHttpClientTransport::with_client(client.await.map_err(|error| error.message)?, config))
    }
}

impl Connection {
    pub fn peer(&self) -> Peer<RoleClient> {
        self.service.peer().clone()
    }

    /// Reports each new tool list, until the server is lost.
    pub async fn follow(self, launch: &Launch, mut changed: impl FnMut(Vec<Tool>)) -> Error {
        let (peer, notices) = (self.peer(), self.service.service().0.clone());
        let relist = async {
            loop {
                notices.notified().await;
                if let Ok(Ok(tools)) = timeout(START_PATIENCE, list(&peer)).await {
                    changed(tools);
                }
            }
        };
        tokio::select! {
            _ = self.service.waiting() => {}
            () = relist => {}
        }
        launch.failure("stopped", last_words(self.process).await.unwrap_or("the connection closed".into()))
    }
}

async fn list(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, String> {
    if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Vec::new());
    }
    let listed = peer.list_all_tools_with_max_pages(MAX_PAGES).await;
    listed.map(|list| list.items).map_err(|cause| cause.to_string())
}

/// A transport's error with the address taken out, as that may hold a key.
pub fn without_url(cause: &str) -> String {
    let mut pieces = cause.split(" for url (");
    let first = pieces.next().unwrap_or_default().to_owned();
    // An address holds no space, but may hold a bracket.
    pieces.fold(first, |kept, piece| kept + piece.find(' ').map_or("", |space| &piece[space..]))
}

/// How a server's process ended and what it said last, if it has ended.
async fn last_words(process: Option<Daemon>) -> Option<String> {
    let Finished { end, output, .. } = process?.end(LAST_WORDS_PATIENCE).await.filter(|it| it.end != End::Stopped)?;
    let said = crate::tools::command::tail(output.recent(), 1000);
    Some(format!("{}. {said}", end.summary()).trim_end().into())
}

fn expand(text: &str, env: &Env) -> Result<String, String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        done = done + before + env.get(name).or(default).ok_or(format!("the variable {name} is not set"))?;
        rest = after;
    }
    Ok(done + rest)
}
