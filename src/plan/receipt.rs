//! The `check_receipts` and `check_outputs` tables: what each check did, and which files are its own.

use std::path::Path;

use crate::journal::{Json, Time, Tx, events};
use crate::protocol::{
    AttemptId, Check, CheckReceipt, Digest, EventKind, PlanId, Result, SessionId, ToolCall, ToolOutput,
};
use crate::tools::command::{End, tail};
use crate::workspace::{Snapshot, Step};

const TAIL_BYTES: usize = 4 << 10;
/// How many files a receipt or a report names.
pub const MAX_NAMED: usize = 50;

/// How a check ended.
pub(super) struct Ending {
    pub end: End,
    pub output: Digest,
    /// Its head and tail, as the transcript and the model get it.
    pub shown: ToolOutput,
    pub disturbed: Vec<String>,
}

/// What a check's live output and its events go by.
pub(super) fn call_id(receipt: i64) -> String {
    format!("check-{receipt}")
}

pub(super) fn open(
    tx: &Tx,
    session: SessionId,
    attempt: AttemptId,
    plan: PlanId,
    run: u32,
    check: &Check,
    snapshot: Snapshot,
) -> Result<i64> {
    let sql =
        "INSERT INTO check_receipts (plan_id, run, key, snapshot, at, command) VALUES (?, ?, ?, ?, ?, ?) RETURNING id";
    let id =
        tx.one(sql, (plan, run, &check.key, snapshot.to_string(), Time(tx.now), &check.command), |row| row.get(0))?;
    let arguments = serde_json::json!({"key": check.key, "command": check.command}).to_string();
    let call = ToolCall { id: call_id(id), name: "check".into(), arguments, seal: None };
    events::append(tx, session, &EventKind::CheckStarted { attempt, call })?;
    Ok(id)
}

pub(super) fn close(tx: &Tx, session: SessionId, id: i64, ending: Ending) -> Result<()> {
    let Ending { end, output, shown, disturbed } = ending;
    // The last line repeats how it ended.
    let printed = shown.text.rsplit_once('\n').map_or("", |(printed, _)| printed);
    let tail = tail(printed, TAIL_BYTES);
    let sql = "UPDATE check_receipts SET ending = ?, output = ?, disturbed = ?, tail = ?, milliseconds = min(max(? - at, 0) / 1000, 4000000000) WHERE id = ?";
    tx.run(sql, (Json(end), output.0, Json(&disturbed[..disturbed.len().min(MAX_NAMED)]), tail, Time(tx.now), id))?;
    events::append(tx, session, &EventKind::CheckEnded { call_id: call_id(id), output: shown }).map(drop)
}

/// Closes the checks whose end nobody saw: those of one plan, or of all.
pub(super) fn lose_open(tx: &Tx, plan: Option<PlanId>) -> Result<()> {
    let sql = "UPDATE check_receipts INDEXED BY check_receipts_open SET ending = ?1 WHERE ending IS NULL AND (?2 IS NULL OR plan_id = ?2)
               RETURNING id, (SELECT session_id FROM plans WHERE plans.id = plan_id)";
    for (id, session) in tx.all(sql, (Json(End::Lost), plan), |row| Ok((row.get(0)?, row.get(1)?)))? {
        let output = ToolOutput {
            is_error: true,
            ..ToolOutput::new("This check was cut off, and counts for nothing.", End::Lost.summary())
        };
        events::append(tx, session, &EventKind::CheckEnded { call_id: call_id(id), output })?;
    }
    Ok(())
}

pub(super) fn set_holds_for(tx: &Tx, id: i64, snapshot: Snapshot) -> Result<()> {
    tx.run("UPDATE check_receipts SET holds_for = ? WHERE id = ?", (snapshot.to_string(), id)).map(drop)
}

/// The snapshot of the latest receipt that ever was fresh.
pub fn last_held(tx: &Tx, plan: PlanId) -> Result<Option<Snapshot>> {
    let sql = "SELECT json_quote(holds_for) FROM check_receipts WHERE plan_id = ? AND holds_for IS NOT NULL ORDER BY id DESC LIMIT 1";
    tx.optional(sql, (plan,), |row| Ok(row.get::<_, Json<_>>(0)?.0))
}

pub(super) fn any_lost(tx: &Tx, plan: PlanId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM check_receipts WHERE plan_id = ? AND (ending IS NULL OR ending = ?))";
    tx.one(sql, (plan, Json(End::Lost)), |row| row.get(0))
}

/// Those that hold for `folder` are fresh.
pub(super) fn list(tx: &Tx, plan: PlanId, folder: Option<Snapshot>) -> Result<Vec<CheckReceipt>> {
    let sql = "SELECT key, command, run, ending, snapshot, coalesce(holds_for = ?2, 0), disturbed, output, tail, at, milliseconds
               FROM check_receipts WHERE plan_id = ?1 ORDER BY id";
    tx.all(sql, (plan, folder.map(String::from)), |row| {
        let end = row.get::<_, Json<Option<End>>>(3)?.0;
        Ok(CheckReceipt {
            check: row.get(0)?,
            command: row.get(1)?,
            run: row.get(2)?,
            exit_code: match end {
                Some(End::Exited(code)) => Some(code),
                _ => None,
            },
            outcome: end.map(End::summary),
            snapshot: row.get(4)?,
            fresh: row.get(5)?,
            disturbed: row.get::<_, Json<_>>(6)?.0,
            output: row.get::<_, Option<_>>(7)?.map(Digest),
            tail: row.get(8)?,
            at: row.get::<_, Time>(9)?.0,
            milliseconds: row.get(10)?,
        })
    })
}

/// Notes the files that a check created, and returns the others that changed while it ran.
///
/// A file stays a check's own, across plans, until anyone else changes it.
pub(super) fn sort_changes(tx: &Tx, folder: &Path, steps: Vec<Step>) -> Result<Vec<String>> {
    let mut disturbed = Vec::new();
    for step in steps {
        if step.before.is_some() && !is_output(tx, folder, &step, |step| Json(step.before))? {
            disturbed.push(step.path.to_string());
        } else {
            tx.run(
                "INSERT OR REPLACE INTO check_outputs VALUES (?, ?, ?)",
                (folder.to_string_lossy(), &step.path.0, Json(step.after)),
            )?;
        }
    }
    Ok(disturbed)
}

/// The paths of the steps that did not end in a check's own file.
pub(super) fn without_outputs(tx: &Tx, folder: &Path, steps: Vec<Step>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for step in steps {
        if step.after.is_none() || !is_output(tx, folder, &step, |step| Json(step.after))? {
            paths.push(step.path.to_string());
        }
    }
    Ok(paths)
}

fn is_output<E: rusqlite::ToSql>(tx: &Tx, folder: &Path, step: &Step, side: fn(&Step) -> E) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM check_outputs WHERE folder = ? AND path = ? AND entry = ?)";
    tx.one(sql, (folder.to_string_lossy(), &step.path.0, side(step)), |row| row.get(0))
}
