//! Taking, renewing and giving up control of a session.

use std::time::Instant;

use crate::protocol::{Control, Release, Result, SessionId};
use crate::service::Service;
use crate::service::connection::Peer;
use crate::session::{queue, store};

pub async fn control(peer: Peer, Control { session, takeover }: Control) -> Result<()> {
    let (service, client) = (peer.service.clone(), peer.identity.client);
    if !service.leases.take(session, peer.identity.clone(), takeover, Instant::now())? {
        return Ok(());
    }
    service.journal.changes.publish(session);
    // Control needs nothing from the disk, so it neither waits for this nor fails with it.
    drop(service.journal.write(move |tx| {
        if store::optional(tx, session)?.is_some() {
            let environments = &peer.service.environments;
            if !peer.is_remote() || environments.get(tx, session)?.is_none() {
                environments.lend(tx, session, peer.env())?;
            }
            queue::release_after_restart(tx, session)?;
        }
        Ok(())
    }));
    tokio::spawn(async move {
        while let Some(end) = service.leases.end(session, client).filter(|end| *end > Instant::now()) {
            tokio::time::sleep_until(end.into()).await;
        }
        give_up(&service, session, client);
    });
    Ok(())
}

pub async fn release(peer: Peer, Release { session }: Release) -> Result<()> {
    give_up(&peer.service, session, peer.identity.client);
    Ok(())
}

fn give_up(service: &Service, session: SessionId, client: crate::protocol::ClientId) {
    if service.leases.release(session, client) {
        service.journal.changes.publish(session);
    }
}
