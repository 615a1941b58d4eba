//! `salaam session resume`.

use salaam::client::hold_on;
use salaam::protocol::{Result, Resume};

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
    let client = cx.connect().await?;
    let session = client.enveloped(flags.envelope(Resume { session })).await?;
    cx.out.show(&session, || match hold_on(&session, &client.invocation()) {
        Some(hold) => format!("{hold}.\n{}", hold.hint),
        None => format!("Session {} is {}.", session.id.short(), session.state),
    })
}
