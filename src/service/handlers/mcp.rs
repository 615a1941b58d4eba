//! Checking MCP servers, trusting a project's, and taking an editor's.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::protocol::{
    Config, Error, InspectProjectMcp, LendMcpServers, ListMcp, McpSource, McpState, McpStatus, ProjectMcp, Result,
    TrustProjectMcp,
};
use crate::service::connection::Peer;
use crate::session::store;
use crate::tools::mcp::{self, Launch, project};

pub async fn list(peer: Peer, ListMcp { cwd }: ListMcp) -> Result<Vec<McpStatus>> {
    let folder = cwd.canonicalize().map_err(Error::at(&cwd))?;
    let (env, state) = (Arc::new(peer.env().clone()), &peer.service.state);
    let (own, trusted) =
        project::load(state, &folder)?.map_or((BTreeMap::new(), false), |project| (project.servers, project.trusted));
    let configured = Config::load(&env)?.mcp.into_iter().filter(|(name, _)| !(trusted && own.contains_key(name)));
    let all = configured
        .map(|server| (McpSource::Config, server))
        .chain(own.clone().into_iter().map(|server| (McpSource::Project, server)));
    let checks = all.map(|(source, (name, server))| {
        let launch = Launch { name, server, folder: folder.clone(), env: env.clone(), state: state.clone() };
        check(launch, source, trusted || source == McpSource::Config)
    });
    let checks: Vec<_> = checks.collect();
    Ok(futures::future::join_all(checks).await)
}

async fn check(launch: Launch, source: McpSource, trusted: bool) -> McpStatus {
    let mut status = McpStatus {
        name: launch.name.clone(),
        source,
        target: launch.server.target(),
        state: McpState::Untrusted,
        tools: Vec::new(),
        error: None,
    };
    if trusted {
        match launch.connect().await {
            Ok(connection) => {
                mcp::retry(&launch);
                status.state = McpState::Ready;
                status.tools = connection.tools.iter().map(|tool| tool.name.to_string()).collect();
            }
            Err(error) => (status.state, status.error) = (McpState::Failed, Some(error)),
        }
    }
    status
}

pub async fn inspect_project(peer: Peer, InspectProjectMcp { cwd }: InspectProjectMcp) -> Result<ProjectMcp> {
    project::require(&peer.service.state, &cwd.canonicalize().map_err(Error::at(&cwd))?)
}

pub async fn trust(peer: Peer, TrustProjectMcp { cwd, digest }: TrustProjectMcp) -> Result<ProjectMcp> {
    project::trust(&peer.service.state, &cwd.canonicalize().map_err(Error::at(&cwd))?, digest)
}

pub async fn lend(peer: Peer, LendMcpServers { session, servers }: LendMcpServers) -> Result<()> {
    peer.service.journal.read(|tx| store::get(tx, session))?;
    mcp::lend(session, servers);
    Ok(())
}
