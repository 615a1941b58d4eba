//! `salaam auth status`.

use salaam::protocol::{Config, Result};
use salaam::provider::credential::{self, Source};
use salaam::provider::registry;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// One provider [default: all that have a credential]
    provider: Option<String>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let config = Config::load(&cx.env)?;
    let sources: Vec<_> = match args.provider {
        Some(id) => vec![credential::status(&registry::find(&id, &config)?, &cx.env)],
        None => registry::all(&config).filter_map(|provider| credential::source(&provider, &cx.env)).collect(),
    };
    let row = |source: &Source| {
        let place = source.problem.clone().or_else(|| source.location.clone());
        [
            source.provider.clone(),
            source.source.to_string(),
            source.origin.clone().unwrap_or_default(),
            place.unwrap_or_default(),
        ]
    };
    cx.out.table(
        &sources,
        ["PROVIDER", "SOURCE", "ONLY FOR", "FROM"],
        row,
        "No provider has a credential. Add one with `salaam auth login PROVIDER`.",
    )
}
