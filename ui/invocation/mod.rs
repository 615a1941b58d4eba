//! What every command is given: the environment, the way to the service, and the printer.

pub mod flags;
pub mod input;
pub mod print;

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use salaam::client::ssh::{self, Remote};
use salaam::client::{Client, Endpoint, Link, Notice, Notices, Start};
use salaam::protocol::{Code, Env, Error, Method, Result, StateDir};
use serde::Serialize;

use self::print::{Printer, report, write_out};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The state folder [default: $SALAAM_STATE, or ~/.local/state/salaam]
    #[arg(long, global = true, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Use the service on another machine, through ssh
    #[arg(long, global = true)]
    pub host: Option<String>,
    /// Print JSON, even on a terminal
    #[arg(long, global = true)]
    pub json: bool,
}

/// Output that is not for a terminal is for a script.
pub fn wants_json(flag: bool) -> bool {
    flag || !std::io::stdout().is_terminal()
}

pub struct Context {
    pub env: Env,
    /// On this machine, even with `--host`.
    pub state: StateDir,
    pub remote: Option<Remote>,
    pub out: Printer,
    /// Whether `--json` was given, as against output merely being piped.
    pub json_flag: bool,
}

impl Context {
    pub fn new(global: Global) -> Result<Self> {
        let env = Env::current();
        let (state, remote) = match global.host {
            Some(host) => (None, Some(Remote::new(host, global.state)?)),
            None => (global.state, None),
        };
        Ok(Self {
            state: StateDir::locate(state, &env)?,
            env,
            remote,
            out: Printer { json: wants_json(global.json) },
            json_flag: global.json,
        })
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint { state: self.state.clone(), remote: self.remote.clone(), env: self.env.clone() }
    }

    fn has_state(&self) -> bool {
        self.remote.is_some() || self.state.path().exists()
    }

    /// Fails unless something has been created in the state folder before.
    pub fn require_state(&self) -> Result<()> {
        if self.has_state() {
            return Ok(());
        }
        Err(Error::new(
            Code::NotFound,
            format!("There are no sessions in {}", self.state.path().display()),
            "`salaam` opens a new one; --state DIR looks in another folder.",
        ))
    }

    /// Connects, starting the service if need be, but creates no state folder.
    pub async fn connect(&self) -> Result<Client> {
        self.require_state()?;
        self.connect_creating().await
    }

    pub async fn connect_creating(&self) -> Result<Client> {
        let (client, mut notices) = self.listen(Start::OnDemand).await?;
        if !self.out.json {
            tokio::spawn(async move {
                while let Some(notice) = notices.recv().await {
                    if let Notice::Warning(warning) = notice {
                        report(&warning, false);
                    }
                }
            });
        }
        Ok(client)
    }

    /// Connects, for a command that reads the notices itself.
    pub async fn listen(&self, start: Start) -> Result<(Client, Notices)> {
        let (client, mut notices) = Client::open(self.endpoint(), start);
        client.reconnect();
        match notices.recv().await {
            Some(Notice::Link(Link::Down(error))) => Err(error),
            _ => Ok((client, notices)),
        }
    }

    /// A list, which is empty if there is no state folder.
    pub async fn list<T, M: Method<Reply = Vec<T>>>(&self, method: M) -> Result<Vec<T>> {
        match self.has_state() {
            true => self.connect().await?.call(method).await,
            false => Ok(Vec::new()),
        }
    }

    /// Prints such a list. A script gets the service's JSON as it came, since decoding it takes longer than all else.
    pub async fn table<T: Serialize, const N: usize>(
        &self,
        method: impl Method<Reply = Vec<T>>,
        headers: [&str; N],
        row: impl Fn(&T) -> [String; N],
        if_empty: &str,
    ) -> Result<()> {
        if self.out.json && self.has_state() {
            write_out(self.connect().await?.call_undecoded(method).await?.get())?;
            return write_out("\n");
        }
        self.out.table(&self.list(method).await?, headers, row, if_empty)
    }

    /// With `--host`, becomes this same command line run there, for work that no service does.
    pub fn forward_if_remote(&self) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let mut words = std::env::args_os().skip(1);
        let mut arguments = Vec::new();
        while let Some(word) = words.next() {
            let word = word.to_string_lossy().into_owned();
            match word.split_once('=') {
                Some(("--host" | "--state", _)) => {}
                None if word == "--host" || word == "--state" => drop(words.next()),
                _ => arguments.push(word),
            }
        }
        let interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let terminal = if interactive { "-t" } else { "-T" };
        Err(ssh::cannot_run(remote.command(&[terminal], &arguments).exec()))
    }
}
