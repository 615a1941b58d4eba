//! `salaam session create`.

use salaam::protocol::{Access, CreateSession, Result};

use crate::cli::Context;
use crate::cli::flags::{CommandFlags, NewSessionFlags};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: NewSessionFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect_creating().await?;
    let mut new = args.session.resolve(&client, Access::Read).await?;
    new.pick_provider = false;
    let create = args.flags.envelope(CreateSession(new));
    super::inspect::show_new(&client.enveloped(create).await?, &client, cx)
}
