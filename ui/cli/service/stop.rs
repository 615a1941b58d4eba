//! `salaam service stop`.

use salaam::client::{Start, start};
use salaam::protocol::{Code, Result, StopService};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Refuse if that would interrupt work
    #[arg(long)]
    if_idle: bool,
}

pub async fn run(Args { if_idle }: Args, cx: &Context) -> Result<()> {
    let (client, _) = cx.listen(Start::Never).await?;
    match client.call(StopService { if_idle }).await {
        Err(error) if error.code != Code::Disconnected => return Err(error),
        _ if cx.remote.is_some() => {}
        _ => cx.out.meanwhile("Stopping", start::wait_for_exit(&cx.state)).await?,
    }
    let stopped = serde_json::json!({ "stopped": true });
    cx.out.show(&stopped, || "The service has stopped.".into())
}
