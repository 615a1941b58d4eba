//! Reading the usage ledger.

use jiff::tz::TimeZone;

use crate::protocol::{Result, SessionUsage, SumUsage, Usage, UsageGroup};
use crate::service::connection::Peer;
use crate::session::{admission, store};

pub async fn of_session(peer: Peer, SessionUsage { session }: SessionUsage) -> Result<Usage> {
    peer.service.journal.scan(move |tx| admission::usage(tx, store::find(tx, &session)?.id)).await
}

pub async fn sum(peer: Peer, asked: SumUsage) -> Result<Vec<UsageGroup>> {
    let named = peer.env().get("TZ").and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
    let zone = named.unwrap_or_else(TimeZone::system);
    peer.service.journal.scan(move |tx| admission::sum(tx, &asked, zone)).await
}
