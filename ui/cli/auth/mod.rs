//! `salaam auth`: credentials, which are files of this user's and need no service.

mod login;
mod logout;
mod set;
mod status;

use salaam::protocol::Result;

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

commands! {
    /// Save an API key, from a hidden prompt or standard input
    Set => set,
    /// Set a provider up in its own way: a sign-in, or a key
    Login => login,
    /// Show where each credential comes from, and no secret
    Status => status,
    /// Remove a saved credential
    Logout => logout,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    args.command.run(cx).await
}
