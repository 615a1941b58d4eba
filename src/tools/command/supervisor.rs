//! The process that stands between the service and one command: it enters the sandbox, starts the shell,
//! and leaves no process behind. Its standard input is its socket to the service.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use serde::{Deserialize, Serialize};

use super::End;
use crate::protocol::Env;
use crate::tools::sandbox::{self, View};

pub const ARGUMENT: &str = "__command";
/// Time for a program to remove its lock files, between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub text: String,
    pub folder: PathBuf,
    pub env: Env,
    pub view: Option<View>,
    /// Whether the supervisor's standard output is a socket, to carry the command's input and output.
    pub connected: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started,
    Failed(String),
    Ended(End),
}

/// Must be called while the process has one thread.
pub fn run() -> ExitCode {
    let Ok(service) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        return ExitCode::FAILURE;
    };
    let report = |report: Report| {
        let line = serde_json::to_string(&report).unwrap_or_default() + "\n";
        (&service).write_all(line.as_bytes()).ok();
    };
    let (shell, relay) = match start() {
        Ok(mut shell) => (Pid::from_child(&shell), relay(&mut shell)),
        Err(cause) => {
            report(Report::Failed(cause.to_string()));
            return ExitCode::FAILURE;
        }
    };
    report(Report::Started);
    std::thread::spawn(move || {
        io::stdin().read_to_end(&mut Vec::new()).ok();
        kill_process_group(shell, Signal::TERM).ok();
        std::thread::sleep(GRACE);
        kill_process_group(shell, Signal::KILL).ok();
        kill_process(shell, Signal::KILL).ok();
    });
    let end = reap_until(shell);
    kill_process_group(shell, Signal::KILL).ok();
    report(Report::Ended(if kill_orphans() { end } else { End::Lost }));
    relay.map(JoinHandle::join);
    ExitCode::SUCCESS
}

/// A program cannot have the socket itself as both streams: one that makes its output non-blocking, as Node does, would
/// do that to its input too. The thread that is returned ends with the output.
fn relay(shell: &mut Child) -> Option<JoinHandle<()>> {
    // Behind `dyn` the copy does not splice, which would hold the pipe's lock while it waits for the socket.
    fn pump(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static) -> JoinHandle<()> {
        std::thread::spawn(move || drop(io::copy(&mut from as &mut dyn Read, &mut to as &mut dyn Write)))
    }
    let socket = || io::stdout().as_fd().try_clone_to_owned().map(UnixStream::from).ok();
    let (input, output) = (shell.stdin.take()?, shell.stdout.take()?);
    pump(socket()?, input);
    Some(pump(output, socket()?))
}

fn start() -> io::Result<Child> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let launch: Launch = serde_json::from_str(&line)?;
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let mut command = match &launch.view {
        Some(view) => sandbox::enter(view, shell)?,
        None => std::process::Command::new(shell),
    };
    command.args(["-c", "--", &launch.text]).env_clear().envs(&launch.env.0).current_dir(&launch.folder);
    match launch.connected {
        true => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
        false => command.stdin(Stdio::null()),
    };
    command.process_group(0).spawn()
}

fn reap_until(shell: Pid) -> End {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == shell => {
                let exited = status.exit_status().map(End::Exited);
                return exited.or(status.terminating_signal().map(End::Signalled)).unwrap_or(End::Lost);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return End::Lost,
        }
    }
}

/// Kills the processes that left the shell's group, which become our children as their parents die.
/// False if one outlasts about a second of this, as a program run by `sudo` can.
fn kill_orphans() -> bool {
    // The kernel kills a whole PID namespace with its first process.
    if rustix::process::getpid().is_init() {
        return true;
    }
    for _ in 0..500 {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        if matches!(wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
            return true;
        }
        for child in children() {
            kill_process(child, Signal::KILL).ok();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    false
}

fn children() -> impl Iterator<Item = Pid> {
    let us = std::process::id().to_string();
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(move |process| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(process.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        (parent == us).then_some(pid)
    })
}
