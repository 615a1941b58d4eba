//! `salaam session continue`.

use salaam::protocol::{Code, Error, Result, Submit};

use super::submit::Delivery;
use crate::cli::Context;
use crate::invocation::input::read_text;

#[derive(clap::Args)]
pub struct Args {
    /// The attempt to go on from [default: the latest]
    #[arg(long)]
    attempt: Option<String>,
    /// A new instruction to go on with; `-` reads standard input
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    delivery: Delivery,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let attempt = match args.attempt {
        Some(attempt) => attempt,
        None => latest_attempt(&args.delivery.session, cx).await?,
    };
    let submit =
        Submit { text: read_text(args.text.unwrap_or_default())?, continues: Some(attempt), ..Submit::default() };
    args.delivery.deliver(submit, cx).await
}

async fn latest_attempt(session: &str, cx: &Context) -> Result<String> {
    let latest = cx.connect().await?.session(session).await?.latest;
    latest.map(|attempt| attempt.id.to_string()).ok_or_else(|| {
        Error::new(
            Code::InvalidState,
            "That session has no attempt to go on from",
            "`salaam session submit` gives it its first instruction.",
        )
    })
}
