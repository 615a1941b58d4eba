//! `salaam usage`: the ledger of all sessions, summed.

use std::num::NonZeroU16;

use salaam::protocol::{Result, SumUsage, Totals, UsageGroup, UsageKey};

use super::{Context, flags};

#[derive(clap::Args)]
pub struct Args {
    /// What to sum by; several go together, as in --by day,model
    #[arg(long, value_delimiter = ',', default_value = "day", value_parser = flags::one_of::<UsageKey>())]
    by: Vec<UsageKey>,
    /// Only today and the days before it, this many in all
    #[arg(long, value_name = "N")]
    days: Option<NonZeroU16>,
}

pub async fn run(Args { mut by, days }: Args, cx: &Context) -> Result<()> {
    by.sort();
    by.dedup();
    let title = by.iter().map(UsageKey::to_string).collect::<Vec<_>>().join(", ").to_uppercase();
    let row = |UsageGroup { day, model, folder, totals }: &UsageGroup| {
        let keys = [day.map(|day| day.to_string()), model.clone(), folder.clone()];
        [
            totals.requests.to_string(),
            totals.input_tokens.to_string(),
            totals.output_tokens.to_string(),
            dollars(totals),
            totals.unknown.to_string(),
            keys.into_iter().flatten().collect::<Vec<_>>().join("  "),
        ]
    };
    cx.table(
        SumUsage { by, days },
        ["REQUESTS", "TOKENS IN", "TOKENS OUT", "COST", "UNPRICED", &title],
        row,
        "No model requests were made.",
    )
    .await
}

/// A sum with any estimate in it is marked, and one of nothing but unpriced requests is not shown as free.
pub fn dollars(totals: &Totals) -> String {
    match totals.unknown {
        1.. if totals.unknown == totals.requests => "unknown".into(),
        _ if totals.estimated_cost_usd > 0.0 => format!("~${:.4}", totals.known_cost_usd),
        _ => format!("${:.4}", totals.known_cost_usd),
    }
}
