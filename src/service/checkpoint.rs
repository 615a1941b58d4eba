//! Saves a reply a few times a second while it streams, so that a crash keeps what was shown.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::protocol::Delta;
use crate::session::live::Position;
use crate::session::{Scope, admission};

const EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Checkpoints {
    /// How much of the streamed text the journal has.
    saved: Position,
    next: Option<Instant>,
}

impl Checkpoints {
    /// Shows text to followers now, and makes a checkpoint fall due for it.
    pub fn stream(&mut self, scope: &Scope, delta: Delta) {
        scope.live.push(scope.session.id, delta);
        self.next.get_or_insert_with(|| Instant::now() + EVERY);
    }

    /// Never resolves while the journal has all the text.
    pub async fn due(&self) {
        match self.next {
            Some(next) => sleep_until(next).await,
            None => std::future::pending().await,
        }
    }

    /// Does not wait for the disk, so that the stream never does.
    pub fn save(&mut self, scope: &Scope) {
        let deltas = self.take_unsaved(scope);
        drop(scope.journal.write(move |tx| admission::checkpoint(tx, &deltas)));
    }

    pub fn take_unsaved(&mut self, scope: &Scope) -> Vec<Delta> {
        self.next = None;
        scope.live.read(scope.session.id, &mut self.saved)
    }

    /// For when the whole reply has been committed.
    pub fn cancel(&mut self) {
        self.next = None;
    }
}
