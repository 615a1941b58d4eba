//! The one way that a client changes anything: a request ID, one transaction, a saved answer.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Instant;

use super::connection::Peer;
use crate::journal::{Tx, commands};
use crate::protocol::{Code, Command, Digest, Envelope, Error, RequestId, Result, Session, SessionId};
use crate::session::store;

/// A command that has not been answered before.
pub struct Request<C> {
    pub peer: Peer,
    pub envelope: Envelope<C>,
    content: Digest,
}

/// A command's transaction.
pub struct Commit<'a> {
    tx: &'a Tx<'a>,
    pub peer: &'a Peer,
    pub request_id: RequestId,
    revision: Option<u64>,
    takeover: bool,
    about: Cell<Option<SessionId>>,
}

/// Gives the saved answer if there is one, so that a retry skips the handler's preparations too.
pub async fn handle<C: Command, F>(
    peer: Peer,
    envelope: Envelope<C>,
    handler: impl FnOnce(Request<C>) -> F,
) -> Result<C::Reply>
where
    F: Future<Output = Result<C::Reply>>,
{
    let _in_flight = peer.service.storage.commands.clone();
    let content = Digest::of_json(&(C::NAME, &envelope.command))?;
    let saved = peer.service.journal.read(|tx| commands::saved(tx, envelope.request_id, &content))?;
    match saved {
        Some(answer) => answer,
        None => handler(Request { peer, envelope, content }).await,
    }
}

impl<C: Command> Request<C> {
    /// For a command that works on files ahead of its commit: the session, if it is idle and this client may control it.
    ///
    /// `done` completes "cannot be …".
    pub fn authorize(&self, typed: &str, done: &str) -> Result<Session> {
        let Envelope { request_id, revision, takeover, .. } = self.envelope;
        self.peer.service.journal.read(|tx| {
            let (peer, about) = (&self.peer, Cell::new(None));
            let session = Commit { tx, peer, request_id, revision, takeover, about }.control(typed)?;
            store::require_parent(&session)?;
            store::require_idle(&session, done)?;
            Ok(session)
        })
    }

    pub async fn commit(
        self,
        change: impl FnOnce(&Commit, C) -> Result<C::Reply> + Send + 'static,
    ) -> Result<C::Reply> {
        let Self { peer, envelope: Envelope { request_id, revision, takeover, command }, content } = self;
        let journal = peer.service.journal.clone();
        let answered = journal.write(move |tx| {
            if let Some(answer) = commands::saved(tx, request_id, &content)? {
                return Ok(answer);
            }
            if peer.service.stop.borrow().is_some() {
                return Err(Error::new(
                    Code::Disconnected,
                    "The service is stopping",
                    "Try again once it has started.",
                ));
            }
            let commit = Commit { tx, peer: &peer, request_id, revision, takeover, about: Cell::new(None) };
            let answer = match tx.atomically(|| change(&commit, command)) {
                Err(error) if is_passing(error.code) => return Err(error),
                answer => answer,
            };
            commands::save(tx, request_id, &content, commit.about.get(), &answer)?;
            Ok(answer)
        });
        answered.await?
    }
}

/// Refusals that say nothing of a request's content, so that the same ID may succeed later.
fn is_passing(code: Code) -> bool {
    matches!(code, Code::RevisionConflict | Code::ControllerHeld | Code::Storage | Code::Internal)
}

impl Commit<'_> {
    /// The session that the command is about, at the revision that its sender saw.
    pub fn session(&self, typed: &str) -> Result<Session> {
        self.at_revision(store::find(self, typed)?)
    }

    /// [`session`](Self::session), for a command that needs the controller.
    pub fn control(&self, typed: &str) -> Result<Session> {
        let session = store::find(self, typed)?;
        let service = &self.peer.service;
        if service.leases.check(session.id, self.peer.identity.client, self.takeover, Instant::now())? {
            service.journal.changes.publish(session.id);
        }
        self.at_revision(session)
    }

    fn at_revision(&self, session: Session) -> Result<Session> {
        self.about.set(Some(session.id));
        match self.revision {
            Some(seen) if seen != session.revision => Err(Error::new(
                Code::RevisionConflict,
                format!("The session is at revision {}, not {seen}", session.revision),
                "Look at what changed, then send the request again with the current revision.",
            )),
            _ => Ok(session),
        }
    }

    /// Stores a new session, with this client's environment.
    pub fn create(&self, draft: &Session) -> Result<Session> {
        let session = store::create(self, draft)?;
        self.about.set(Some(session.id));
        self.peer.service.environments.lend(self, session.id, self.peer.env())?;
        Ok(session)
    }
}

impl<'a> Deref for Commit<'a> {
    type Target = Tx<'a>;

    fn deref(&self) -> &Tx<'a> {
        self.tx
    }
}
