//! `salaam children`: one child's state and result.

use salaam::protocol::{AcknowledgeChild, InspectChild, ReadChildResult, Result};

use super::Context;
use super::flags::CommandFlags;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Show a child's state and what it was granted
    Inspect {
        /// The start of its ID
        child: String,
    },
    /// Read a child's result, without acknowledging it
    Result {
        /// The start of its ID
        child: String,
    },
    /// Acknowledge a result; doing so again changes nothing
    Ack {
        /// The start of its ID
        child: String,
        /// The ID of the result that you read
        #[arg(long)]
        result: String,
        #[command(flatten)]
        flags: CommandFlags,
    },
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    match args {
        Args::Inspect { child } => cx.out.object(&client.call(InspectChild { child }).await?),
        Args::Result { child } => cx.out.object(&client.call(ReadChildResult { child }).await?),
        Args::Ack { child, result, flags } => {
            let child = client.enveloped(flags.envelope(AcknowledgeChild { child, result })).await?;
            cx.out.show(&child, || format!("The result of {} is acknowledged.", child.step_key))
        }
    }
}
