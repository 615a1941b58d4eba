//! `salaam plans list`.

use salaam::protocol::{ListPlans, Plan, Result, StepState};

use crate::cli::Context;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Only this session's
    #[arg(long)]
    session: Option<String>,
    /// How many to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
}

pub async fn run(Args { session, limit }: Args, cx: &Context) -> Result<()> {
    let row = |plan: &Plan| {
        let done = plan.steps.iter().filter(|step| step.state == StepState::Done).count();
        let retired = if plan.retirement.is_some() { ", retired" } else { "" };
        [
            plan.id.short(),
            plan.session_id.short(),
            format!("{}{retired}", plan.state),
            format!("{done}/{}", plan.steps.len()),
            text::fit(plan.objective.trim(), 60),
        ]
    };
    cx.table(
        ListPlans { session, limit },
        ["ID", "SESSION", "STATE", "STEPS", "OBJECTIVE"],
        row,
        "There are no plans. `salaam plans init` writes one to start from.",
    )
    .await
}
