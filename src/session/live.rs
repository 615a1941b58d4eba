//! Text that is on its way: shown to followers at once, and held only until its event is committed.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::journal::Hub;
use crate::protocol::{Delta, SessionId, Source};

/// How much of a running command's latest output a follower can still get.
const OUTPUT_TAIL: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Live {
    pub changes: Hub,
    streams: Arc<Mutex<Streams>>,
}

#[derive(Default)]
struct Streams {
    opened: u64,
    by_session: HashMap<SessionId, Vec<Stream>>,
}

struct Stream {
    /// Tells apart streams of one source, as a model may reuse a call's ID.
    serial: u64,
    source: Source,
    /// The bytes that were dropped ahead of `text`.
    dropped: usize,
    text: String,
}

/// How far one reader has got in each stream.
#[derive(Clone, Default)]
pub struct Position(HashMap<u64, usize>);

impl Live {
    pub fn push(&self, session: SessionId, Delta { source, text }: Delta) {
        let Streams { opened, by_session } = &mut *self.streams.lock();
        let streams = by_session.entry(session).or_default();
        let index = streams.iter().position(|stream| stream.source == source).unwrap_or_else(|| {
            *opened += 1;
            streams.push(Stream { serial: *opened, source, dropped: 0, text: String::new() });
            streams.len() - 1
        });
        let stream = &mut streams[index];
        stream.text.push_str(&text);
        if matches!(stream.source, Source::Output(_)) && stream.text.len() > 2 * OUTPUT_TAIL {
            let cut = stream.text.ceil_char_boundary(stream.text.len() - OUTPUT_TAIL);
            stream.text.drain(..cut);
            stream.dropped += cut;
        }
        self.changes.publish(session);
    }

    /// What has arrived since `position`, which moves to the end.
    pub fn read(&self, session: SessionId, position: &mut Position) -> Vec<Delta> {
        let before = std::mem::take(&mut position.0);
        let streams = self.streams.lock();
        let mut deltas = Vec::new();
        for stream in streams.by_session.get(&session).into_iter().flatten() {
            let from = before.get(&stream.serial).map_or(0, |seen| seen.saturating_sub(stream.dropped));
            position.0.insert(stream.serial, stream.dropped + stream.text.len());
            if from < stream.text.len() {
                deltas.push(Delta { source: stream.source.clone(), text: stream.text[from..].to_owned() });
            }
        }
        deltas
    }

    /// Forgets the streams whose text the journal now has.
    pub fn close(&self, session: SessionId, committed: impl Fn(&Source) -> bool) {
        let by_session = &mut self.streams.lock().by_session;
        let streams = by_session.entry(session).or_default();
        streams.retain(|stream| !committed(&stream.source));
        if streams.is_empty() {
            by_session.remove(&session);
        }
    }
}
