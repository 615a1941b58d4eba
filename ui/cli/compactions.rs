//! `salaam compactions`: how a compaction ended.

use salaam::protocol::{Compaction, InspectCompaction, Result};

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a compaction's state, and the room that it gained
    Inspect {
        /// The start of its ID
        compaction: String,
    },
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let Command::Inspect { compaction } = args.command;
    let inspect = InspectCompaction { compaction, wait: false };
    show(&cx.connect().await?.call(inspect).await?, cx)
}

pub fn show(compaction: &Compaction, cx: &Context) -> Result<()> {
    cx.out.show(compaction, || {
        let outcome = compaction.outcome.as_deref().unwrap_or_default();
        format!("Compaction {} is {}. {outcome}", compaction.id.short(), compaction.state)
    })
}
