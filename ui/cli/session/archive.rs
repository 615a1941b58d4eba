//! `salaam session archive`.

use salaam::protocol::{Result, UpdateSession};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// Bring an archived session back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let update = args.flags.envelope(UpdateSession {
        session: args.session,
        archived: Some(!args.undo),
        ..UpdateSession::default()
    });
    let session = cx.connect().await?.enveloped(update).await?;
    cx.out.show(&session, || format!("Session {} is {}.", session.id.short(), session.state))
}
