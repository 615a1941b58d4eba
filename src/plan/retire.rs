//! Retirement: one audit of a cancelled plan's history. Whatever it cannot account for refuses, by name.

use std::collections::HashSet;

use super::receipt;
use super::store::{self, Standing};
use crate::journal::{Tx, events};
use crate::operation::{approval, store as operations};
use crate::protocol::{
    Action, AdmissionId, ApprovalState, AttemptId, AttemptState, Block, Child, Code, Cursor, Digest, Error, Event,
    EventKind, Operation, OperationState, PlanId, PlanState, Result, Retirement, RetirementProfile as Profile,
    RetirementReceipt, SessionId, Stop, ToolCall, ToolOutput,
};
use crate::session::{artifact, budget, checked, child};
use crate::workspace::ledger::{self, Span};
use crate::workspace::{Folder, Step};

/// Tools that cannot change anything.
const READS: [&str; 7] =
    ["read", "list", "search", "salaam_probe", "salaam_history", "inspect_child", "consume_child_result"];
const SPAWN: &str = "spawn_child";

/// All that the journal holds of a plan and its children.
#[derive(Default)]
struct History {
    events: Vec<Event>,
    requests: Vec<AdmissionId>,
    /// Those that led to no operation.
    calls: Vec<(ToolCall, Option<ToolOutput>)>,
    operations: Vec<Operation>,
    children: Vec<Child>,
    file_changes: Vec<Step>,
}

/// Idempotent. It changes no state but the plan's own record, and runs nothing.
pub fn retire(tx: &Tx, id: PlanId, folder: &Folder) -> Result<()> {
    let plan = store::standing(tx, id)?;
    if plan.retirement.is_some() {
        return Ok(());
    }
    require_revoked(&plan)?;
    let history = History::of(tx, &plan)?;
    let profile = history.audit(tx, &plan, folder)?;
    let receipts = receipt::list(tx, id, None)?;
    let digest = Digest::of_json(&(id, &plan.spec, &plan.error, &history.events, &history.operations, receipts))?;
    let receipt = if profile == Profile::ExpiredEdit {
        events::append(tx, plan.session, &EventKind::PlanAudited { sha256: digest.clone() })?;
        RetirementReceipt::ExpiredApprovalUnapplied
    } else {
        RetirementReceipt::KnownEffectsPreserved
    };
    store::retire(tx, id, &Retirement { profile, receipt, digest, at: tx.now })?;
    checked::announce(tx, plan.session, id, plan.state, format!("The plan was retired: {receipt}"), plan.error)
        .map(drop)
}

fn require_revoked(plan: &Standing) -> Result<()> {
    let (why, hint) = match plan.state {
        PlanState::Cancelled => return Ok(()),
        PlanState::Succeeded => ("it has succeeded".into(), "Only unsuccessful plans are retired.".into()),
        state => (
            format!("it is {state}, and has not been revoked"),
            format!("Revoke it first with `salaam plans cancel {}`.", plan.id.short()),
        ),
    };
    Err(Error { hint, ..refusal(why) })
}

fn refusal(why: String) -> Error {
    let hint =
        "Nothing was changed: the plan stays cancelled, with its history. `salaam session events SESSION` shows that.";
    Error::new(Code::InvalidState, format!("The plan cannot be retired: {why}"), hint)
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(refusal(otherwise())) }
}

fn is_intact(tx: &Tx, artifact: &Digest) -> bool {
    tx.artifacts.get(artifact).is_ok_and(|bytes| Digest::of(&bytes) == *artifact)
}

impl History {
    fn of(tx: &Tx, plan: &Standing) -> Result<Self> {
        let sql = "SELECT session_id, id, open OR state = 'queued', started, ended FROM attempts WHERE plan_id = ? ORDER BY rowid";
        let attempts =
            tx.all(sql, (plan.id,), |row| <(SessionId, AttemptId, bool, Option<i64>, Option<i64>)>::try_from(row))?;
        let mut history = Self::default();
        for (session, attempt, active, started, ended) in attempts {
            require(!active, || format!("the attempt {} has not stopped yet", attempt.short()))?;
            history.children.extend(child::optional(tx, session)?);
            history.requests.extend(tx.all("SELECT id FROM admissions WHERE attempt_id = ?", (attempt,), |row| {
                row.get::<_, AdmissionId>(0)
            })?);
            history.file_changes.extend(ledger::steps(tx, session, Span::Attempt(attempt))?);
            let own = operations::of_attempt(tx, session, attempt)?;
            if let Some((started, ended)) = started.zip(ended) {
                history.read_events(tx, session, Cursor(started), Cursor(ended), &own)?;
            }
            history.operations.extend(own);
        }
        Ok(history)
    }

    fn read_events(
        &mut self,
        tx: &Tx,
        session: SessionId,
        started: Cursor,
        ended: Cursor,
        operations: &[Operation],
    ) -> Result<()> {
        let (from, mut unclaimed) = (self.events.len(), operations.iter().collect::<Vec<_>>());
        events::each_back(tx, session, Cursor(ended.0 + 1), |event| {
            let inside = event.cursor >= started;
            self.events.extend(inside.then_some(event));
            inside
        })?;
        self.events[from..].reverse();
        for event in &self.events[from..] {
            match &event.kind {
                EventKind::Reply { blocks, .. } => {
                    for call in Block::calls_of(blocks) {
                        match unclaimed.iter().position(|it| it.call_id == call.id && it.tool == call.name) {
                            Some(index) => drop(unclaimed.remove(index)),
                            None => self.calls.push((call.clone(), None)),
                        }
                    }
                }
                EventKind::ToolResult { call_id, output, .. } => {
                    if let Some((_, result @ None)) = self.calls.iter_mut().rfind(|(call, _)| call.id == *call_id) {
                        *result = Some(output.clone());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn audit(&self, tx: &Tx, plan: &Standing, folder: &Folder) -> Result<Profile> {
        if let Some(open) = self.operations.iter().find(|it| it.state == OperationState::OutcomeUnknown) {
            return Err(Error {
                hint: open.blockage().hint,
                ..refusal(format!("the outcome of \"{}\" is unknown", open.summary))
            });
        }
        self.require_request_receipts()?;
        if self.is_concurrency_denial(tx, plan)? {
            return Ok(Profile::ConcurrencyDenial);
        }
        self.require_read_only(tx, plan)?;
        let is_edit = |it: &&Operation| matches!(it.action, Action::Edit { .. });
        if let Some(other) = self.operations.iter().find(|it| !is_edit(it)) {
            return Err(refusal(format!("no profile covers the operation \"{}\"", other.summary)));
        }
        let profile = match &self.operations[..] {
            [] => Profile::ReadOnly,
            [edit] => self.profile_of_edit(tx, plan, edit, folder)?,
            [first, second, ..] => {
                return Err(refusal(format!(
                    "it has more than one edit: \"{}\" and \"{}\"",
                    first.summary, second.summary
                )));
            }
        };
        match self.file_changes.get(usize::from(profile == Profile::ApprovedEdit)) {
            Some(step) => Err(refusal(format!("no approved edit accounts for a change to {}", step.path))),
            None => Ok(profile),
        }
    }

    fn require_request_receipts(&self) -> Result<()> {
        let whole = self.events.iter().filter_map(|event| match event.kind {
            EventKind::Reply { id, stop, .. } if stop != Stop::Incomplete => Some(id),
            _ => None,
        });
        let whole: HashSet<_> = whole.collect();
        self.requests.iter().try_for_each(|id| {
            require(whole.contains(id), || format!("the model request {} has no whole reply on record", id.short()))
        })
    }

    fn is_concurrency_denial(&self, tx: &Tx, plan: &Standing) -> Result<bool> {
        let alone = budget::of(tx, plan.attempt)?.is_some_and(|budget| budget.limits.concurrency == 1);
        let denied = matches!(&self.calls[..], [(call, Some(result))] if call.name == SPAWN && result.is_error && result.text.starts_with(budget::NO_ROOM));
        let nothing_else = self.operations.is_empty()
            && self.children.is_empty()
            && self.file_changes.is_empty()
            && budget::used(tx, plan.id)?.verification_runs == 0;
        Ok(alone && denied && nothing_else && plan.step == 0 && self.requests.len() == 1)
    }

    fn require_read_only(&self, tx: &Tx, plan: &Standing) -> Result<()> {
        for (call, result) in &self.calls {
            let spawned = call.name == SPAWN && result.as_ref().is_some_and(|result| !result.is_error);
            require(spawned || READS.contains(&call.name.as_str()), || {
                format!("no profile covers its call of {}", call.name)
            })?;
            let kept =
                result.as_ref().is_some_and(|result| result.artifact.iter().all(|artifact| is_intact(tx, artifact)));
            require(kept, || format!("the result of a call of {} is missing", call.name))?;
        }
        for child in &self.children {
            require(child.state == AttemptState::Completed, || {
                format!("the child {:?} is {}, not completed", child.step_key, child.state)
            })?;
            let result = child.result_id.map(|id| artifact::get(tx, id)).transpose()?;
            require(result.is_some_and(|result| is_intact(tx, &result.sha256)), || {
                format!("the result of the child {:?} is missing", child.step_key)
            })?;
        }
        require(!receipt::any_lost(tx, plan.id)?, || "nobody saw one of its checks end".into())?;
        for check in receipt::list(tx, plan.id, None)? {
            require(check.disturbed.is_empty(), || {
                format!("{} changed while the check {:?} ran", check.disturbed.join(", "), check.check)
            })?;
            require(check.output.is_some_and(|output| is_intact(tx, &output)), || {
                format!("the output of the check {:?} is missing", check.check)
            })?;
        }
        Ok(())
    }

    fn profile_of_edit(&self, tx: &Tx, plan: &Standing, edit: &Operation, folder: &Folder) -> Result<Profile> {
        let about = |problem: &str| format!("the operation \"{}\" {problem}", edit.summary);
        require(approval::state(tx, edit.id)?.is_some(), || about("was never offered to a person"))?;
        let approval = approval::of(tx, edit.id)?;
        let offered = self
            .events
            .iter()
            .any(|event| matches!(event.kind, EventKind::ApprovalRequested { approval: id, .. } if id == approval.id));
        let ended = self.events.iter().find(|event| matches!(event.kind, EventKind::ApprovalEnded { approval: id, state, .. } if id == approval.id && state == approval.state));
        let Some(ended) = ended.filter(|_| offered) else {
            return Err(refusal(about("lacks the record of its offer or its decision")));
        };
        let unapplied_at_the_end = edit.state == OperationState::Cancelled && edit.attempt_id == plan.attempt;
        match approval.state {
            ApprovalState::Approved => {
                require(edit.state == OperationState::Succeeded && edit.receipt.is_some(), || {
                    about("was approved, but has no receipt of success")
                })?;
                let saved = self.file_changes.first().and_then(|step| folder.store().read(step.after?.id).ok());
                let matches = matches!((&edit.action, saved), (Action::Edit { after, .. }, Some(bytes)) if Digest::of(&bytes) == *after);
                require(matches, || about("has no saved copy of the bytes that were approved"))?;
                Ok(Profile::ApprovedEdit)
            }
            ApprovalState::Invalidated => {
                let by_revocation = plan.revoked_at.is_some_and(|revoked| revoked < ended.cursor);
                require(by_revocation && unapplied_at_the_end, || {
                    about("lost its approval to something other than the revocation")
                })?;
                Ok(Profile::InvalidatedEdit)
            }
            ApprovalState::Expired => {
                require(unapplied_at_the_end, || about("expired in an attempt that was not the plan's last"))?;
                Ok(Profile::ExpiredEdit)
            }
            state => Err(refusal(about(&format!("has an approval that is {state}")))),
        }
    }
}
