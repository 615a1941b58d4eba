//! The sessions that this client knows of, and which of them have news that nobody has read.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use salaam::protocol::{Cursor, News, Session, SessionId, SessionState};
use serde::{Deserialize, Serialize};

use super::mark;

const MAX_SEEN: usize = 500;

/// How far each session has been read.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// Everything up to here counts as read. It is set at the first listing, so an old journal is not all news.
    floor: Option<Cursor>,
    sessions: HashMap<SessionId, Cursor>,
}

impl Seen {
    pub fn mark(&mut self, id: SessionId, cursor: Cursor) {
        let seen = self.sessions.entry(id).or_default();
        *seen = cursor.max(*seen);
    }

    pub fn merge(&mut self, other: &Self) {
        other.sessions.iter().for_each(|(id, cursor)| self.mark(*id, *cursor));
        let mut cursors: Vec<_> = self.sessions.values().copied().collect();
        cursors.sort_unstable();
        let floor = self.floor.max(other.floor).max(cursors.iter().rev().nth(MAX_SEEN).copied());
        self.sessions.retain(|_, cursor| *cursor > floor.unwrap_or_default());
        self.floor = floor;
    }
}

#[derive(Default)]
pub struct Roster {
    sessions: HashMap<SessionId, Session>,
    order: BTreeSet<(Reverse<Timestamp>, SessionId)>,
    /// Those that work or wait, so that counting them does not grow with the rest.
    active: BTreeSet<SessionId>,
    pub seen: Seen,
    /// The latest activity in the listing that it started from.
    listed: Option<Timestamp>,
}

impl Roster {
    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(&id)
    }

    /// Keeps the later of two descriptions.
    pub fn insert(&mut self, session: Session) {
        if self.get(session.id).is_some_and(|known| known.cursor > session.cursor) {
            return;
        }
        self.remove(session.id);
        if mark::is_busy(&session) || mark::needs_person(&session) {
            self.active.insert(session.id);
        }
        self.order.insert((Reverse(session.updated_at), session.id));
        self.sessions.insert(session.id, session);
    }

    pub fn remove(&mut self, id: SessionId) {
        if let Some(session) = self.sessions.remove(&id) {
            self.order.remove(&(Reverse(session.updated_at), id));
            self.active.remove(&id);
        }
    }

    /// Starts over from a listing, keeping only what has changed since it was made.
    pub fn replace(&mut self, listed: Vec<Session>, saved: Seen) {
        let newest = listed.iter().map(|session| session.cursor).max().unwrap_or_default();
        let Self { sessions, mut seen, .. } = std::mem::take(self);
        seen.merge(&saved);
        seen.floor = Some(seen.floor.unwrap_or(newest));
        self.seen = seen;
        self.listed = Some(listed.iter().map(|session| session.updated_at).max().unwrap_or_default());
        let later = sessions.into_values().filter(|session| session.cursor > newest);
        listed.into_iter().chain(later).for_each(|session| self.insert(session));
    }

    /// What there is to tell of a session that has changed, before it is inserted.
    pub fn news(&self, now: &Session) -> Option<News> {
        let fresh = match self.get(now.id) {
            Some(before) => {
                before.state != SessionState::Archived && (before.state, &before.latest) != (now.state, &now.latest)
            }
            // An old session that was only renamed has nothing to tell.
            None => {
                now.state == SessionState::Waiting
                    || (now.latest.is_some() && self.listed.is_some_and(|listed| now.created_at > listed))
            }
        };
        News::of(now).filter(|_| fresh)
    }

    /// Most recently active first.
    pub fn recent(&self) -> impl Iterator<Item = &Session> {
        self.order.iter().map(|(_, id)| &self.sessions[id])
    }

    pub fn is_unread(&self, session: &Session) -> bool {
        let seen = self.seen.sessions.get(&session.id).copied().max(self.seen.floor);
        session.state == SessionState::Ready
            && session.latest.is_some()
            && session.parent.is_none()
            && seen.is_some_and(|seen| session.cursor > seen)
    }

    pub fn glyph(&self, session: &Session) -> (&'static str, super::theme::Scope) {
        mark::glyph(session, self.is_unread(session))
    }

    /// How many work, and how many need a person.
    pub fn counts(&self) -> (usize, usize) {
        let waiting = self.waiting().count();
        (self.active.len() - waiting, waiting)
    }

    pub fn awaits_approval(&self) -> bool {
        self.waiting().any(|session| session.state == SessionState::Waiting)
    }

    fn waiting(&self) -> impl Iterator<Item = &Session> {
        self.active.iter().map(|id| &self.sessions[id]).filter(|session| mark::needs_person(session))
    }

    /// Those that need a person take turns, oldest first. With no other one waiting, it is the latest unread.
    pub fn next_after(&self, current: SessionId) -> Option<&Session> {
        let place = |session: &Session| (session.created_at, session.id);
        let from = self.get(current).filter(|session| mark::needs_person(session)).map(place);
        let waiting = self.waiting().filter(|session| session.id != current);
        let next = waiting.min_by_key(|session| (Some(place(session)) < from, place(session)));
        next.or_else(|| self.recent().find(|session| session.id != current && self.is_unread(session)))
    }
}
