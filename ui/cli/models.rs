//! `salaam models list`, from the pinned catalog.

use salaam::protocol::{Config, Result};
use salaam::provider::catalog::{self, Model};
use salaam::provider::registry;

use super::Context;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List a provider's models, with limits and prices in dollars for a million tokens
    List {
        /// The provider, as `salaam providers list` names it
        provider: String,
    },
}

pub async fn run(Args::List { provider }: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let provider = registry::find(&provider, &Config::load(&cx.env)?)?;
    let models: Vec<_> = catalog::models(&provider.id).collect();
    // The ID is last, as only the last column is never shortened.
    let row = |model: &Model| {
        let (input, output) = model.price().map(|price| (price.input, price.output)).unzip();
        let price = |price: Option<f64>| price.map_or("?".into(), |price| format!("{price:.2}"));
        [model.context.to_string(), model.max_output_tokens.to_string(), price(input), price(output), model.id.into()]
    };
    let none =
        format!("The catalog has no models for {}. Any name works with --model, at an unknown price.", provider.id);
    cx.out.table(&models, ["CONTEXT", "OUTPUT", "$ IN", "$ OUT", "MODEL"], row, &none)
}
