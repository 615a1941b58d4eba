//! Finding sessions by name, by folder, or by what was said in them.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};

use crate::journal::{Tx, words};
use crate::protocol::{Code, Error, Result, SearchResults, SearchSessions, SessionId, TranscriptHit};
use crate::service::connection::Peer;
use crate::session::store;

/// In bytes.
const MAX_QUERY: usize = 1000;
const MAX_RESULTS: u32 = 200;
/// The bytes of an excerpt before and after the start of the word that was found.
const EXCERPT: (usize, usize) = (16, 160);

pub async fn search(peer: Peer, SearchSessions { query, limit }: SearchSessions) -> Result<SearchResults> {
    if query.len() > MAX_QUERY {
        let message = format!("A search has at most {MAX_QUERY} bytes");
        return Err(Error::new(Code::TooLarge, message, "Search for a few of the words."));
    }
    // On a full disk, what is indexed already can still be found.
    let _ = peer.service.journal.write(words::catch_up).await;
    let (service, limit) = (peer.service.clone(), limit.min(MAX_RESULTS) as usize);
    let results = peer.service.journal.scan(move |tx| {
        let session = |id| store::get(tx, id).map(|session| service.describe(session));
        let hit = |found: words::Found| {
            Ok(TranscriptHit {
                session: session(found.session)?,
                cursor: found.cursor,
                excerpt: excerpt(&found.text, &query),
            })
        };
        // One letter begins too many words to say anything.
        let telling = query.trim().len() > 1;
        Ok(SearchResults {
            named: named(tx, &query, limit)?.into_iter().map(session).collect::<Result<_>>()?,
            said: words::find(tx, &query, if telling { limit } else { 0 })?
                .into_iter()
                .map(hit)
                .collect::<Result<_>>()?,
        })
    });
    results.await
}

fn named(tx: &Tx, query: &str, limit: usize) -> Result<Vec<SessionId>> {
    // Folders are shown with `~`, and stored without.
    let pattern = Pattern::new(&query.replace('~', ""), CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut chars, mut both, mut scored) = (Matcher::default(), Vec::new(), String::new(), Vec::new());
    store::each_name(tx, |id, name, folder| {
        let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut chars), &mut matcher);
        both.clear();
        both.extend([name, " ", folder]);
        if let Some(anywhere) = score(&both) {
            scored.push((Reverse((name.eq_ignore_ascii_case(query), anywhere + score(name).unwrap_or(0))), id));
        }
    })?;
    scored.sort_by_key(|(score, _)| *score);
    Ok(scored.into_iter().take(limit).map(|(_, id)| id).collect())
}

/// One line of the text around the query's longest word.
fn excerpt(text: &str, query: &str) -> String {
    let word = query.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len());
    let pattern = regex::RegexBuilder::new(&regex::escape(word.unwrap_or_default())).case_insensitive(true).build();
    let at = pattern.ok().and_then(|pattern| pattern.find(text)).map_or(0, |found| found.start());
    let from = text.ceil_char_boundary(at.saturating_sub(EXCERPT.0));
    let start = match text[from..at].find(char::is_whitespace) {
        Some(space) if from > 0 => from + space,
        _ => from,
    };
    let words: Vec<_> = text[start..text.floor_char_boundary(at + EXCERPT.1)].split_whitespace().collect();
    format!("{}{}", if start > 0 { "…" } else { "" }, words.join(" "))
}
