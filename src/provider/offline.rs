//! The offline provider: scripted replies that take the same path as a model's, with no network.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::reply::{Draft, Voice};
use super::request::{Part, Request};
use super::tour;
use crate::protocol::{Stop, Tokens};

const TICK: Duration = Duration::from_millis(100);
const WORD: Duration = Duration::from_millis(45);
const LONGEST_SECONDS: f64 = 3600.0;
/// The most of an instruction that is echoed.
const LONGEST_ECHO: usize = 128 << 10;

/// What is still to be said.
#[derive(Default)]
pub struct Script {
    text: String,
    calls: Vec<(String, String)>,
    /// What is said a word at a time, last first.
    words: Vec<&'static str>,
    ticks: u32,
    ticked: u32,
    due: Option<Instant>,
    prompt_size: usize,
}

impl Script {
    pub fn answering(request: &Request) -> Self {
        let last = request.messages.last().map_or(&[][..], |message| &message.parts);
        let instruction = last.iter().rev().find_map(|part| match part {
            Part::Text(text) => Some(*text),
            _ => None,
        });
        let results = last.iter().filter_map(|part| match part {
            Part::Result { text, .. } => Some(format!("Offline result: {text}")),
            _ => None,
        });
        let results: Vec<_> = results.collect();
        let mut script = match instruction {
            _ if let Some(line) = tour::next_line(request) => Self {
                words: line.text.split_inclusive([' ', '\n']).rev().collect(),
                ..Self::calling(Vec::from_iter(line.call.map(|(tool, arguments)| (tool.into(), arguments.into()))))
            },
            None if !results.is_empty() => Self::saying(results.join("\n")),
            _ => Self::following(instruction.unwrap_or_default(), request),
        };
        script.prompt_size = request.system.len() + instruction.map_or(0, str::len);
        script
    }

    fn following(instruction: &str, request: &Request) -> Self {
        let directive = instruction.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (name, rest) = directive.unwrap_or_default();
        let argument = rest.lines().next().unwrap_or_default().trim();
        let targets = argument.split(',').map(str::trim).filter(|target| !target.is_empty());
        let each = |tool: &str, arguments: fn(&str) -> serde_json::Value| {
            if targets.clone().next().is_none() {
                return Self::saying(format!("[{name}] needs names, as in: [{name}] alpha,beta"));
            }
            Self::calling(targets.clone().map(|target| (tool.into(), arguments(target).to_string())).collect())
        };
        match name {
            "tool" => Self::calling(rest.split("\n[tool]").map(tool_call).collect()),
            "review" => each("salaam_review", |target| json!({"target": target})),
            "effect" if request.tools.iter().all(|tool| tool.name != "salaam_effect") => {
                Self::saying("Offline provider declines the effect: the service has no effect connector. Start it with --effect-socket PATH.".into())
            }
            "effect" => each("salaam_effect", |target| json!({"target": target})),
            "children" => each("spawn_child", |key| {
                let instruction = format!("[tool] salaam_probe {}", json!({"target": key}));
                json!({"step_key": key, "instruction": instruction, "tools": ["salaam_probe"]})
            }),
            "inbox" => Self::calling(vec![("inspect_child".into(), "{}".into())]),
            "slow" => match argument.split_whitespace().next().and_then(|word| word.parse::<f64>().ok()) {
                Some(seconds) if (0.0..=LONGEST_SECONDS).contains(&seconds) => Self {
                    ticks: (seconds / TICK.as_secs_f64()).round() as u32,
                    ..Self::saying(format!("Offline reply: {instruction}"))
                },
                _ => Self::saying(format!("[slow] needs a number of seconds up to {LONGEST_SECONDS}, as in: [slow] 5")),
            },
            _ => Self::saying(format!("Offline reply: {instruction}")),
        }
    }

    fn saying(mut text: String) -> Self {
        text.truncate(text.floor_char_boundary(LONGEST_ECHO));
        Self { text, ..Self::default() }
    }

    fn calling(calls: Vec<(String, String)>) -> Self {
        Self { calls, ..Self::default() }
    }

    /// Writes the next piece of the reply. Cancel safe.
    pub async fn advance(&mut self, draft: &mut Draft) {
        if !self.words.is_empty() {
            let due = *self.due.get_or_insert_with(Instant::now) + WORD;
            tokio::time::sleep_until(due).await;
            draft.say(Voice::Text, self.words.pop().unwrap_or_default());
            self.due = Some(due).filter(|_| !self.words.is_empty());
            return;
        }
        if let Some(due) = self.due {
            tokio::time::sleep_until(due).await;
            self.ticked += 1;
            draft.say(Voice::Text, &format!(" {}", self.ticked));
        }
        draft.say(Voice::Text, &std::mem::take(&mut self.text));
        if self.ticked < self.ticks {
            self.due = Some(self.due.unwrap_or_else(Instant::now) + TICK);
            return;
        }
        if self.ticks > 0 {
            draft.say(Voice::Text, " done.");
        }
        for (slot, (name, arguments)) in (0..).zip(&self.calls) {
            draft.open_call(slot, "", name);
            draft.add_arguments(slot, arguments);
        }
        let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
        draft.tokens =
            Some(Tokens { input: tokens(self.prompt_size), output: tokens(draft.size()), ..Tokens::default() });
        draft.stop = Some(Stop::Finished);
        draft.ended = true;
    }
}

/// `NAME JSON`, where anything after a whole JSON value is a remark.
fn tool_call(text: &str) -> (String, String) {
    let text = text.trim();
    let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let end = if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { rest.len() };
    (name.into(), rest[..end].trim().into())
}
