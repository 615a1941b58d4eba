//! `salaam_history`: searching and paging the whole conversation, compacted parts included.

use std::fmt::Write;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Tool};
use crate::journal::{Tx, events};
use crate::protocol::{Block, Code, Cursor, Error, EventKind, Result, SessionId, ToolOutput};

const MAX_PAGE: usize = 24 << 10;
const MAX_WORDS: usize = 16;
const EXCERPT: usize = 800;
/// One call looks at no more than this, so that its cost does not grow with the session.
const MAX_SCAN: usize = 64 << 20;
/// Begins each answer, by which a search leaves out the results of earlier ones.
const HEADING: &str = "History, newest first:";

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
        let session = call.session.id;
        call.journal.scan(move |tx| self.page(tx, session, room)).await
    }
}

fn matcher(word: &str) -> Result<Regex> {
    let too_long = |_| Error::new(Code::TooLarge, "The query is too long", "Give a few words.");
    RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().map_err(too_long)
}

impl History {
    fn page(&self, tx: &Tx, session: SessionId, room: usize) -> Result<ToolOutput> {
        let words: Vec<_> = self.query.iter().flat_map(|query| query.split_whitespace()).take(MAX_WORDS).collect();
        let in_text = words.iter().map(|word| matcher(word)).collect::<Result<Vec<_>>>()?;
        let in_json = words
            .iter()
            .map(|word| matcher(serde_json::to_string(word)?.trim_matches('"').trim_end_matches('\\')))
            .collect::<Result<Vec<_>>>()?;
        let (mut text, mut found, mut scanned, mut next) = (HEADING.to_owned(), 0, 0, None);
        events::each_body_back(tx, session, self.before.map_or(events::END, Cursor), |cursor, body| {
            let entry = in_json
                .iter()
                .all(|word| word.is_match(body))
                .then(|| serde_json::from_str(body).ok().and_then(describe))
                .flatten();
            if let Some((who, said)) = entry.filter(|(_, said)| in_text.iter().all(|word| word.is_match(said))) {
                let shown = match in_text.first().and_then(|word| word.find(&said)) {
                    Some(hit) => cut(&said, hit.start().saturating_sub(EXCERPT / 2), EXCERPT),
                    None => cut(&said, 0, room),
                };
                if found > 0 && text.len() + shown.len() > room {
                    next = Some(cursor.0 + 1);
                    return false;
                }
                let _ = write!(text, "\n\n#{} {who}: {shown}", cursor.0);
                found += 1;
            }
            scanned += body.len();
            next = (scanned > MAX_SCAN).then_some(cursor.0);
            next.is_none()
        })?;
        let _ = match next {
            Some(before) => write!(text, "\n\nFor older entries, call again with before={before}."),
            None => write!(text, "\n\nNothing older{}.", if words.is_empty() { "" } else { " matches" }),
        };
        Ok(ToolOutput::new(text, format!("{found} found")))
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
