//! `salaam session move`.

use std::path::PathBuf;

use salaam::protocol::{Result, UpdateSession};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// Where its folder is now
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let update = args.flags.envelope(UpdateSession {
        session: args.session,
        cwd: Some(client.folder(Some(&args.folder)).await?),
        ..UpdateSession::default()
    });
    let session = client.enveloped(update).await?;
    cx.out.show(&session, || {
        let (id, folder) = (session.id.short(), session.cwd.display());
        format!("Session {id} now works in {folder}.")
    })
}
