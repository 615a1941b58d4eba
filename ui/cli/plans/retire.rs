//! `salaam plans retire`.

use salaam::protocol::{Result, RetirePlan};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The start of its ID
    plan: String,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let id = client.enveloped(args.flags.envelope(RetirePlan { plan: args.plan })).await?.id;
    let plan = super::as_it_stands(&client, id).await?;
    cx.out.show(&plan, || crate::plan::report(&plan))
}
