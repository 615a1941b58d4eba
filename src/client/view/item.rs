//! The things that a transcript lists, and the few words that sum each one up.

use serde::Deserialize;

use crate::protocol::{Attachment, AttemptId, AttemptState, Error, ToolCall, ToolOutput};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Instruction {
        attempt: AttemptId,
        text: String,
        attachments: Vec<Attachment>,
    },
    /// All the text of one reply, in Markdown.
    Text(Prose),
    Reasoning(Prose),
    Tool(Box<Tool>),
    Ended {
        attempt: AttemptId,
        state: AttemptState,
        error: Option<Error>,
        /// How long it ran, or 0 if it began before the window.
        seconds: i64,
    },
    Notice(String),
}

impl Item {
    /// Roughly the memory that it takes, with what a screen keeps for it.
    pub(super) fn size(&self) -> usize {
        const OVERHEAD: usize = 1 << 10;
        let output = |output: &ToolOutput| output.text.len() + output.diff.as_ref().map_or(0, String::len);
        OVERHEAD
            + match self {
                Self::Instruction { text, .. } | Self::Notice(text) => text.len(),
                Self::Text(prose) | Self::Reasoning(prose) => prose.text.len(),
                Self::Tool(tool) => tool.call.arguments.len() + tool.output.as_ref().map_or(0, output),
                Self::Ended { .. } => 0,
            }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prose {
    /// Unknown only while it streams into a window that holds nothing else of its attempt.
    pub attempt: Option<AttemptId>,
    pub text: String,
    pub live: bool,
    /// Whether the committed text replaced the streamed text. Otherwise `text` only ever grows.
    pub rewritten: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queued {
    pub attempt: AttemptId,
    pub text: String,
    pub steer: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub attempt: AttemptId,
    pub call: ToolCall,
    pub output: Option<ToolOutput>,
    /// The end of what it has printed, until `output` comes.
    pub live: String,
    /// For an approval.
    pub waiting: bool,
}

/// The arguments that say what a call is about.
#[derive(Default, Deserialize)]
struct Subject {
    command: Option<String>,
    pattern: Option<String>,
    glob: Option<String>,
    path: Option<String>,
    url: Option<String>,
    target: Option<String>,
    query: Option<String>,
    step_key: Option<String>,
    child_id: Option<String>,
}

const SUBJECT_CHARS: usize = 400;

impl Tool {
    fn arguments(&self) -> Subject {
        serde_json::from_str(&self.call.arguments).unwrap_or_default()
    }

    /// Whether it is a `!command`.
    pub fn is_users(&self) -> bool {
        self.call.is_users(self.attempt)
    }

    /// The file or folder that it names.
    pub fn path(&self) -> Option<String> {
        self.arguments().path
    }

    /// The whole command, if it runs one.
    pub fn command(&self) -> Option<String> {
        self.arguments().command
    }

    /// What it is about, on one line: a path, a command, a pattern.
    pub fn subject(&self) -> String {
        let named = self.arguments();
        let subject = match (named.pattern.or(named.glob), named.path) {
            (Some(what), Some(path)) => Some(format!("{what} in {path}")),
            (what, path) => named.command.or(what).or(path),
        };
        let others = [named.url, named.target, named.query, named.step_key, named.child_id];
        let subject = subject.or_else(|| others.into_iter().flatten().next());
        let subject = match (&subject, self.call.arguments.trim()) {
            (Some(subject), _) => subject.trim(),
            (None, "{}") => "",
            (None, arguments) => arguments,
        };
        let first = subject.lines().next().unwrap_or_default();
        let mut line: String = first.chars().take(SUBJECT_CHARS).collect();
        if line.len() < subject.len() {
            line.push_str(" …");
        }
        line
    }

    /// How it stands, in a few words.
    pub fn outcome(&self) -> &str {
        match &self.output {
            Some(output) if !output.summary.is_empty() => &output.summary,
            Some(output) if output.is_error => "failed",
            Some(_) => "done",
            None if self.waiting => "waiting for approval",
            None => "running",
        }
    }

    pub fn failed(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.is_error)
    }
}
