//! `salaam auth logout`.

use salaam::protocol::{Config, Result};
use salaam::provider::credential::{self, Source};
use salaam::provider::registry;
use serde::Serialize;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The provider, as `salaam auth status` names it
    provider: String,
}

#[derive(Serialize)]
struct Outcome {
    removed: bool,
    #[serde(flatten)]
    left: Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let provider = registry::find(&args.provider, &Config::load(&cx.env)?)?;
    let outcome =
        Outcome { removed: credential::forget(&provider, &cx.env)?, left: credential::status(&provider, &cx.env) };
    cx.out.show(&outcome, || {
        let done = match outcome.removed {
            true => format!("Removed the saved credential of {}. Only the provider can revoke it.", provider.id),
            false => format!("There is no saved credential of {}.", provider.id),
        };
        let left = outcome.left.location.as_ref().map(|location| format!("\nIt still has one from {location}."));
        done + &left.unwrap_or_default()
    })
}
