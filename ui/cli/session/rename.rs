//! `salaam session rename`.

use salaam::protocol::{Result, UpdateSession};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// The new name
    #[arg(required_unless_present = "name")]
    new_name: Option<String>,
    /// The new name, as `session create` takes it
    #[arg(long, conflicts_with = "new_name", hide = true)]
    name: Option<String>,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let update = args.flags.envelope(UpdateSession {
        session: args.session,
        name: args.new_name.or(args.name),
        ..UpdateSession::default()
    });
    let session = cx.connect().await?.enveloped(update).await?;
    cx.out.show(&session, || format!("Session {} is now named {}.", session.id.short(), session.name))
}
