//! `salaam session fork`.

use salaam::protocol::{Fork, Result};

use crate::cli::Context;
use crate::cli::flags::{AgentFlag, CommandFlags, RouteFlags};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// Leave out this attempt and all after it; `session undo --since ID` restores the files
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// The new session's name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    route: RouteFlags,
    #[command(flatten)]
    agent: AgentFlag,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let fork = args.flags.envelope(Fork {
        session: args.session,
        before: args.before,
        route: Some(args.agent.on(args.route)),
        name: args.name,
    });
    super::inspect::show_new(&client.enveloped(fork).await?, &client, cx)
}
