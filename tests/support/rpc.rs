//! A blocking connection to a home's service, for where starting a command for each call is too slow.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use salaam::protocol::rpc::Message;
use salaam::protocol::{
    ClientId, Code, Command, Env, Envelope, Error, Hello, Method, PROTOCOL, Result, StateDir, VERSION,
};

use super::{Home, wait_for};

pub struct Rpc(BufReader<UnixStream>);

fn lost<E>(_: E) -> Error {
    Error::new(Code::Disconnected, "The service hung up", "")
}

impl Rpc {
    /// Starts the service if it is not running.
    pub fn to(home: &Home) -> Self {
        wait_for("a connection to the service", || {
            Self::connect(home).inspect_err(|_| drop(home.run(&["session", "list", "--limit", "0"]))).ok()
        })
    }

    pub(super) fn connect(home: &Home) -> Result<Self> {
        let command = home.command(&[]);
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.to_str()?.into(), value?.to_str()?.into())));
        let env = Env(variables.collect());
        let socket = StateDir::locate(None, &env)?.socket();
        let mut rpc = Self(BufReader::new(UnixStream::connect(socket)?));
        rpc.call(Hello {
            version: VERSION.into(),
            protocol: PROTOCOL,
            client: ClientId::random(),
            pid: std::process::id(),
            env: Some(env),
        })?;
        Ok(rpc)
    }

    pub fn call<M: Method>(&mut self, method: M) -> Result<M::Reply> {
        self.answer(&method)?.outcome()
    }

    /// Notifications that come before the answer are dropped.
    pub(super) fn answer(&mut self, method: &impl Method) -> Result<Message> {
        let line = Message::call(Some(1), method)?.to_line()?;
        self.0.get_mut().write_all(&line).map_err(lost)?;
        loop {
            let message = self.receive()?;
            if message.method.is_none() {
                return Ok(message);
            }
        }
    }

    pub fn command<C: Command>(&mut self, command: C) -> Result<C::Reply> {
        self.call(Envelope::new(command))
    }

    pub fn receive(&mut self) -> Result<Message> {
        let mut line = String::new();
        self.0.read_line(&mut line).map_err(lost)?;
        serde_json::from_str(&line).map_err(lost)
    }
}
