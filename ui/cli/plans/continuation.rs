//! `salaam plans continue`.

use salaam::protocol::{ContinuePlan, Result};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The start of its ID
    plan: String,
    /// Wait for the plan to end, and fail unless it succeeds
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let plan = client.enveloped(args.flags.envelope(ContinuePlan { plan: args.plan })).await?;
    super::follow(&client, plan, args.wait, cx).await
}
