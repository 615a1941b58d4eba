//! One tool call of an agent, gathered from its updates and put in the transcript's terms.

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1 as acp;
use serde_json::{Value, json};

use super::words;
use crate::diff::Diff;
use crate::protocol::{Action, Confinement, ToolCall, ToolOutput};

pub struct AgentCall {
    /// Ours. The agent's may repeat, or be one that a provider would refuse after a fork.
    pub id: String,
    call: acp::ToolCall,
    /// What it printed, for agents that send this in pieces beside the content.
    printed: String,
    /// The text that [`Self::news`] has passed on.
    shown: String,
}

impl Default for AgentCall {
    fn default() -> Self {
        Self {
            id: format!("call_{}", uuid::Uuid::new_v4().simple()),
            call: acp::ToolCall::new("", ""),
            printed: String::new(),
            shown: String::new(),
        }
    }
}

impl AgentCall {
    /// An agent's to-do list, as a call that has ended.
    pub fn plan(plan: &acp::Plan) -> (ToolCall, ToolOutput) {
        let with = |status| plan.entries.iter().filter(move |entry| entry.status == status);
        let lines = plan.entries.iter().map(|entry| match entry.status {
            acp::PlanEntryStatus::Completed => format!("[x] {}\n", entry.content),
            _ => format!("[ ] {}\n", entry.content),
        });
        let now = with(acp::PlanEntryStatus::InProgress).next();
        let arguments = json!({"target": now.map_or("", |entry| &entry.content)}).to_string();
        let summary = format!("{} of {} done", with(acp::PlanEntryStatus::Completed).count(), plan.entries.len());
        let call = ToolCall { id: Self::default().id, name: "plan".into(), arguments, seal: None };
        (call, ToolOutput::new(lines.collect::<String>(), summary))
    }

    pub fn update(&mut self, mut update: acp::ToolCallUpdate) {
        const MAX_PRINTED: usize = 4 << 20;
        let meta = update.meta.map(Value::Object).unwrap_or_default();
        let piece = ["terminal_output", "terminal_output_delta"].into_iter().find_map(|key| meta[key]["data"].as_str());
        self.printed.push_str(piece.unwrap_or_default());
        if self.printed.len() > 2 * MAX_PRINTED {
            self.printed.drain(..self.printed.ceil_char_boundary(MAX_PRINTED));
            self.shown.clone_from(&self.printed);
        }
        // A result often replaces the diff with a sentence.
        if let Some(content) = &mut update.fields.content
            && !content.iter().any(|part| matches!(part, acp::ToolCallContent::Diff(_)))
        {
            content.extend(self.diffs().cloned().map(Into::into));
        }
        self.call.update(update.fields);
    }

    pub fn tool(&self) -> &'static str {
        match self.call.kind {
            acp::ToolKind::Read => "read",
            acp::ToolKind::Edit => "edit",
            acp::ToolKind::Delete => "delete",
            acp::ToolKind::Move => "move",
            acp::ToolKind::Search => "search",
            acp::ToolKind::Execute => "shell",
            acp::ToolKind::Think => "think",
            acp::ToolKind::Fetch => "fetch",
            _ => "tool",
        }
    }

    pub fn input(&self) -> Value {
        self.call.raw_input.clone().unwrap_or_else(|| json!({}))
    }

    fn argument(&self, name: &str) -> Option<&str> {
        self.call.raw_input.as_ref()?[name].as_str()
    }

    fn command(&self) -> Option<String> {
        let input = self.call.raw_input.as_ref().filter(|_| self.call.kind == acp::ToolKind::Execute)?;
        match &input["command"] {
            Value::String(line) => Some(line.clone()),
            Value::Array(words) => shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok(),
            _ => None,
        }
    }

    fn diffs(&self) -> impl Iterator<Item = &acp::Diff> {
        self.call.content.iter().filter_map(|part| match part {
            acp::ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        })
    }

    fn paths(&self) -> Vec<PathBuf> {
        let located = self.call.locations.iter().map(|location| &location.path);
        let mut seen = std::collections::HashSet::new();
        let all = self.diffs().map(|diff| &diff.path).chain(located);
        all.filter(|path| seen.insert(*path)).cloned().collect()
    }

    /// Agents announce a call while the model is still writing its arguments.
    pub fn is_described(&self) -> bool {
        self.call.status != acp::ToolCallStatus::Pending
            || self.command().is_some()
            || ["pattern", "url", "query"].iter().any(|name| self.argument(name).is_some())
            || self.call.kind != acp::ToolKind::Execute && !self.paths().is_empty()
    }

    /// Whether it succeeded, once it has ended.
    pub fn outcome(&self) -> Option<bool> {
        match self.call.status {
            acp::ToolCallStatus::Completed => Some(true),
            acp::ToolCallStatus::Failed => Some(false),
            _ => None,
        }
    }

    /// Its arguments say what it is about under the names that our own tools use.
    pub fn describe(&self, folder: &Path) -> ToolCall {
        let mut arguments = json!({"target": self.call.title, "input": self.input()});
        if let Some(command) = self.command() {
            arguments["command"] = command.into();
        } else if let Some(path) = self.paths().first().filter(|_| self.tool() != "tool" && self.tool() != "shell") {
            arguments["path"] = near(path, folder).into();
        }
        for name in ["pattern", "url"] {
            if let Some(value) = self.argument(name) {
                arguments[name] = value.into();
            }
        }
        ToolCall { id: self.id.clone(), name: self.tool().into(), arguments: arguments.to_string(), seal: None }
    }

    fn text(&self) -> String {
        if !self.printed.is_empty() {
            return self.printed.clone();
        }
        let parts = self.call.content.iter().filter_map(|part| match part {
            acp::ToolCallContent::Content(part) => Some(unfenced(words(&part.content))),
            _ => None,
        });
        parts.collect::<Vec<_>>().join("\n")
    }

    /// What a running call has printed since the last look. Each update repeats all of it, or its end.
    pub fn news(&mut self) -> Option<String> {
        if self.call.status != acp::ToolCallStatus::InProgress {
            return None;
        }
        if let Some(rest) = self.printed.get(self.shown.len()..).filter(|rest| !rest.is_empty()) {
            self.shown.push_str(rest);
            return Some(rest.into());
        }
        let text = Some(self.text()).filter(|text| *text != self.shown)?;
        let news = text.strip_prefix(&self.shown).map_or_else(|| format!("\n{text}"), Into::into);
        self.shown = text;
        Some(news)
    }

    /// A unified diff of all that it says it changes, with a count of lines.
    fn diff(&self, folder: &Path) -> Option<(String, String)> {
        let (mut whole, mut added, mut removed) = (String::new(), 0, 0);
        for diff in self.diffs() {
            // The sides may be fragments of a file, whose ends say nothing of a final newline.
            let ended = |text: &str| {
                if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
            };
            let (old, new) = (ended(diff.old_text.as_deref().unwrap_or_default()), ended(&diff.new_text));
            let lines = Diff::of(&old, &new);
            let counts = lines.counts();
            (added, removed) = (added + counts.0, removed + counts.1);
            let label = near(&diff.path, folder).replace(['\n', '\r'], " ");
            whole += &lines.unified(&format!("a/{label}"), &format!("b/{label}"));
        }
        (!whole.is_empty()).then(|| (whole, format!("+{added} −{removed}")))
    }

    pub fn output(&self, folder: &Path) -> ToolOutput {
        let text = match (self.text(), &self.call.raw_output) {
            (text, Some(raw)) if text.is_empty() => raw.as_str().map_or_else(|| format!("{raw:#}"), Into::into),
            (text, _) => text,
        };
        let is_error = self.outcome() != Some(true);
        let (diff, summary) = self.diff(folder).filter(|_| !is_error).unzip();
        let plain = if is_error { "failed" } else { "done" };
        ToolOutput { is_error, diff, ..ToolOutput::new(text, summary.unwrap_or(plain.into())) }
    }

    /// What it asks leave for. Its paths are as the agent wrote them.
    pub fn action(&self, folder: &Path) -> Action {
        if let Some(command) = self.command() {
            let named = self.argument("cwd").or(self.argument("workdir"));
            return Action::Command {
                command,
                cwd: named.map_or(folder.into(), |named| folder.join(named)),
                background: false,
                network: false,
                write_paths: Vec::new(),
                sandbox: Confinement::Unsandboxed,
            };
        }
        if let (acp::ToolKind::Fetch, Some(url)) = (self.call.kind, self.argument("url")) {
            return Action::Fetch { url: url.into() };
        }
        let diff = self.diff(folder).map(|(diff, _)| diff);
        let input = self.call.raw_input.iter().filter(|input| **input != json!({})).map(|input| format!("{input:#}"));
        let described: Vec<_> = input.chain(Some(self.text()).filter(|text| !text.is_empty())).collect();
        let paths = self.paths();
        let edits = self.call.kind == acp::ToolKind::Edit && !paths.is_empty();
        Action::Agent {
            title: self.call.title.clone(),
            edits,
            paths,
            concern: None,
            is_diff: diff.is_some(),
            detail: diff.unwrap_or_else(|| described.join("\n")),
        }
    }
}

fn near(path: &Path, folder: &Path) -> String {
    match path.strip_prefix(folder) {
        Ok(near) if near.as_os_str().is_empty() => ".".into(),
        near => near.unwrap_or(path).display().to_string(),
    }
}

/// Agents wrap output in a code block for editors that render Markdown.
fn unfenced(text: &str) -> &str {
    let inner = || {
        let (opening, rest) = text.split_once('\n')?;
        let fence = &opening[..opening.len() - opening.trim_start_matches('`').len()];
        rest.trim_end().strip_suffix(fence).filter(|inner| fence.len() >= 3 && !inner.contains(fence))
    };
    inner().unwrap_or(text)
}
