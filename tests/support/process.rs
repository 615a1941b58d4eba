//! Child processes on pipes, and signals to the processes that a test started.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::Pid;
pub use rustix::process::Signal;

use super::{Value, poll};

#[derive(Debug)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The JSON on the standard output of a command that succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.code, 0, "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }

    /// The `error` object of a command that was refused.
    #[track_caller]
    pub fn error(&self) -> Value {
        assert_eq!(self.code, 1, "{self:#?}");
        let reply: Value = serde_json::from_str(&self.stderr).unwrap_or_else(|cause| panic!("{cause}: {self:#?}"));
        reply["error"].clone()
    }
}

/// Drains a pipe, so that its writer never blocks.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(size @ 1..) = pipe.read(&mut chunk) {
                sink.lock().unwrap().extend_from_slice(&chunk[..size]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) -> String {
        let Some(seen) = poll(|| Some(self.text()).filter(|seen| seen.contains(text))) else {
            panic!("{text:?} never appeared in:\n{}", self.text())
        };
        seen
    }
}

/// A process whose three streams are pipes. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = Capture::start(child.stdout.take().unwrap());
        let stderr = Capture::start(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A process may refuse its input by exiting, so a closed pipe is no failure.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.child.stdin.as_mut().expect("input is open").write_all(input.as_ref());
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for `text`, and returns all that was written so far.
    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> String {
        self.stdout.wait_for(text)
    }

    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> String {
        self.stderr.wait_for(text)
    }

    /// Closes its input and waits until it has exited and nothing holds its output open.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.close_input();
        let status = poll(|| {
            let drained = self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
            self.child.try_wait().unwrap().filter(|_| drained)
        });
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        let Some(status) = status else { panic!("the process did not end\n{stdout}\n{stderr}") };
        Output { code: status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn to_pid(pid: u32) -> Pid {
    Pid::from_raw(pid as i32).expect("a process ID")
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(to_pid(pid), signal);
}

/// Sends SIGKILL and waits until the process is gone.
pub fn kill(pid: u32) {
    signal(pid, Signal::KILL);
    super::wait_until("a killed process to end", || !is_alive(pid));
}

/// A zombie counts as dead, because a container may have no process that reaps orphans.
pub fn is_alive(pid: u32) -> bool {
    let is_zombie = |stat: String| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'));
    let threads = || std::fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
    rustix::process::test_kill_process(to_pid(pid)).is_ok()
        && !(std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(is_zombie) && threads() <= 1)
}

#[track_caller]
pub fn pid_of(object: &Value) -> u32 {
    object["pid"].as_u64().unwrap_or_else(|| panic!("no pid in {object}")) as u32
}
