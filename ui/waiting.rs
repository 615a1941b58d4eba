//! Approvals as lines of text: each is printed once, and an answer refers only to what was printed.

use salaam::client::Client;
use salaam::protocol::{
    Approval, Code, Cursor, Decide, Digest, Envelope, Error, InspectApproval, ListApprovals, Result, Session,
    SessionState, Verdict,
};

/// A session's pending approvals, oldest first.
#[derive(Default)]
pub struct Waiting {
    pub shown: Vec<Approval>,
    at: Cursor,
}

impl Waiting {
    /// Catches up with the session, and returns the approvals that are new.
    pub async fn refresh(&mut self, client: &Client, session: &Session) -> Result<Vec<Approval>> {
        if session.cursor <= self.at {
            return Ok(Vec::new());
        }
        let mut pending = Vec::new();
        if session.state == SessionState::Waiting {
            match client
                .call(ListApprovals { session: Some(session.id.to_string()), all: false, renewable: false })
                .await
            {
                // The first update after reconnecting asks again.
                Err(error) if error.code == Code::Disconnected => return Ok(Vec::new()),
                listed => pending = listed?,
            }
        }
        let new =
            pending.iter().filter(|approval| self.shown.iter().all(|shown| shown.id != approval.id)).cloned().collect();
        (self.shown, self.at) = (pending, session.cursor);
        Ok(new)
    }

    /// Reads what follows `:approve` or `:deny`: nothing, or `ID DIGEST REVISION` and then any message.
    pub fn decision(&self, verdict: Verdict, arguments: &str) -> Result<Decide> {
        let refused =
            |cause| Error::new(Code::InvalidInput, cause, "Name it in full, as it was printed: ID DIGEST REVISION.");
        match (&arguments.split_whitespace().collect::<Vec<_>>()[..], &self.shown[..]) {
            ([], [only]) => Ok(Decide::on(only, verdict)),
            ([], []) => Err(refused("No approval has been shown here")),
            ([], _) => Err(refused("More than one approval waits")),
            ([id, digest, revision, message @ ..], _) => Ok(Decide {
                approval: id.to_string(),
                digest: Digest(digest.to_string()),
                revision: revision.parse().map_err(|_| refused("The revision is not a number"))?,
                verdict,
                message: Some(message.join(" ")),
                save: None,
            }),
            _ => Err(refused("The decision is incomplete")),
        }
    }
}

/// Sends a decision to the session that its approval belongs to, which may be any.
pub async fn send(client: Client, decision: Decide) -> Result<Approval> {
    let approval = client.call(InspectApproval { approval: decision.approval.clone() }).await?;
    client.send(approval.session_id, Envelope::new(decision)).await
}
