//! `salaam plans`: checked tasks, which succeed on evidence.

mod cancel;
mod continuation;
mod init;
mod inspect;
mod list;
mod retire;
mod run;

use salaam::client::Client;
use salaam::protocol::{Code, Error, InspectPlan, Plan, PlanId, PlanState, Result};

use super::Context;
use crate::launch;

commands! {
    /// Write a commented plan to start from
    Init => init,
    /// Start a plan from a TOML or JSON file, in a new session
    Run => run,
    /// List plans, the latest first
    List => list,
    /// Report a plan's steps, budget and receipts, as Markdown for a pull request
    Inspect => inspect,
    /// Go on from the step that stopped, with the budget that is left
    Continue => continuation,
    /// Stop a plan for good; its changes stay
    Cancel => cancel,
    /// Audit a cancelled plan, and close it if every effect is accounted for
    Retire => retire,
}

/// A command's saved reply cannot say which receipts are fresh: that takes a look at the folder as it is now.
async fn as_it_stands(client: &Client, plan: PlanId) -> Result<Plan> {
    client.call(InspectPlan { plan: plan.to_string() }).await
}

/// Shows a plan that has just been set going; with `wait`, at its end, and then only a success is one.
async fn follow(client: &Client, plan: Plan, wait: bool, cx: &Context) -> Result<()> {
    let (salaam, id) = (client.invocation(), plan.id.short());
    let ways = format!(
        "`{salaam} attach {}` watches it; `{salaam} plans inspect {id}` reports on it; `{salaam} plans cancel {id}` stops it.",
        plan.session_id.short()
    );
    let cautions: String = crate::plan::cautions(&plan).into_iter().map(|caution| caution + ".\n").collect();
    let begun = format!("Plan {id} is {}.\n{cautions}{ways}", plan.state);
    if !wait {
        return cx.out.show(&plan, || begun);
    }
    let leave = launch::asked_to_leave()?;
    if !cx.out.json {
        super::write_out(&format!("{}\n\n", crate::text::clean(&begun)))?;
    }
    let plan = tokio::select! {
        ended = cx.out.meanwhile("Working", client.wait_for_plan(&plan)) => ended?,
        () = leave => return Err(Error::new(Code::Cancelled, "Detached; the plan goes on", ways)),
    };
    cx.out.show(&plan, || crate::plan::report(&plan))?;
    succeeded(plan.state, plan.error)
}

/// A plan's end, as a command's outcome.
pub fn succeeded(state: PlanState, error: Option<Error>) -> Result<()> {
    match state {
        PlanState::Succeeded => Ok(()),
        _ => Err(error.unwrap_or_else(|| Error::internal(format!("The plan is {state}")))),
    }
}
