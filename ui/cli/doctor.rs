//! `salaam doctor`: checks what Salaam depends on, and gives a remedy for each fault. It starts no service.

use std::io::IsTerminal;

use salaam::client::Start;
use salaam::protocol::{Code, Config, Error, OFFLINE, Result, RouteOptions, ServiceStatus, StateDir, VERSION};
use salaam::provider::{credential, registry, route};
use salaam::{client, service};
use serde::Serialize;

use super::Context;
use crate::text;

/// Less room than this is worth a warning.
const LOW_ON_DISK: u64 = 200 << 20;

#[derive(clap::Args)]
pub struct Args {}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Salaam works, without something.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

fn fine(detail: impl Into<String>) -> Result<Finding> {
    Ok(Finding { status: Status::Ok, detail: detail.into(), remedy: None })
}

fn warn(detail: impl Into<String>, remedy: impl Into<String>) -> Result<Finding> {
    Ok(Finding { status: Status::Warning, detail: detail.into(), remedy: Some(remedy.into()) })
}

pub async fn run(_: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let state = cx.state.clone();
    let verifying = tokio::task::spawn_blocking(move || journal(&state));
    let verified = cx.out.meanwhile("Reading the journal", verifying).await?;
    let checks = [
        ("state", state_folder(&cx.state)),
        ("journal", verified),
        ("service", running_service(cx).await),
        ("config", config(cx)),
        ("credentials", credentials(cx)),
        ("sandbox", sandbox(cx).await),
        ("git", git()),
        ("clipboard", clipboard()),
        ("terminal", terminal(cx)),
    ]
    .map(|(check, finding)| Check {
        check,
        finding: finding.unwrap_or_else(|error| Finding {
            status: Status::Failed,
            detail: error.message,
            remedy: Some(error.hint),
        }),
    });
    cx.out.show(&checks, || checks.iter().map(line).collect())?;
    let failed = checks.iter().filter(|it| it.finding.status == Status::Failed);
    match failed.map(|it| it.check).collect::<Vec<_>>() {
        none if none.is_empty() => Ok(()),
        failed => Err(Error::new(
            Code::InvalidState,
            format!("These checks failed: {}", failed.join(", ")),
            "Follow the remedy beside each, then run `salaam doctor` again.",
        )),
    }
}

fn line(Check { check, finding }: &Check) -> String {
    let mark = match finding.status {
        Status::Ok => '✓',
        Status::Warning => '!',
        Status::Failed => '✗',
    };
    let remedy = finding.remedy.iter().map(|it| format!("{:15}{it}\n", ""));
    let remedy: String = remedy.collect();
    format!("{mark} {check:12} {}\n{remedy}", finding.detail)
}

fn state_folder(state: &StateDir) -> Result<Finding> {
    let path = state.path();
    let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    let failed = |cause: rustix::io::Errno| Error::at(nearest)(cause.into());
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).map_err(failed)?;
    let disk = rustix::fs::statvfs(nearest).map_err(failed)?;
    let free = disk.f_bavail * disk.f_frsize;
    let detail = format!("{}, with {} free", path.display(), text::size(free));
    match free < LOW_ON_DISK {
        true => warn(detail, "Make room: a full disk refuses new instructions."),
        false => fine(detail),
    }
}

fn journal(state: &StateDir) -> Result<Finding> {
    match service::verify_journal(state)? {
        Some(bytes) => fine(format!("{}, and whole", text::size(bytes))),
        None => fine("none yet; the first session makes it"),
    }
}

async fn running_service(cx: &Context) -> Result<Finding> {
    let health = match cx.listen(Start::Never).await {
        Ok((client, _)) => client.call(ServiceStatus {}).await?,
        Err(error) if error.code == Code::ServiceNotRunning => {
            client::start::saved_options(&cx.state)?;
            return fine("not running; it starts when it is needed");
        }
        Err(error) => return Err(error),
    };
    let detail = format!("{} is running (pid {})", health.version, health.pid);
    match health.version == VERSION {
        true => fine(detail),
        false => warn(
            format!("{detail}, and this client is {VERSION}"),
            "When its work is done, `salaam service stop` lets this version take over.",
        ),
    }
}

fn config(cx: &Context) -> Result<Finding> {
    Config::load(&cx.env)?;
    crate::tui::check_settings(&cx.env)?;
    let path = salaam::protocol::config_dir(&cx.env)?.join("config.toml");
    fine(match path.exists() {
        true => path.display().to_string(),
        false => format!("the defaults, as there is no {}", path.display()),
    })
}

/// Makes no request, so it cannot tell whether the provider accepts the credential.
fn credentials(cx: &Context) -> Result<Finding> {
    const SET_ONE: &str = "`salaam auth set PROVIDER` saves a key; `salaam providers list` names them.";
    let config = Config::load(&cx.env).unwrap_or_default();
    let options: RouteOptions = client::start::saved_options(&cx.state).unwrap_or_default().route;
    let route = route::resolve(&options, &cx.env, &config, true)?;
    if route.provider == OFFLINE {
        return warn("new sessions are offline, with no model", SET_ONE);
    }
    let uses = format!("new sessions use {} {}", route.provider, route.model);
    let source = credential::status(&registry::find(&route.provider, &config)?, &cx.env);
    match (source.problem, source.location) {
        (Some(problem), _) => Err(Error::new(Code::NoCredential, problem, SET_ONE)),
        (None, Some(place)) => fine(format!("{uses}, with the credential in {place}")),
        (None, None) => warn(format!("{uses}, with no credential"), SET_ONE),
    }
}

async fn sandbox(cx: &Context) -> Result<Finding> {
    let scratch = tempfile::tempdir()?;
    let state = StateDir::locate(Some(scratch.path().into()), &cx.env)?;
    match salaam::probe_sandbox(&state).await {
        Ok(()) => fine("a command ran in it"),
        Err(error) => warn(error.message, error.hint),
    }
}

fn git() -> Result<Finding> {
    match std::process::Command::new("git").arg("--version").output() {
        Ok(git) if git.status.success() => fine(String::from_utf8_lossy(&git.stdout).trim()),
        _ => warn("it does not run", "Install Git for worktrees and commits."),
    }
}

fn clipboard() -> Result<Finding> {
    if crate::clipboard::is_available() {
        return fine("text and images can be pasted");
    }
    warn(
        "none is within reach, so copying asks the terminal (OSC 52)",
        "To attach an image, paste its path, or use --host from your own machine.",
    )
}

fn terminal(cx: &Context) -> Result<Finding> {
    let name = cx.env.get("TERM").unwrap_or("dumb");
    if name == "dumb" || !std::io::stdin().is_terminal() {
        return warn(
            "there is none here that the full screen could use",
            "`salaam run TEXT` and `salaam attach --plain` work anywhere.",
        );
    }
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].map(|name| cx.env.get(name));
    let locale = locale.into_iter().flatten().next().unwrap_or("C");
    if !locale.to_lowercase().replace('-', "").contains("utf8") {
        return warn(
            format!("{name}, in the locale {locale}, which is not UTF-8"),
            "If borders and marks are garbled, set LANG=C.UTF-8.",
        );
    }
    let (columns, rows) = crossterm::terminal::size()?;
    fine(format!("{name}, {columns}×{rows}"))
}
