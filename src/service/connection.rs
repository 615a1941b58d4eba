//! One client's connection: its handshake, its calls, and a bounded queue of what goes back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;

use super::lifecycle::Stop;
use super::{Service, handlers};
use crate::protocol::rpc::{MAX_LINE, Message, Reader};
use crate::protocol::{
    Code, Controller, Env, Error, Hello, Method, PROTOCOL, Result, ServiceStatus, SessionId, StopService, Stopping,
    VERSION, Welcome,
};

const MAX_CALLS: usize = 128;
const MAX_UNSENT: usize = 4;

/// The client that made a call.
#[derive(Clone)]
pub struct Peer {
    pub service: Arc<Service>,
    pub identity: Controller,
    /// Held while an instruction is captured, so that a later and lighter one cannot pass it.
    pub submitting: Arc<tokio::sync::Mutex<()>>,
    env: Arc<Env>,
    outgoing: mpsc::Sender<Message>,
    feeds: Arc<Mutex<HashMap<Feed, AbortHandle>>>,
}

/// A stream of notifications. A connection has at most one of each.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Feed {
    Session(SessionId),
    Sessions,
    Attending,
}

impl Peer {
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// A client on another machine brings no environment, and is given the service's.
    pub fn is_remote(&self) -> bool {
        Arc::ptr_eq(&self.env, &self.service.env)
    }

    /// Waits while the client is not reading.
    pub async fn notify(&self, notification: impl Method) -> Result<()> {
        let message = Message::call(None, &notification)?;
        self.outgoing.send(message).await.map_err(|_| Error::new(Code::Disconnected, "The client has left", ""))
    }

    /// Runs `task` until the connection closes, or the feed is closed or opened again.
    pub fn open_feed(&self, feed: Feed, task: impl Future<Output = Result<()>> + Send + 'static) {
        let outgoing = self.outgoing.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                Err(error) = task => if error.code != Code::Disconnected {
                    super::log("sending updates", &error);
                },
                () = outgoing.closed() => {}
            }
        });
        if let Some(replaced) = self.feeds.lock().insert(feed, task.abort_handle()) {
            replaced.abort();
        }
    }

    pub fn close_feed(&self, feed: &Feed) {
        if let Some(task) = self.feeds.lock().remove(feed) {
            task.abort();
        }
    }
}

pub async fn serve(service: Arc<Service>, stream: UnixStream) {
    let (incoming, mut socket) = stream.into_split();
    let (outgoing, mut unsent) = mpsc::channel::<Message>(MAX_UNSENT);
    let write = async move {
        while let Some(message) = unsent.recv().await
            && let Ok(line) = message.to_line()
            && socket.write_all(&line).await.is_ok()
        {}
    };
    tokio::join!(read(service, incoming, outgoing), write);
}

async fn read(service: Arc<Service>, incoming: OwnedReadHalf, outgoing: mpsc::Sender<Message>) {
    let mut reader = Reader::new(incoming, MAX_LINE);
    let (calls, mut stop) = (Arc::new(Semaphore::new(MAX_CALLS)), service.stop.subscribe());
    let (feeds, mut greeted) = (Arc::<Mutex<HashMap<Feed, AbortHandle>>>::default(), None);
    while stop.borrow_and_update().is_none() {
        let next = tokio::select! {
            next = reader.next() => next,
            _ = stop.changed() => break,
        };
        let message = match next {
            Some(Ok(message)) => message,
            Some(Err(error)) => {
                let fatal = error.code == Code::TooLarge;
                if outgoing.send(Message::response(None, Err::<(), _>(error))).await.is_err() || fatal {
                    break;
                }
                continue;
            }
            None => break,
        };
        if message.is::<Hello>() {
            let welcome = message.params().map(|hello: Hello| {
                let env = hello.env.clone().map_or_else(|| service.env.clone(), Arc::new);
                let identity = Controller { client: hello.client, pid: hello.pid };
                greeted = Some((
                    Peer {
                        service: service.clone(),
                        identity,
                        env,
                        outgoing: outgoing.clone(),
                        feeds: feeds.clone(),
                        submitting: Arc::default(),
                    },
                    hello,
                ));
                Welcome { version: VERSION.into(), protocol: PROTOCOL, pid: std::process::id() }
            });
            let _ = outgoing.send(Message::response(message.id, welcome)).await;
            continue;
        }
        let (peer, outgoing) = (admit(greeted.as_ref(), &message), outgoing.clone());
        let permit = calls.clone().acquire_owned().await;
        // A command is carried through even if its client leaves.
        tokio::spawn(async move {
            let response = match peer {
                Ok(peer) => handlers::answer(peer, message).await,
                Err(error) => Message::response(message.id, Err::<(), _>(error)),
            };
            if response.id.is_some() {
                let _ = outgoing.send(response).await;
            }
            drop(permit);
        });
    }
    feeds.lock().drain().for_each(|(_, task)| task.abort());
    let on_purpose = *stop.borrow() == Some(Stop::OnPurpose);
    if on_purpose && let Ok(notice) = Message::call(None, &Stopping {}) {
        let _ = outgoing.send(notice).await;
    }
}

fn admit(greeted: Option<&(Peer, Hello)>, message: &Message) -> Result<Peer> {
    let Some((peer, hello)) = greeted else {
        return Err(Error::new(
            Code::InvalidInput,
            "The first call must be `hello`",
            "docs/protocol.md describes the handshake.",
        ));
    };
    if hello.protocol == PROTOCOL || message.is::<ServiceStatus>() || message.is::<StopService>() {
        return Ok(peer.clone());
    }
    let (older, hint) = match hello.protocol < PROTOCOL {
        true => ("client", "Upgrade this client. The service's work goes on."),
        false => ("service", "Let its work finish, then run `salaam service stop`."),
    };
    let message = format!("The {older} is too old: the client is {} and the service is {VERSION}", hello.version);
    Err(Error::new(Code::VersionMismatch, message, hint))
}
