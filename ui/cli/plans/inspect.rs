//! `salaam plans inspect`.

use salaam::protocol::{Code, Error, InspectPlan, Result};

use crate::cli::{Context, write_out};
use crate::plan::report;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The start of its ID
    plan: String,
    /// Print the report even when piped
    #[arg(long, conflicts_with = "output")]
    markdown: bool,
    /// Print all the output of this check's latest run instead
    #[arg(long, value_name = "CHECK")]
    output: Option<String>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let plan = client.call(InspectPlan { plan: args.plan }).await?;
    if let Some(check) = args.output {
        let artifact = plan.receipts.iter().rev().filter(|it| it.check == check).find_map(|it| it.output.clone());
        let artifact = artifact.ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("No check {check:?} has ended in this plan"),
                "Without --output, the report lists those that have.",
            )
        })?;
        return write_out(&(text::output(&String::from_utf8_lossy(&client.artifact(artifact).await?)) + "\n"));
    }
    if args.markdown {
        return write_out(&text::clean(&report(&plan)));
    }
    let next = plan.error.as_ref().filter(|_| plan.resumable).map(|error| error.hint.as_str());
    cx.out.show(&plan, || format!("{}\n{}", report(&plan), next.unwrap_or_default()))
}
