//! The `children` table. A child is a read-only session with one attempt, which is never run twice.

use rusqlite::Row;
use serde::Serialize;

use super::queue::{self, Instruction};
use super::{admission, artifact, attempt, store};
use crate::journal::{Json, Tx, events};
use crate::protocol::{
    Access, AttemptId, AttemptState, Child, ChildResult, Code, Cursor, Digest, Error, EventKind, RequestId, Result,
    Session, SessionId, Stop,
};

/// All that a child can be given.
pub const TOOLS: [&str; 4] = ["list", "read", "salaam_probe", "search"];
pub const MAX_REQUESTS: u32 = 8;
const MAX_ACTIVE: usize = 2;
const SELECT: &str =
    "SELECT id, parent_id, step_key, attempt_id, state, tools, requests, result_id, acknowledged FROM children";

/// A step key stays bound to these for the life of the parent.
#[derive(Serialize)]
pub struct Inputs {
    pub instruction: String,
    pub tools: Vec<String>,
    pub requests: u32,
}

fn child(row: &Row) -> rusqlite::Result<Child> {
    Ok(Child {
        id: row.get(0)?,
        parent_id: row.get(1)?,
        step_key: row.get(2)?,
        attempt_id: row.get(3)?,
        state: row.get(4)?,
        tools: row.get::<_, Json<_>>(5)?.0,
        requests: row.get(6)?,
        result_id: row.get(7)?,
        acknowledged: row.get(8)?,
    })
}

/// `None` for a session that is no child.
pub fn optional(tx: &Tx, id: SessionId) -> Result<Option<Child>> {
    tx.optional(&format!("{SELECT} WHERE id = ?"), (id,), child)
}

pub fn get(tx: &Tx, id: SessionId) -> Result<Child> {
    tx.one(&format!("{SELECT} WHERE id = ?"), (id,), child)
}

pub fn find(tx: &Tx, typed: &str) -> Result<Child> {
    get(tx, tx.find_id("children", "child", typed)?)
}

pub fn list(tx: &Tx, parent: SessionId) -> Result<Vec<Child>> {
    tx.all(&format!("{SELECT} WHERE parent_id = ? ORDER BY rowid"), (parent,), child)
}

pub fn active(tx: &Tx, parent: SessionId) -> Result<Vec<Child>> {
    tx.all(&format!("{SELECT} WHERE parent_id = ? AND state = 'running'"), (parent,), child)
}

/// The requests that an attempt has handed to children. They are never given back.
pub fn reserved(tx: &Tx, parent: SessionId, attempt: AttemptId) -> Result<u32> {
    tx.one(
        "SELECT coalesce(sum(requests), 0) FROM children WHERE parent_id = ? AND parent_attempt = ?",
        (parent, attempt),
        |row| row.get(0),
    )
}

/// Starts the child of this step, or finds the one that it already has.
pub fn spawn(
    tx: &Tx,
    parent: &Session,
    attempt: AttemptId,
    budget: u32,
    step_key: &str,
    inputs: Inputs,
) -> Result<Child> {
    attempt::require_running(tx, attempt)?;
    store::require_parent(parent)?;
    let digest = Digest::of_json(&inputs)?;
    let sql = "SELECT id, inputs FROM children WHERE parent_id = ? AND step_key = ?";
    if let Some((id, bound)) = tx.optional(sql, (parent.id, step_key), |row| Ok((row.get(0)?, Digest(row.get(1)?))))? {
        let conflict = || {
            Error::new(
                Code::RequestConflict,
                format!("The step {step_key:?} was spawned with other inputs"),
                "Use a new step key for a new task.",
            )
        };
        return if bound == digest { get(tx, id) } else { Err(conflict()) };
    }
    if active(tx, parent.id)?.len() >= MAX_ACTIVE {
        return Err(Error::new(
            Code::Denied,
            format!("{MAX_ACTIVE} children are running already"),
            "Wait for one with consume_child_result, then spawn again.",
        ));
    }
    let plan = super::budget::of(tx, attempt)?;
    let left = match &plan {
        Some(plan) => plan.require_room_for_child(tx, parent.id).and_then(|()| plan.requests_left(tx))?,
        None => budget.saturating_sub(admission::spent(tx, parent.id, attempt)?),
    };
    if inputs.requests > left {
        let message = format!("The child needs {} requests, and this attempt has {left} left", inputs.requests);
        return Err(Error::new(Code::BudgetExhausted, message, "Reserve fewer, or do the work yourself."));
    }
    let draft =
        store::draft(SessionId::random(), step_key, parent.cwd.clone(), Access::Read, parent.route.clone(), tx.now)?;
    let session = store::create(tx, &Session { parent: Some(parent.id), ..draft })?;
    let instruction = Instruction {
        request_id: RequestId::random(),
        text: inputs.instruction,
        attachments: Vec::new(),
        continues: None,
        steer: false,
    };
    let own_attempt = queue::enqueue(tx, &session, instruction)?;
    plan.map_or(Ok(()), |plan| super::checked::enlist(tx, plan.plan, own_attempt))?;
    let sql =
        "INSERT INTO children (id, parent_id, parent_attempt, step_key, inputs, attempt_id, state, tools, requests)
               VALUES (?, ?, ?, ?, ?, ?, 'running', ?, ?)";
    tx.run(
        sql,
        (session.id, parent.id, attempt, step_key, &digest.0, own_attempt, Json(inputs.tools), inputs.requests),
    )?;
    announce(tx, session.id)
}

/// Puts the child, as it is now, into its parent's history.
fn announce(tx: &Tx, id: SessionId) -> Result<Child> {
    let child = get(tx, id)?;
    events::append(tx, child.parent_id, &EventKind::ChildChanged { child: child.clone() })?;
    Ok(child)
}

/// Delivers the result if `session` is a child. Its bytes are flushed here, ahead of the commit that refers to them.
pub(super) fn deliver(tx: &Tx, session: SessionId) -> Result<()> {
    let Some(child) = optional(tx, session)? else {
        return Ok(());
    };
    let ended = attempt::get(tx, child.attempt_id)?;
    let error = ended.error.map(|error| Error {
        hint: "A child never runs twice. Spawn the work again under a new step key.".into(),
        ..error
    });
    let mut text = ended.reply;
    let last = events::last_of_type(tx, session, "reply", Cursor::default())?;
    if last.is_some_and(|event| matches!(event.kind, EventKind::Reply { stop: Stop::OutputLimit, .. })) {
        text.push_str("\n\n[This answer was cut off by the output limit.]");
    }
    let result =
        ChildResult { schema_version: 1, child_id: child.id, attempt_id: ended.id, state: ended.state, text, error };
    let bytes = serde_json::to_vec(&result)?;
    let stored = artifact::register(
        tx,
        child.parent_id,
        &format!("result of {}", child.step_key),
        &tx.artifacts.put(&bytes)?,
        bytes.len(),
    )?;
    tx.run("UPDATE children SET state = ?, result_id = ? WHERE id = ?", (ended.state, stored.id, child.id))?;
    attempt::unblock(tx, ended.id)?;
    announce(tx, child.id).map(drop)
}

pub fn result(tx: &Tx, child: &Child) -> Result<ChildResult> {
    let id = child.result_id.ok_or_else(|| still_running(child))?;
    Ok(serde_json::from_slice(&tx.artifacts.get(&artifact::get(tx, id)?.sha256)?)?)
}

fn still_running(child: &Child) -> Error {
    let hint =
        format!("Watch it with `salaam attach {} --observe`, and ask again when it has ended.", child.id.short());
    Error::new(Code::InvalidState, format!("The child {:?} has no result yet", child.step_key), hint)
}

/// Idempotent. `result` is the result's ID, or a prefix of it.
pub fn acknowledge(tx: &Tx, child: &Child, result: &str) -> Result<Child> {
    let id = child.result_id.ok_or_else(|| still_running(child))?;
    if result.is_empty() || !id.to_string().starts_with(&result.to_ascii_lowercase()) {
        let hint = format!("`salaam children inspect {}` shows its result_id.", child.id.short());
        return Err(Error::new(Code::NotFound, format!("{result:?} is not this child's result"), hint));
    }
    match tx.run("UPDATE children SET acknowledged = 1 WHERE id = ? AND NOT acknowledged", (child.id,))? {
        0 => get(tx, child.id),
        _ => announce(tx, child.id),
    }
}

/// Revokes every active child of a session.
pub fn cancel_all(tx: &Tx, parent: SessionId) -> Result<()> {
    active(tx, parent)?.iter().try_for_each(|child| attempt::stop(tx, child.attempt_id, AttemptState::Cancelled, None))
}
