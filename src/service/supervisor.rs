//! Gives each active session a worker. It follows the journal: an open attempt is an order to run it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::worker::Bridge;
use super::{Service, log, turn};
use crate::journal::Subscription;
use crate::protocol::bridge::{RunProbe, StartProbe};
use crate::protocol::rpc::Message;
use crate::protocol::{AttemptId, AttemptState, Error, Probed, Result, SessionId, ToolCall, Worker};
use crate::session::{attempt, prompt, store};
use crate::tools;

/// How long a worker with nothing to do stays.
const IDLE: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

type ProbeReply = oneshot::Sender<Result<Probed>>;

pub enum Order {
    Stay,
    Probe(ProbeReply),
}

pub struct Workers {
    slots: Mutex<HashMap<SessionId, Slot>>,
    /// Starts from the clock, so that epochs keep growing across restarts at no cost in fsyncs.
    next_epoch: AtomicU64,
}

#[derive(Clone)]
struct Slot {
    /// `None` while an external agent is being started.
    worker: Option<Worker>,
    orders: mpsc::Sender<Order>,
}

impl Workers {
    pub fn new() -> Self {
        Self {
            slots: Mutex::default(),
            next_epoch: AtomicU64::new(jiff::Timestamp::now().as_millisecond().unsigned_abs()),
        }
    }

    pub fn of(&self, session: SessionId) -> Option<Worker> {
        self.slots.lock().get(&session).and_then(|slot| slot.worker)
    }

    pub fn epoch(&self) -> u64 {
        self.next_epoch.fetch_add(1, Ordering::Relaxed)
    }

    pub fn seat(&self, session: SessionId, worker: Worker) {
        if let Some(slot) = self.slots.lock().get_mut(&session) {
            slot.worker = Some(worker);
        }
    }
}

/// Starts the session's worker if it has none, and keeps it for a while longer. Returns where its orders go.
pub fn warm(service: &Arc<Service>, session: SessionId) -> Result<mpsc::Sender<Order>> {
    if let Some(slot) = service.workers.slots.lock().get(&session) {
        let _ = slot.orders.try_send(Order::Stay);
        return Ok(slot.orders.clone());
    }
    let bridge = match has_agent(service, session)? {
        true => None,
        false => Some(Bridge::spawn(&service.env, service.workers.epoch())?),
    };
    let (orders, received) = mpsc::channel(8);
    service
        .workers
        .slots
        .lock()
        .insert(session, Slot { worker: bridge.as_ref().map(|bridge| bridge.worker), orders: orders.clone() });
    let service = service.clone();
    tokio::spawn(async move {
        // Its own task, so that even a panic frees the slot.
        let supervised = match bridge {
            Some(bridge) => tokio::spawn(supervise(service.clone(), session, bridge, received)).await,
            None => tokio::spawn(super::agent::supervise(service.clone(), session, received)).await,
        };
        if let Err(error) = supervised.unwrap_or_else(|panic| Err(panic.into())) {
            log("supervising a worker", &error);
            if let Ok(Some(open)) = service.journal.read(|tx| attempt::open(tx, session)) {
                turn::end(&service, session, open, Vec::new(), Some(error)).await;
            }
        }
        service.workers.slots.lock().remove(&session);
        if service.workers.slots.lock().is_empty() {
            return_free_memory();
        }
        // An attempt that opened as this worker left was passed over.
        if !matches!(service.journal.read(|tx| attempt::open(tx, session)), Ok(None)) {
            service.journal.changes.publish(session);
        }
    });
    Ok(orders)
}

fn has_agent(service: &Service, session: SessionId) -> Result<bool> {
    let session = service.journal.read(|tx| store::optional(tx, session))?;
    Ok(session.is_some_and(|session| session.route.agent().is_some()))
}

/// glibc keeps what a burst of work freed, in case of another.
fn return_free_memory() {
    // SAFETY: it takes no pointer and may be called from any thread. No safe wrapper exists.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Finds a worker for each attempt that a commit has opened.
pub async fn dispatch(service: Arc<Service>, changes: Subscription) {
    loop {
        for session in changes.next().await {
            if service.workers.of(session).is_none()
                && let Ok(Some(open)) = service.journal.read(|tx| attempt::open(tx, session))
                && let Err(error) = warm(&service, session)
                && let Err(error) =
                    service.journal.write(move |tx| attempt::finish(tx, open, AttemptState::Failed, Some(error))).await
            {
                log("failing an attempt that has no worker", &error);
            }
        }
    }
}

/// Lasts as long as the worker.
async fn supervise(
    service: Arc<Service>,
    session: SessionId,
    mut bridge: Bridge,
    mut orders: mpsc::Receiver<Order>,
) -> Result<()> {
    let changes = service.journal.changes.subscribe(Some(session));
    prompt::warm();
    let mut leaves = Instant::now() + IDLE;
    loop {
        changes.take();
        if let Some(open) = service.journal.read(|tx| attempt::open(tx, session))? {
            // It was warmed before the session was stored.
            if has_agent(&service, session)? {
                return Ok(());
            }
            match turn::drive(&service, session, open, bridge).await {
                Some(kept) => bridge = kept,
                None => return Ok(()),
            }
        } else {
            tokio::select! {
                biased;
                _ = bridge.receive() => return Ok(()),
                () = changes.ready() => continue,
                Some(order) = orders.recv() => if let Order::Probe(reply) = order {
                    let probed = tokio::time::timeout(PROBE_TIMEOUT, probe(&service, session, &mut bridge)).await;
                    let _ = reply.send(probed.unwrap_or_else(|_| Err(Error::internal("The worker did not answer the probe"))));
                },
                () = sleep_until(leaves) => return Ok(()),
            }
        }
        leaves = Instant::now() + IDLE;
    }
}

async fn probe(service: &Service, session: SessionId, bridge: &mut Bridge) -> Result<Probed> {
    let arguments = r#"{"target":"readiness"}"#.into();
    bridge
        .notify(StartProbe(ToolCall { id: "probe".into(), name: "salaam_probe".into(), arguments, seal: None }))
        .await?;
    let message = bridge.receive().await?;
    let RunProbe(call) = message.params()?;
    let output = tools::run(&service.scope(session, AttemptId::random(), bridge.worker.epoch)?, &call).await;
    bridge.send(Message::response(message.id, Ok(&output))).await?;
    Ok(Probed { ok: !output.is_error, worker: bridge.worker, output })
}
