//! `salaam service status`.

use salaam::client::Start;
use salaam::protocol::{Health, Result, ServiceStatus};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, cx: &Context) -> Result<()> {
    let (client, _) = cx.listen(Start::Never).await?;
    show(&client.call(ServiceStatus {}).await?, cx)
}

pub fn show(health: &Health, cx: &Context) -> Result<()> {
    cx.out.show(health, || {
        let Health {
            pid,
            version,
            route,
            ..
        } = health;
        let activity = if health.busy { "working" } else { "idle" };
        let limits = match health.task_token_budgets {
            true => "",
            false => "\nThis route cannot cap output tokens, so plans cannot have token limits.",
        };
        format!(
            "Salaam {version} is running (pid {pid}), {activity}.\nSocket  {}\nRoute   {} {}{limits}",
            health.socket.display(),
            route.provider,
            route.model
        )
    })
}
