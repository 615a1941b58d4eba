//! `salaam_history`: searching and paging the whole conversation, compacted parts included.

use std::fmt::Write;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Tool};
use crate::journal::{Tx, events};
use crate::protocol::{Block, Code, Cursor, Error, EventKind, Result, SessionId, ToolOutput};

const MAX_PAGE: usize = 24 << 10;
const MAX_WORDS: usize = 16;
const EXCERPT: usize = 800;
/// Each half of a call looks at no more than this, so that its cost does not grow with the session.
const MAX_SCAN: usize = 64 << 20;
/// Begins each answer, by which a search leaves out the results of earlier ones.
const HEADING: &str = "History, newest first:";
/// Follows a word in JSON unless it is part of a key, as `error` is in nearly every event.
const NOT_A_KEY: &str = r#"(?-i)[a-z_]*(?:[^a-z_"]|"[^:])"#;

#[derive(Deserialize, JsonSchema)]
pub struct History {
    /// Words that an entry must all contain, in any letter case. Leave it out to read whole entries.
    query: Option<String>,
    /// Only entries numbered below this.
    before: Option<i64>,
}

impl Tool for History {
    const NAME: &str = "salaam_history";
    const DESCRIPTION: &str = "Search or page through this session's earlier instructions, replies and tool output, also what compaction left out.";
    const PARALLEL: bool = true;
    const CLIP: bool = false;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        // In bytes, half of the window's tokens is about an eighth of the window.
        let room = call.session.context_window.map_or(MAX_PAGE, |window| MAX_PAGE.min(window as usize / 2));
        let search = Search::new(call.session.id, self.query.as_deref().unwrap_or_default(), room)?;
        let (first, last) = call.journal.read(|tx| events::span(tx, search.session))?;
        let end = self.before.unwrap_or(i64::MAX).clamp(first.0, last.0 + 1);
        // Nearly all of the cost is SQLite's reading, which two threads halve.
        let [newer, older] = [first.0.midpoint(end)..end, first.0..first.0.midpoint(end)].map(|cursors| {
            let search = search.clone();
            call.journal.scan(move |tx| search.scan(tx, cursors))
        });
        let (mut found, older) = tokio::try_join!(newer, older)?;
        if found.next.is_none() {
            found.entries.extend(older.entries);
            found.next = older.next;
        }
        Ok(search.page(found))
    }
}

#[derive(Clone)]
struct Search {
    session: SessionId,
    in_text: Vec<Regex>,
    /// The same words in an event's JSON, which rule most events out without parsing them.
    in_json: Vec<Regex>,
    room: usize,
}

#[derive(Default)]
struct Found {
    /// Each with its cursor, newest first.
    entries: Vec<(i64, String)>,
    /// Set if the entries before this cursor were not looked at.
    next: Option<i64>,
}

impl Search {
    fn new(session: SessionId, query: &str, room: usize) -> Result<Self> {
        let matcher = |word: &str, then: &str| {
            let pattern = RegexBuilder::new(&(regex::escape(word) + then)).case_insensitive(true).build();
            pattern.map_err(|_| Error::new(Code::TooLarge, "The query is too long", "Give a few words."))
        };
        let mut search = Self { session, in_text: Vec::new(), in_json: Vec::new(), room };
        for word in query.split_whitespace().take(MAX_WORDS) {
            search.in_text.push(matcher(word, "")?);
            let quoted = serde_json::to_string(word)?;
            search.in_json.push(matcher(&quoted[1..quoted.len() - 1], NOT_A_KEY)?);
        }
        Ok(search)
    }

    fn scan(&self, tx: &Tx, cursors: Range<i64>) -> Result<Found> {
        let (mut found, mut size, mut scanned) = (Found::default(), 0, 0);
        events::each_body_back(tx, self.session, Cursor(cursors.end), |Cursor(cursor), body| {
            if cursor < cursors.start {
                return false;
            }
            if let Some(entry) = self.entry(body) {
                size += entry.len();
                found.entries.push((cursor, entry));
            }
            scanned += body.len();
            found.next = (size > self.room || scanned > MAX_SCAN).then_some(cursor);
            found.next.is_none()
        })?;
        Ok(found)
    }

    fn entry(&self, body: &str) -> Option<String> {
        let body = Some(body).filter(|body| self.in_json.iter().all(|word| word.is_match(body)))?;
        let (who, said) = describe(serde_json::from_str(body).ok()?)?;
        let hits: Vec<_> = self.in_text.iter().map(|word| word.find(&said)).collect::<Option<_>>()?;
        let shown = match hits.first() {
            Some(hit) => cut(&said, hit.start().saturating_sub(EXCERPT / 2), EXCERPT),
            None => cut(&said, 0, self.room),
        };
        Some(format!("{who}: {shown}"))
    }

    fn page(&self, Found { entries, mut next }: Found) -> ToolOutput {
        let (mut text, mut count) = (HEADING.to_owned(), 0);
        for (cursor, entry) in entries {
            if count > 0 && text.len() + entry.len() > self.room {
                next = Some(cursor + 1);
                break;
            }
            let _ = write!(text, "\n\n#{cursor} {entry}");
            count += 1;
        }
        let _ = match next {
            Some(before) => write!(text, "\n\nFor older entries, call again with before={before}."),
            None => write!(text, "\n\nNothing older{}.", if self.in_text.is_empty() { "" } else { " matches" }),
        };
        ToolOutput::new(text, format!("{count} found"))
    }
}

fn describe(event: EventKind) -> Option<(&'static str, String)> {
    let entry = match event {
        EventKind::AttemptStarted { text, .. } => ("user", text),
        EventKind::Reply { blocks, .. } => {
            let calls = Block::calls_of(&blocks).filter(|call| call.name != History::NAME);
            let lines: Vec<_> = std::iter::once(Block::text_of(&blocks))
                .chain(calls.map(|call| format!("{} {}", call.name, call.arguments)))
                .collect();
            ("you", lines.join("\n").trim().to_owned())
        }
        EventKind::ToolResult { output, .. } if !output.text.starts_with(HEADING) => ("tool", output.text),
        _ => return None,
    };
    (!entry.1.is_empty()).then_some(entry)
}

fn cut(text: &str, from: usize, length: usize) -> String {
    let (start, end) = (text.floor_char_boundary(from), text.floor_char_boundary(from + length));
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
}
