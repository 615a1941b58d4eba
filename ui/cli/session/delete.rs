//! `salaam session delete`.

use salaam::protocol::{DeleteSession, Result};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(Args { session, flags }: Args, cx: &Context) -> Result<()> {
    let delete = flags.envelope(DeleteSession { session });
    let session = cx.connect().await?.enveloped(delete).await?;
    cx.out.show(&session, || format!("Session {} is deleted.", session.id.short()))
}
