//! `salaam plans cancel`.

use salaam::protocol::{CancelPlan, Result};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The start of its ID
    pub plan: String,
    #[command(flatten)]
    pub flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let id = client.enveloped(args.flags.envelope(CancelPlan { plan: args.plan })).await?.id;
    let plan = super::as_it_stands(&client, id).await?;
    cx.out.show(&plan, || format!("Plan {} is cancelled. Its changes stay.", id.short()))
}
