//! The `rules` table: answers that the user gave in advance, for a session or a folder.

use std::path::{Path, PathBuf};

use rusqlite::Row;

use crate::journal::{Json, Tx};
use crate::protocol::{Code, Error, Pattern, Result, Rule, RuleId, Session, SessionId, Verdict, Worktree};
use crate::workspace::worktree;

const MAX_PER_FOLDER: usize = 1000;
const SELECT: &str = "SELECT id, verdict, pattern, folder, session_id FROM rules";

fn rule(row: &Row) -> rusqlite::Result<Rule> {
    Ok(Rule {
        id: row.get(0)?,
        verdict: row.get(1)?,
        pattern: row.get::<_, Json<_>>(2)?.0,
        folder: row.get::<_, String>(3)?.into(),
        session_id: row.get(4)?,
    })
}

pub fn list(tx: &Tx, folder: Option<&Path>) -> Result<Vec<Rule>> {
    match folder {
        Some(folder) => tx.all(&format!("{SELECT} WHERE folder = ? ORDER BY rowid"), (folder.to_string_lossy(),), rule),
        None => tx.all(&format!("{SELECT} ORDER BY folder, rowid"), (), rule),
    }
}

/// A worktree has the rules of the folder that it was made from, as well as its own.
pub(super) fn applying(tx: &Tx, session: &Session) -> Result<Vec<Rule>> {
    let sql = format!("{SELECT} WHERE folder = ? AND (session_id IS NULL OR session_id = ?)");
    let of = |folder: &Path| tx.all(&sql, (folder.to_string_lossy(), session.id), rule);
    let mut rules = of(&session.cwd)?;
    if let Some(Worktree { path: own, origin, .. }) = worktree::holding(tx, &session.cwd)? {
        let moved = |path: &Path, from: &Path, to: &Path| {
            Some(to.iter().chain(path.strip_prefix(from).ok()?).collect::<PathBuf>())
        };
        for mut rule in of(&moved(&session.cwd, &own, &origin).unwrap_or_default())? {
            // A denial goes on guarding the checkout itself too.
            rules.extend((rule.verdict == Verdict::Deny).then(|| rule.clone()));
            if let Pattern::Read { path } | Pattern::Edit { path } = &mut rule.pattern
                && let Some(inside) = moved(path, &origin, &own)
            {
                *path = inside;
            }
            rules.push(rule);
        }
    }
    Ok(rules)
}

/// A fork keeps what the user forbade in the original, and asks afresh for what they allowed.
pub fn copy(tx: &Tx, from: SessionId, to: SessionId) -> Result<()> {
    let sql = format!("{SELECT} WHERE session_id = ? AND verdict = 'deny'");
    for denial in tx.all(&sql, (from,), rule)? {
        add(tx, &denial.folder, Some(to), denial.verdict, denial.pattern)?;
    }
    Ok(())
}

/// Adding a rule that exists returns the one that does.
pub fn add(tx: &Tx, folder: &Path, session_id: Option<SessionId>, verdict: Verdict, pattern: Pattern) -> Result<Rule> {
    let is_whole = match &pattern {
        Pattern::Command { words, .. } => words.first().is_some_and(|program| !program.is_empty()),
        Pattern::Read { path } | Pattern::Edit { path } => path.is_absolute(),
        Pattern::Script { .. } | Pattern::Fetch { .. } | Pattern::Mcp { .. } => true,
    };
    if !is_whole {
        return Err(Error::new(
            Code::InvalidInput,
            "The rule names nothing",
            "Give a command's first words, or an absolute path.",
        ));
    }
    let saved = list(tx, Some(folder))?;
    if let Some(same) =
        saved.iter().find(|rule| (rule.session_id, rule.verdict, &rule.pattern) == (session_id, verdict, &pattern))
    {
        return Ok(same.clone());
    }
    if saved.len() >= MAX_PER_FOLDER {
        return Err(Error::new(
            Code::TooLarge,
            format!("The folder has {MAX_PER_FOLDER} rules already"),
            "Drop some with `salaam rules remove`.",
        ));
    }
    let id = RuleId::random();
    let sql = "INSERT INTO rules (id, folder, session_id, verdict, pattern) VALUES (?, ?, ?, ?, ?)";
    tx.run(sql, (id, folder.to_string_lossy(), session_id, verdict, Json(&pattern)))?;
    Ok(Rule { id, verdict, pattern, folder: folder.into(), session_id })
}

/// What a session may or may not do, for work that reaches more files than its action names.
pub fn patterns(tx: &Tx, session: &Session, verdict: Verdict) -> Result<Vec<Pattern>> {
    let rules = applying(tx, session)?.into_iter();
    Ok(rules.filter(|rule| rule.verdict == verdict).map(|rule| rule.pattern).collect())
}

pub fn remove(tx: &Tx, typed: &str) -> Result<Rule> {
    let id: RuleId = tx.find_id("rules", "rule", typed)?;
    tx.one("DELETE FROM rules WHERE id = ? RETURNING id, verdict, pattern, folder, session_id", (id,), rule)
}
