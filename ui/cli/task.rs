//! `salaam task`: the facts that go with every request.

use std::fmt::Write;

use salaam::protocol::{FactKind, InspectTask, NewFact, Result, Task, UpdateTask};

use super::Context;
use super::flags::{CommandFlags, one_of};
use crate::invocation::input::read_text;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Show a session's facts and their version
    Inspect {
        /// Its name, or the start of its ID
        session: String,
    },
    /// Add a fact, or supersede one
    Update {
        /// Its name, or the start of its ID
        session: String,
        /// Refuse unless the task is still at this version
        #[arg(long, value_name = "N")]
        task_version: Option<u32>,
        /// What sort of fact it is [default: that of the one that it supersedes]
        #[arg(long, ignore_case = true, value_parser = one_of::<FactKind>(), required_unless_present = "supersedes")]
        kind: Option<FactKind>,
        /// The fact, or - for standard input; empty to retract the one that it supersedes
        #[arg(long, allow_hyphen_values = true)]
        text: String,
        /// The start of the ID of the fact that it replaces
        #[arg(long, value_name = "FACT")]
        supersedes: Option<String>,
        /// The start of the ID of an artifact that it cites
        #[arg(long)]
        artifact: Option<String>,
        #[command(flatten)]
        flags: CommandFlags,
    },
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let task = match args {
        Args::Inspect { session } => client.call(InspectTask { session }).await?,
        Args::Update { session, task_version, kind, text, supersedes, artifact, flags } => {
            let kind = match kind {
                Some(kind) => kind,
                None => kind_of(&client.call(InspectTask { session: session.clone() }).await?, supersedes.as_deref()),
            };
            let fact = NewFact { kind, text: read_text(text)?, supersedes, artifact };
            client.enveloped(flags.envelope(UpdateTask { session, task_version, fact })).await?
        }
    };
    cx.out.show(&task, || describe(&task))
}

/// The service refuses an ID that names no one fact, whatever the kind.
fn kind_of(task: &Task, fact: Option<&str>) -> FactKind {
    let start = fact.unwrap_or_default().to_ascii_lowercase();
    // A repeated request finds its fact superseded already.
    let mut facts = task.facts.iter().chain(&task.superseded);
    facts.find(|fact| fact.id.to_string().starts_with(&start)).map_or(FactKind::Correction, |fact| fact.kind)
}

fn describe(task: &Task) -> String {
    let mut words =
        format!("Task version {}: {} current, {} superseded\n", task.version, task.facts.len(), task.superseded.len());
    for fact in &task.facts {
        let cites = fact.artifact.map(|id| format!(" (artifact {})", id.short())).unwrap_or_default();
        let _ = writeln!(words, "{}  {:11}  {}{cites}", fact.id.short(), fact.kind.to_string(), fact.text);
    }
    words
}
