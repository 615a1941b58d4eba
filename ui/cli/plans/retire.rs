//! `salaam plans retire`.

use salaam::protocol::{Result, RetirePlan};

pub use super::cancel::Args;
use crate::cli::Context;

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let id = client.enveloped(args.flags.envelope(RetirePlan { plan: args.plan })).await?.id;
    let plan = super::as_it_stands(&client, id).await?;
    cx.out.show(&plan, || crate::plan::report(&plan))
}
