//! `salaam session usage`.

use salaam::protocol::{Result, SessionUsage};

use crate::cli::Context;
use crate::cli::usage::dollars;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
}

pub async fn run(Args { session }: Args, cx: &Context) -> Result<()> {
    let usage = cx.connect().await?.call(SessionUsage { session }).await?;
    cx.out.show(&usage, || {
        let usage = &usage.totals;
        let estimate = if usage.estimated_cost_usd > 0.0 { ", estimated from the catalog's prices" } else { "" };
        let unknown = match usage.unknown {
            0 => String::new(),
            count => format!("\nUnpriced  {count}, not in the cost: no usage was reported, or the price is unknown"),
        };
        let cost = dollars(usage);
        format!(
            "Requests  {}\nTokens    {} in ({} from the cache), {} out\nCost      {cost}{estimate}{unknown}",
            usage.requests, usage.input_tokens, usage.cached_tokens, usage.output_tokens
        )
    })
}
