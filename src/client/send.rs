//! Sending through the outbox: save, send, settle, and finish what a dead client began.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::to_raw_value;

use super::link::Retry;
use super::outbox::{Record, Unsent};
use super::{Client, Notice, Pending};
use crate::protocol::rpc::Message;
use crate::protocol::{Code, Command, Envelope, Error, LookUpRequest, Result, SessionId};

/// A session that changes faster than it can be read is not worth chasing.
const MAX_REFRESHES: u32 = 8;

impl Client {
    /// Flushes the command to the outbox before it returns, and sends it until it is answered.
    ///
    /// After `disconnected` it is still there, for the session's next controller. After any other
    /// error it was not accepted.
    pub fn send<C: Command>(&self, session: SessionId, envelope: Envelope<C>) -> Pending<C::Reply> {
        match self.0.outbox.save(session, &envelope) {
            Ok(unsent) => self.deliver(unsent),
            Err(error) => Pending::new(async { Err(error) }),
        }
    }

    /// Sends a command from [`Notice::Unsent`] after all, under its original ID.
    pub fn resend(&self, unsent: Unsent) -> Pending<()> {
        let delivery = self.deliver::<IgnoredAny>(unsent);
        Pending::new(async { delivery.await.map(drop) })
    }

    /// Does the slow part of the next [`Self::send`] now, on another thread.
    pub fn prepare_outbox(&self) {
        let client = self.clone();
        tokio::task::spawn_blocking(move || client.0.outbox.prepare());
    }

    fn deliver<T: DeserializeOwned + Send + 'static>(&self, mut unsent: Unsent) -> Pending<T> {
        let first = self.transmit(&unsent.record);
        let sending = self.0.sending.clone().try_read_owned();
        let client = self.clone();
        let delivery = tokio::spawn(async move {
            let _sending = sending;
            let answer = client.answer_to(&mut unsent.record, first).await;
            let outcome = answer.map_err(|cause| still_in_outbox(&unsent.record, &cause))?;
            crate::fault::point("outbox answered");
            match outcome {
                Ok(_) => client.0.outbox.settle(unsent),
                Err(_) => client.0.outbox.reject(unsent),
            }
            outcome
        });
        Pending::new(async { delivery.await? })
    }

    /// The outer error means that the service gave no answer; the inner one is its refusal.
    async fn answer_to<T: DeserializeOwned>(&self, record: &mut Record, first: Pending<Message>) -> Result<Result<T>> {
        let mut outcome = first.await?.outcome();
        for _ in 0..MAX_REFRESHES {
            let outdated = matches!(&outcome, Err(error) if error.code == Code::RevisionConflict);
            if !outdated || record.envelope.revision.is_none() {
                break;
            }
            let session = self.session(&record.session.to_string()).await?;
            record.envelope.revision = Some(session.revision);
            outcome = self.transmit(record).await?.outcome();
        }
        Ok(outcome)
    }

    fn transmit(&self, record: &Record) -> Pending<Message> {
        self.request(&record.method, to_raw_value(&record.envelope), Retry::Outbox)
    }

    /// Sends what dead clients left for this session, and for sessions that they never got to create.
    pub(super) async fn recover(&self, session: Option<SessionId>) {
        let (abandoned, torn) = self.0.outbox.abandoned();
        for error in torn {
            self.notify(Notice::Warning(error));
        }
        for unsent in abandoned {
            if let Err(error) = self.recover_one(unsent, session).await {
                let message = format!("A command from the outbox failed: {}", error.message);
                self.notify(Notice::Warning(Error { message, ..error }));
            }
        }
    }

    async fn recover_one(&self, mut unsent: Unsent, session: Option<SessionId>) -> Result<()> {
        let record = &mut unsent.record;
        let ours = session == Some(record.session);
        if !(ours || record.creates_its_session() && self.is_missing(record.session).await) {
            return Ok(());
        }
        // The dead client may still hold the lease of a session that exists nowhere else.
        record.envelope.takeover = !ours;
        let request_id = record.envelope.request_id;
        if !record.is_stale() {
            self.resend(unsent).await?;
        } else if self.call(LookUpRequest { request_id }).await? {
            unsent.discard();
        } else {
            self.notify(Notice::Unsent(unsent));
        }
        Ok(())
    }

    async fn is_missing(&self, session: SessionId) -> bool {
        let found = self.session(&session.to_string()).await;
        found.is_err_and(|error| error.code == Code::NotFound)
    }
}

fn still_in_outbox(record: &Record, cause: &Error) -> Error {
    Error::new(
        Code::Disconnected,
        format!("{}, so the command may or may not have been accepted", cause.message),
        format!(
            "It is in the outbox: attach to the session, or repeat it with --request-id {}. It cannot run twice.",
            record.envelope.request_id
        ),
    )
}
