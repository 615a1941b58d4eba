//! The tools of MCP servers. Each call is an operation, and is sent at most once.

mod connection;
mod content;
pub mod project;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ErrorCode, ErrorData};

pub use self::connection::Launch;
use self::server::Server;
use super::{Call, Outcome};
use crate::journal::{Journal, events};
use crate::protocol::bridge::ToolSpec;
use crate::protocol::{Action, Code, Error, EventKind, McpServer, Result, SessionId, ToolOutput};
use crate::session::Scope;

pub const PREFIX: &str = "mcp__";
/// With Salaam's own, this stays within the 128 tools that OpenAI takes.
const MAX_TOOLS: usize = 110;
const MAX_SPEC_BYTES: usize = 256 << 10;
const MAX_SERVERS: usize = 32;
const CALL_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// What the official SDKs answer when a request that they passed on gets no reply in time.
const TIMED_OUT: ErrorCode = ErrorCode(-32001);

#[derive(Default)]
struct Servers {
    lent: BTreeMap<String, McpServer>,
    running: BTreeMap<String, Arc<Server>>,
    /// The notices that were given, as each is given once.
    told: BTreeSet<String>,
}

/// Only sessions with something to remember are here.
static SESSIONS: Mutex<BTreeMap<SessionId, Servers>> = Mutex::new(BTreeMap::new());

pub fn lend(session: SessionId, servers: BTreeMap<String, McpServer>) {
    SESSIONS.lock().entry(session).or_default().lent = servers;
}

/// Has each session in which this server failed to start try it again, at its next request.
pub fn retry(launch: &Launch) {
    let is_due = |name: &String, server: &mut Arc<Server>| *name == launch.name && server.never_started();
    for servers in SESSIONS.lock().values_mut() {
        servers.running.extract_if(.., is_due).for_each(|(_, server)| server.retire());
    }
}

/// Brings a session's servers in line with their definitions, ahead of a request.
pub async fn prepare(scope: &Scope) {
    if scope.child.is_some() {
        return;
    }
    let mut wanted = scope.config.mcp.clone();
    match project::load(&scope.state, &scope.session.cwd) {
        Ok(Some(project)) if project.trusted => wanted.extend(project.servers),
        Ok(Some(project)) if !project.servers.is_empty() => {
            tell(
                scope,
                "The servers in this folder's .mcp.json are off until you trust it: /mcp, or `salaam mcp trust`."
                    .into(),
            );
        }
        Ok(_) => {}
        Err(error) => tell(scope, format!("{}\n{}", error.message, error.hint)),
    }
    wanted.extend(SESSIONS.lock().get(&scope.session.id).map(|servers| servers.lent.clone()).unwrap_or_default());
    while wanted.len() > MAX_SERVERS
        && let Some((name, _)) = wanted.pop_last()
    {
        tell(scope, format!("The MCP server {name} is off: a session has at most {MAX_SERVERS}."));
    }
    if wanted.is_empty() && running(scope).is_empty() {
        return;
    }
    {
        let mut sessions = SESSIONS.lock();
        let running = &mut sessions.entry(scope.session.id).or_default().running;
        let is_stale = |name: &String, server: &mut Arc<Server>| {
            wanted.get(name) != Some(&server.launch.server) || server.launch.folder != scope.session.cwd
        };
        running.extract_if(.., is_stale).for_each(|(_, server)| server.retire());
        for (name, server) in wanted {
            running.entry(name.clone()).or_insert_with(|| {
                let launch = Launch {
                    name,
                    server,
                    folder: scope.session.cwd.clone(),
                    env: scope.env.clone(),
                    state: scope.state.clone(),
                };
                Server::start(launch, scope.journal.clone(), scope.session.id)
            });
        }
    }
    let servers = running(scope);
    tokio::select! {
        _ = futures::future::join_all(servers.iter().map(|server| server.attend())) => {}
        () = scope.stopped() => {}
    }
}

pub fn specs(scope: &Scope) -> Vec<ToolSpec> {
    let (mut specs, mut bytes) = (Vec::<ToolSpec>::new(), 0);
    for server in running(scope) {
        let name = &server.launch.name;
        for spec in server.tools.lock().iter().map(|tool| content::spec(name, tool)) {
            let size = spec.description.len() + spec.parameters.get().len();
            if specs.len() == MAX_TOOLS || bytes + size > MAX_SPEC_BYTES {
                tell(
                    scope,
                    format!(
                        "Some tools of the MCP server {name} are left out: a session has at most {MAX_TOOLS}, in {} KiB.",
                        MAX_SPEC_BYTES >> 10
                    ),
                );
            } else if specs.iter().all(|earlier| earlier.name != spec.name) {
                bytes += size;
                specs.push(spec);
            }
        }
    }
    specs
}

pub async fn run(call: &Call) -> Result<ToolOutput> {
    // A call that was saved for a later approval may be the first thing that a new service runs.
    prepare(call).await;
    let (server, tool) = tokio::select! {
        found = find(call, &call.tool) => found?,
        () = call.stopped() => return Err(not_sent()),
    };
    let action = Action::Mcp {
        server: server.launch.name.clone(),
        tool: tool.clone(),
        arguments: serde_json::to_string_pretty(&call.arguments)?,
    };
    let request =
        CallToolRequestParams::new(tool).with_arguments(call.arguments.as_object().cloned().unwrap_or_default());
    call.operate(action, async {
        send(call, &server, request).await.unwrap_or_else(|error| Outcome::Failed(error.into()))
    })
    .await
}

async fn find(scope: &Scope, name: &str) -> Result<(Arc<Server>, String)> {
    let servers = running(scope);
    let lookup = || {
        servers.iter().find_map(|server| {
            let tools = server.tools.lock();
            let tool = tools.iter().find(|tool| content::name(&server.launch.name, &tool.name) == name)?;
            Some((server.clone(), tool.name.to_string()))
        })
    };
    if lookup().is_none()
        && let Some(owner) =
            servers.iter().find(|server| name.starts_with(&format!("{PREFIX}{}__", server.launch.name)))
    {
        owner.peer().await?;
    }
    lookup().ok_or_else(|| {
        Error::new(Code::NotFound, format!("There is no tool {name:?}"), "Use one of the tools that are on offer now.")
    })
}

/// An error means that the server did not run the call.
async fn send(call: &Call, server: &Server, request: CallToolRequestParams) -> Result<Outcome> {
    let peer = tokio::select! {
        peer = server.peer() => peer?,
        () = call.stopped() => return Err(not_sent()),
    };
    let answer = tokio::select! {
        answer = tokio::time::timeout(CALL_PATIENCE, peer.call_tool_once(request)) => answer,
        () = call.stopped() => return Ok(unknown("it was cancelled")),
    };
    Ok(match answer {
        Ok(Ok(CallToolResponse::Complete(result))) => {
            let artifacts = call.journal.artifacts.clone();
            let output = tokio::task::spawn_blocking(move || content::output(result, &artifacts)).await;
            Outcome::Succeeded(output.unwrap_or_else(|cause| Error::from(cause).into()))
        }
        Ok(Ok(_)) => unknown("the server wants to continue it in a way that Salaam does not speak"),
        Ok(Err(ServiceError::McpError(refusal))) if !is_lost_reply(&refusal) => {
            return Err(Error::new(
                Code::InvalidInput,
                format!("The server refused: {}", refusal.message),
                "Check the arguments against the tool's schema.",
            ));
        }
        Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => {
            let message = format!("The call ran, but its result is over {} MiB", max_line_length >> 20);
            Outcome::Succeeded(Error::new(Code::TooLarge, message, "Ask for less at once.").into())
        }
        Ok(Err(cause)) => {
            // An HTTP transport stays open when its server or its session is gone.
            if server.launch.server.url.is_some() {
                server.reconnect();
            }
            unknown(connection::without_url(&cause.to_string()))
        }
        Err(_) => unknown(format!("{} minutes passed", CALL_PATIENCE.as_secs() / 60)),
    })
}

/// An error that stands in for a reply: a proxy's timeout, or rmcp's own for a session that expired during the call.
fn is_lost_reply(error: &ErrorData) -> bool {
    error.code == TIMED_OUT || error.code == ErrorCode::INTERNAL_ERROR && error.message.starts_with("Session expired")
}

fn unknown(cause: impl std::fmt::Display) -> Outcome {
    let hint = "It may or may not have taken effect. Do not repeat it before you know.";
    Outcome::Unknown(Error::new(Code::Interrupted, format!("The call got no reply: {cause}"), hint).into())
}

fn not_sent() -> Error {
    Error::new(Code::Cancelled, "Cancelled", "The call was not sent.")
}

fn running(scope: &Scope) -> Vec<Arc<Server>> {
    SESSIONS
        .lock()
        .get(&scope.session.id)
        .map(|servers| servers.running.values().cloned().collect())
        .unwrap_or_default()
}

fn forget(session: SessionId, ended: &Arc<Server>) {
    if let Some(servers) = SESSIONS.lock().get_mut(&session) {
        servers.running.retain(|_, server| !Arc::ptr_eq(server, ended));
    }
}

fn tell(scope: &Scope, text: String) {
    if SESSIONS.lock().entry(scope.session.id).or_default().told.insert(text.clone()) {
        notice(&scope.journal, scope.session.id, text);
    }
}

fn notice(journal: &Journal, session: SessionId, text: String) {
    drop(journal.write(move |tx| events::append(tx, session, &EventKind::Notice { text })));
}
