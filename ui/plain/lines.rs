//! A transcript as text that is printed once and never redrawn.

use salaam::client::view::{Change, Item, Tool, Transcript};
use salaam::protocol::{Attachment, AttemptState, Error, Result};

use crate::invocation::print::write_out;
use crate::text;

/// Prints to stdout, and keeps whole lines apart from a reply that is still streaming.
#[derive(Default)]
pub struct Lines {
    pub mid_line: bool,
}

impl Lines {
    pub fn stream(&mut self, text: &str) -> Result<()> {
        self.verbatim(&text::clean(text))
    }

    /// For a reader that is a program, and wants the reply byte for byte.
    pub fn verbatim(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            self.mid_line = !text.ends_with('\n');
        }
        write_out(text)
    }

    pub fn end_line(&mut self) -> Result<()> {
        match self.mid_line {
            true => self.verbatim("\n"),
            false => Ok(()),
        }
    }

    pub fn say(&mut self, line: &str) -> Result<()> {
        self.end_line()?;
        self.stream(&format!("{line}\n"))
    }

    /// Something that Salaam says, as against the conversation.
    pub fn note(&mut self, note: &str) -> Result<()> {
        self.say(&format!("[{note}]"))
    }

    pub fn problem(&mut self, error: &Error) -> Result<()> {
        self.note(&text::explain(error))
    }

    pub fn history<'a>(&mut self, items: impl Iterator<Item = &'a Item>) -> Result<()> {
        for item in items {
            match item {
                Item::Text(prose) => {
                    self.end_line()?;
                    self.stream(&prose.text)?;
                }
                _ => describe(item).map_or(Ok(()), |line| self.say(&line))?,
            }
        }
        self.end_line()
    }

    pub fn change(&mut self, change: &Change, transcript: &Transcript) -> Result<()> {
        match change {
            Change::Text(_, text) => self.stream(text),
            Change::Added(id) | Change::Finished(id) => {
                self.end_line()?;
                let line = transcript.get(*id).and_then(describe);
                line.map_or(Ok(()), |line| self.say(&line))
            }
            Change::Reasoning(..) | Change::Output(..) => Ok(()),
        }
    }
}

/// An item that is not prose, as it stands now.
pub fn describe(item: &Item) -> Option<String> {
    Some(match item {
        Item::Instruction { text, attachments, .. } => {
            let attached = attachments.iter().map(Attachment::label).map(|label| format!("\n> [attached: {label}]"));
            let quoted = text.trim_end().replace('\n', "\n> ");
            format!("\n> {quoted}{}", attached.collect::<String>())
        }
        Item::Tool(tool) if tool.is_users() => text::output(&tool.output.as_ref()?.text),
        Item::Tool(tool) => tool_line(tool),
        Item::Ended { state: AttemptState::Completed, .. } => return None,
        Item::Ended { state, error, .. } => match error {
            Some(error) => format!("[{state}: {}]", text::explain(error)),
            None => format!("[{state}]"),
        },
        Item::Notice(notice) => format!("[{notice}]"),
        _ => return None,
    })
}

fn tool_line(tool: &Tool) -> String {
    let line = format!("{} {}", tool.call.name, tool.subject());
    // A call is printed before anyone knows whether it may run.
    let outcome = tool.output.as_ref().map(|_| format!(": {}", tool.outcome()));
    let line = format!("  {}{}", line.trim_end(), outcome.unwrap_or_default());
    text::line(&line).into_owned()
}
