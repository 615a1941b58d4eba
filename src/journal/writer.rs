//! The one thread that writes. Changes that wait together share a commit, and so an fsync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{Anchors, Artifacts, Hub, Tx};
use crate::fault;
use crate::protocol::{Code, Error, Result};

const MAX_BATCH: usize = 256;

/// Tells a change's caller its outcome, given how the commit went.
type Acknowledge = Box<dyn FnOnce(Result<()>)>;
type Change = Box<dyn FnOnce(Result<&Tx>) -> Acknowledge + Send>;

enum Job {
    Change(Change),
    Close(oneshot::Sender<()>),
}

/// What the writer's thread owns.
struct Desk {
    connection: Connection,
    artifacts: Artifacts,
    changes: Hub,
    anchors: Anchors,
}

#[derive(Clone)]
pub struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(connection: Connection, artifacts: Artifacts, changes: Hub, anchors: Anchors) -> Result<Self> {
        let (sender, jobs) = mpsc::channel();
        let desk = Desk { connection, artifacts, changes, anchors };
        std::thread::Builder::new().name("journal".into()).spawn(move || run(desk, &jobs))?;
        Ok(Self(sender))
    }

    pub fn submit<T: Send + 'static, F>(&self, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&Tx) -> Result<T> + Send + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        let _ = self.0.send(Job::Change(Box::new(move |tx| {
            let guarded = |tx| {
                catch_unwind(AssertUnwindSafe(|| change(tx)))
                    .unwrap_or_else(|_| Err(Error::internal("A change to the journal panicked")))
            };
            let result = tx.and_then(|tx| tx.atomically(|| guarded(tx)));
            Box::new(move |committed| {
                let _ = sender.send(committed.and(result));
            })
        })));
        let closed = || Error::new(Code::Disconnected, "The service is stopping", "Try again once it has started.");
        async move { outcome.await.unwrap_or_else(|_| Err(closed())) }
    }

    pub async fn close(&self) {
        let (sender, closed) = oneshot::channel();
        let _ = self.0.send(Job::Close(sender));
        let _ = closed.await;
    }
}

fn run(desk: Desk, jobs: &mpsc::Receiver<Job>) {
    while let Ok(first) = jobs.recv() {
        let mut batch = Vec::new();
        for job in std::iter::once(first).chain(jobs.try_iter().take(MAX_BATCH)) {
            match job {
                Job::Change(change) => batch.push(change),
                Job::Close(closed) => {
                    commit(&desk, batch);
                    drop(desk);
                    let _ = closed.send(());
                    return;
                }
            }
        }
        commit(&desk, batch);
    }
}

fn commit(desk: &Desk, batch: Vec<Change>) {
    let Desk { connection, artifacts, changes, anchors } = desk;
    let tx = Tx::new(connection, artifacts);
    let mut health = anchors.check().and_then(|()| tx.run("BEGIN IMMEDIATE", ()).map(drop));
    let mut waiting = Vec::new();
    for change in batch {
        waiting.push(change(health.clone().map(|()| &tx)));
        // On a full disk SQLite may roll back the whole batch; later changes would then commit by themselves.
        if health.is_ok() && connection.is_autocommit() {
            health = Err(std::io::Error::other(
                "The journal could not be written, so nothing was changed; the disk may be full",
            )
            .into());
        }
    }
    fault::point("commit before");
    let committed = health.and_then(|()| tx.run("COMMIT", ()).map(drop));
    fault::point("commit after");
    if committed.is_ok() {
        tx.take_touched().into_iter().for_each(|session| changes.publish(session));
    } else if !connection.is_autocommit() {
        let _ = tx.run("ROLLBACK", ());
    }
    for acknowledge in waiting {
        acknowledge(committed.clone());
    }
}
