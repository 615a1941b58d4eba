//! The model's tools: one table, and what every call goes through.

mod call;
mod change;
mod children;
pub mod command;
mod edit;
mod effect;
mod fetch;
mod history;
pub mod job;
mod list;
pub mod mcp;
mod nested;
mod probe;
mod read;
pub mod sandbox;
mod search;
mod shell;
mod splice;
mod walk;
mod write;

use std::sync::LazyLock;

pub use call::{Call, Outcome};
pub use change::kept_diff;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::operation::policy;
use crate::protocol::bridge::ToolSpec;
use crate::protocol::{Access, Code, Error, Result, ToolCall, ToolOutput};
use crate::session::Scope;

/// Longer text is kept as an artifact, and the model gets its head and tail.
const MAX_TEXT: usize = 32 << 10;
const MAX_SUMMARY: usize = 200;

/// A tool is the struct of its arguments. The doc comments of its fields are written for the model.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// The least access at which it is offered and runs.
    const ACCESS: Access = Access::Read;
    /// Whether it may run beside its neighbours in a reply that may too.
    const PARALLEL: bool = false;
    /// False for a tool that pages its own output.
    const CLIP: bool = true;

    fn is_offered(_: &Scope) -> bool {
        true
    }

    /// An error becomes a result that the model reads, so its hint says how to recover.
    fn run(self, call: &Call) -> impl Future<Output = Result<ToolOutput>> + Send;
}

const TABLE: &[Entry] = &[
    entry::<read::Read>(),
    entry::<list::List>(),
    entry::<search::Search>(),
    entry::<edit::Edit>(),
    entry::<write::Write>(),
    entry::<shell::Shell>(),
    entry::<job::Job>(),
    entry::<fetch::Fetch>(),
    entry::<history::History>(),
    entry::<children::Spawn>(),
    entry::<children::Inspect>(),
    entry::<children::Consume>(),
    entry::<probe::Probe>(),
    entry::<probe::Review>(),
    entry::<effect::Effect>(),
];

struct Entry {
    name: &'static str,
    access: Access,
    parallel: bool,
    clip: bool,
    is_offered: fn(&Scope) -> bool,
    spec: fn() -> ToolSpec,
    run: for<'a> fn(&'a Call) -> BoxFuture<'a, Result<ToolOutput>>,
}

const fn entry<T: Tool>() -> Entry {
    Entry {
        name: T::NAME,
        access: T::ACCESS,
        parallel: T::PARALLEL,
        clip: T::CLIP,
        is_offered: T::is_offered,
        spec: || ToolSpec::new(T::NAME, T::DESCRIPTION, &schema::<T>()),
        run: |call| async { T::deserialize(&call.arguments).map_err(bad_arguments)?.run(call).await }.boxed(),
    }
}

/// The schema with only the keywords that every provider takes. An optional field is left out, never null.
fn schema<T: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let plain = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        for keyword in ["title", "format", "default", "minimum"] {
            schema.remove(keyword);
        }
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".into(), kind);
        }
    });
    let mut schema = settings.with_transform(plain).into_generator().into_root_schema_for::<T>();
    schema.remove("description");
    schema.to_value()
}

fn bad_arguments(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::InvalidInput,
        format!("The arguments are not valid: {cause}"),
        "Nothing ran. Call the tool again with a JSON object that fits its schema.",
    )
}

fn is_offered(entry: &Entry, scope: &Scope) -> bool {
    scope.session.access >= entry.access && scope.may_call(entry.name) && (entry.is_offered)(scope)
}

pub fn specs(scope: &Scope) -> Vec<ToolSpec> {
    static SPECS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| TABLE.iter().map(|entry| (entry.spec)()).collect());
    TABLE
        .iter()
        .zip(&*SPECS)
        .filter(|(entry, _)| is_offered(entry, scope))
        .map(|(_, spec)| spec.clone())
        .chain(mcp::specs(scope))
        .collect()
}

pub fn is_parallel(call: &ToolCall) -> bool {
    TABLE.iter().any(|entry| entry.name == call.name && entry.parallel)
}

pub async fn run(scope: &Scope, call: &ToolCall) -> ToolOutput {
    let entry = TABLE.iter().find(|entry| entry.name == call.name && scope.may_call(entry.name));
    let output = match entry {
        Some(entry) if scope.session.access < entry.access => Err(policy::read_only()),
        Some(entry) => async { (entry.run)(&parsed(scope, call)?).await }.await,
        None if call.name.starts_with(mcp::PREFIX) && scope.may_call(&call.name) => {
            async { mcp::run(&parsed(scope, call)?).await }.await
        }
        None => {
            let names: Vec<_> = TABLE.iter().filter(|entry| is_offered(entry, scope)).map(|entry| entry.name).collect();
            Err(Error::new(
                Code::NotFound,
                format!("There is no tool {:?}", call.name),
                format!("The tools are {}.", names.join(", ")),
            ))
        }
    };
    let mut output = output.unwrap_or_else(ToolOutput::from);
    output.summary.truncate(output.summary.floor_char_boundary(MAX_SUMMARY));
    let pages = !output.is_error && entry.is_some_and(|entry| !entry.clip);
    if !pages {
        clip(scope, &mut output).await;
    }
    if !output.is_error {
        output.text += &nested::instructions(scope, call).await.unwrap_or_default();
    }
    output
}

/// Moves long text to an artifact, and leaves its head and tail.
pub async fn clip(scope: &Scope, output: &mut ToolOutput) {
    if output.text.len() > MAX_TEXT && output.artifact.is_none() {
        let shortened = head_and_tail(&output.text);
        let (whole, artifacts) = (std::mem::replace(&mut output.text, shortened), scope.journal.artifacts.clone());
        // A full disk costs the artifact, not the result.
        output.artifact =
            tokio::task::spawn_blocking(move || artifacts.put(whole.as_bytes()).ok()).await.ok().flatten();
    }
}

fn parsed(scope: &Scope, call: &ToolCall) -> Result<Call> {
    let arguments: serde_json::Map<_, _> = serde_json::from_str(&call.arguments).map_err(bad_arguments)?;
    Ok(Call::new(scope.clone(), call.id.clone(), call.name.clone(), arguments.into()))
}

/// Cuts at line ends where there are any near.
fn head_and_tail(text: &str) -> String {
    let near = MAX_TEXT / 8;
    let head = &text[..text.floor_char_boundary(MAX_TEXT / 2)];
    let head = head.rsplit_once('\n').filter(|(_, rest)| rest.len() < near).map_or(head, |(lines, _)| lines);
    let tail = &text[text.ceil_char_boundary(text.len() - MAX_TEXT / 2)..];
    let tail = tail.split_once('\n').filter(|(rest, _)| rest.len() < near).map_or(tail, |(_, lines)| lines);
    let left_out = text.len() - head.len() - tail.len();
    format!("{head}\n[{left_out} bytes are left out here. Ask for less at once to see them.]\n{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_names_one_type_for_each_field() {
        let schema = schema::<edit::Edit>();
        assert_eq!(schema["properties"]["replace_all"]["type"], "boolean");
        assert_eq!(schema["required"], serde_json::json!(["path", "old_string", "new_string"]));
    }

    #[test]
    fn shortened_text_keeps_whole_lines_and_characters() {
        let lines: String = (0..20_000).map(|number| format!("<é {number}>\n")).collect();
        let short = head_and_tail(&lines);
        assert!(short.starts_with("<é 0>\n") && short.ends_with("<é 19999>\n") && short.len() < MAX_TEXT + 100);
        assert_eq!(short.lines().filter(|line| !(line.starts_with('<') && line.ends_with('>'))).count(), 1);
        assert!(head_and_tail(&"€".repeat(MAX_TEXT)).ends_with('€'));
    }
}
