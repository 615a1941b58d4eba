//! `salaam providers list`, which needs no network and no service.

use salaam::protocol::{Config, Result};
use salaam::provider::registry::{self, Provider};

use super::Context;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the built-in providers and those in config.toml
    List,
}

pub async fn run(Args::List: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let providers: Vec<_> = registry::all(&Config::load(&cx.env)?).collect();
    let row =
        |provider: &Provider| [provider.id.to_string(), provider.name.to_string(), provider.key_variables.join(" ")];
    cx.out.table(&providers, ["ID", "NAME", "KEY VARIABLE"], row, "")
}
