//! `salaam session commit`.

use salaam::protocol::{ChangeScope, CommitChanges, Result};

use super::changes::ScopeFlags;
use crate::cli::Context;
use crate::cli::flags::CommandFlags;
use crate::invocation::input::read_text;
use crate::review;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// The commit message; `-` reads standard input
    #[arg(long, short)]
    message: String,
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let commit = args.flags.envelope(CommitChanges {
        session: args.session,
        scope: args.scope.or(ChangeScope::Session),
        message: read_text(args.message)?,
    });
    let committed = cx.connect().await?.enveloped(commit).await?;
    cx.out.show(&committed, || format!("Committed {}.", review::committed(&committed)))
}
