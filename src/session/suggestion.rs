//! Facts to offer ahead of a compaction, taken from the conversation with no model's help.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::journal::{Tx, events};
use crate::protocol::{AttemptState, Block, EventKind, Fact, FactKind, NewFact, Result, SessionId};

const INSTRUCTIONS: usize = 8;
const FILES: usize = 40;
const ASKED: &str = "Asked earlier: ";
const CHANGED: &str = "Changed files: ";
const REPLIED: &str = "Latest reply: ";

#[derive(Deserialize)]
struct Target {
    path: String,
}

/// What has happened since the last compaction, latest first.
struct Recent {
    /// Those that a compaction would drop, each with whether it was stopped before its end.
    instructions: Vec<(String, bool)>,
    files: Vec<String>,
    reply: String,
}

fn recent(tx: &Tx, session: SessionId) -> Result<Recent> {
    let (mut instructions, mut reply) = (Vec::new(), String::new());
    let (mut edits, mut files, mut in_kept_turn) = (BTreeSet::new(), Vec::new(), true);
    let (mut stopped, mut latest_link) = (BTreeSet::new(), None);
    let mut note_instruction = |event: EventKind| match event {
        EventKind::AttemptEnded { attempt, state, .. } if state != AttemptState::Completed => {
            stopped.insert(attempt);
        }
        EventKind::AttemptStarted { attempt, text, continues, .. } => {
            // An instruction has ended as its latest continuation did.
            let link = *latest_link.get_or_insert(attempt);
            if continues.is_none() {
                latest_link = None;
                if !std::mem::take(&mut in_kept_turn) {
                    instructions.push((excerpt(&text, 400), stopped.contains(&link)));
                }
            }
        }
        _ => {}
    };
    events::each_back(tx, session, events::END, |event| {
        match event.kind {
            EventKind::Compacted { kept, .. } => {
                kept.into_iter().rev().for_each(&mut note_instruction);
                return false;
            }
            EventKind::ToolResult { call_id, output, .. } if output.diff.is_some() && !output.is_error => {
                edits.insert(call_id);
            }
            EventKind::Reply { blocks, .. } => {
                let targets = Block::calls_of(&blocks).filter(|call| edits.remove(&call.id));
                files.extend(
                    targets
                        .filter_map(|call| serde_json::from_str::<Target>(&call.arguments).ok())
                        .map(|target| target.path),
                );
                if reply.is_empty() {
                    reply = excerpt(&Block::text_of(&blocks), 600);
                }
            }
            other => note_instruction(other),
        }
        true
    })?;
    Ok(Recent { instructions, files, reply })
}

pub fn for_session(tx: &Tx, session: SessionId, facts: &[Fact]) -> Result<Vec<NewFact>> {
    let Recent { mut instructions, files, reply } = recent(tx, session)?;
    let mut suggestions = Vec::new();
    let mut suggest = |kind, text: String, replaces: Option<&Fact>| {
        if !facts.iter().any(|fact| fact.text == text) && !suggestions.iter().any(|other: &NewFact| other.text == text)
        {
            suggestions.push(NewFact {
                kind,
                text,
                supersedes: replaces.map(|fact| fact.id.to_string()),
                artifact: None,
            });
        }
    };
    if !facts.iter().any(|fact| fact.kind == FactKind::Objective)
        && let Some((first, _)) = instructions.pop()
    {
        suggest(FactKind::Objective, first, None);
    }
    instructions.truncate(INSTRUCTIONS);
    // New ones replace the oldest, so that compacting again and again cannot fill the window with them.
    let asked: Vec<_> = facts.iter().filter(|fact| fact.text.starts_with(ASKED)).collect();
    let mut oldest = asked.iter().copied().take((asked.len() + instructions.len()).saturating_sub(INSTRUCTIONS));
    for (text, was_stopped) in instructions.into_iter().rev() {
        let (kind, end) = match was_stopped {
            true => (FactKind::Outstanding, " (stopped before its end)"),
            false => (FactKind::Completed, ""),
        };
        suggest(kind, format!("{ASKED}{text}{end}"), oldest.next());
    }
    let starting = |prefix| facts.iter().find(|fact| fact.text.starts_with(prefix));
    if !files.is_empty() {
        let earlier = starting(CHANGED).into_iter().flat_map(|fact| fact.text[CHANGED.len()..].split(", "));
        let mut seen = BTreeSet::new();
        let latest: Vec<_> =
            files.iter().map(String::as_str).chain(earlier).filter(|path| seen.insert(*path)).take(FILES).collect();
        suggest(FactKind::Completed, format!("{CHANGED}{}", latest.join(", ")), starting(CHANGED));
    }
    if !reply.is_empty() {
        suggest(FactKind::Outstanding, format!("{REPLIED}{reply}"), starting(REPLIED));
    }
    Ok(suggestions)
}

/// The start of `text`, on one line.
fn excerpt(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let words: Vec<_> = text[..text.floor_char_boundary(bytes)].split_whitespace().collect();
    words.join(" ") + if text.len() > bytes { "…" } else { "" }
}
