//! Wake-ups by session. A subscriber learns which sessions changed and reads the rest itself,
//! so one that is slow misses nothing and holds nobody up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::protocol::SessionId;

/// One session, or all of them.
type Topic = Option<SessionId>;

#[derive(Clone, Default)]
pub struct Hub(Arc<Mutex<HashMap<Topic, Vec<Arc<Inbox>>>>>);

#[derive(Default)]
struct Inbox {
    changed: Mutex<HashSet<SessionId>>,
    wake: Notify,
}

pub struct Subscription {
    hub: Hub,
    topic: Topic,
    inbox: Arc<Inbox>,
}

impl Hub {
    pub fn subscribe(&self, topic: Topic) -> Subscription {
        let inbox = Arc::<Inbox>::default();
        self.0.lock().entry(topic).or_default().push(inbox.clone());
        Subscription { hub: self.clone(), topic, inbox }
    }

    /// Whether anyone subscribes to this session, or to all.
    pub fn reaches(&self, session: SessionId) -> bool {
        let topics = self.0.lock();
        topics.contains_key(&None) || topics.contains_key(&Some(session))
    }

    /// Wakes the latest of the session's subscribers first: a worker, on which a request waits, comes after its clients.
    pub fn publish(&self, session: SessionId) {
        let topics = self.0.lock();
        for inbox in [None, Some(session)].iter().filter_map(|topic| topics.get(topic)).flatten().rev() {
            inbox.changed.lock().insert(session);
            inbox.wake.notify_one();
        }
    }
}

impl Subscription {
    /// The sessions that changed since the last look, without waiting.
    pub fn take(&self) -> HashSet<SessionId> {
        std::mem::take(&mut self.inbox.changed.lock())
    }

    /// Waits until there is something to [`take`](Self::take). Cancel safe.
    pub async fn ready(&self) {
        while self.inbox.changed.lock().is_empty() {
            self.inbox.wake.notified().await;
        }
    }

    pub async fn next(&self) -> HashSet<SessionId> {
        self.ready().await;
        self.take()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.hub.0.lock();
        let inboxes = topics.entry(self.topic).or_default();
        inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if inboxes.is_empty() {
            topics.remove(&self.topic);
        }
    }
}
