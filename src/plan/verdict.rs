//! What follows a verification: success, the next step, another try, or failure. The only place that makes a success.

use super::guard::Breaches;
use super::store::{self, Standing};
use super::{brief, receipt};
use crate::journal::Tx;
use crate::operation;
use crate::protocol::{
    Attachment, AttemptId, AttemptState, Check, Code, Error, Findings, PlanState, RequestId, Result,
};
use crate::session::queue::{self, Instruction};
use crate::session::{attempt, budget, checked, store as sessions};
use crate::tools::command::End;
use crate::workspace::Snapshot;

const NAMED: usize = 8;

pub struct Evidence {
    pub breaches: Breaches,
    pub findings: Findings,
    /// The verification run; 0 if none was needed.
    pub run: u32,
    pub ran: Vec<Ran>,
    /// The files that changed between the first check's start and now.
    pub disturbed: Vec<String>,
    /// The folder now.
    pub snapshot: Snapshot,
}

pub struct Ran {
    pub check: Check,
    pub end: End,
    pub output: String,
}

impl Evidence {
    fn failures(&self) -> impl Iterator<Item = &Ran> {
        self.ran.iter().filter(|ran| ran.end != End::Exited(0))
    }

    fn missing(&self) -> Vec<String> {
        self.findings.deliverables.iter().filter(|it| it.sha256.is_none()).map(|it| it.path.clone()).collect()
    }

    pub fn is_only_stale(&self) -> bool {
        !self.disturbed.is_empty()
            && self.breaches.fatal.is_empty()
            && self.failures().next().is_none()
            && self.missing().is_empty()
    }

    /// Each is a fact, and what the model can do about it.
    fn complaints(&self) -> Vec<(String, &'static str)> {
        let failed = |ran: &Ran| {
            (
                format!("the check `{}` did not pass ({})", opening(&ran.check.command), ran.end.summary()),
                "Its output is attached.",
            )
        };
        let about_files = [
            (self.missing(), "a deliverable is missing or empty", "Write it, inside the folder."),
            (
                self.breaches.strays.clone(),
                "stray files lie among the protected ones",
                "Delete them; no check runs until they are gone.",
            ),
            (
                self.disturbed.clone(),
                "files changed while the checks ran, so their results are stale",
                "A check may create files, but not change any. If these are only its output, delete them.",
            ),
        ];
        let about_files = about_files.into_iter().filter(|(paths, ..)| !paths.is_empty());
        self.failures()
            .map(failed)
            .chain(about_files.map(|(paths, fact, advice)| (format!("{fact}: {}", some_of(&paths)), advice)))
            .collect()
    }
}

fn opening(command: &str) -> String {
    format!("{:.200}", command.trim().lines().next().unwrap_or_default())
}

fn some_of(paths: &[String]) -> String {
    match paths.split_at_checked(NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}

pub fn has_runs_left(tx: &Tx, plan: &Standing) -> Result<bool> {
    Ok(budget::used(tx, plan.id)?.verification_runs < budget::required(tx, plan.attempt)?.limits.verification_runs)
}

fn out_of_runs(tx: &Tx, plan: &Standing, after: &str) -> Result<Error> {
    let budget = budget::required(tx, plan.attempt)?;
    Ok(budget.exhausted(
        "verification_runs",
        format!("has used all of its {} verification runs{after}", budget.limits.verification_runs),
    ))
}

pub fn spend_run(tx: &Tx, plan: &Standing, attempt: AttemptId) -> Result<u32> {
    attempt::require_running(tx, attempt)?;
    operation::require_known(tx, plan.session)?;
    if !has_runs_left(tx, plan)? {
        return Err(out_of_runs(tx, plan, "")?);
    }
    store::spend_run(tx, plan.id)
}

pub fn apply(tx: &Tx, plan: &Standing, attempt: AttemptId, evidence: Evidence) -> Result<()> {
    attempt::require_running(tx, attempt)?;
    store::set_findings(tx, plan.id, &evidence.findings)?;
    let fail = |error| attempt::finish(tx, attempt, AttemptState::Failed, Some(error));
    if !evidence.breaches.fatal.is_empty() {
        let message = format!("Protected files were changed: {}", some_of(&evidence.breaches.fatal));
        let hint = format!(
            "Look at them with `salaam session changes {}`, put them back, and start a new plan.",
            plan.session.short()
        );
        return fail(Error::new(Code::CheckFailed, message, hint));
    }
    let (complaints, course) = (evidence.complaints(), plan.spec.course());
    if !complaints.is_empty() {
        if !has_runs_left(tx, plan)? {
            let facts: Vec<_> = complaints.iter().map(|(fact, _)| fact.as_str()).collect();
            return fail(Error {
                code: Code::CheckFailed,
                ..out_of_runs(tx, plan, &format!(", and {}", facts.join("; ")))?
            });
        }
        let lines: String = complaints.iter().map(|(fact, advice)| format!("\n- {fact}. {advice}")).collect();
        let outputs =
            evidence.failures().map(|ran| brief::attachment(tx, format!("output of {}", ran.check.key), &ran.output));
        store::back_to_work(tx, plan.id)?;
        return instruct(
            tx,
            plan,
            plan.step,
            format!("The work is not done yet:{lines}"),
            outputs.collect::<Result<_>>()?,
        );
    }
    require_fresh_passes(tx, plan, &evidence, &course[plan.step].checks)?;
    let Some(next) = course.get(plan.step + 1) else {
        return succeed(tx, plan, &evidence);
    };
    store::next_step(tx, plan.id)?;
    checked::announce(
        tx,
        plan.session,
        plan.id,
        PlanState::Running,
        format!("Step {} of {}: {}", plan.step + 2, course.len(), next.key),
        None,
    )?;
    instruct(tx, plan, plan.step + 1, next.instruction.clone(), Vec::new())
}

/// What counts is what the journal holds, since that is what a person is shown later.
fn require_fresh_passes(tx: &Tx, plan: &Standing, evidence: &Evidence, checks: &[String]) -> Result<()> {
    let receipts = receipt::list(tx, plan.id, Some(evidence.snapshot))?;
    let is_proved =
        |key: &String| receipts.iter().any(|it| it.check == *key && it.run == evidence.run && it.passed() && it.fresh);
    if checks.iter().all(is_proved) {
        Ok(())
    } else {
        Err(Error::internal("A check passed, but its receipt was not saved"))
    }
}

fn succeed(tx: &Tx, plan: &Standing, evidence: &Evidence) -> Result<()> {
    store::count_runtime(tx)?;
    store::succeed(tx, plan.id, evidence.snapshot)?;
    checked::cancel_children(tx, plan.session, plan.id)?;
    let mut text = match evidence.ran.len() {
        1 => "Verified: the check passed".to_owned(),
        count => format!("Verified: all {count} checks passed"),
    };
    text += &format!(" on snapshot {:.12}", evidence.snapshot.to_string());
    if !evidence.findings.changed_in_checks.is_empty() {
        text +=
            &format!(". The work changed files that a check names: {}", some_of(&evidence.findings.changed_in_checks));
    }
    checked::announce(tx, plan.session, plan.id, PlanState::Succeeded, text, None)?;
    attempt::finish(tx, plan.attempt, AttemptState::Completed, None)
}

/// Continuing the attempt puts the new one ahead of the queue, and hands it the plan.
fn instruct(tx: &Tx, plan: &Standing, step: usize, text: String, mut attachments: Vec<Attachment>) -> Result<()> {
    attachments.insert(0, brief::terms(tx, &plan.spec, step, &text)?);
    let next = Instruction { text, attachments, ..Instruction::continuing(RequestId::random(), plan.attempt) };
    queue::enqueue(tx, &sessions::get(tx, plan.session)?, next)?;
    attempt::finish(tx, plan.attempt, AttemptState::Completed, None)
}
