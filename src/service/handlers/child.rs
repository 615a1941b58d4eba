//! Reading a session's children, and acknowledging their results.

use crate::protocol::{AcknowledgeChild, Child, ChildResult, InspectChild, ListChildren, ReadChildResult, Result};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::{child, store};

pub async fn list(peer: Peer, ListChildren { session }: ListChildren) -> Result<Vec<Child>> {
    peer.service.journal.read(|tx| child::list(tx, store::find(tx, &session)?.id))
}

pub async fn inspect(peer: Peer, InspectChild { child }: InspectChild) -> Result<Child> {
    peer.service.journal.read(|tx| child::find(tx, &child))
}

pub async fn result(peer: Peer, ReadChildResult { child }: ReadChildResult) -> Result<ChildResult> {
    peer.service.journal.read(|tx| child::result(tx, &child::find(tx, &child)?))
}

pub async fn acknowledge(request: Request<AcknowledgeChild>) -> Result<Child> {
    request.commit(|cx, command| child::acknowledge(cx, &child::find(cx, &command.child)?, &command.result)).await
}
