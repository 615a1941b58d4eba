//! `salaam backup`.

use std::path::PathBuf;

use salaam::protocol::{BackUp, Result};

use super::Context;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder. It becomes a state folder, which --state opens
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let to = std::path::absolute(args.to)?;
    let client = cx.connect().await?;
    let copying = client.call(BackUp { to });
    let backup = cx.out.meanwhile("Copying", copying).await?;
    cx.out.show(&backup, || format!("Wrote {} ({}).", backup.path.display(), text::size(backup.bytes)))
}
