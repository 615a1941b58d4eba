//! `salaam demo`: three scripted sessions on a service of their own, in a folder that is thrown away.

mod connector;

use std::os::unix::net::UnixListener;
use std::path::Path;

use salaam::client::{Client, Endpoint, Start};
use salaam::protocol::{
    Code, CreateSession, Error, NewSession, OFFLINE, Result, RouteOptions, ServiceOptions, Session, StateDir, Submit,
};
use salaam::provider::tour;
use tokio::task::spawn_blocking;

use super::{Context, write_out};
use crate::launch::{self, Launch, Open};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, cx: &Context) -> Result<()> {
    if cx.remote.is_some() {
        let message = "The demo runs only on this machine";
        return Err(Error::new(Code::InvalidInput, message, "Leave out --host."));
    }
    launch::require_terminal(cx)?;
    // Not $TMPDIR, which may be too long for a socket's path.
    let scratch = tempfile::Builder::new().prefix("salaam-demo-").tempdir_in("/tmp")?;
    let root = scratch.path().canonicalize()?;
    let state = StateDir::locate(Some(root.join("state")), &cx.env)?;
    state.create()?;
    let socket = state.join("effects.sock");
    let listener = UnixListener::bind(&socket).map_err(Error::at(&socket))?;
    std::thread::spawn(|| connector::serve(listener));
    let options = ServiceOptions { effect_socket: Some(socket), ..ServiceOptions::default() };
    let serving = state.clone();
    let service = spawn_blocking(|| salaam::service::start_embedded(serving, options)).await??;
    let outcome = show(&root, state, cx).await;
    outcome.and(spawn_blocking(|| service.stop()).await?)?;
    write_out("The demo's folder and sessions are gone. `salaam` opens a real session here.\n")
}

async fn show(root: &Path, state: StateDir, cx: &Context) -> Result<()> {
    // The screen keeps the user's theme and keys; the sessions get none of their servers or commands.
    let mut env = cx.env.clone();
    env.0.insert("XDG_CONFIG_HOME".into(), root.join("config").display().to_string());
    let endpoint = Endpoint { state: state.clone(), remote: None, env };
    let (client, notices) = Client::open(endpoint, Start::Never);
    let cwd = root.join("shop");
    for (name, content) in tour::FILES {
        let file = cwd.join(name);
        std::fs::create_dir_all(file.parent().unwrap_or(&cwd))?;
        std::fs::write(file, content)?;
    }
    let mut sessions = Vec::new();
    for scene in &tour::SCENES {
        sessions.push(begin(&client, &cwd, scene).await?);
    }
    let launch = Launch {
        client: client.clone(),
        notices,
        env: cx.env.clone(),
        state,
        embedded: true,
        open: Open::Demo(sessions),
    };
    let outcome = crate::tui::run(launch).await;
    client.close().await;
    outcome
}

async fn begin(client: &Client, cwd: &Path, scene: &tour::Scene) -> Result<Session> {
    let new = NewSession {
        cwd: cwd.into(),
        name: Some(scene.name.into()),
        access: scene.access,
        route: RouteOptions {
            provider: Some(OFFLINE.into()),
            model: Some(tour::MODEL.into()),
            ..RouteOptions::default()
        },
        ..NewSession::default()
    };
    let session = client.command(CreateSession(new)).await?;
    let submit = Submit { session: session.id.to_string(), text: scene.instruction.into(), ..Submit::default() };
    client.command(submit).await?;
    Ok(session)
}
