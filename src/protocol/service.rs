//! The service itself: its options, the handshake, health and stopping.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{ClientId, Env, RequestId, Route, RouteOptions};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Both sides need the same one. `hello`, `service.status` and `service.stop` work across all of them.
pub const PROTOCOL: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceOptions {
    pub route: RouteOptions,
    pub effect_socket: Option<PathBuf>,
    pub effect_opaque: bool,
}

/// The first call on a connection. Others may be sent without waiting for its reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub protocol: u32,
    pub client: ClientId,
    pub pid: u32,
    /// `None` from another machine: its sessions get the environment of this machine's service.
    pub env: Option<Env>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub version: String,
    pub protocol: u32,
    pub pid: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceStatus {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Health {
    pub pid: u32,
    pub version: String,
    pub socket: PathBuf,
    /// What `session create` binds when it is given no flags.
    pub route: Route,
    pub task_budgets: bool,
    pub task_token_budgets: bool,
    pub options: ServiceOptions,
    /// Whether stopping would interrupt work.
    pub busy: bool,
}

/// Interrupts running work, answers, and exits. The lock is free once the process is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopService {
    /// For an upgrade: refused with `invalid_state` while busy, and clients reconnect afterwards.
    pub if_idle: bool,
}

/// Tells each client that the service is stopping on purpose, so that none restarts it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stopping {}

/// Whether a command has been answered under this ID.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LookUpRequest {
    pub request_id: RequestId,
}

/// Copies the journal as of one moment, with the files that it names, into a new state folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackUp {
    /// Absolute, and new or empty.
    pub to: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackedUp {
    pub path: PathBuf,
    pub bytes: u64,
}

calls! { Method:
    BackUp = "service.back_up" -> BackedUp;
    Hello = "hello" -> Welcome;
    ServiceStatus = "service.status" -> Health;
    StopService = "service.stop" -> ();
    Stopping = "service.stopping" -> ();
    LookUpRequest = "request.look_up" -> bool;
}
