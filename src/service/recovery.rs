//! What becomes of work when the service ends: it is marked, kept, and never run again by itself.

use super::Service;
use crate::journal::Tx;
use crate::protocol::Result;
use crate::session::{attempt, queue};

/// Runs at every start, before any client is heard. After a clean stop, only background jobs are left to tell of.
pub fn recover(tx: &Tx) -> Result<()> {
    crate::session::compaction::recover(tx)?;
    crate::plan::recover(tx)?;
    queue::hold_for_restart(tx)?;
    for (session, id) in attempt::all_open(tx)? {
        attempt::interrupt(tx, session, id, "The service ended unexpectedly")?;
        attempt::settle(tx, id)?;
    }
    crate::tools::job::recover(tx)
}

/// Interrupts all work ahead of a stop, and waits for it to be settled.
pub async fn interrupt_all(service: &Service) -> Result<()> {
    let interrupted = service.journal.write(|tx| {
        queue::hold_for_restart(tx)?;
        let open = attempt::all_open(tx)?;
        open.iter().try_for_each(|&(session, id)| attempt::interrupt(tx, session, id, "The service was stopped"))?;
        Ok(open)
    });
    for (session, id) in interrupted.await? {
        service.settled(session, id).await?;
    }
    Ok(())
}
