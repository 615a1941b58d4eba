//! Making, reading, changing and deleting sessions.

use std::path::{Path, PathBuf};

use tokio::sync::oneshot;

use crate::journal::events;
use crate::protocol::{
    Access, Attempt, Code, Config, CreateSession, DeleteSession, Env, Error, InspectSession, ListAttempts,
    ListSessions, NewSession, Page, PreviewSession, Probe, Probed, ReadEvents, Result, Session, SessionId,
    UpdateSession, Warm,
};
use crate::provider;
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::service::supervisor::{self, Order};
use crate::session::{attempt, store};

/// Resolves a new session's folder and route in this client's environment.
pub fn draft(peer: &Peer, id: SessionId, new: &NewSession) -> Result<Session> {
    let cwd = folder(&new.cwd)?;
    check_access(new.access, &cwd, peer.env())?;
    if new.worktree && !crate::workspace::git::is_in_repository(&cwd) {
        let message = format!("{} is not in a Git repository, so it can have no worktree", cwd.display());
        return Err(Error::new(
            Code::InvalidState,
            message,
            "Run `git init` there and make a first commit, or do without a worktree.",
        ));
    }
    let options = new.route.clone().or(&peer.service.options.route);
    let config = Config::load(peer.env())?;
    let route = provider::route::resolve(&options, peer.env(), &config, new.pick_provider)?;
    crate::service::agent::check_access(&route, new.access)?;
    let context_window = crate::service::context_window(&route, &config);
    let draft =
        store::draft(id, new.name.as_deref().unwrap_or_default(), cwd, new.access, route, jiff::Timestamp::now())?;
    Ok(Session { context_window, ..draft })
}

/// The [`draft`], in a worktree of its own if it asks for one. `about` is what the session is for.
pub async fn prepare(peer: &Peer, id: SessionId, new: &NewSession, about: &str) -> Result<Session> {
    let draft = draft(peer, id, new)?;
    if new.worktree { super::worktree::place(&peer.service, peer.env(), draft, about).await } else { Ok(draft) }
}

fn folder(path: &Path) -> Result<PathBuf> {
    let problem = match path.canonicalize() {
        _ if path.is_relative() => "it is not an absolute path".to_owned(),
        Ok(real) if !real.is_dir() => "it is not a folder".to_owned(),
        Ok(real) if real.to_str().is_none() => "its path is not UTF-8".to_owned(),
        Ok(real) => return Ok(real),
        Err(cause) => cause.to_string(),
    };
    let code = if path.exists() { Code::InvalidInput } else { Code::NotFound };
    Err(Error::new(
        code,
        format!("{} cannot be a session's folder: {problem}", path.display()),
        "Name an existing folder with --cwd DIR.",
    ))
}

fn check_access(access: Access, cwd: &Path, env: &Env) -> Result<()> {
    let holds_home = || {
        env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok()).is_some_and(|home| home.starts_with(cwd))
    };
    if access == Access::Auto && (cwd.parent().is_none() || holds_home()) {
        let message =
            format!("`auto` is refused for {}: it would let a model change everything of yours unasked", cwd.display());
        return Err(Error::new(Code::Denied, message, "Work in a project's own folder, or use `--access ask`."));
    }
    Ok(())
}

pub async fn preview(peer: Peer, PreviewSession(new): PreviewSession) -> Result<Session> {
    Ok(peer.service.describe(draft(&peer, SessionId::random(), &new)?))
}

pub async fn create(request: Request<CreateSession>) -> Result<Session> {
    let draft = prepare(&request.peer, SessionId::random(), &request.envelope.command.0, "").await?;
    request.commit(move |cx, _| cx.peer.service.inspect(cx, cx.create(&draft)?.id)).await
}

pub async fn list(peer: Peer, mut filter: ListSessions) -> Result<Vec<Session>> {
    filter.cwd = filter.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
    let (service, small) = (peer.service.clone(), filter.cwd.is_some() && filter.limit.is_some());
    let query = move |tx: &crate::journal::Tx| {
        Ok(store::list(tx, &filter)?.into_iter().map(|session| service.describe(session)).collect())
    };
    if small { peer.service.journal.read(query) } else { peer.service.journal.scan(query).await }
}

pub async fn inspect(peer: Peer, InspectSession { session, attempts }: InspectSession) -> Result<Session> {
    let service = peer.service.clone();
    let session = service.journal.read(|tx| store::find(tx, &session))?;
    if attempts {
        peer.service.journal.scan(move |tx| service.inspect(tx, session.id)).await
    } else {
        Ok(service.describe(session))
    }
}

pub async fn attempts(peer: Peer, ListAttempts { session, before }: ListAttempts) -> Result<Vec<Attempt>> {
    peer.service.journal.scan(move |tx| attempt::list_before(tx, store::find(tx, &session)?.id, before)).await
}

pub async fn events(peer: Peer, read: ReadEvents) -> Result<Page> {
    peer.service.journal.read(|tx| {
        let id = store::find(tx, &read.session)?.id;
        match read.after {
            Some(after) => events::after(tx, id, after, read.limit),
            None => events::before(tx, id, read.before.unwrap_or(events::END), read.limit),
        }
    })
}

pub async fn warm(peer: Peer, Warm { session }: Warm) -> Result<()> {
    supervisor::warm(&peer.service, session).map(drop)
}

pub async fn probe(peer: Peer, Probe { session }: Probe) -> Result<Probed> {
    let session = peer.service.journal.read(|tx| store::find(tx, &session))?;
    crate::session::agent::require_own_worker(&session, "probed")?;
    store::require_idle(&session, "probed")?;
    let (reply, probed) = oneshot::channel();
    let _ = supervisor::warm(&peer.service, session.id)?.send(Order::Probe(reply)).await;
    probed.await.unwrap_or_else(|_| Err(Error::internal("The worker ended before it ran the probe")))
}

pub async fn update(request: Request<UpdateSession>) -> Result<Session> {
    let cwd = request.envelope.command.cwd.as_deref().map(folder).transpose()?;
    let updated = request.commit(move |cx, UpdateSession { session, name, archived, access, .. }| {
        let session = if access.is_some() || cwd.is_some() { cx.control(&session)? } else { cx.session(&session)? };
        if access.is_some() || cwd.is_some() {
            store::require_parent(&session)?;
            crate::service::agent::check_access(&session.route, access.unwrap_or(session.access))?;
            check_access(access.unwrap_or(session.access), cwd.as_ref().unwrap_or(&session.cwd), cx.peer.env())?;
        }
        if let Some(name) = name {
            if name.trim().is_empty() {
                return Err(Error::new(
                    Code::InvalidInput,
                    "The name is empty",
                    "Give the session a name with some text in it.",
                ));
            }
            store::rename(cx, session.id, &name)?;
        }
        if let Some(cwd) = cwd {
            store::set_folder(cx, &session, &cwd)?;
        }
        if let Some(access) = access.filter(|access| *access != session.access) {
            store::set_access(cx, session.id, access)?;
        }
        if let Some(archived) = archived {
            store::set_archived(cx, &session, archived)?;
        }
        Ok(cx.peer.service.describe(store::get(cx, session.id)?))
    });
    updated.await
}

pub async fn delete(request: Request<DeleteSession>) -> Result<Session> {
    let peer = request.peer.clone();
    let deleted = request.commit(|cx, command| {
        let session = cx.control(&command.session)?;
        store::delete(cx, &session)?;
        // This answer is kept for good, and a name is often the start of an instruction.
        Ok(Session { name: String::new(), latest: None, ..session })
    });
    let session = deleted.await?;
    peer.service.environments.forget(session.id);
    super::worktree::tidy(&peer, &session).await;
    peer.service.storage.deleted.notify_one();
    Ok(session)
}
