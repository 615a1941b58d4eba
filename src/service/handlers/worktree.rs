//! Giving sessions worktrees, merging them back, and removing those that hold nothing.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::journal::{Journal, events};
use crate::protocol::{
    Code, Committed, Env, Error, EventKind, MergeWorktree, MoveToWorktree, Result, Session, Worktree,
};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::service::{Service, log};
use crate::session::store;
use crate::workspace::{ledger, worktree};

/// The same session, with a new worktree for its folder. `about` names the branch if the session has no name.
pub async fn place(
    service: &crate::service::Service,
    env: &crate::protocol::Env,
    mut session: Session,
    about: &str,
) -> Result<Session> {
    let (home, env) = (service.state.join("worktrees"), env.clone());
    let name = if session.name.is_empty() { store::name_from(about) } else { session.name.clone() };
    let folder = session.cwd.clone();
    let (made, cwd) = spawn_blocking(move || worktree::create(&home, &folder, &name, &env)).await??;
    service.journal.write(move |tx| worktree::insert(tx, &made)).await?;
    session.cwd = cwd;
    Ok(session)
}

pub async fn move_to(request: Request<MoveToWorktree>) -> Result<Session> {
    let session = request.authorize(&request.envelope.command.session, "moved")?;
    let cwd = place(&request.peer.service, request.peer.env(), session, "").await?.cwd;
    let moved = request.commit(move |cx, command| {
        let session = cx.control(&command.session)?;
        store::set_folder(cx, &session, &cwd)?;
        ledger::clear(cx, session.id)?;
        let text = "Moved to a new Git worktree at the last commit; uncommitted changes stayed behind".into();
        events::append(cx, session.id, &EventKind::WorkspaceChanged { text })?;
        Ok(cx.peer.service.describe(store::get(cx, session.id)?))
    });
    moved.await
}

pub async fn merge(request: Request<MergeWorktree>) -> Result<Committed> {
    let MergeWorktree { session, message } = request.envelope.command.clone();
    let session = request.authorize(&session, "merged")?;
    let service = &request.peer.service;
    let (env, own) =
        service.journal.read(|tx| Ok((service.env_of(tx, session.id)?, worktree::holding(tx, &session.cwd)?)))?;
    let own = own.ok_or_else(|| {
        let hint = format!("Its changes are already in {}.", session.cwd.display());
        Error::new(Code::InvalidState, "This session has no worktree", hint)
    })?;
    let origin = own.origin.clone();
    let message = message.unwrap_or(if session.name.is_empty() { own.branch.clone() } else { session.name });
    let merged = spawn_blocking(move || worktree::merge(&own, &env, &message)).await??;
    let answered = request.commit(move |cx, command| {
        cx.session(&command.session)?;
        let text = format!("Merged into {} in {}, now at {}", merged.branch, origin.display(), merged.commit);
        events::append(cx, session.id, &EventKind::WorkspaceChanged { text })?;
        Ok(merged)
    });
    answered.await
}

/// Removes the worktree of a deleted session, unless another session is in it or it holds any work.
pub async fn tidy(peer: &Peer, deleted: &Session) {
    let journal = &peer.service.journal;
    let tidied = async {
        match journal.read(|tx| worktree::holding(tx, &deleted.cwd))? {
            Some(own) => remove_if_unused(journal, own, peer.env().clone()).await,
            None => Ok(()),
        }
    };
    if let Err(error) = tidied.await {
        log("removing a worktree", &error);
    }
}

/// Clears away those that were left with no session, and have come to hold nothing.
pub async fn tidy_all(service: Arc<Service>) {
    for own in service.journal.read(worktree::all).unwrap_or_default() {
        if let Err(error) = remove_if_unused(&service.journal, own, Env::clone(&service.env)).await {
            log("removing a worktree", &error);
        }
    }
}

async fn remove_if_unused(journal: &Journal, own: Worktree, env: Env) -> Result<()> {
    let checked = own.clone();
    if !journal.read(|tx| store::any_inside(tx, &own.path))?
        && spawn_blocking(move || worktree::remove_if_unchanged(&checked, &env)).await??
    {
        journal.write(move |tx| worktree::forget(tx, &own)).await?;
    }
    Ok(())
}
