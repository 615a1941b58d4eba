//! `salaam service status`.

use salaam::client::Start;
use salaam::protocol::{Health, OFFLINE, Result, ServiceStatus};

use crate::cli::Context;
use crate::cli::print::describe_route;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, cx: &Context) -> Result<()> {
    let (client, _) = cx.listen(Start::Never).await?;
    show(&client.call(ServiceStatus {}).await?, cx)
}

pub fn show(health: &Health, cx: &Context) -> Result<()> {
    cx.out.show(health, || {
        let Health { pid, version, route, .. } = health;
        let activity = if health.busy { "working" } else { "idle" };
        let limits = match health.task_token_budgets {
            true => "",
            false => "\nThis route cannot cap output tokens, so plans cannot have token limits.",
        };
        let unless = match route.provider == OFFLINE && health.options.route.provider.is_none() {
            true => "; `salaam` and `run` take a provider with a credential",
            false => "",
        };
        format!(
            "Salaam {version} is running (pid {pid}), {activity}.\nSocket  {}\nRoute   {}{unless}{limits}",
            health.socket.display(),
            describe_route(route)
        )
    })
}
