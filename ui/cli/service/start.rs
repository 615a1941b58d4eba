//! `salaam service start`.

use std::path::PathBuf;

use salaam::client::start;
use salaam::protocol::{Code, Error, Health, Result, ServiceOptions, ServiceStatus, StopService};

use crate::cli::Context;
use crate::cli::flags::RouteFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Stay in this process, for a supervisor such as systemd
    #[arg(long)]
    foreground: bool,
    /// Use the flags that the last start saved, as an automatic start does
    #[arg(long, conflicts_with_all = ["RouteFlags", "effect_socket"])]
    saved: bool,
    #[command(flatten)]
    route: RouteFlags,
    /// The Unix socket of the effect connector
    #[arg(long, value_name = "PATH")]
    effect_socket: Option<PathBuf>,
    /// The connector has no idempotency keys and no receipt lookup
    #[arg(long, requires = "effect_socket")]
    effect_opaque: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let options = ServiceOptions {
        route: args.route.into(),
        effect_socket: args.effect_socket.map(std::path::absolute).transpose()?,
        effect_opaque: args.effect_opaque,
    };
    let options = if args.saved { start::saved_options(&cx.state)? } else { options };
    let was_running = start::is_running(&cx.state)?;
    if args.foreground {
        return serve_here(options, was_running, cx).await;
    }
    if !was_running {
        start::launch(&cx.state, options.clone()).await?;
    }
    super::status::show(&confirm(&options, was_running, cx).await?, cx)
}

async fn serve_here(options: ServiceOptions, was_running: bool, cx: &Context) -> Result<()> {
    let (state, taken) = (cx.state.clone(), options.clone());
    let service = tokio::task::spawn_blocking(|| salaam::service::run(state, taken));
    while !service.is_finished() && !start::is_running(&cx.state)? {
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    if !was_running && !service.is_finished() {
        confirm(&options, false, cx).await?;
    }
    service.await?
}

/// Saves the options if the service follows them. A new service that cannot use them is stopped.
async fn confirm(options: &ServiceOptions, was_running: bool, cx: &Context) -> Result<Health> {
    let client = cx.connect().await?;
    let health = client.call(ServiceStatus {}).await;
    if health.is_err() && !was_running && client.call(StopService { if_idle: true }).await.is_ok() {
        start::wait_for_exit(&cx.state).await?;
    }
    let health = health?;
    if let Some(flag) = conflict(options, &health) {
        return Err(Error::new(
            Code::RouteConflict,
            format!("A service (pid {}) is running with another {flag}", health.pid),
            format!(
                "`{} service stop` ends it. A new session can also take its own --provider and --model.",
                client.invocation()
            ),
        ));
    }
    if !was_running || *options != ServiceOptions::default() {
        start::save_options(&cx.state, options)?;
    }
    Ok(health)
}

/// The first flag that was given and that the running service does not follow.
fn conflict(wanted: &ServiceOptions, running: &Health) -> Option<&'static str> {
    fn differs<T: PartialEq>(wanted: &Option<T>, given: &Option<T>, resolved: Option<T>) -> bool {
        wanted.is_some() && wanted != given && *wanted != resolved
    }
    let (new, old, route) = (&wanted.route, &running.options.route, running.route.clone());
    let connector = |it: &ServiceOptions| (it.effect_socket.clone(), it.effect_opaque);
    let limit = route.max_output_tokens;
    let flags = [
        ("--provider", differs(&new.provider, &old.provider, Some(route.provider))),
        ("--model", differs(&new.model, &old.model, Some(route.model))),
        ("--base-url", differs(&new.base_url, &old.base_url, route.base_url)),
        ("--effort", differs(&new.effort, &old.effort, route.effort)),
        ("--max-output-tokens", differs(&new.max_output_tokens, &old.max_output_tokens, limit)),
        ("effect connector", wanted.effect_socket.is_some() && connector(wanted) != connector(&running.options)),
    ];
    flags.into_iter().find_map(|(flag, differs)| differs.then_some(flag))
}
