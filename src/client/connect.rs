//! Reaches the service over any byte stream, and agrees on a version with it.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::ssh::Remote;
use super::{disconnected, start};
use crate::protocol::rpc::{MAX_LINE, Message, Reader};
use crate::protocol::{
    ClientId, Code, Env, Error, Hello, Method, PROTOCOL, Result, StateDir, StopService, VERSION, Welcome,
};

/// A service that is migrating a large journal may be this slow to answer.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(30);
/// A service may exit between accepting a connection and answering on it.
const HANDSHAKE_TRIES: u32 = 4;

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Holds the outbox, and the service too unless that is remote.
    pub state: StateDir,
    pub remote: Option<Remote>,
    pub env: Env,
}

/// Whether a client may start the service, or replace an older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    OnDemand,
    Never,
}

pub(super) struct Connection {
    pub reader: Reader<Box<dyn AsyncRead + Send + Unpin>>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    pub remote_home: Option<PathBuf>,
    pub warning: Option<Error>,
}

impl Connection {
    pub fn over(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self {
            reader: Reader::new(Box::new(reader), MAX_LINE),
            writer: Box::new(writer),
            remote_home: None,
            warning: None,
        }
    }

    /// One call at a time, for use before the connection carries anything else.
    async fn call<M: Method>(&mut self, method: &M) -> Result<M::Reply> {
        let line = Message::call(Some(0), method)?.to_line()?;
        let exchange = async {
            self.writer.write_all(&line).await.ok()?;
            loop {
                let message = self.reader.next().await?.ok()?;
                if message.method.is_none() {
                    return Some(message);
                }
            }
        };
        let silent = |_| {
            Error::new(
                Code::ServiceNotRunning,
                "The service took the connection but does not answer",
                "Its process may be suspended; service.log in the state folder may say more.",
            )
        };
        let answer = tokio::time::timeout(HANDSHAKE_PATIENCE, exchange).await;
        answer.map_err(silent)?.ok_or_else(disconnected)?.outcome()
    }
}

impl Endpoint {
    pub fn invocation(&self) -> String {
        if let Some(remote) = &self.remote {
            return format!("salaam {}", remote.flags());
        }
        match StateDir::locate(None, &self.env) {
            Ok(default) if default.path() == self.state.path() => "salaam".into(),
            _ => format!("salaam --state {}", super::ssh::quote(&self.state.path().to_string_lossy())),
        }
    }

    /// Makes the commands in a hint reach this same service: the service does not know how it was reached.
    pub fn localise(&self, error: Error) -> Error {
        let invocation = format!("`{} ", self.invocation());
        let hint = match error.hint.contains(&invocation) {
            true => error.hint,
            false => error.hint.replace(concat!("`", "salaam "), &invocation),
        };
        Error { hint, ..error }
    }

    /// `prompt` says whether SSH may ask for a password, which it may not once a screen is up.
    pub(super) async fn connect(&self, client: ClientId, start: Start, prompt: bool) -> Result<Connection> {
        let hello = Hello {
            version: VERSION.into(),
            protocol: PROTOCOL,
            client,
            pid: std::process::id(),
            env: self.remote.is_none().then(|| self.env.clone()),
        };
        for _ in 0..HANDSHAKE_TRIES {
            let mut connection = self.dial(start, prompt).await?;
            let welcome = match connection.call(&hello).await {
                Err(error) if error.code == Code::Disconnected => continue,
                welcome => welcome?,
            };
            // Status and stop must work with any version: they are the way out of a mismatch.
            if start == Start::Never {
                return Ok(connection);
            }
            let replaceable = self.remote.is_none() && self.age_of(&welcome) == Ordering::Less;
            if replaceable {
                match connection.call(&StopService { if_idle: true }).await {
                    Err(error) if error.code != Code::Disconnected => {}
                    _ => {
                        start::wait_for_exit(&self.state).await?;
                        continue;
                    }
                }
            }
            if welcome.protocol != PROTOCOL {
                return Err(self.mismatch(&welcome));
            }
            connection.warning = replaceable.then(|| self.mismatch(&welcome));
            return Ok(connection);
        }
        Err(disconnected())
    }

    async fn dial(&self, start: Start, prompt: bool) -> Result<Connection> {
        match &self.remote {
            Some(remote) => remote.dial(start, prompt).await,
            None => {
                let (reader, writer) = start::reach(&self.state, start).await?.into_split();
                Ok(Connection::over(reader, writer))
            }
        }
    }

    fn mismatch(&self, service: &Welcome) -> Error {
        let theirs = &service.version;
        let (message, hint) = match (&self.remote, self.age_of(service)) {
            (Some(remote), Ordering::Less) => (
                format!("Salaam on {} ({theirs}) is older than this client ({VERSION})", remote.host()),
                "Upgrade it there. Its work goes on meanwhile.".into(),
            ),
            (None, Ordering::Less) => (
                match theirs == VERSION {
                    true => "The service is an older build than this client, and busy".into(),
                    false => format!("The service ({theirs}) is older than this client ({VERSION}), and busy"),
                },
                format!(
                    "It is replaced once its work has finished; `{} service stop` interrupts that work.",
                    self.invocation()
                ),
            ),
            _ => (
                format!("This client ({VERSION}) is older than the service ({theirs})"),
                "Upgrade this copy of Salaam. The work goes on meanwhile.".into(),
            ),
        };
        Error::new(Code::VersionMismatch, message, hint)
    }

    /// `Less` if the service is older than this client. Of two builds of one version, the one installed later is newer.
    fn age_of(&self, service: &Welcome) -> Ordering {
        match (service.protocol, release(&service.version)).cmp(&(PROTOCOL, release(VERSION))) {
            Ordering::Equal if self.remote.is_none() && start::has_replaced(service.pid) => Ordering::Less,
            age => age,
        }
    }
}

/// Sorts versions by their numbers, with a pre-release ahead of its release.
fn release(version: &str) -> (Vec<u64>, bool) {
    let numbers = version.split(['-', '+']).next().unwrap_or_default();
    let numbers = numbers.split('.').map(|part| part.parse().unwrap_or(0));
    (numbers.collect(), !version.contains('-'))
}

#[cfg(test)]
mod tests {
    use super::release;

    #[test]
    fn versions_compare_by_number_and_not_by_text() {
        assert!(release("0.9.0") < release("0.10.0"));
        assert!(release("1.0.0-rc.1") < release("1.0.0"));
        assert!(release("1.0.0+build") == release("1.0.0"));
    }
}
