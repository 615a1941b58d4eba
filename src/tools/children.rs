//! `spawn_child`, `inspect_child` and `consume_child_result`: handing out read-only work, and the inbox.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Call, Tool};
use crate::journal::{Tx, only};
use crate::protocol::{Child, Code, Error, Result, SessionId, ToolOutput};
use crate::session::child::{self, Inputs, MAX_REQUESTS, TOOLS};

const DEFAULT_REQUESTS: u32 = 2;

#[derive(Deserialize, JsonSchema)]
pub struct Spawn {
    /// Names the task for good: the same key returns the same child.
    step_key: String,
    /// The whole task. The child sees nothing of this conversation.
    instruction: String,
    /// Of read, list, search and salaam_probe. Default: all.
    tools: Option<Vec<String>>,
    /// Model requests for it, 1 to 8, out of your own. Default 2: one round of tools and an answer.
    requests: Option<u32>,
}

impl Tool for Spawn {
    const NAME: &str = "spawn_child";
    const DESCRIPTION: &str = "Start a read-only agent on a separate question. Two can run at once.";

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let requests = self.requests.unwrap_or(DEFAULT_REQUESTS);
        if !(1..=MAX_REQUESTS).contains(&requests)
            || self.step_key.trim().is_empty()
            || self.instruction.trim().is_empty()
        {
            let message = format!("A child needs a step key, an instruction and 1 to {MAX_REQUESTS} requests");
            return Err(Error::new(Code::InvalidInput, message, "Nothing was started."));
        }
        let asked = |tool: &&str| self.tools.as_ref().is_none_or(|asked| asked.iter().any(|name| name == tool));
        let inputs = Inputs {
            tools: TOOLS.into_iter().filter(asked).map(String::from).collect(),
            instruction: self.instruction,
            requests,
        };
        let (parent, attempt, budget) = (call.session.clone(), call.attempt, call.budget());
        let child =
            call.journal.write(move |tx| child::spawn(tx, &parent, attempt, budget, &self.step_key, inputs)).await?;
        let output = call.journal.read(|tx| report(tx, &child))?;
        // The summary stays in the transcript long after the child has ended.
        Ok(if child.result_id.is_none() { ToolOutput { summary: "started".into(), ..output } } else { output })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Inspect {
    /// Its ID or step key. Leave it out to list every child.
    child_id: Option<String>,
}

impl Tool for Inspect {
    const NAME: &str = "inspect_child";
    const DESCRIPTION: &str = "Show a child's state and any result, without waiting or acknowledging.";
    const PARALLEL: bool = true;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        call.journal.read(|tx| match &self.child_id {
            Some(typed) => report(tx, &own_child(tx, call.session.id, typed)?),
            None => {
                let inbox: Vec<_> = child::list(tx, call.session.id)?.iter().map(entry).collect();
                Ok(ToolOutput::new(json!(inbox).to_string(), format!("{} in the inbox", inbox.len())))
            }
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Consume {
    /// Its ID or step key.
    child_id: String,
}

impl Tool for Consume {
    const NAME: &str = "consume_child_result";
    const DESCRIPTION: &str =
        "Wait for a child to end, then return and acknowledge its result. Waiting is free: do not poll.";
    const PARALLEL: bool = true;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let parent = call.session.id;
        let ended = call.journal.wait(parent, |tx| {
            let child = own_child(tx, parent, &self.child_id)?;
            Ok(child.result_id.map(|result| (child, result)))
        });
        let (child, result) = tokio::select! {
            biased;
            () = call.stopped() => return Err(Error::new(Code::Cancelled, "The wait was stopped", "Any result stays in the inbox.")),
            ended = ended => ended?,
        };
        call.journal.write(move |tx| report(tx, &child::acknowledge(tx, &child, &result.to_string())?)).await
    }
}

fn own_child(tx: &Tx, parent: SessionId, typed: &str) -> Result<Child> {
    let children = child::list(tx, parent)?;
    if let Some(child) = children.iter().find(|child| child.step_key == typed) {
        return Ok(child.clone());
    }
    let matches = children.iter().map(|child| child.id).filter(|id| id.to_string().starts_with(typed));
    let id = only(matches.collect(), "child", typed)
        .map_err(|error| Error { hint: "inspect_child with no arguments lists yours.".into(), ..error })?;
    child::get(tx, id)
}

fn entry(child: &Child) -> serde_json::Value {
    json!({"child_id": child.id, "step_key": child.step_key, "state": child.state, "result_id": child.result_id, "acknowledged": child.acknowledged})
}

fn report(tx: &Tx, child: &Child) -> Result<ToolOutput> {
    let mut text = entry(child).to_string();
    if child.result_id.is_some() {
        let result = child::result(tx, child)?;
        let error = result.error.map(|error| format!("\n\n{}. {}", error.message, error.hint));
        text = format!("{text}\n\n{}{}", result.text, error.unwrap_or_default());
    }
    Ok(ToolOutput::new(text.trim_end(), child.state.to_string()))
}
