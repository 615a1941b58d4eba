//! Finds the local service's socket, and starts the service when there is none.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use super::Start;
use crate::protocol::{Code, Error, Result, ServiceOptions, StateDir, replace_file};

/// The hidden first argument that makes the executable a detached service.
///
/// The state folder and the options, as JSON, follow it. An error is written to stdout as JSON.
pub const SERVICE_ENTRY: &str = "__service";

const PATIENCE: Duration = Duration::from_secs(30);
/// A start takes a few milliseconds, which is finer than the runtime's timers.
const FIRST_POLL: Duration = Duration::from_micros(150);
const SLOWEST_POLL: Duration = Duration::from_millis(20);

pub(super) async fn reach(state: &StateDir, start: Start) -> Result<tokio::net::UnixStream> {
    let stream = match dial(state)? {
        Some(stream) => stream,
        None if start == Start::Never => await_socket(state).await?,
        None => launch(state, saved_options(state)?).await?,
    };
    stream.set_nonblocking(true)?;
    Ok(tokio::net::UnixStream::from_std(stream)?)
}

/// A service lives for as long as it holds the lock: it may be starting, or about to remake a deleted socket.
async fn await_socket(state: &StateDir) -> Result<UnixStream> {
    let state = state.clone();
    let answer = move || {
        poll(&state, "answer", || match dial(&state)? {
            None if !is_locked(&state)? => Err(not_running(&state)),
            stream => Ok(stream),
        })
    };
    spawn_blocking(answer).await?
}

pub fn is_running(state: &StateDir) -> Result<bool> {
    Ok(dial(state)?.is_some())
}

/// Returns a connection to the new service, or to the one that won a race with it.
pub async fn launch(state: &StateDir, options: ServiceOptions) -> Result<UnixStream> {
    let state = state.clone();
    spawn_blocking(move || {
        state.create()?;
        let mut child = spawn(&state, &options)?;
        let outcome = poll(&state, "start", || {
            if let Some(stream) = dial(&state)? {
                return Ok(Some(stream));
            }
            if let Some(status) = child.try_wait()? {
                if !status.success() {
                    return Err(failure_of(&mut child, status, &state));
                }
                // It lost the lock to a service that has since left.
                if !is_locked(&state)? {
                    child = spawn(&state, &options)?;
                }
            }
            Ok(None)
        });
        std::thread::spawn(move || child.wait());
        outcome
    })
    .await?
}

/// Returns once the service that was asked to stop has let go of the folder.
pub async fn wait_for_exit(state: &StateDir) -> Result<()> {
    let state = state.clone();
    let socket_identity = |state: &StateDir| {
        let metadata = state.socket().metadata().ok()?;
        metadata.modified().ok()
    };
    let stopping = socket_identity(&state);
    spawn_blocking(move || {
        poll(&state, "stop", || {
            let succeeded = socket_identity(&state).is_some_and(|now| Some(now) != stopping);
            Ok((succeeded || !is_locked(&state)?).then_some(()))
        })
    })
    .await?
}

/// The options of the last `service start`.
pub fn saved_options(state: &StateDir) -> Result<ServiceOptions> {
    let path = state.saved_options();
    match std::fs::read(&path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|cause| {
            Error::new(
                Code::InvalidConfig,
                format!("{}: {cause}", path.display()),
                "`salaam service start`, with the flags that you want, writes it afresh.",
            )
        }),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(ServiceOptions::default()),
        Err(cause) => Err(Error::at(&path)(cause)),
    }
}

pub fn save_options(state: &StateDir, options: &ServiceOptions) -> Result<()> {
    replace_file(&state.saved_options(), &serde_json::to_vec(options)?)
}

fn not_running(state: &StateDir) -> Error {
    Error::new(
        Code::ServiceNotRunning,
        format!("No service is running in {}", state.path().display()),
        "`salaam service start` starts one, as does any command that needs it.",
    )
}

/// `None` if nothing listens, whether or not a crash left the socket's file behind.
fn dial(state: &StateDir) -> Result<Option<UnixStream>> {
    match state.with_socket(|path| UnixStream::connect(path)) {
        Ok(stream) => Ok(Some(stream)),
        Err(cause) => match cause.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Ok(None),
            _ => Err(Error::at(&state.socket())(cause)),
        },
    }
}

fn is_locked(state: &StateDir) -> Result<bool> {
    let Ok(file) = File::open(state.lock()) else {
        return Ok(false);
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(Error::at(&state.lock())(cause)),
    }
}

fn poll<T>(state: &StateDir, verb: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(value) = check()? {
            return Ok(value);
        }
        std::thread::sleep((began.elapsed() / 20).clamp(FIRST_POLL, SLOWEST_POLL));
    }
    Err(Error::new(
        Code::Internal,
        format!("The service did not {verb} in {} s", PATIENCE.as_secs()),
        format!("{} may say why.", state.log().display()),
    ))
}

fn spawn(state: &StateDir, options: &ServiceOptions) -> Result<Child> {
    let program = installed_program()?;
    Command::new(&program)
        .arg(SERVICE_ENTRY)
        .arg(state.path())
        .arg(serde_json::to_string(options)?)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(state.open_log()?)
        .spawn()
        .map_err(Error::at(&program))
}

/// Whether the process runs an executable whose place this one has taken. Only Linux tells.
pub(super) fn has_replaced(pid: u32) -> bool {
    let Ok(theirs) = std::fs::read_link(format!("/proc/{pid}/exe")) else {
        return false;
    };
    former_path(&theirs).is_some_and(|path| std::env::current_exe().is_ok_and(|own| own == path))
}

/// Linux marks the path of an executable that an upgrade has replaced.
fn former_path(executable: &Path) -> Option<PathBuf> {
    executable.to_str()?.strip_suffix(" (deleted)").map(PathBuf::from)
}

fn installed_program() -> Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(former_path(&path).unwrap_or(path))
}

fn failure_of(child: &mut Child, status: std::process::ExitStatus, state: &StateDir) -> Error {
    let reported = child.stdout.take().map(serde_json::from_reader);
    reported.and_then(Result::ok).unwrap_or_else(|| {
        Error::new(
            Code::ServiceNotRunning,
            format!("The service ended as it started ({status})"),
            format!("{} may say why.", state.log().display()),
        )
    })
}
