//! Search in the text as it is shown. A match inside a collapsed item expands it.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use salaam::client::view::{ItemId, Transcript};

use super::layout::{Spot, Way};
use super::{TranscriptView, summary};

/// How much history a search reads by itself as it is typed. Asking for an older match reads on.
const SEARCHED_UNASKED: usize = 8 << 20;

/// How the latest step of a search stands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Found,
    Reading,
    NotRecent,
    Missing,
}

pub(super) struct Search {
    query: Needle,
    /// The query's longest word. Markup can come between words but seldom inside one, so a source
    /// without it need not be laid out.
    word: Needle,
    /// Where the view was when the search began.
    origin: Option<Spot>,
    pub(super) current: Option<Spot>,
    /// The oldest item searched, while the search waits for the page before it.
    waiting: Option<ItemId>,
    /// The size of the transcript at which it stops reading older pages.
    reach: usize,
    /// The item that was expanded to show the current match.
    opened: Option<ItemId>,
}

/// Text to find. Without a capital letter, it matches either case.
struct Needle(String);

impl Needle {
    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.contains(char::is_uppercase) {
            return self.positions(text);
        }
        if self.0.is_ascii() {
            return self.positions(&text.to_ascii_lowercase());
        }
        // Only letters whose lower case is as long, so that offsets hold.
        let lower = |c: char| c.to_lowercase().next().filter(|l| l.len_utf8() == c.len_utf8());
        self.positions(&text.chars().map(|c| lower(c).unwrap_or(c)).collect::<String>())
    }

    fn positions(&self, text: &str) -> Vec<Range<usize>> {
        let found = text.match_indices(&self.0);
        found.map(|(at, text)| at..at + text.len()).collect()
    }

    fn is_in(&self, text: &str) -> bool {
        self.0.is_empty() || !self.find_in(text).is_empty()
    }
}

impl Search {
    /// The matches that may touch these bytes of a line.
    pub(super) fn matches_near(&self, text: &str, bytes: &Range<usize>) -> Vec<Range<usize>> {
        let start = text.floor_char_boundary(bytes.start.saturating_sub(self.query.0.len()));
        let end = text.ceil_char_boundary(bytes.end + self.query.0.len());
        let found = self.query.find_in(&text[start..end]).into_iter();
        found.map(|at| start + at.start..start + at.end).collect()
    }
}

impl TranscriptView {
    /// Shows the nearest match above where the search began, or else below. An empty query ends it.
    pub fn search(&mut self, transcript: &Transcript, query: &str) -> bool {
        let earlier = self.search.take();
        self.progress.set(Progress::Found);
        if query.is_empty() {
            return false;
        }
        let origin = earlier.as_ref().map_or(self.anchor, |search| search.origin);
        let word = query.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len());
        let mut search = Search {
            query: Needle(query.into()),
            word: Needle(word.unwrap_or_default().into()),
            origin,
            current: None,
            waiting: None,
            reach: SEARCHED_UNASKED,
            opened: earlier.and_then(|search| search.opened),
        };
        self.close_opened(&mut search);
        self.anchor = origin;
        let from = self.end_of_view(transcript);
        let found = [Way::Up, Way::Down].into_iter().any(|way| self.seek(transcript, &mut search, from, way));
        self.conclude(transcript, search, found, Way::Up);
        found
    }

    /// After a miss on the way up, waits for the page before those that were searched.
    fn conclude(&mut self, transcript: &Transcript, mut search: Search, found: bool, way: Way) {
        let oldest = ItemId(transcript.ids().start);
        let progress = match (found, way, transcript.older()) {
            (true, ..) => Progress::Found,
            (_, Way::Down, _) | (.., None) => Progress::Missing,
            _ if transcript.oldest_within(search.reach) == oldest => Progress::Reading,
            _ => Progress::NotRecent,
        };
        search.waiting = (progress == Progress::Reading).then_some(oldest);
        self.progress.set(progress);
        self.search = Some(search);
    }

    /// Follows every later search, also as older pages arrive.
    pub fn search_progress(&self) -> Rc<Cell<Progress>> {
        self.progress.clone()
    }

    /// Moves to the next match. Going back reads older pages until it finds one.
    pub fn search_next(&mut self, transcript: &Transcript, back: bool) -> bool {
        let Some(mut search) = self.search.take() else { return false };
        let from = search.current.unwrap_or_else(|| self.end_of_view(transcript));
        let way = if back { Way::Up } else { Way::Down };
        let found = self.seek(transcript, &mut search, from, way);
        search.reach = usize::MAX;
        self.conclude(transcript, search, found, way);
        found
    }

    pub(super) fn is_searching_older(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.waiting.is_some())
    }

    pub(super) fn resume_search(&mut self, transcript: &Transcript) {
        if let Some(mut search) = self.search.take_if(|search| search.waiting.is_some())
            && let Some(item) = search.waiting
        {
            let found = self.seek(transcript, &mut search, start_of(item), Way::Up);
            self.conclude(transcript, search, found, Way::Up);
        }
    }

    fn end_of_view(&mut self, transcript: &Transcript) -> Spot {
        let (rows, reach_the_end) = self.visible(transcript);
        match rows.last().filter(|_| !reach_the_end) {
            Some(row) => Spot { byte: row.bytes().end, ..row.spot() },
            None => start_of(ItemId(transcript.ids().end)),
        }
    }

    fn close_opened(&mut self, search: &mut Search) {
        if let Some(id) = search.opened.take().filter(|&id| self.layout.is_expanded(id)) {
            self.layout.toggle(id);
        }
    }

    /// Finds and shows the first match past a spot.
    fn seek(&mut self, transcript: &Transcript, search: &mut Search, from: Spot, way: Way) -> bool {
        let ids = transcript.ids();
        let ids = match way {
            Way::Up => ids.start..(from.item.0 + 1).min(ids.end),
            Way::Down => from.item.0.max(ids.start)..ids.end,
        };
        for id in ordered(ids, way).map(ItemId) {
            let Some(item) = transcript.get(id) else { continue };
            if !summary::sources(item).iter().any(|text| search.word.is_in(text)) {
                continue;
            }
            let opens = summary::can_expand(item) && !self.layout.is_expanded(id);
            if opens {
                self.layout.toggle(id);
            }
            match self.seek_in(transcript, search, id, from, way) {
                Some(spot) => {
                    if search.opened != Some(id) {
                        self.close_opened(search);
                        search.opened = opens.then_some(id);
                    }
                    search.current = Some(spot);
                    self.reveal(transcript, spot);
                    return true;
                }
                None if opens => self.layout.toggle(id),
                None => {}
            }
        }
        false
    }

    fn seek_in(
        &mut self,
        transcript: &Transcript,
        search: &Search,
        item: ItemId,
        from: Spot,
        way: Way,
    ) -> Option<Spot> {
        let is_past = |spot: &Spot| {
            if way == Way::Up { *spot < from } else { *spot > from }
        };
        let count = self.layout.part_count(transcript, item);
        let parts = match way {
            _ if item != from.item => 0..count,
            Way::Up => 0..(from.part + 1).min(count),
            Way::Down => from.part..count,
        };
        ordered(parts, way).find_map(|part| {
            let source = self.layout.source(transcript.get(item)?, item, part);
            if source.is_some_and(|text| !search.word.is_in(text)) {
                return None;
            }
            let laid = self.layout.part(transcript, item, part);
            let spots = laid.lines.iter().enumerate().flat_map(|(line, shown)| {
                let found = search.query.find_in(&shown.text).into_iter();
                found.map(move |bytes| Spot { item, part, line, byte: bytes.start })
            });
            ordered(spots, way).find(is_past)
        })
    }

    /// Centres a spot, unless it is in view.
    fn reveal(&mut self, transcript: &Transcript, spot: Spot) {
        let row = self.layout.row_at(transcript, spot);
        let wanted = row.as_ref().map(|row| row.spot());
        if !self.visible(transcript).0.iter().any(|row| Some(row.spot()) == wanted) {
            self.place(transcript, row, -(self.height() as i32 / 2));
        }
    }
}

fn start_of(item: ItemId) -> Spot {
    Spot { item, part: 0, line: 0, byte: 0 }
}

fn ordered<I: DoubleEndedIterator>(mut items: I, way: Way) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || match way {
        Way::Up => items.next_back(),
        Way::Down => items.next(),
    })
}
