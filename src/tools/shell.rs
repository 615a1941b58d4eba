//! `shell`: one command as an operation, to its end or as a background job.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::command::{Command, End, Grants};
use super::{Call, Outcome, Tool, job, sandbox};
use crate::protocol::{Access, Action, Code, Confinement, Error, Result, ToolOutput};
use crate::workspace::place::Place;

const DEFAULT_SECONDS: u64 = 300;
const MAX_SECONDS: u64 = 24 * 60 * 60;
const MAX_WRITE_PATHS: usize = 16;

#[derive(Deserialize, JsonSchema)]
pub struct Shell {
    command: String,
    /// Default 300; for a background job, a day
    timeout_seconds: Option<u64>,
    /// Keep it running, as for a server; see the job tool
    background: Option<bool>,
    /// Ask for the network
    network: Option<bool>,
    /// Ask to write these too: [".git"] to commit, a path outside the folder, a secret file
    write_paths: Option<Vec<String>>,
    /// Ask to run with no sandbox, as a last resort
    unsandboxed: Option<bool>,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const DESCRIPTION: &str = "Run a bash command in the session's folder, with no terminal or input. Each call is a new shell, and its processes \
        end with it. Unless access is full it is sandboxed: it sees only the system, toolchains and the folder, keeps only what it writes to the \
        folder (not .git) or /tmp, and has no secrets and no network but its own localhost. The user must approve anything more.";
    const ACCESS: Access = Access::Ask;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        Command::check_text(&self.command)?;
        let background = self.background.unwrap_or(false);
        let default = if background { MAX_SECONDS } else { DEFAULT_SECONDS };
        let seconds = self.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(default).min(MAX_SECONDS);
        if background {
            job::check_room(call.session.id)?;
        }
        let confinement = if call.session.access == Access::Full || self.unsandboxed == Some(true) {
            Confinement::Unsandboxed
        } else {
            match sandbox::available(&call.state).await {
                Ok(()) => Confinement::Sandboxed,
                Err(error) => Confinement::Unavailable(format!("{}. {}", error.message, error.hint)),
            }
        };
        let grants = match confinement {
            Confinement::Sandboxed => Some(Grants {
                network: self.network.unwrap_or(false),
                write_paths: self.write_paths(call)?,
                ..call.journal.read(|tx| Grants::by_rules(tx, &call.session))?
            }),
            _ => None,
        };
        let Grants { network, write_paths, .. } = grants.clone().unwrap_or_default();
        let cwd = call.session.cwd.clone();
        let action = Action::Command {
            command: self.command.clone(),
            cwd: cwd.clone(),
            background,
            network,
            write_paths,
            sandbox: confinement,
        };
        let command = Command {
            text: self.command,
            folder: cwd,
            env: (*call.env).clone(),
            state: call.state.clone(),
            timeout: Duration::from_secs(seconds),
            sandbox: grants,
        };
        let work = async {
            let outcome = if background {
                job::start(call, command).await.map(Outcome::Succeeded)
            } else {
                to_its_end(call, command).await
            };
            outcome.unwrap_or_else(|error| Outcome::Failed(error.into()))
        };
        call.operate(action, work).await
    }
}

impl Shell {
    /// Leaves out what the sandbox may write anyway, so that nobody is asked for nothing.
    fn write_paths(&self, call: &Call) -> Result<Vec<PathBuf>> {
        let given = self.write_paths.as_deref().unwrap_or_default();
        if given.len() > MAX_WRITE_PATHS {
            return Err(Error::new(
                Code::TooLarge,
                format!("write_paths takes at most {MAX_WRITE_PATHS} paths"),
                "Name a folder that holds them.",
            ));
        }
        let mut paths = Vec::new();
        for path in given {
            let place = Place::resolve(&call.session.cwd, path, &call.env)?;
            if place.outside && !place.real.exists() {
                let hint = "Name the nearest folder above it that exists in write_paths.";
                return Err(Error::new(Code::NotFound, format!("{} does not exist", place.shown), hint));
            }
            if place.write_concern().is_some() && !paths.contains(&place.real) {
                paths.push(place.real);
            }
        }
        Ok(paths)
    }
}

async fn to_its_end(call: &Call, command: Command) -> Result<Outcome> {
    let finished = command.run(|text| call.output(&text), call.stopped()).await?;
    let report = finished.report();
    Ok(match finished.end {
        End::Exited(_) | End::Signalled(_) => Outcome::Succeeded(report),
        End::TimedOut | End::Stopped => Outcome::Failed(report),
        End::Lost => Outcome::Unknown(report),
    })
}
