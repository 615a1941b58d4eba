//! Giving a session work, stopping it, and letting held work go.

use super::session::prepare;
use crate::operation;
use crate::protocol::{
    Attempt, Cancel, Cancelled, Code, Error, InspectAttempt, MAX_INSTRUCTION, Result, Resume, Session, Submit,
};
use crate::service::command::{Commit, Request};
use crate::service::connection::Peer;
use crate::service::supervisor;
use crate::session::queue::{self, Instruction};
use crate::session::{attempt, store};

pub async fn inspect(peer: Peer, InspectAttempt { attempt }: InspectAttempt) -> Result<Attempt> {
    peer.service.journal.read(|tx| attempt::find(tx, &attempt))
}

pub async fn submit(mut request: Request<Submit>) -> Result<Attempt> {
    let _in_order = request.peer.submitting.clone().lock_owned().await;
    let (peer, command) = (&request.peer, &mut request.envelope.command);
    check_text(command)?;
    let found = peer.service.journal.read(|tx| store::find(tx, &command.session));
    // Before a worktree is made: a refusal leaves none behind, and a mention is of the file that the user saw.
    let cwd = match (&found, &command.create) {
        (Ok(session), _) => session.cwd.clone(),
        (_, Some(new)) => new.cwd.clone(),
        (Err(error), None) => return Err(error.clone()),
    };
    let attachments = super::draft::attachments(peer, cwd, command).await?;
    let session = match (found, &command.create, command.session.parse()) {
        (Err(error), Some(new), Ok(id)) if error.code == Code::NotFound => {
            if let Some(plan) = command.plan.as_ref().filter(|_| new.worktree) {
                crate::plan::vet(&plan.spec, &super::session::draft(peer, id, new)?, &peer.service.state).await?;
            }
            prepare(peer, id, new, &command.text).await?
        }
        (found, ..) => found?,
    };
    store::require_parent(&session)?;
    check_folder(&session)?;
    let baseline = match &command.plan {
        Some(plan) => Some(super::plan::admit(&peer.service, &session, &plan.spec).await?),
        None => None,
    };
    let accepted = request.commit(move |cx, command| {
        if command.create.is_some() && store::optional(cx, session.id)?.is_none() {
            cx.create(&session)?;
        }
        let session = cx.control(&session.id.to_string())?;
        lend_keys(cx, &session)?;
        let continues = command.continues.map(|typed| queue::continuable(cx, &session, &typed)).transpose()?;
        let text =
            if continues.is_some() && command.text.trim().is_empty() { queue::CONTINUE.into() } else { command.text };
        let instruction = Instruction {
            request_id: cx.request_id,
            text,
            attachments,
            continues,
            // A command that steered would end the model's turn, and nothing would take it up again.
            steer: command.steer && !command.command,
        };
        let id = match command.plan.zip(baseline) {
            Some((plan, baseline)) => crate::plan::start(cx, &session, &plan, &baseline, None, instruction)?,
            None => queue::enqueue(cx, &session, instruction)?,
        };
        if command.command {
            attempt::mark_command(cx, id)?;
        }
        attempt::get(cx, id)
    });
    accepted.await
}

fn check_text(command: &Submit) -> Result<()> {
    if command.text.len() > MAX_INSTRUCTION {
        let message = format!("An instruction has at most {} MiB", MAX_INSTRUCTION >> 20);
        return Err(Error::new(
            Code::TooLarge,
            message,
            "Save the text in the session's folder, and ask the model to read it.",
        ));
    }
    if command.command {
        return crate::tools::command::Command::check_text(attempt::command_in(&command.text));
    }
    if command.text.trim().is_empty() && command.continues.is_none() && command.uploads.is_empty() {
        return Err(Error::new(Code::InvalidInput, "The instruction is empty", "Say what you want done."));
    }
    Ok(())
}

pub fn check_folder(session: &Session) -> Result<()> {
    if session.cwd.is_dir() {
        return Ok(());
    }
    let hint = format!("If it has moved, run `salaam session move {} NEW_FOLDER`.", session.id.short());
    Err(Error::new(Code::NotFound, format!("The session's folder {} is gone", session.cwd.display()), hint))
}

/// A script's environment replaces the session's only where that one cannot reach the provider.
pub fn lend_keys(cx: &Commit, session: &Session) -> Result<()> {
    let failure = session.latest.as_ref().and_then(|latest| latest.error.as_ref());
    let refused = failure
        .is_some_and(|error| matches!(error.code, Code::NoCredential | Code::Unauthorized | Code::RouteConflict));
    let environments = &cx.peer.service.environments;
    if refused || !(environments.is_whole(session.id) || cx.peer.is_remote()) {
        environments.lend(cx, session.id, cx.peer.env())
    } else {
        Ok(())
    }
}

pub async fn cancel(request: Request<Cancel>) -> Result<Cancelled> {
    let service = request.peer.service.clone();
    let cancelled = request.commit(|cx, command| {
        let session = cx.control(&command.session)?;
        let id = match command.attempt {
            Some(typed) => attempt::find_in(cx, session.id, &typed)?.id,
            None => attempt::open(cx, session.id)?.ok_or_else(|| {
                Error::new(
                    Code::InvalidState,
                    "Nothing is running in this session",
                    "To cancel a queued instruction, name it with --attempt ID.",
                )
            })?,
        };
        queue::cancel(cx, session.id, id)?;
        Ok(Cancelled {
            attempt: attempt::get(cx, id)?,
            unresolved_operations: operation::store::unknown(cx, Some(session.id))?
                .iter()
                .map(|operation| operation.id.to_string())
                .collect(),
        })
    });
    let cancelled = cancelled.await?;
    service.settled(cancelled.attempt.session_id, cancelled.attempt.id).await?;
    Ok(cancelled)
}

pub async fn resume(request: Request<Resume>) -> Result<Session> {
    let service = &request.peer.service;
    let session = service.journal.read(|tx| store::find(tx, &request.envelope.command.session))?;
    queue::require_unarchived(&session)?;
    supervisor::warm(service, session.id)?;
    let resumed = request.commit(|cx, command| {
        let session = cx.session(&command.session)?;
        lend_keys(cx, &session)?;
        queue::release(cx, session.id)?;
        cx.peer.service.inspect(cx, session.id)
    });
    resumed.await
}
