//! `salaam acp`.

use salaam::client::{Client, Start};
use salaam::protocol::Result;

use super::Context;
use super::flags::NewSessionFlags;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: NewSessionFlags,
    /// Take control of a loaded session from a terminal without asking
    #[arg(long)]
    takeover: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let (client, notices) = Client::open(cx.endpoint(), Start::OnDemand);
    let outcome = crate::acp::serve(&client, notices, args.session, args.takeover).await;
    client.close().await;
    outcome
}
