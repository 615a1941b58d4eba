//! Who controls each session. Leases live in memory, so renewing is free and a restart ends them all.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;

use crate::protocol::{ClientId, Code, Controller, Error, LEASE, Result, SessionId};

#[derive(Default)]
pub struct Leases(Mutex<HashMap<SessionId, Lease>>);

struct Lease {
    holder: Controller,
    ends: Instant,
}

impl Leases {
    pub fn controller(&self, session: SessionId, now: Instant) -> Option<Controller> {
        self.0.lock().get(&session).filter(|lease| lease.ends > now).map(|lease| lease.holder.clone())
    }

    /// Passes if the lease is free or this client's; a takeover frees it. Returns whether it revoked one.
    pub fn check(&self, session: SessionId, client: ClientId, takeover: bool, now: Instant) -> Result<bool> {
        match self.controller(session, now).filter(|holder| holder.client != client) {
            None => Ok(false),
            Some(holder) if takeover => Ok(self.release(session, holder.client)),
            Some(holder) => Err(Error::new(
                Code::ControllerHeld,
                format!("Another terminal (process {}) controls this session", holder.pid),
                "Add --takeover to take control, or watch with `salaam attach --observe`.",
            )),
        }
    }

    /// Takes or renews the lease. Returns whether the controller is new.
    pub fn take(&self, session: SessionId, holder: Controller, takeover: bool, now: Instant) -> Result<bool> {
        self.check(session, holder.client, takeover, now)?;
        let client = holder.client;
        let before = self.0.lock().insert(session, Lease { holder, ends: now + LEASE });
        Ok(before.is_none_or(|lease| lease.holder.client != client || lease.ends <= now))
    }

    /// Returns whether this client held it.
    pub fn release(&self, session: SessionId, client: ClientId) -> bool {
        let mut leases = self.0.lock();
        leases.get(&session).is_some_and(|lease| lease.holder.client == client) && leases.remove(&session).is_some()
    }

    /// Forgets the leases that have lapsed, and names their sessions.
    pub fn expire(&self, now: Instant) -> Vec<SessionId> {
        self.0.lock().extract_if(|_, lease| lease.ends <= now).map(|(session, _)| session).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::LEASE_RENEWAL;

    #[test]
    fn lease_lasts_from_its_latest_renewal() {
        let (leases, session, start) = (Leases::default(), SessionId::random(), Instant::now());
        let first = Controller { client: ClientId::random(), pid: 1 };
        let second = Controller { client: ClientId::random(), pid: 2 };
        assert_eq!(leases.take(session, first.clone(), false, start), Ok(true));
        assert_eq!(leases.take(session, first, false, start + LEASE_RENEWAL), Ok(false));
        let refused = leases.take(session, second.clone(), false, start + LEASE);
        assert_eq!(refused.unwrap_err().code, Code::ControllerHeld);
        assert_eq!(leases.expire(start + LEASE), []);
        assert_eq!(leases.take(session, second, false, start + LEASE_RENEWAL + LEASE), Ok(true));
        assert_eq!(leases.expire(start + 3 * LEASE), [session]);
    }
}
