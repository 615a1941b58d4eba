//! `salaam session retry-failed`.

use salaam::protocol::{AttemptId, Error, Result, SessionId};
use serde::Serialize;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// List the sessions, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Also those that a terminal controls
    #[arg(long)]
    takeover: bool,
}

#[derive(Serialize)]
struct Retried {
    session_id: SessionId,
    name: String,
    attempt_id: Option<AttemptId>,
    /// Why there is no new attempt.
    error: Option<Error>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let mut all = Vec::new();
    for session in client.failed_sessions().await? {
        let outcome = match args.dry_run {
            true => Ok(None),
            false => client.retry(&session, args.takeover).await.map(|attempt| Some(attempt.id)),
        };
        all.push(Retried {
            session_id: session.id,
            name: session.name,
            attempt_id: outcome.clone().unwrap_or_default(),
            error: outcome.err(),
        });
    }
    let row = |one: &Retried| {
        let done = if args.dry_run { "would be retried" } else { "retrying" };
        let outcome = one.error.as_ref().map_or(done, |error| &error.message);
        [one.session_id.short(), one.name.clone(), outcome.into()]
    };
    cx.out.table(&all, ["ID", "NAME", "OUTCOME"], row, "No session's latest turn failed.")?;
    let mut errors = all.iter().filter_map(|one| one.error.as_ref());
    match errors.next() {
        Some(first) => {
            let message = format!("{} of {} sessions were not retried", errors.count() + 1, all.len());
            Err(Error::new(first.code, message, &first.hint))
        }
        None => Ok(()),
    }
}
