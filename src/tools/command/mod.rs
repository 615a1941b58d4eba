//! Runs one shell command with its own process tree, no terminal, a deadline and capped output.
//!
//! Each command runs under a [`supervisor`], which holds one end of a socket. When the other end closes,
//! for a stop or because the service died, the supervisor kills the tree.

mod daemon;
mod output;
pub mod supervisor;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::time::{Instant, sleep_until};

pub use self::daemon::Daemon;
use self::output::Decoder;
pub use self::output::{Output, tail};
use self::supervisor::{Launch, Report};
pub use super::sandbox::Grants;
use super::sandbox::Sandbox;
use crate::protocol::{Code, Env, Error, Result, StateDir, ToolOutput};

/// Linux takes at most 128 KiB in one argument.
const MAX_TEXT_BYTES: usize = 100_000;
const READ_BYTES: usize = 64 << 10;
/// Reads are spaced, so that small writes arrive together and a flood cannot starve the service.
const READ_PAUSE: Duration = Duration::from_millis(15);
const FLOOD_PAUSE: Duration = Duration::from_millis(1);
/// How much of a flood is shown live, and how often.
const GLIMPSE_BYTES: usize = 2 << 10;
const GLIMPSE_PAUSE: Duration = Duration::from_millis(200);
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// Tells programs that nobody can answer a prompt, leave a pager or see colour.
const UNATTENDED: [(&str, &str); 8] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
];

pub struct Command {
    pub text: String,
    pub folder: PathBuf,
    pub env: Env,
    pub state: StateDir,
    pub timeout: Duration,
    /// `None` runs it with no sandbox.
    pub sandbox: Option<Grants>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Stopped,
    /// Nobody saw it end, and part of it may still run.
    Lost,
}

pub struct Finished {
    pub end: End,
    pub output: Output,
    /// What the sandbox refused or undid, and how to ask for it.
    pub notes: Vec<String>,
}

/// Dropping it kills the command.
pub struct Running {
    supervisor: tokio::process::Child,
    lifeline: OwnedWriteHalf,
    reports: Lines<BufReader<OwnedReadHalf>>,
    output: pipe::Receiver,
    deadline: Instant,
    sandbox: Option<Sandbox>,
}

impl Command {
    pub fn check_text(text: &str) -> Result<()> {
        if text.trim().is_empty() || text.contains('\0') {
            let message = "The command is empty or holds a NUL byte";
            return Err(Error::new(Code::InvalidInput, message, "Give a shell command as text."));
        }
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("The command is longer than {MAX_TEXT_BYTES} bytes");
            return Err(Error::new(Code::TooLarge, message, "Write it to a file, and run that."));
        }
        Ok(())
    }

    /// An error means that nothing ran. When `stop` resolves, the tree is killed and its output kept.
    pub async fn run(self, mut live: impl FnMut(String), stop: impl Future<Output = ()>) -> Result<Finished> {
        let mut next_glimpse = Instant::now();
        let show = |text: &str| {
            if !is_flood(text.len()) {
                live(text.to_owned());
            } else if Instant::now() >= next_glimpse {
                next_glimpse = Instant::now() + GLIMPSE_PAUSE;
                live(format!("\n…{}", tail(text, GLIMPSE_BYTES)));
            }
        };
        Ok(self.start().await?.finish(show, stop).await)
    }

    pub async fn start(self) -> Result<Running> {
        self.spawn(None).await
    }

    async fn spawn(self, stdout: Option<OwnedFd>) -> Result<Running> {
        Self::check_text(&self.text)?;
        let (timeout, connected) = (self.timeout, stdout.is_some());
        let (launch, mut sandbox) = tokio::task::spawn_blocking(move || self.prepare(connected)).await??;
        let (ours, theirs) = socket_pair()?;
        let (reader, writer) = std::io::pipe()?;
        let program = crate::protocol::own_image()?;
        let supervisor = tokio::process::Command::new(program)
            .arg0("salaam")
            .arg(supervisor::ARGUMENT)
            .env_clear()
            .stdin(theirs)
            .stdout(stdout.map_or_else(|| writer.try_clone().map(Into::into), Ok)?)
            .stderr(writer)
            .spawn()
            .map_err(not_started)?;
        let (reports, mut lifeline) = ours.into_split();
        let mut reports = BufReader::new(reports).lines();
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut line = serde_json::to_vec(&launch)?;
        line.push(b'\n');
        lifeline.write_all(&line).await.map_err(not_started)?;
        // With no report at all the command may have begun, so it goes on to end as lost.
        if let Some(Report::Failed(cause)) = next_report(&mut reports).await {
            return Err(not_started(cause));
        }
        if let (Some(sandbox), Some(pid)) = (&mut sandbox, supervisor.id()) {
            sandbox.started(pid);
        }
        Ok(Running { supervisor, lifeline, reports, output, deadline: Instant::now() + timeout, sandbox })
    }

    fn prepare(self, connected: bool) -> Result<(Launch, Option<Sandbox>)> {
        let folder = crate::workspace::place::Place::resolve(&self.folder, "", &self.env)?.real;
        let mut env = self.env;
        env.0.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        env.0.insert("PWD".into(), folder.display().to_string());
        let (sandbox, view) = match self.sandbox {
            Some(grants) => Some(Sandbox::prepare(&folder, &self.state, grants, &mut env)?).unzip(),
            None => (None, None),
        };
        Ok((Launch { text: self.text, folder, env, view, connected }, sandbox))
    }
}

impl Running {
    /// `sink` gets all of the output, as it arrives.
    pub async fn finish(mut self, mut sink: impl FnMut(&str), stop: impl Future<Output = ()>) -> Finished {
        let mut output = Output::default();
        let mut decoder = Decoder::default();
        let mut keep = |text: String| {
            if !text.is_empty() {
                sink(&text);
                output.push(&text);
            }
        };
        let mut buffer = vec![0; READ_BYTES];
        let mut stop = std::pin::pin!(stop);
        let mut killed = None;
        let mut next_read = Some(Instant::now());
        let seen = loop {
            let read = async {
                sleep_until(next_read?).await;
                Some(self.output.read(&mut buffer).await.unwrap_or(0))
            };
            let reason = tokio::select! {
                biased;
                report = next_report(&mut self.reports) => break report,
                () = &mut stop, if killed.is_none() => End::Stopped,
                () = sleep_until(self.deadline) => match killed {
                    Some(_) => break None,
                    None => End::TimedOut,
                },
                Some(count) = read => {
                    keep(decoder.feed(&buffer[..count]));
                    let pause = if is_flood(count) { FLOOD_PAUSE } else { READ_PAUSE };
                    next_read = (count > 0).then(|| Instant::now() + pause);
                    continue;
                }
            };
            killed = Some(reason);
            self.deadline = Instant::now() + KILL_PATIENCE;
            self.lifeline.shutdown().await.ok();
        };
        let gone = tokio::time::timeout(KILL_PATIENCE, self.supervisor.wait()).await.is_ok();
        // A pipe holds at most 1 MiB. The bound keeps a survivor that still writes from holding us here.
        for _ in 0..(1 << 20) / READ_BYTES {
            match rustix::io::read(&self.output, &mut buffer) {
                Ok(count) if count > 0 => keep(decoder.feed(&buffer[..count])),
                _ => break,
            }
        }
        keep(decoder.finish());
        let end = match seen {
            Some(Report::Ended(end)) if gone => killed.unwrap_or(end),
            _ => End::Lost,
        };
        let notes = self.sandbox.map(|sandbox| sandbox.close(output.recent())).unwrap_or_default();
        Finished { end, output, notes }
    }
}

impl End {
    pub fn summary(self) -> String {
        match self {
            Self::Exited(code) => format!("exit {code}"),
            Self::Signalled(signal) => format!("killed by signal {signal}"),
            Self::TimedOut => "timed out".into(),
            Self::Stopped => "stopped".into(),
            Self::Lost => "end not seen".into(),
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::TimedOut => ": all its processes were killed. Give it more time, or run it in the background",
            Self::Stopped => ": all its processes were killed",
            Self::Lost => ": it may have done part of its work, and may still run",
            Self::Exited(_) | Self::Signalled(_) => "",
        }
    }
}

impl Finished {
    /// The output, of up to 4 MiB, and after it how the command ended.
    pub fn report(&self) -> ToolOutput {
        let mut text = self.output.text();
        for note in &self.notes {
            text.push_str(&format!("[sandbox: {note}]\n"));
        }
        text.push_str(&format!("[{}{}]", self.end.summary(), self.end.advice()));
        ToolOutput { is_error: self.end != End::Exited(0), ..ToolOutput::new(text, self.end.summary()) }
    }
}

fn socket_pair() -> Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

fn is_flood(bytes: usize) -> bool {
    bytes >= READ_BYTES / 2
}

async fn next_report(reports: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Report> {
    serde_json::from_str(&reports.next_line().await.ok()??).ok()
}

fn not_started(cause: impl std::fmt::Display) -> Error {
    let hint = "Nothing ran. Try again; `salaam doctor` checks the sandbox.";
    Error::new(Code::InvalidState, format!("The command could not start: {cause}"), hint)
}
