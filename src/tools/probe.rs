//! `salaam_probe` and `salaam_review`: calls that change nothing, to exercise the path from model to journal.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Outcome, Tool};
use crate::protocol::{Action, Code, Error, OFFLINE, Result, ToolOutput};
use crate::session::Scope;

const MAX_TARGET: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct Probe {
    /// Any label; the answer repeats it.
    target: String,
}

impl Tool for Probe {
    const NAME: &str = "salaam_probe";
    const DESCRIPTION: &str =
        "Check that tool calls work, and report the session's folder and access. Changes nothing.";
    const PARALLEL: bool = true;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let (target, session) = (checked(self.target)?, &call.session);
        let text = format!(
            "Probe of {target} answered: the folder is {}, with {} access.",
            session.cwd.display(),
            session.access
        );
        Ok(ToolOutput::new(text, "answered"))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Review {
    target: String,
}

impl Tool for Review {
    const NAME: &str = "salaam_review";
    const DESCRIPTION: &str = "Ask the user to approve a named target. Changes nothing.";
    const PARALLEL: bool = true;

    fn is_offered(scope: &Scope) -> bool {
        scope.session.route.provider == OFFLINE
    }

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let target = checked(self.target)?;
        let output = ToolOutput::new(format!("The review of {target} was approved."), "approved");
        call.operate(Action::Review { target }, async { Outcome::Succeeded(output) }).await
    }
}

/// A name that fits on a line and in one segment of a URL.
pub fn checked(target: String) -> Result<String> {
    if matches!(target.trim(), "" | "." | "..") || target.len() > MAX_TARGET || target.contains(char::is_control) {
        return Err(Error::new(
            Code::InvalidInput,
            "The target is not a name",
            format!("Give one line of at most {MAX_TARGET} bytes."),
        ));
    }
    Ok(target)
}
