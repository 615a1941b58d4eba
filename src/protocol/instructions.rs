//! The Markdown files that instruct a model: standing instructions, skills and prompt files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::states;

states! {
    InstructionKind {
        /// Goes with every request.
        Standing,
        /// Offered to the model, which reads it when it needs it.
        Skill,
        Prompt,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstructionFile {
    pub kind: InstructionKind,
    pub path: PathBuf,
    /// What follows a `/` to send it.
    pub command: Option<String>,
    pub description: String,
    pub argument_hint: Option<String>,
    /// Why it is not used as it was written.
    pub problem: Option<String>,
}

/// The files that a session in `cwd` would have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListInstructions {
    pub cwd: PathBuf,
}

calls! { Method:
    ListInstructions = "instructions.list" -> Vec<InstructionFile>;
}

/// The name and the arguments of text that may be a `/command`. `/src/x.rs is broken` is not one.
pub fn slash_command(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix('/')?;
    let is_name = |c: char| c.is_alphanumeric() || "-_:.".contains(c);
    let (name, arguments) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
    (arguments.is_empty() || arguments.starts_with(char::is_whitespace)).then_some((name, arguments))
}
