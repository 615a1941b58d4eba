//! Keeping clients up to date. Each follower reads from its own cursor at its own pace.

use std::time::Duration;

use super::connection::{Feed, Peer};
use crate::journal::events;
use crate::protocol::{Follow, Page, Result, SessionsChanged, Unfollow, Update, WatchSessions};
use crate::session::live::Position;
use crate::session::store;

const PAGE: u32 = 512;
/// Lists of sessions are for glancing at, so their changes are gathered for this long.
const LIST_PACE: Duration = Duration::from_millis(50);

pub async fn follow(peer: Peer, follow: Follow) -> Result<()> {
    peer.open_feed(Feed::Session(follow.session), updates(peer.clone(), follow));
    Ok(())
}

pub async fn unfollow(peer: Peer, Unfollow { session }: Unfollow) -> Result<()> {
    peer.close_feed(&Feed::Session(session));
    Ok(())
}

async fn updates(peer: Peer, Follow { session: id, mut after }: Follow) -> Result<()> {
    let service = &peer.service;
    let (commits, streams) = (service.journal.changes.subscribe(Some(id)), service.live.changes.subscribe(Some(id)));
    let _seat = super::notify::Seat::take(service, Some(id));
    let (mut position, mut known, mut stale) = (Position::default(), None, true);
    loop {
        // Live text is read first: the events that it builds on were committed before it arrived.
        streams.take();
        let mut next_position = position.clone();
        let deltas = service.live.read(id, &mut next_position);
        let mut update =
            Update { session_id: id, events: Vec::new(), deltas: Vec::new(), session: None, deleted: false };
        if !commits.take().is_empty() || stale {
            let (session, Page { events, more }) =
                service.journal.read(|tx| Ok((store::optional(tx, id)?, events::after(tx, id, after, PAGE)?)))?;
            let session = session.map(|session| service.describe(session));
            after = events.last().map_or(after, |event| event.cursor);
            update.deleted = session.is_none() && (known.is_some() || stale && after.0 > 0);
            update.session = session.clone().filter(|_| session != known);
            (update.events, known, stale) = (events, session, more);
        }
        if !stale {
            (update.deltas, position) = (deltas, next_position);
        }
        if !update.events.is_empty() || !update.deltas.is_empty() || update.session.is_some() || update.deleted {
            peer.notify(update).await?;
        }
        if !stale {
            tokio::select! {
                () = commits.ready() => {}
                () = streams.ready() => {}
            }
        }
    }
}

pub async fn watch(peer: Peer, _: WatchSessions) -> Result<()> {
    let changes = peer.service.journal.changes.subscribe(None);
    peer.clone().open_feed(Feed::Sessions, async move {
        loop {
            changes.ready().await;
            tokio::time::sleep(LIST_PACE).await;
            let mut update = SessionsChanged { changed: Vec::new(), deleted: Vec::new() };
            for id in changes.take() {
                match peer.service.journal.read(|tx| store::optional(tx, id))? {
                    Some(session) => update.changed.push(peer.service.describe(session)),
                    None => update.deleted.push(id),
                }
            }
            peer.notify(update).await?;
        }
    });
    Ok(())
}
