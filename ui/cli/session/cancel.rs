//! `salaam session cancel`.

use salaam::protocol::{AttemptState, Cancel, Result};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// The attempt, running or queued [default: the one that is running]
    #[arg(long)]
    attempt: Option<String>,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let session = client.session(&args.session).await?;
    // Named here, so that a retry from the outbox cannot stop a later attempt.
    let latest = session.latest.map(|latest| latest.id.to_string());
    let cancel = Cancel { session: session.id.to_string(), attempt: args.attempt.or(latest) };
    let cancelled = client.send(session.id, args.flags.envelope(cancel)).await?;
    cx.out.show(&cancelled, || {
        let (attempt, salaam) = (&cancelled.attempt, client.invocation());
        let mut words = match (attempt.id.short(), attempt.state) {
            (id, AttemptState::Cancelled) => format!("Attempt {id} is cancelled.\n"),
            (id, state) => format!("Nothing was stopped: attempt {id} had ended as {state}.\n"),
        };
        for operation in &cancelled.unresolved_operations {
            words += &format!("This may have happened: {salaam} operations inspect {operation}\n");
        }
        words
    })
}
