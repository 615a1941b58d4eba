//! MCP servers: how one is defined, and the calls that manage them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{Digest, Error, SessionId, states};

/// Has either a `command` or a `url`. Any text may hold `${NAME}` or `${NAME:-default}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl McpServer {
    /// The address or the command line, as written.
    pub fn target(&self) -> String {
        let line = || shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_default();
        self.url.clone().unwrap_or_else(line)
    }
}

states! { McpSource { Config, Project } }
states! { McpState { Ready, Failed, Untrusted } }

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpStatus {
    pub name: String,
    pub source: McpSource,
    pub target: String,
    pub state: McpState,
    pub tools: Vec<String>,
    pub error: Option<Error>,
}

/// The servers of a folder's `.mcp.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectMcp {
    pub servers: BTreeMap<String, McpServer>,
    /// Binds trust to the folder and to these definitions.
    pub digest: Digest,
    pub trusted: bool,
}

impl ProjectMcp {
    /// All that trusting it allows.
    pub fn describe(&self) -> String {
        let mut lines = Vec::new();
        for (name, server) in &self.servers {
            lines.push(format!("{name}: {}", server.target()));
            lines.extend(server.env.iter().map(|(name, value)| format!("  with {name}={value}")));
            lines.extend(server.headers.iter().map(|(name, value)| format!("  sending {name}: {value}")));
        }
        lines.join("\n")
    }
}

/// Starts each server that a session in `cwd` would have, to see whether it answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListMcp {
    pub cwd: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InspectProjectMcp {
    pub cwd: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrustProjectMcp {
    pub cwd: PathBuf,
    /// What the user was shown. `None` withdraws trust.
    pub digest: Option<Digest>,
}

/// An editor's servers for one session, in place of those lent before. They are held in memory only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LendMcpServers {
    pub session: SessionId,
    pub servers: BTreeMap<String, McpServer>,
}

calls! { Method:
    ListMcp = "mcp.list" -> Vec<McpStatus>;
    InspectProjectMcp = "mcp.project" -> ProjectMcp;
    TrustProjectMcp = "mcp.trust" -> ProjectMcp;
    LendMcpServers = "mcp.lend" -> ();
}
