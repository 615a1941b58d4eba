//! Starting and stopping: the lock, the socket, and the order of a clean exit.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::{Service, connection, log, recovery, storage, supervisor};
use crate::journal::Journal;
use crate::protocol::{Code, Env, Error, Result, ServiceOptions, StateDir};

/// How long running tools get to wind down.
const WORK_GRACE: Duration = Duration::from_secs(5);
/// How long clients get to take their last messages.
const CLIENT_GRACE: Duration = Duration::from_millis(250);

/// How often the service looks whether its socket and its folder are still there, and tells of lapsed leases.
const PATROL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    OnPurpose,
    /// A newer service takes over, so clients should reconnect.
    ForUpgrade,
}

/// A service that holds its folder and socket, and is not answering yet.
struct Opened {
    service: Arc<Service>,
    listener: UnixListener,
    runtime: tokio::runtime::Runtime,
    lock: File,
}

/// Serves until a client or a signal asks it to stop.
pub fn run(state: StateDir, options: ServiceOptions) -> Result<()> {
    let opened = Opened::new(state, options)?;
    let entered = opened.runtime.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signals, service) = (signal(kind)?, opened.service.clone());
        tokio::spawn(async move {
            signals.recv().await;
            service.stop.send_replace(Some(Stop::OnPurpose));
        });
    }
    drop(entered);
    opened.serve()
}

/// A service on a thread of this process.
pub struct Embedded {
    service: Arc<Service>,
    thread: std::thread::JoinHandle<Result<()>>,
}

/// Returns once the socket takes connections. Call it outside an async runtime.
pub fn start_embedded(state: StateDir, options: ServiceOptions) -> Result<Embedded> {
    let opened = Opened::new(state, options)?;
    let service = opened.service.clone();
    log::divert(&service.state)?;
    Ok(Embedded { service, thread: std::thread::Builder::new().name("service".into()).spawn(|| opened.serve())? })
}

impl Embedded {
    /// Interrupts whatever runs, and waits for the service to end.
    pub fn stop(self) -> Result<()> {
        self.service.stop.send_replace(Some(Stop::OnPurpose));
        self.thread.join().unwrap_or_else(|_| Err(Error::internal("The embedded service panicked")))
    }
}

impl Opened {
    fn new(state: StateDir, options: ServiceOptions) -> Result<Self> {
        state.create()?;
        allow_many_files();
        let lock = lock(&state)?;
        log::trim(&state);
        let journal = Journal::open(&state)?;
        // What recovery adds is news too.
        let known = journal.read(crate::journal::events::newest)?;
        futures::executor::block_on(journal.write(recovery::recover))?;
        let listener = listen(&state)?;
        let service = Service {
            workspaces: crate::workspace::Workspaces::new(&state),
            state,
            options: Arc::new(options),
            env: Arc::new(Env::current()),
            journal,
            live: Default::default(),
            leases: Default::default(),
            audience: super::notify::Audience::new(known),
            storage: Default::default(),
            environments: Default::default(),
            workers: supervisor::Workers::new(),
            clock: Default::default(),
            stop: Default::default(),
        };
        // Sockets are looked at after each task, so a worker's call passes the followers that a commit has woken.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().event_interval(1).build()?;
        Ok(Self { service: Arc::new(service), listener, runtime, lock })
    }

    fn serve(self) -> Result<()> {
        self.runtime.spawn(super::notify::follow(self.service.clone()));
        let outcome = self.runtime.block_on(serve(self.service, self.listener));
        self.runtime.shutdown_background();
        drop(self.lock);
        outcome
    }
}

/// Each client and worker takes a descriptor, and macOS starts a process with room for 256.
fn allow_many_files() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let mut limit = getrlimit(Resource::Nofile);
    let allowed = limit.maximum.map_or(WANTED, |most| most.min(WANTED));
    limit.current = limit.current.map(|current| current.max(allowed));
    let _ = setrlimit(Resource::Nofile, limit);
}

fn lock(state: &StateDir) -> Result<File> {
    let path = state.lock();
    let file = File::options().create(true).append(true).open(&path).map_err(Error::at(&path))?;
    let mut locked = file.try_lock();
    // A client asks whether a service lives by sharing the lock for an instant; a service shares it with nobody.
    while matches!(locked, Err(TryLockError::WouldBlock)) && file.try_lock_shared().is_ok() {
        file.unlock().map_err(Error::at(&path))?;
        std::thread::sleep(Duration::from_millis(1));
        locked = file.try_lock();
    }
    match locked {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(Error::at(&path)(cause)),
        Err(TryLockError::WouldBlock) => Err(Error::new(
            Code::AlreadyRunning,
            format!("A service is already running for {}", state.path().display()),
            "Use that one, stop it with `salaam service stop`, or choose another folder with --state DIR.",
        )),
    }
}

/// With the lock held, a socket that is there is a dead service's.
fn listen(state: &StateDir) -> Result<UnixListener> {
    let socket = state.socket();
    let _ = std::fs::remove_file(&socket);
    let listener = state.with_socket(|path| UnixListener::bind(path));
    let listener = listener.map_err(Error::at(&socket))?;
    std::fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn patrol(service: &Service, listener: &mut tokio::net::UnixListener) {
    service.leases.expire(Instant::now()).into_iter().for_each(|session| service.journal.changes.publish(session));
    if let Err(error) = check_folder(service, listener) {
        log("checking the state folder", &error);
    }
}

/// Remakes a socket that was deleted, and stops a service that has lost its journal or its lock.
fn check_folder(service: &Service, listener: &mut tokio::net::UnixListener) -> Result<()> {
    if let Err(lost) = service.journal.anchors.check() {
        service.stop.send_replace(Some(Stop::OnPurpose));
        return Err(lost);
    }
    log::trim(&service.state);
    if !service.state.socket().exists() {
        *listener = tokio::net::UnixListener::from_std(listen(&service.state)?)?;
    }
    Ok(())
}

async fn serve(service: Arc<Service>, listener: UnixListener) -> Result<()> {
    let mut listener = tokio::net::UnixListener::from_std(listener)?;
    let mut rounds = tokio::time::interval(PATROL);
    rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    tokio::spawn(storage::keep_swept(service.clone()));
    service.workspaces.recover(&service.journal)?;
    tokio::spawn(super::handlers::reconcile_all(service.clone()));
    tokio::spawn(super::clock::run(service.clone()));
    tokio::spawn(supervisor::dispatch(service.clone(), service.journal.changes.subscribe(None)));
    let (mut connections, mut stop) = (JoinSet::new(), service.stop.subscribe());
    while stop.borrow_and_update().is_none() {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                // Hanging up sends the client round again, to a service that has the folder.
                Ok(_) if service.journal.anchors.check().is_err() => patrol(&service, &mut listener),
                Ok((stream, _)) => drop(connections.spawn(connection::serve(service.clone(), stream))),
                Err(cause) => {
                    log("accepting a client", &cause.into());
                    tokio::time::sleep(CLIENT_GRACE).await;
                }
            },
            Some(_) = connections.join_next() => {}
            _ = rounds.tick() => patrol(&service, &mut listener),
            _ = stop.changed() => {}
        }
    }
    // Without the lock, the socket may be a successor's.
    if service.journal.anchors.check().is_ok() {
        let _ = std::fs::remove_file(service.state.socket());
    }
    drop(listener);
    let _ = tokio::time::timeout(WORK_GRACE, recovery::interrupt_all(&service)).await;
    let _ = tokio::time::timeout(CLIENT_GRACE, connections.join_all()).await;
    service.journal.close().await;
    Ok(())
}
