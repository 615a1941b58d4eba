//! `salaam stdio`: the far end of `--host`.

use salaam::client::{Start, ssh};
use salaam::protocol::Result;

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the service is not running
    #[arg(long)]
    no_start: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let start = match args.no_start {
        true => Start::Never,
        false => Start::OnDemand,
    };
    ssh::relay(&cx.endpoint(), start, tokio::io::stdin(), tokio::io::stdout()).await
}
