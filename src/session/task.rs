//! The `facts` table: what must not be forgotten. Facts are only added; a later one may supersede an earlier.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::{artifact, store};
use crate::journal::{Tx, events};
use crate::protocol::{Code, Error, EventKind, Fact, FactId, NewFact, Result, Session, SessionId, Task};

const MAX_FACT: usize = 16 << 10;
/// For the current facts together, as they go with every request.
const MAX_FACTS: usize = 128 << 10;

fn all(tx: &Tx, session: SessionId) -> Result<Vec<Fact>> {
    tx.all(
        "SELECT id, kind, text, supersedes, artifact FROM facts WHERE session_id = ? ORDER BY rowid",
        (session,),
        |row| {
            Ok(Fact {
                id: row.get(0)?,
                kind: row.get(1)?,
                text: row.get(2)?,
                supersedes: row.get(3)?,
                artifact: row.get(4)?,
            })
        },
    )
}

pub fn get(tx: &Tx, session_id: SessionId) -> Result<Task> {
    let all = all(tx, session_id)?;
    let version = all.len() as u32;
    let replaced: HashSet<_> = all.iter().filter_map(|fact| fact.supersedes).collect();
    let (superseded, facts) =
        all.into_iter().filter(|fact| !fact.text.is_empty()).partition(|fact| replaced.contains(&fact.id));
    Ok(Task { session_id, version, facts, superseded })
}

/// Refuses unless the session is an idle parent, and its task is at the version that the sender saw.
pub fn require_editable(tx: &Tx, session: &Session, seen: Option<u32>) -> Result<()> {
    store::require_parent(session)?;
    store::require_idle(session, "given facts, artifacts or a compaction")?;
    super::queue::require_unarchived(session)?;
    match (seen, get(tx, session.id)?.version) {
        (Some(seen), version) if seen != version => Err(Error::new(
            Code::RevisionConflict,
            format!("The task is at version {version}, not {seen}"),
            format!("Read it with `salaam task inspect {}`, then use its version.", session.id.short()),
        )),
        _ => Ok(()),
    }
}

pub fn add(tx: &Tx, session: SessionId, new: &NewFact) -> Result<()> {
    let task = get(tx, session)?;
    let look = format!("`salaam task inspect {}` shows the current facts.", session.short());
    let supersedes = new.supersedes.as_deref().map(|typed| {
        let matches = task
            .facts
            .iter()
            .map(|fact| fact.id)
            .filter(|id| !typed.is_empty() && id.to_string().starts_with(&typed.to_ascii_lowercase()));
        crate::journal::only(matches.collect(), "current fact", typed)
            .map_err(|error| Error { hint: look.clone(), ..error })
    });
    let artifact =
        new.artifact.as_deref().map(|typed| artifact::find(tx, typed)).transpose()?.map(|artifact| artifact.id);
    let fact = Fact {
        id: FactId::random(),
        kind: new.kind,
        text: new.text.trim().to_owned(),
        supersedes: supersedes.transpose()?,
        artifact,
    };
    if fact.text.is_empty() && fact.supersedes.is_none() {
        return Err(Error::new(Code::InvalidInput, "The fact is empty", "Give its text."));
    }
    let others: usize =
        task.facts.iter().filter(|other| Some(other.id) != fact.supersedes).map(|other| other.text.len()).sum();
    if fact.text.len() > MAX_FACT || others + fact.text.len() > MAX_FACTS {
        let message = format!(
            "A fact has at most {} KiB, and the current facts {} KiB together",
            MAX_FACT >> 10,
            MAX_FACTS >> 10
        );
        return Err(Error::new(
            Code::TooLarge,
            message,
            "Cite an artifact for long evidence, or supersede facts that no longer matter.",
        ));
    }
    insert(tx, session, &fact)?;
    events::append(tx, session, &EventKind::FactAdded { fact }).map(drop)
}

fn insert(tx: &Tx, session: SessionId, fact: &Fact) -> Result<()> {
    let sql = "INSERT INTO facts (id, session_id, kind, text, supersedes, artifact) VALUES (?, ?, ?, ?, ?, ?)";
    tx.run(sql, (fact.id, session, fact.kind, &fact.text, fact.supersedes, fact.artifact)).map(drop)
}

/// Gives a fork the same task, under IDs of its own.
pub fn copy(tx: &Tx, from: SessionId, to: SessionId) -> Result<()> {
    let mut renamed = HashMap::new();
    for fact in all(tx, from)? {
        let id = FactId::random();
        renamed.insert(fact.id, id);
        let cited = fact.artifact.and_then(|id| artifact::get(tx, id).ok());
        let artifact = cited
            .map(|cited| artifact::register(tx, to, &cited.name, &cited.sha256, cited.size as usize))
            .transpose()?;
        let supersedes = fact.supersedes.and_then(|old| renamed.get(&old).copied());
        insert(tx, to, &Fact { id, supersedes, artifact: artifact.map(|artifact| artifact.id), ..fact })?;
    }
    Ok(())
}

/// The system prompt's section on the facts.
pub fn for_prompt(facts: &[Fact]) -> String {
    let mut text = String::new();
    if !facts.is_empty() {
        text.push_str("\n\n# Task facts\n\nThe user keeps these. They hold until superseded.\n");
    }
    for fact in facts {
        let cites = fact.artifact.map(|id| format!(" (artifact {id})")).unwrap_or_default();
        let _ = write!(text, "\n- {}: {}{cites}", fact.kind, fact.text);
    }
    text
}
