//! Taking, renewing and giving up control of a session.

use std::time::Instant;

use crate::protocol::{Control, Release, Result};
use crate::service::connection::Peer;
use crate::session::{queue, store};

pub async fn control(peer: Peer, Control { session, takeover }: Control) -> Result<()> {
    let service = peer.service.clone();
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
    Ok(())
}

pub async fn release(peer: Peer, Release { session }: Release) -> Result<()> {
    if peer.service.leases.release(session, peer.identity.client) {
        peer.service.journal.changes.publish(session);
    }
    Ok(())
}
