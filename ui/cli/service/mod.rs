//! `salaam service`: the process that owns the sessions.

mod install;
mod start;
mod status;
mod stop;

use salaam::protocol::Result;

pub use start::detached;

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

commands! {
    /// Start the service, and save these flags for automatic starts
    Start => start,
    /// Show the running service
    Status => status,
    /// Stop the service, which interrupts any running work
    Stop => stop,
    /// Write a systemd or launchd user unit that keeps the service running
    Install => install,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    args.command.run(cx).await
}
