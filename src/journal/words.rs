//! The `words` table: a full-text index of what was said in every session.

use std::collections::HashSet;

use super::{Json, Tx};
use crate::protocol::{Block, Cursor, EventKind, Result, SessionId};

/// An event that holds all the words of a query.
pub struct Found {
    pub session: SessionId,
    pub cursor: Cursor,
    pub text: String,
}

fn said(tx: &Tx, cursor: Cursor) -> Result<String> {
    let Json(kind) = tx.one("SELECT body FROM events WHERE cursor = ?", (cursor.0,), |row| row.get(0))?;
    Ok(match kind {
        EventKind::AttemptStarted { text, .. } => text,
        EventKind::Reply { blocks, .. } => Block::text_of(&blocks),
        _ => String::new(),
    })
}

/// Makes a word of each character in the scripts that put no spaces between words: Thai, Lao, kana and Han.
fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            '\0' => spaced.push(' '),
            _ => spaced.push(c),
        }
    }
    spaced
}

/// Indexes what was said since the last call. That is left to an attempt's end or a search, so no request waits for it.
pub fn catch_up(tx: &Tx) -> Result<()> {
    let sql = "SELECT cursor FROM events WHERE cursor > (SELECT coalesce(max(id), 0) FROM words_docsize)
               AND type IN ('attempt_started', 'reply') ORDER BY cursor";
    for cursor in tx.all(sql, (), |row| row.get(0).map(Cursor))? {
        tx.run("INSERT INTO words (rowid, text) VALUES (?, ?)", (cursor.0, spaced(&said(tx, cursor)?)))?;
    }
    Ok(())
}

/// One step of rewriting the index, which until then only marks the words of deleted events. Says whether more follow.
pub(super) fn merge(tx: &Tx, is_first: bool) -> Result<bool> {
    const PAGES: i64 = 256;
    let changes = || tx.one("SELECT total_changes()", (), |row| row.get::<_, i64>(0));
    let before = changes()?;
    // A negative number begins a merge of every segment, and a positive one goes on with it.
    tx.run("INSERT INTO words (words, rank) VALUES ('merge', ?)", (if is_first { -PAGES } else { PAGES },))?;
    Ok(changes()? - before > 1)
}

/// The latest event of each session that holds all the words, latest first. The last word may be unfinished.
pub fn find(tx: &Tx, query: &str, limit: usize) -> Result<Vec<Found>> {
    // Quoted, so that nothing in a query is an operator.
    let phrases: Vec<_> = query
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric))
        .map(|word| format!("\"{}\"", spaced(word).replace('"', " ")))
        .collect();
    let (mut found, mut sessions) = (Vec::new(), HashSet::new());
    if phrases.is_empty() || limit == 0 {
        return Ok(found);
    }
    let sql = "SELECT session_id, cursor FROM words JOIN events ON cursor = words.rowid
               WHERE words MATCH ? ORDER BY words.rowid DESC";
    tx.each(sql, (phrases.join(" ") + "*",), |row| {
        let (session, cursor) = (row.get(0)?, Cursor(row.get(1)?));
        if sessions.insert(session) {
            found.push(Found { session, cursor, text: String::new() });
        }
        Ok(found.len() < limit)
    })?;
    for found in &mut found {
        found.text = said(tx, found.cursor)?;
    }
    Ok(found)
}
