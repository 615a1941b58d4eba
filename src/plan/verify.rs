//! One verification: runs a step's checks between snapshots, and gathers what the verdict rests on.

use std::sync::Arc;
use std::time::Duration;

use super::guard::{self, Baseline};
use super::receipt::{self, Ending, MAX_NAMED};
use super::store::{self, Standing};
use super::verdict::{self, Evidence, Ran};
use crate::protocol::{Access, Check, Delta, Findings, PlanSpec, Result, Source};
use crate::session::{Scope, attempt, budget};
use crate::tools::command::{Command, Grants};
use crate::tools::{self, job};
use crate::workspace::{Folder, Snapshot};

const CHECK_SECONDS: u32 = 600;

struct Verifier<'a> {
    scope: &'a Scope,
    folder: Arc<Folder>,
    plan: Arc<Standing>,
}

/// Returns `Ok` only once the attempt has an outcome.
pub async fn verify(scope: &Scope) -> Result<()> {
    let folder = scope.workspaces.folder_of(&scope.journal, &scope.session)?;
    let plan = scope.journal.read(|tx| store::standing(tx, budget::required(tx, scope.attempt)?.plan))?;
    let verifier = Verifier { scope, folder, plan: Arc::new(plan) };
    let outcome = verifier.decide().await;
    if outcome.is_err() {
        let plan = verifier.plan.id;
        scope.journal.write(move |tx| receipt::lose_open(tx, Some(plan))).await?;
    }
    outcome
}

impl Verifier<'_> {
    async fn decide(&self) -> Result<()> {
        // Nothing that the model started may answer a check, or write behind its back.
        tokio::select! {
            () = job::all_ended(self.scope.session.id) => {}
            () = self.scope.stopped() => return Ok(()),
        }
        let mut evidence = self.gather().await?;
        let (plan, attempt) = (self.plan.clone(), self.scope.attempt);
        // A formatter or a lock file settles after one pass, and that is no matter for the model.
        if evidence.is_only_stale() && self.scope.journal.read(|tx| verdict::has_runs_left(tx, &plan))? {
            evidence = self.gather().await?;
        }
        self.scope.journal.write(move |tx| verdict::apply(tx, &plan, attempt, evidence)).await
    }

    async fn look<T: Send + 'static>(
        &self,
        at: impl FnOnce(&Folder, &PlanSpec) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (folder, plan) = (self.folder.clone(), self.plan.clone());
        tokio::task::spawn_blocking(move || at(&folder, &plan.spec)).await?
    }

    async fn gather(&self) -> Result<Evidence> {
        let (journal, plan, attempt) = (&self.scope.journal, self.plan.clone(), self.scope.attempt);
        let mut baseline = journal.read(|tx| store::baseline(tx, plan.id))?;
        let found = baseline.clone();
        let (mut snapshot, breaches) = self
            .look(move |folder, spec| Ok((folder.verified_snapshot()?, found.before_checks(folder, spec)?)))
            .await?;
        let course = plan.spec.course();
        let (is_last, wanted) = (plan.step + 1 == course.len(), &course[plan.step].checks);
        let findings = self.changes(&baseline, snapshot).await?;
        let mut evidence = Evidence { breaches, findings, run: 0, ran: Vec::new(), disturbed: Vec::new(), snapshot };
        if wanted.is_empty() || !evidence.breaches.fatal.is_empty() {
            return Ok(evidence);
        }
        let spending = plan.clone();
        evidence.run = journal.write(move |tx| verdict::spend_run(tx, &spending, attempt)).await?;
        if !evidence.breaches.strays.is_empty() {
            return Ok(evidence);
        }
        let mut undisturbed = Vec::new();
        for check in plan.spec.acceptance.iter().filter(|check| wanted.contains(&check.key)) {
            let (id, ran, disturbed);
            (id, ran, disturbed, snapshot) = self.run(check, evidence.run, snapshot).await?;
            undisturbed.push(id);
            if !disturbed.is_empty() {
                undisturbed.clear();
            }
            evidence.ran.push(ran);
            evidence.disturbed.extend(disturbed);
        }
        let last_look = self.look(move |folder, spec| {
            let altered = baseline.after_checks(folder.root(), spec)?;
            let deliverables = if is_last { guard::deliverables(folder.root(), spec) } else { Vec::new() };
            let late = folder.store().diff(snapshot, folder.snapshot()?)?;
            Ok((baseline, altered, deliverables, late))
        });
        let late;
        (baseline, evidence.breaches.fatal, evidence.findings.deliverables, late) = last_look.await?;
        if !late.is_empty() {
            undisturbed.clear();
            evidence.disturbed.extend(late.iter().map(|step| step.path.to_string()));
        }
        evidence.snapshot = snapshot;
        // Queued and not awaited, so that it shares the verdict's commit. The verdict reads it back.
        drop(journal.write(move |tx| {
            store::set_baseline(tx, plan.id, &baseline)?;
            undisturbed.iter().try_for_each(|id| receipt::set_holds_for(tx, *id, snapshot))
        }));
        Ok(evidence)
    }

    /// Returns the receipt's ID, the result, the files that were disturbed, and the snapshot afterwards.
    async fn run(&self, check: &Check, run: u32, before: Snapshot) -> Result<(i64, Ran, Vec<String>, Snapshot)> {
        let Scope { journal, live, session, attempt, .. } = self.scope;
        let command = Command {
            text: check.command.clone(),
            folder: session.cwd.clone(),
            env: (*self.scope.env).clone(),
            state: self.scope.state.clone(),
            timeout: Duration::from_secs(check.timeout_seconds.map_or(CHECK_SECONDS, u32::from).into()),
            sandbox: (session.access != Access::Full)
                .then_some(Grants { network: check.network, ..journal.read(|tx| Grants::by_rules(tx, session))? }),
        };
        let (session, attempt, plan, opening) = (session.id, *attempt, self.plan.id, check.clone());
        let id = journal
            .write(move |tx| {
                attempt::require_running(tx, attempt)?;
                receipt::open(tx, session, attempt, plan, run, &opening, before)
            })
            .await?;
        crate::fault::point("check opened");
        let source = Source::Output(receipt::call_id(id));
        let show = |text| live.push(session, Delta { source: source.clone(), text });
        let mut finished = command.run(show, self.scope.stopped()).await?;
        for note in &mut finished.notes {
            // These tell a model how to ask for more, which it cannot do for a check.
            note.truncate(note.find(". ").unwrap_or(note.len()));
        }
        let mut shown = finished.report();
        let (artifacts, whole) = (journal.artifacts.clone(), shown.text.clone());
        let looked = self.look(move |folder, _| {
            let after = folder.verified_snapshot()?;
            Ok((after, folder.store().diff(before, after)?, artifacts.put(whole.as_bytes())?))
        });
        let (after, steps, output) = looked.await?;
        tools::clip(self.scope, &mut shown).await;
        let (end, root) = (finished.end, self.folder.root().to_owned());
        let ran = Ran { check: check.clone(), end, output: shown.text.clone() };
        let closed = journal.write(move |tx| {
            let disturbed = receipt::sort_changes(tx, &root, steps)?;
            receipt::close(tx, session, id, Ending { end, output, shown, disturbed: disturbed.clone() })?;
            Ok(disturbed)
        });
        let disturbed = closed.await?;
        live.close(session, |open| *open == source);
        Ok((id, ran, disturbed, after))
    }

    async fn changes(&self, baseline: &Baseline, now: Snapshot) -> Result<Findings> {
        let (start, journal) = (baseline.snapshot.unwrap_or(now), self.scope.journal.clone());
        self.look(move |folder, spec| {
            let steps = folder.store().diff(start, now)?;
            let mut changed = journal.read(|tx| receipt::without_outputs(tx, folder.root(), steps))?;
            let words = spec
                .acceptance
                .iter()
                .flat_map(|check| check.command.split(|c: char| c.is_whitespace() || "\"';&|()<>=`".contains(c)));
            let words: std::collections::HashSet<_> = words.map(|word| word.trim_start_matches("./")).collect();
            let changed_in_checks =
                changed.iter().filter(|path| words.contains(path.as_str())).take(MAX_NAMED).cloned().collect();
            let changed_count = changed.len();
            changed.truncate(MAX_NAMED);
            Ok(Findings { deliverables: Vec::new(), changed, changed_count, changed_in_checks })
        })
        .await
    }
}
