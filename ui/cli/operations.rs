//! `salaam operations`: what was done, and settling what is unknown.

use salaam::protocol::{
    Digest, InspectOperation, ListOperations, Operation, OperationState, Reconcile, Resolution, Resolve, Result,
};

use super::Context;
use super::flags::{CommandFlags, one_of};
use crate::review;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the latest operations, oldest first
    List {
        /// Only this session's
        #[arg(long)]
        session: Option<String>,
        /// Only those whose outcome is unknown
        #[arg(long)]
        unknown: bool,
    },
    /// Show an operation, with its receipt or attestation
    Inspect {
        /// The start of its ID
        operation: String,
    },
    /// Ask the connector for the receipt of an unknown outcome; nothing is sent again
    Reconcile {
        /// The start of its ID
        operation: String,
    },
    /// Record your own word on an unknown outcome
    Resolve {
        /// The start of its ID
        operation: String,
        /// The digest that you reviewed
        #[arg(long)]
        digest: String,
        /// The revision that you reviewed
        #[arg(long, value_name = "N")]
        revision: u64,
        /// What happened
        #[arg(long, ignore_case = true, value_parser = one_of::<Resolution>())]
        outcome: Resolution,
        /// How you know
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        evidence: String,
        #[command(flatten)]
        flags: CommandFlags,
    },
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let operation = match args {
        Args::List { session, unknown } => {
            let row = |it: &Operation| [it.id.short(), it.session_id.short(), it.state.to_string(), it.summary.clone()];
            return cx
                .table(
                    ListOperations { session, unknown },
                    ["ID", "SESSION", "STATE", "OPERATION"],
                    row,
                    "There are no such operations.",
                )
                .await;
        }
        Args::Inspect { operation } => cx.connect().await?.call(InspectOperation { operation }).await?,
        Args::Reconcile { operation } => cx.connect().await?.call(Reconcile { operation }).await?,
        Args::Resolve { operation, digest, revision, outcome, evidence, flags } => {
            let resolve = Resolve { operation, digest: Digest(digest), revision, outcome, evidence };
            cx.connect().await?.enveloped(flags.envelope(resolve)).await?
        }
    };
    cx.out.show(&operation, || match operation.state {
        OperationState::OutcomeUnknown => format!("{}\n\n{}", review::operation(&operation), operation.blockage().hint),
        _ => review::operation(&operation),
    })
}
