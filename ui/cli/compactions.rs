//! `salaam compactions`: how a compaction ended.

use salaam::protocol::{Compaction, InspectCompaction, Result};

use super::Context;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Show a compaction's state, and the room that it gained
    Inspect {
        /// The start of its ID
        compaction: String,
    },
}

pub async fn run(Args::Inspect { compaction }: Args, cx: &Context) -> Result<()> {
    let inspect = InspectCompaction { compaction, wait: false };
    show(&cx.connect().await?.call(inspect).await?, cx)
}

pub fn show(compaction: &Compaction, cx: &Context) -> Result<()> {
    cx.out.show(compaction, || {
        let outcome = compaction.outcome.as_deref().unwrap_or_default();
        format!("Compaction {} is {}. {outcome}", compaction.id.short(), compaction.state)
    })
}
