//! One tool call: what it may reach, and how it runs an action as an operation.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use crate::fault;
use crate::journal::Tx;
use crate::operation::policy::Ruling;
use crate::operation::store::{self as operations, Step};
use crate::operation::{self, Proposal, approval, seen};
use crate::protocol::{
    Action, ApprovalState, Code, Delta, Effect, Error, Operation, OperationId, OperationState, ReceiptSource,
    Resolution, Result, Source, ToolOutput,
};
use crate::session::{Scope, attempt, expiry, store};
use crate::workspace::record::{Before, Reach, Recorder};

const APPROVAL_TIMEOUT_SECONDS: u32 = 300;
/// Timers stand still while a laptop sleeps, so a deadline is compared with the wall clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

/// A snapshot that takes longer than this is explained.
const SLOW_SNAPSHOT: Duration = Duration::from_millis(400);

pub struct Call {
    scope: Scope,
    pub id: String,
    pub(super) tool: String,
    pub(super) arguments: serde_json::Value,
}

/// How dispatched work ended.
pub enum Outcome {
    /// It ran to its end. A command's non-zero exit is still that.
    Succeeded(ToolOutput),
    /// It is certain not to be running: it never started, or it was killed.
    Failed(ToolOutput),
    Unknown(ToolOutput),
}

impl Deref for Call {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl Call {
    pub fn new(scope: Scope, id: String, tool: String, arguments: serde_json::Value) -> Self {
        Self { scope, id, tool, arguments }
    }

    /// Shows text while the call runs. Its result replaces it.
    pub fn output(&self, text: &str) {
        self.live.push(self.session.id, Delta { source: Source::Output(self.id.clone()), text: text.into() });
    }

    /// Notes that the model has read this file as it is now, which lets `write` replace it.
    pub async fn saw(&self, real: &Path) {
        let (session, real, journal) = (self.session.id, real.to_owned(), self.journal.clone());
        let _ = tokio::task::spawn_blocking(move || {
            let digest = seen::digest_of(&real)?;
            // The call's result is committed after this, so there is no need to wait for it.
            drop(journal.write(move |tx| seen::set(tx, session, &real, &digest)));
            Some(())
        })
        .await;
    }

    /// Leave for an action that changes nothing. It is recorded only if it has to ask.
    pub async fn permit(&self, action: Action) -> Result<()> {
        if self.journal.read(|tx| operation::judge(tx, &self.session, &action))? != Ruling::Run {
            self.operate(action, async { Outcome::Succeeded(ToolOutput::new("", "allowed")) }).await?;
        }
        Ok(())
    }

    /// Leave for an action that an external agent carries out. The operation stays open until the agent reports.
    pub async fn grant(&self, action: Action) -> Result<()> {
        let (Operation { id, state, .. }, _) = self.authorize(action, None).await?;
        if state == OperationState::Dispatching {
            return Ok(());
        }
        let session = self.session.id;
        self.journal.write(move |tx| operation::dispatch(tx, &store::get(tx, session)?, id)).await?
    }

    /// Polls `work` only once the action is allowed and its intent is on disk, and records the files that it changes.
    pub async fn operate(&self, action: Action, work: impl Future<Output = Outcome>) -> Result<ToolOutput> {
        let ruling = self.journal.read(|tx| operation::judge(tx, &self.session, &action))?;
        let before = match ruling {
            Ruling::Run => self.look(&action).await?,
            Ruling::Ask(_) => None,
        };
        let (operation, mut recorder) = self.authorize(action, before).await?;
        if operation.state == OperationState::Prepared || ruling != Ruling::Run {
            recorder = self.dispatch(&operation).await?;
        }
        fault::point("operation before");
        let outcome = work.await;
        let close = match recorder {
            Some(recorder) => Some(recorder.conclude().await?),
            None => None,
        };
        let also = |tx: &Tx| close.map_or(Ok(()), |close| close(tx));
        self.settle_with(operation.id, outcome, None, also).await
    }

    async fn look(&self, action: &Action) -> Result<Option<Before>> {
        let reach = match action {
            Action::Edit { path, .. } => Reach::File(path.clone()),
            Action::Command { .. } => Reach::Folder,
            _ => return Ok(None),
        };
        let explain = async {
            tokio::time::sleep(SLOW_SNAPSHOT).await;
            self.output(
                "Saving a snapshot of the folder, so that this can be undone. Only the first one reads every file.\n",
            );
            std::future::pending().await
        };
        tokio::select! {
                   biased;
                   before = self.workspaces.look(&self.journal, &self.session, reach) => before,
                   () = self.stopped() => Err(operation::withdrawn()),
        never = explain => never,
               }
    }

    /// Records the operation, and waits for its approval if it needs one. If it needs none, recording starts from `before`.
    pub(super) async fn authorize(
        &self,
        action: Action,
        before: Option<Before>,
    ) -> Result<(Operation, Option<Recorder>)> {
        let (session, attempt) = (self.session.id, self.attempt);
        let proposal = Proposal {
            attempt,
            epoch: self.epoch,
            call_id: self.id.clone(),
            tool: self.tool.clone(),
            arguments: self.arguments.clone(),
            action,
            by_user: self.journal.read(|tx| attempt::command(tx, attempt))?.is_some(),
        };
        let seconds = self.config.approval_timeout_seconds.map_or(APPROVAL_TIMEOUT_SECONDS, Into::into);
        let proposed = self.journal.write(move |tx| {
            attempt::require_running(tx, attempt)?;
            let timeout = Duration::from_secs(seconds.into());
            let operation = operation::propose(tx, &store::get(tx, session)?, proposal, timeout)?;
            let before = before.filter(|_| operation.state == OperationState::Dispatching);
            Ok((operation, before.map(|before| before.open(tx, session, attempt)).transpose()?))
        });
        let (operation, recorder) = proposed.await?;
        if operation.state == OperationState::Prepared {
            self.approved(operation.id).await?;
        }
        Ok((operation, recorder))
    }

    async fn approved(&self, id: OperationId) -> Result<()> {
        loop {
            let approval = self.journal.read(|tx| approval::of(tx, id))?;
            let left = Duration::try_from(approval.expires_at.duration_since(fault::now()));
            match (approval.state, left) {
                (ApprovalState::Pending, Ok(left)) => {
                    let ended = self.journal.wait(self.session.id, |tx| {
                        Ok(approval::state(tx, id)?.filter(|state| *state != ApprovalState::Pending))
                    });
                    tokio::time::timeout(left.min(CLOCK_CHECK), ended).await.ok().transpose()?;
                }
                (ApprovalState::Pending, Err(_)) => self.journal.write(move |tx| expiry::expire(tx, id)).await?,
                (ApprovalState::Approved, _) => return Ok(()),
                (ApprovalState::Denied, _) => {
                    let said = approval
                        .message
                        .map_or("Do not try it another way. Do without, or ask them.".into(), |message| {
                            format!("They said: {message}")
                        });
                    return Err(Error::new(Code::Denied, "Denied by the user", said));
                }
                (ApprovalState::Expired, _) => {
                    return Err(Error::new(Code::ApprovalExpired, "The approval expired", "Nothing was done."));
                }
                (ApprovalState::Invalidated, _) => return Err(operation::withdrawn()),
            }
        }
    }

    /// Commits the intent, unless the operation needed no approval and so has it already.
    pub(super) async fn dispatch(&self, operation: &Operation) -> Result<Option<Recorder>> {
        let before = self.look(&operation.action).await?;
        let (session, attempt, id, state) = (self.session.id, self.attempt, operation.id, operation.state);
        let dispatched = self.journal.write(move |tx| {
            if state == OperationState::Prepared
                && let Err(refusal) = operation::dispatch(tx, &store::get(tx, session)?, id)?
            {
                return Ok(Err(refusal));
            }
            before.map(|before| before.open(tx, session, attempt)).transpose().map(Ok)
        });
        dispatched.await?
    }

    pub(super) async fn settle(&self, id: OperationId, outcome: Outcome, effect: Option<Effect>) -> Result<ToolOutput> {
        self.settle_with(id, outcome, effect, |_| Ok(())).await
    }

    async fn settle_with(
        &self,
        id: OperationId,
        outcome: Outcome,
        effect: Option<Effect>,
        also: impl FnOnce(&Tx) -> Result<()> + Send + 'static,
    ) -> Result<ToolOutput> {
        fault::point("operation after");
        let (resolution, output) = match outcome {
            Outcome::Succeeded(output) => (Some(Resolution::Succeeded), output),
            Outcome::Failed(output) => (Some(Resolution::FailedDefinite), output),
            Outcome::Unknown(output) => (None, output),
        };
        let summary = output.summary.clone();
        let settled = self.journal.write(move |tx| {
            also(tx)?;
            let receipt = operation::receipt(tx, ReceiptSource::Dispatch, summary, effect);
            operations::advance(
                tx,
                &operations::get(tx, id)?,
                resolution.map_or(Step::Lose, |resolution| Step::Settle(resolution, receipt)),
            )
        });
        settled.await.map(|()| output)
    }
}
