//! A window onto the service: calls, the outbox, leases and following, all kept across reconnects.
//!
//! Each method queues its message before it returns, so the service gets them in the order of the calls.

mod beat;
mod connect;
mod link;
mod outbox;
mod plan_file;
mod retry;
mod send;
mod sessions;
pub mod ssh;
pub mod start;
pub mod view;

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{RwLock, broadcast, mpsc, oneshot};

pub use connect::{Endpoint, Start};
pub use outbox::Unsent;
pub use plan_file::PlanFile;
pub use sessions::hold_on;

use crate::protocol::rpc::Message;
use crate::protocol::{
    ClientId, Code, Command, Cursor, Envelope, Error, Method, Result, SessionId, SessionsChanged, Update,
};
use link::{Order, Retry};
use outbox::Outbox;

/// How long closing waits for acknowledgments. What is still unanswered then stays in the outbox.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

pub type Notices = mpsc::UnboundedReceiver<Notice>;

/// What the client learns without having asked.
#[derive(Debug)]
pub enum Notice {
    Link(Link),
    Update(Box<Update>),
    /// The session's deltas start over, so its live text is to be dropped.
    Refollowed(SessionId),
    Sessions(SessionsChanged),
    Role(SessionId, Role),
    Unsent(Unsent),
    Warning(Error),
    Other(Message),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Link {
    Up,
    /// The client keeps trying for as long as it follows or controls anything.
    Down(Error),
    /// On purpose, so only [`Client::send`] or [`Client::reconnect`] starts the service again.
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Controller,
    Observer,
}

/// The answer to a message that is already on its way. Dropping this does not withdraw it.
pub struct Pending<T>(Pin<Box<dyn Future<Output = Result<T>> + Send>>);

impl<T> Pending<T> {
    fn new(answer: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(Box::pin(answer))
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.as_mut().poll(cx)
    }
}

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    id: ClientId,
    endpoint: Endpoint,
    orders: mpsc::UnboundedSender<Order>,
    notices: mpsc::UnboundedSender<Notice>,
    /// Names each watched session that changed; `None` when any may have.
    changes: broadcast::Sender<Option<SessionId>>,
    outbox: Outbox,
    /// Read-locked by each unanswered outbox command, so that closing can wait for them all.
    sending: Arc<RwLock<()>>,
    remote_home: OnceLock<std::path::PathBuf>,
}

impl Client {
    /// Returns at once. The connection is made on first use, by a task of the current runtime.
    pub fn open(endpoint: Endpoint, start: Start) -> (Self, Notices) {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (notices, listener) = mpsc::unbounded_channel();
        let client = Self(Arc::new(Shared {
            id: ClientId::random(),
            outbox: Outbox::of(&endpoint),
            endpoint,
            orders,
            notices,
            changes: broadcast::Sender::new(64),
            sending: Arc::default(),
            remote_home: OnceLock::new(),
        }));
        tokio::spawn(link::maintain(client.clone(), inbox, start));
        (client, listener)
    }

    pub fn id(&self) -> ClientId {
        self.0.id
    }

    pub fn host(&self) -> Option<&str> {
        self.0.endpoint.remote.as_ref().map(ssh::Remote::host)
    }

    /// How a command line that reaches this same service begins.
    pub fn invocation(&self) -> String {
        self.0.endpoint.invocation()
    }

    /// Fails with `disconnected` if the link breaks before the answer.
    pub fn call<M: Method>(&self, method: M) -> Pending<M::Reply> {
        let response = self.request(M::NAME, to_raw_value(&method), Retry::Never);
        Pending::new(async { response.await?.outcome() })
    }

    /// [`Self::call`], for a caller that passes the reply's JSON on.
    pub async fn call_undecoded<M: Method>(&self, method: M) -> Result<Box<RawValue>> {
        self.request(M::NAME, to_raw_value(&method), Retry::Never).await?.undecoded()
    }

    /// If the link breaks before the answer, asks again under the same request ID.
    pub fn command<C: Command>(&self, command: C) -> Pending<C::Reply> {
        self.enveloped(Envelope::new(command))
    }

    /// Like [`Self::command`], for a caller that chooses the request ID, revision or takeover.
    pub fn enveloped<C: Command>(&self, envelope: Envelope<C>) -> Pending<C::Reply> {
        let response = self.request(C::NAME, to_raw_value(&envelope), Retry::SameId);
        Pending::new(async { response.await?.outcome() })
    }

    /// Yields [`Notice::Update`]s for everything after the cursor, each event once.
    pub fn follow(&self, session: SessionId, after: Cursor) {
        self.order(Order::Follow(session, after));
    }

    pub fn unfollow(&self, session: SessionId) {
        self.order(Order::Unfollow(session));
    }

    /// Yields [`Notice::Sessions`]. Changes made while the link was down are not repeated.
    pub fn watch_sessions(&self) {
        self.order(Order::Watch);
    }

    /// Asks for the lease now and, whatever the answer, again at each renewal until [`Self::release`].
    ///
    /// Succeeds once what earlier controllers left in the outbox has been sent.
    pub fn control(&self, session: SessionId, takeover: bool) -> Pending<()> {
        let (granted, answer) = oneshot::channel();
        self.order(Order::Control { session, takeover, granted });
        Pending::new(async { answer.await.map_err(|_| disconnected())? })
    }

    pub fn release(&self, session: SessionId) {
        self.order(Order::Release(session));
    }

    /// Tries now, and starts the service even if it was stopped on purpose.
    pub fn reconnect(&self) {
        self.order(Order::Reconnect);
    }

    /// Waits briefly for what is being sent, and gives the leases back.
    pub async fn close(&self) {
        let _ = tokio::time::timeout(CLOSE_PATIENCE, self.0.sending.write()).await;
        let (closed, done) = oneshot::channel();
        self.order(Order::Close(closed));
        let _ = tokio::time::timeout(CLOSE_PATIENCE, done).await;
        self.0.outbox.discard_slot();
    }

    fn request(&self, method: &str, params: serde_json::Result<Box<RawValue>>, retry: Retry) -> Pending<Message> {
        let (reply, answer) = oneshot::channel();
        match params {
            Ok(params) => self.order(Order::Call { message: Message::raw_call(None, method, params), retry, reply }),
            Err(cause) => drop(reply.send(Err(cause.into()))),
        }
        Pending::new(async { answer.await.map_err(|_| disconnected())? })
    }

    /// After `close` nobody reads orders, and a dropped reply channel reads as `disconnected`.
    fn order(&self, order: Order) {
        let _ = self.0.orders.send(order);
    }

    fn notify(&self, notice: Notice) {
        let _ = self.0.notices.send(notice);
    }
}

fn disconnected() -> Error {
    Error::new(
        Code::Disconnected,
        "The connection to the service broke",
        "Try again; `salaam service status` says whether it is running.",
    )
}
