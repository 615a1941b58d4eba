//! What an external agent's attempt came to, and how that goes into the journal.

use agent_client_protocol_schema::v1 as acp;

use super::process::Agent;
use crate::journal::Tx;
use crate::operation;
use crate::protocol::bridge::Replied;
use crate::protocol::{
    AttemptId, AttemptState, Basis, Code, Error, Resolution, Result, SessionId, Stop, Tokens, ToolOutput,
};
use crate::service::turn::stop;
use crate::session::{admission, agent, attempt, store};
use crate::worker::agent::Ending;

pub struct Outcome {
    pub why: Stop,
    pub tokens: Option<Tokens>,
    pub error: Option<Error>,
    /// Whether the calls that have no result are sure to be over.
    calls_ended: bool,
}

impl Outcome {
    /// With no `answer`, the attempt was stopped and the agent has not said that it has too.
    pub fn of(answer: &Option<Result<Ending>>, was_stopped: bool, name: &str) -> Self {
        let (stopped, tokens) = match answer {
            // Some agents call a cancelled turn finished.
            Some(Ok(ending)) => ((!was_stopped).then(|| ending.stop(name)), ending.tokens()),
            Some(Err(error)) => (Some(Err(error.clone())), None),
            None => (None, None),
        };
        let (why, error) = stopped.transpose().map_or_else(|error| (None, Some(error)), |why| (why, None));
        Self { why: why.unwrap_or(Stop::Incomplete), tokens, error, calls_ended: true }
    }

    /// Ends the agent's process, and takes in how that went.
    pub async fn dismiss(&mut self, agent: Agent, was_prompted: bool) {
        let Some(error) = self.error.as_mut().filter(|error| error.code == Code::Interrupted) else {
            self.calls_ended = agent.kill().await;
            return;
        };
        let (name, how) = (agent.link.name.clone(), agent.autopsy().await);
        self.calls_ended = false;
        if was_prompted {
            error.message = format!("{} ({how})", error.message);
        } else {
            // It was sent nothing, so nothing is uncertain.
            let hint = "Run its command by itself to see more, then try again.";
            *error = Error::new(Code::InvalidConfig, format!("{name} did not start ({how})"), hint);
        }
    }

    /// A call that may still run is left for [`Self::settle`], which makes its outcome unknown.
    pub fn end_unfinished(&self, tx: &Tx, session: SessionId, attempt: AttemptId, call_id: String) -> Result<()> {
        let is_error = self.why == Stop::Incomplete;
        let summary = if is_error { "stopped" } else { "no result" };
        let output = ToolOutput::new("The agent's turn ended with no result for this call.", summary);
        if self.calls_ended {
            end_call(tx, session, attempt, call_id, ToolOutput { is_error, ..output })
        } else {
            Ok(())
        }
    }

    pub fn settle(self, tx: &Tx, session: SessionId, id: AttemptId) -> Result<()> {
        match self.error {
            Some(error) if error.code == Code::Cancelled => {
                attempt::stop(tx, id, AttemptState::Cancelled, Some(error))?
            }
            None => attempt::stop(tx, id, AttemptState::Completed, None)?,
            error => stop(tx, session, id, error)?,
        }
        attempt::settle(tx, id)
    }
}

pub fn end_call(tx: &Tx, session: SessionId, attempt: AttemptId, call_id: String, output: ToolOutput) -> Result<()> {
    let resolution = if output.is_error { Resolution::FailedDefinite } else { Resolution::Succeeded };
    operation::conclude(tx, session, &call_id, Some((resolution, &output.summary)))?;
    attempt::answer(tx, session, attempt, call_id, output)
}

/// Commits the last reply, with whatever usage the agent reported.
pub fn account(
    tx: &Tx,
    session: SessionId,
    attempt: AttemptId,
    reply: Replied,
    usage: Option<acp::UsageUpdate>,
) -> Result<()> {
    let total = usage.as_ref().and_then(|usage| usage.cost.as_ref());
    let total = total.filter(|cost| cost.currency.eq_ignore_ascii_case("USD") && cost.amount > 0.0);
    let spent = total.map(|total| agent::spend(tx, session, total.amount)).transpose()?;
    let before = store::get(tx, session)?;
    admission::answer(tx, session, attempt, reply, spent.map(|usd| (usd, Basis::Estimated)))?;
    let (used, window) =
        usage.map_or((before.context_tokens, before.context_window), |usage| (usage.used, Some(usage.size)));
    let plausible = |tokens: u64| tokens.min(u32::MAX.into());
    store::set_context_window(tx, session, window.map(plausible))?;
    store::add_usage(tx, session, Some(0.0), Some(plausible(used)))
}
