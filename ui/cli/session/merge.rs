//! `salaam session merge`.

use salaam::protocol::{MergeWorktree, Result};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;
use crate::review;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// The message for what is not committed yet [default: the session's name]
    #[arg(long, short)]
    message: Option<String>,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(Args { session, message, flags }: Args, cx: &Context) -> Result<()> {
    let merge = flags.envelope(MergeWorktree { session, message });
    let merged = cx.connect().await?.enveloped(merge).await?;
    cx.out.show(&merged, || format!("Merged {}.", review::committed(&merged)))
}
