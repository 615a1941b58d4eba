//! One tool call: what it may reach, and how it runs an action as an operation.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use crate::fault;

use crate::operation::policy::Ruling;
use crate::operation::store::{self as operations, Step};
use crate::operation::{self, Proposal, approval, seen};
use crate::protocol::{
    Action, ApprovalState, Code, Delta, Effect, Error, Operation, OperationId, OperationState,
    ReceiptSource, Resolution, Result, Source, ToolOutput,
};
use crate::session::{Scope, attempt, expiry, store};

const APPROVAL_TIMEOUT_SECONDS: u32 = 300;
/// Timers stand still while a laptop sleeps, so a deadline is compared with the wall clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

pub struct Call {
    scope: Scope,
    pub id: String,
    tool: &'static str,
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
    pub(super) fn new(
        scope: Scope,
        id: String,
        tool: &'static str,
        arguments: serde_json::Value,
    ) -> Self {
        Self {
            scope,
            id,
            tool,
            arguments,
        }
    }

    /// Shows text while the call runs. Its result replaces it.
    pub fn output(&self, text: &str) {
        self.live.push(
            self.session.id,
            Delta {
                source: Source::Output(self.id.clone()),
                text: text.into(),
            },
        );
    }

    /// Resolves when the call must wind down.
    pub async fn cancelled(&self) {
        self.stopped().await;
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
        if self
            .journal
            .read(|tx| operation::judge(tx, &self.session, &action))?
            != Ruling::Run
        {
            self.operate(action, async {
                Outcome::Succeeded(ToolOutput::new("", "allowed"))
            })
            .await?;
        }
        Ok(())
    }

    /// Polls `work` only once the action is allowed and its intent is on disk.
    pub async fn operate(
        &self,
        action: Action,
        work: impl Future<Output = Outcome>,
    ) -> Result<ToolOutput> {
        let operation = self.authorize(action).await?;
        self.dispatch(&operation).await?;
        self.settle(operation.id, work.await, None).await
    }

    /// Records the operation, and waits for its approval if it needs one.
    pub(super) async fn authorize(&self, action: Action) -> Result<Operation> {
        let (session, attempt) = (self.session.id, self.attempt);
        let proposal = Proposal {
            attempt,
            epoch: self.epoch,
            call_id: self.id.clone(),
            tool: self.tool.into(),
            arguments: self.arguments.clone(),
            action,
        };
        let seconds = self
            .config
            .approval_timeout_seconds
            .map_or(APPROVAL_TIMEOUT_SECONDS, Into::into);
        let proposed = self.journal.write(move |tx| {
            attempt::require_running(tx, attempt)?;
            operation::propose(
                tx,
                &store::get(tx, session)?,
                proposal,
                Duration::from_secs(seconds.into()),
            )
        });
        let operation = proposed.await?;
        if operation.state == OperationState::Prepared {
            self.approved(operation.id).await?;
        }
        Ok(operation)
    }

    async fn approved(&self, id: OperationId) -> Result<()> {
        loop {
            let approval = self.journal.read(|tx| approval::of(tx, id))?;
            let left = Duration::try_from(approval.expires_at.duration_since(fault::now()));
            match (approval.state, left) {
                (ApprovalState::Pending, Ok(left)) => {
                    let ended = self.journal.wait(self.session.id, |tx| {
                        Ok(approval::state(tx, id)?
                            .filter(|state| *state != ApprovalState::Pending))
                    });
                    tokio::time::timeout(left.min(CLOCK_CHECK), ended)
                        .await
                        .ok()
                        .transpose()?;
                }
                (ApprovalState::Pending, Err(_)) => {
                    self.journal.write(move |tx| expiry::expire(tx, id)).await?
                }
                (ApprovalState::Approved, _) => return Ok(()),
                (ApprovalState::Denied, _) => {
                    let said = approval.message.map_or(
                        "Do not try it another way. Do without, or ask them.".into(),
                        |message| format!("They said: {message}"),
                    );
                    return Err(Error::new(Code::Denied, "Denied by the user", said));
                }
                (ApprovalState::Expired, _) => {
                    return Err(Error::new(
                        Code::ApprovalExpired,
                        "The approval expired",
                        "Nothing was done.",
                    ));
                }
                (ApprovalState::Invalidated, _) => return Err(operation::withdrawn()),
            }
        }
    }

    /// Commits the intent, unless the operation needed no approval and so has it already.
    pub(super) async fn dispatch(&self, operation: &Operation) -> Result<()> {
        if operation.state != OperationState::Dispatching {
            let (session, id) = (self.session.id, operation.id);
            self.journal
                .write(move |tx| operation::dispatch(tx, &store::get(tx, session)?, id))
                .await??;
        }
        fault::point("operation before");
        Ok(())
    }

    pub(super) async fn settle(
        &self,
        id: OperationId,
        outcome: Outcome,
        effect: Option<Effect>,
    ) -> Result<ToolOutput> {
        fault::point("operation after");
        let (resolution, output) = match outcome {
            Outcome::Succeeded(output) => (Some(Resolution::Succeeded), output),
            Outcome::Failed(output) => (Some(Resolution::FailedDefinite), output),
            Outcome::Unknown(output) => (None, output),
        };
        let summary = output.summary.clone();
        let settled = self.journal.write(move |tx| {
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
