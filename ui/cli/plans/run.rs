//! `salaam plans run`.

use std::path::PathBuf;

use salaam::client::PlanFile;
use salaam::protocol::{Access, Error, NewPlan, Result, Submit};

use crate::cli::Context;
use crate::cli::flags::{CommandFlags, NewSessionFlags};

#[derive(clap::Args)]
pub struct Args {
    /// The plan; `-` reads standard input
    file: PathBuf,
    /// Wait for the plan to end, and fail unless it succeeds
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    session: NewSessionFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let file = PlanFile::read(&args.file)?;
    let client = cx.connect_creating().await?;
    let session = args.flags.new_session();
    let text = file.spec.first_instruction().to_owned();
    let submit = Submit {
        session: session.to_string(),
        create: Some(args.session.resolve(&client, file.spec.access.unwrap_or(Access::Auto)).await?),
        // An `@` is plain text in every step, and so in the first.
        verbatim: std::iter::once(0..text.len()).collect(),
        text,
        plan: Some(Box::new(NewPlan { spec: file.spec.clone(), check_first: false })),
        ..Submit::default()
    };
    let attempt = client.send(session, args.flags.envelope(submit)).await.map_err(|error| file.locate(error))?;
    let plan = attempt.plan.ok_or_else(|| Error::internal("The service ran the instruction without its plan"))?;
    let plan = super::as_it_stands(&client, plan).await?;
    super::follow(&client, plan, args.wait, cx).await
}
