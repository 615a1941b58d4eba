//! One session's use of one MCP server: it starts in the background, starts again when a call finds it
//! gone, and ends when it has long been idle.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::Tool;
use rmcp::{Peer, RoleClient};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::connection::Launch;
use crate::journal::Journal;
use crate::protocol::{Error, Result, SessionId, SessionState};
use crate::session::store;

/// How long a request waits for a starting server's tools, before it goes without them.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone)]
enum Link {
    Starting,
    Up(Peer<RoleClient>),
    Down(Error),
}

pub struct Server {
    pub launch: Launch,
    /// The last list that it gave. It stays on offer while the server is down, so that requests keep their prefix.
    pub tools: Mutex<Vec<Tool>>,
    link: watch::Sender<Link>,
    created: Instant,
    used: Mutex<Instant>,
    restart: Notify,
    retire: Notify,
}

impl Server {
    pub fn start(launch: Launch, journal: Journal, session: SessionId) -> Arc<Self> {
        let server = Arc::new(Self {
            launch,
            tools: Mutex::default(),
            link: watch::Sender::new(Link::Starting),
            created: Instant::now(),
            used: Mutex::new(Instant::now()),
            restart: Notify::new(),
            retire: Notify::new(),
        });
        let kept = server.clone();
        tokio::spawn(async move {
            // A deleted session is an error here, which ends the wait too.
            let disowned = journal
                .wait(session, |tx| Ok((store::get(tx, session)?.state == SessionState::Archived).then_some(())));
            tokio::select! {
                () = kept.serve(&journal, session) => {}
                () = kept.idle() => {}
                () = kept.retire.notified() => {}
                _ = disowned => {}
            }
            kept.link.send_replace(Link::Down(Error::internal("The MCP server was shut down")));
            super::forget(session, &kept);
        });
        server
    }

    async fn serve(&self, journal: &Journal, session: SessionId) {
        loop {
            let error = match self.launch.connect().await {
                Ok(mut connection) => {
                    *self.tools.lock() = std::mem::take(&mut connection.tools);
                    self.link.send_replace(Link::Up(connection.peer()));
                    let lost = connection.follow(&self.launch, |tools| *self.tools.lock() = tools);
                    tokio::select! {
                        error = lost => error,
                        () = self.restart.notified() => continue,
                    }
                }
                Err(error) => error,
            };
            super::notice(journal, session, format!("{}\n{}", error.message, error.hint));
            self.link.send_replace(Link::Down(error));
            self.restart.notified().await;
        }
    }

    async fn idle(&self) {
        let due = || *self.used.lock() + IDLE;
        while due() > Instant::now() {
            sleep_until(due()).await;
        }
    }

    /// Keeps it from idling out, and gives it a moment if it has just started.
    pub async fn attend(&self) {
        *self.used.lock() = Instant::now();
        timeout_at(self.created + FIRST_WAIT, self.settled()).await.ok();
    }

    pub async fn settled(&self) -> Result<Peer<RoleClient>> {
        let mut link = self.link.subscribe();
        match &*link.wait_for(|link| !matches!(link, Link::Starting)).await.map_err(Error::internal)? {
            Link::Up(peer) => Ok(peer.clone()),
            Link::Down(error) => Err(error.clone()),
            Link::Starting => Err(Error::internal("The MCP server is starting")),
        }
    }

    /// A connection for a call, which is a new one if the last was lost.
    pub async fn peer(&self) -> Result<Peer<RoleClient>> {
        *self.used.lock() = Instant::now();
        match self.settled().await {
            Ok(peer) if !peer.is_transport_closed() => Ok(peer),
            _ => {
                self.reconnect();
                self.settled().await
            }
        }
    }

    /// With no tools on offer, no call will start it again.
    pub fn never_started(&self) -> bool {
        matches!(*self.link.borrow(), Link::Down(_)) && self.tools.lock().is_empty()
    }

    pub fn reconnect(&self) {
        self.link.send_replace(Link::Starting);
        self.restart.notify_one();
    }

    pub fn retire(&self) {
        self.retire.notify_one();
    }
}
