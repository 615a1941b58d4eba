//! Another machine's service: `ssh HOST salaam stdio` on this side, and the relay on that one.

use std::path::PathBuf;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::connect::Connection;
use super::{Endpoint, Start, start};
use crate::protocol::rpc::{Message, calls};
use crate::protocol::{ClientId, Code, Error, Result};

/// How much of the end of SSH's own output is kept to explain a failure.
const MAX_DIAGNOSIS: usize = 2048;
const COMMAND_NOT_FOUND: i32 = 127;
const WRONG_USAGE: i32 = 2;

/// The relay's first message. Whatever a login script prints ahead of it is skipped.
#[derive(Serialize, Deserialize)]
struct Relaying(Result<PathBuf>);

calls! { Method: Relaying = "stdio.relaying" -> (); }

#[derive(Clone, Debug)]
pub struct Remote {
    host: String,
    /// The state folder on that machine, if it is not the default.
    state: Option<String>,
}

impl Remote {
    pub fn new(host: String, state: Option<PathBuf>) -> Result<Self> {
        let odd = |c: char| c.is_whitespace() || c.is_control();
        if host.is_empty() || host.starts_with('-') || host.contains(odd) {
            return Err(Error::new(
                Code::InvalidInput,
                format!("{host:?} is not a host"),
                "Give what you would give to ssh, such as me@build. Options belong in ~/.ssh/config.",
            ));
        }
        let state = state.map(|path| path.to_string_lossy().into_owned());
        Ok(Self { host, state })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub(super) fn flags(&self) -> String {
        format!("--host {}{}", quote(&self.host), self.state_flag())
    }

    fn state_flag(&self) -> String {
        let flag = |state: &str| format!(" --state {}", quote(state));
        self.state.as_deref().map(flag).unwrap_or_default()
    }

    /// An `ssh` that runs `salaam ARGUMENTS` there.
    pub fn command(&self, ssh_options: &[&str], arguments: &[String]) -> std::process::Command {
        let arguments: Vec<_> = arguments.iter().map(|word| quote(word)).collect();
        // A shell without a terminal often lacks the folders where users install programs.
        let script = format!(
            "PATH=$PATH:$HOME/.cargo/bin:$HOME/.local/bin exec salaam{} {}",
            self.state_flag(),
            arguments.join(" ")
        );
        let mut ssh = std::process::Command::new("ssh");
        // What the user's config sets up for a login would break, or be repeated by, each of these connections.
        ssh.args(["-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"])
            .args(ssh_options)
            .arg(&self.host)
            .arg(format!("sh -c {}", quote(&script)));
        ssh
    }

    pub(super) async fn dial(&self, start: Start, prompt: bool) -> Result<Connection> {
        // Keep-alives turn a silent link into a broken one, which the client knows how to mend.
        let mut options = vec!["-T", "-o", "ServerAliveInterval=5"];
        if !prompt {
            options.extend(["-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]);
        }
        let mut arguments = vec!["stdio".to_owned()];
        if start == Start::Never {
            arguments.push("--no-start".into());
        }
        let mut ssh = tokio::process::Command::from(self.command(&options, &arguments))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take()) else {
            return Err(Error::internal("ssh has no pipes"));
        };
        let ended = tokio::spawn(async move { tokio::join!(ssh.wait(), tail(stderr)) });
        let mut connection = Connection::over(stdout, stdin);
        while let Some(line) = connection.reader.next().await {
            match line {
                Ok(message) if message.is::<Relaying>() => {
                    connection.remote_home = Some(message.params::<Relaying>()?.0?);
                    return Ok(connection);
                }
                Err(error) if error.code == Code::TooLarge => return Err(error),
                _ => {}
            }
        }
        drop(connection);
        let (status, said) = ended.await?;
        Err(self.explain(status?.code(), said.trim()))
    }

    fn explain(&self, status: Option<i32>, said: &str) -> Error {
        let host = &self.host;
        match status {
            Some(COMMAND_NOT_FOUND) => Error::new(
                Code::NotFound,
                format!("Salaam is not installed on {host}"),
                "Install it there: on the PATH, in ~/.cargo/bin or in ~/.local/bin.",
            ),
            Some(WRONG_USAGE) => Error::new(
                Code::VersionMismatch,
                format!("The `salaam` on {host} does not know `stdio`: {said}"),
                "Install this version of Salaam there.",
            ),
            _ => Error::new(
                Code::Disconnected,
                format!("SSH did not reach Salaam on {host}: {said}"),
                format!("Check that `ssh {host} salaam --version` works."),
            ),
        }
    }
}

pub fn cannot_run(cause: std::io::Error) -> Error {
    Error::new(
        Code::NotFound,
        format!("`ssh` could not be run: {cause}"),
        "Install the OpenSSH client, and put it on the PATH.",
    )
}

/// A word as a POSIX shell must be given it.
pub(super) fn quote(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.unwrap_or_default().into_owned()
}

async fn tail(mut stream: impl AsyncRead + Unpin) -> String {
    let mut kept = Vec::new();
    while stream.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(MAX_DIAGNOSIS));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Joins a pair of streams to the local service, until either end closes.
pub async fn relay(
    endpoint: &Endpoint,
    start: Start,
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> Result<()> {
    let reached = async {
        // Only this machine's executable can replace this machine's older service.
        endpoint.connect(ClientId::random(), start, false).await?;
        start::reach(&endpoint.state, start).await
    };
    let reached = reached.await;
    let home = match &reached {
        Ok(_) => std::env::current_dir().map_err(Error::from),
        Err(error) => Err(error.clone()),
    };
    // A login script's last line may lack its newline.
    output.write_all(b"\n").await?;
    let greeting = Message::call(None, &Relaying(home))?.to_line()?;
    output.write_all(&greeting).await?;
    output.flush().await?;

    let (mut replies, mut calls) = reached?.into_split();
    let inward = async {
        let _ = tokio::io::copy(&mut input, &mut calls).await;
        let _ = calls.shutdown().await;
        std::future::pending::<()>().await;
    };
    tokio::select! {
        _ = tokio::io::copy(&mut replies, &mut output) => {}
        () = inward => {}
    }
    Ok(())
}
