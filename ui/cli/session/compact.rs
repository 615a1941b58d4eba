//! `salaam session compact`.

use salaam::protocol::{Code, Compact, CompactionState, Error, InspectCompaction, Result};

use crate::cli::flags::CommandFlags;
use crate::cli::{Context, compactions};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// Refuse unless the task is still at this version
    #[arg(long, value_name = "N")]
    task_version: Option<u32>,
    /// First add facts that keep the thread, and afterwards go on from the attempt that stopped
    #[arg(long = "continue")]
    then_continue: bool,
    /// Return once the compaction has ended
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let Args { session, task_version, then_continue, wait, flags } = args;
    let compact = Compact { session, task_version, facts: (!then_continue).then(Vec::new), then_continue };
    let mut compaction = client.enveloped(flags.envelope(compact)).await?;
    if wait {
        compaction = client.call(InspectCompaction { compaction: compaction.id.to_string(), wait }).await?;
    }
    compactions::show(&compaction, cx)?;
    match compaction.state {
        CompactionState::Failed => Err(Error::new(
            Code::InvalidState,
            "The compaction failed",
            "The history is as it was. Remove the cause, and compact again.",
        )),
        _ => Ok(()),
    }
}
