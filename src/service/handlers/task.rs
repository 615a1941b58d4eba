//! Facts, stored artifacts and compaction.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::protocol::{
    Artifact, AttemptId, AttemptState, Code, Compact, Compaction, CompactionState, ContextReport, Error,
    InspectArtifact, InspectCompaction, InspectContext, InspectTask, ListArtifacts, MAX_ARTIFACT, PutArtifact, Result,
    Task, UpdateTask,
};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::queue::{self, Instruction};
use crate::session::{artifact, compaction, context, prompt, store, suggestion, task};
use crate::tools;

pub async fn inspect(peer: Peer, InspectTask { session }: InspectTask) -> Result<Task> {
    peer.service.journal.read(|tx| task::get(tx, store::find(tx, &session)?.id))
}

pub async fn update(request: Request<UpdateTask>) -> Result<Task> {
    let updated = request.commit(|cx, command| {
        let session = cx.control(&command.session)?;
        task::require_editable(cx, &session, command.task_version)?;
        task::add(cx, session.id, &command.fact)?;
        task::get(cx, session.id)
    });
    updated.await
}

pub async fn context(peer: Peer, InspectContext { session }: InspectContext) -> Result<ContextReport> {
    let id = peer.service.journal.read(|tx| store::find(tx, &session))?.id;
    let scope = peer.service.scope(id, AttemptId::random(), 0)?;
    let report = peer.service.journal.scan(move |tx| {
        let task = task::get(tx, id)?;
        let fixed = [
            ("system prompt", context::tokens(prompt::system(&scope.session, &scope.env).len())),
            ("tool list", context::tokens(serde_json::to_vec(&tools::specs(&scope))?.len())),
            ("facts", context::tokens(task::for_prompt(&task.facts).len())),
        ];
        let (shares, suggestions) =
            (context::shares(tx, &scope.session, &fixed)?, suggestion::for_session(tx, id, &task.facts)?);
        Ok(ContextReport { task, window: scope.session.context_window, shares, suggestions })
    });
    report.await
}

pub async fn compact(request: Request<Compact>) -> Result<Compaction> {
    let journal = request.peer.service.journal.clone();
    let started = request.commit(|cx, command| {
        let session = cx.peer.service.describe(cx.control(&command.session)?);
        crate::session::agent::require_own_worker(&session, "compacted")?;
        task::require_editable(cx, &session, command.task_version)?;
        let suggested = || suggestion::for_session(cx, session.id, &task::get(cx, session.id)?.facts);
        for fact in command.facts.map_or_else(suggested, Ok)? {
            task::add(cx, session.id, &fact)?;
        }
        let started = compaction::start(cx, session.id, session.context_window)?;
        if let Some(latest) =
            session.latest.as_ref().filter(|latest| command.then_continue && latest.state != AttemptState::Completed)
        {
            super::attempt::lend_keys(cx, &session)?;
            queue::enqueue(cx, &session, Instruction::continuing(cx.request_id, latest.id))?;
        }
        Ok(started)
    });
    let started = started.await?;
    drop(journal.write(move |tx| compaction::finish(tx, started.session_id)));
    Ok(started)
}

pub async fn inspect_compaction(
    peer: Peer,
    InspectCompaction { compaction, wait }: InspectCompaction,
) -> Result<Compaction> {
    let journal = &peer.service.journal;
    let found = journal.read(|tx| compaction::get(tx, tx.find_id("compactions", "compaction", &compaction)?))?;
    journal
        .wait(found.session_id, |tx| {
            Ok(Some(compaction::get(tx, found.id)?).filter(|now| !wait || now.state != CompactionState::Running))
        })
        .await
}

pub async fn put_artifact(mut request: Request<PutArtifact>) -> Result<Artifact> {
    let bytes = BASE64_STANDARD.decode(std::mem::take(&mut request.envelope.command.base64));
    let bytes = bytes.map_err(|cause| {
        Error::new(Code::InvalidInput, format!("The artifact is not base64: {cause}"), "Encode its bytes.")
    })?;
    if bytes.len() > MAX_ARTIFACT {
        return Err(Error::new(
            Code::TooLarge,
            format!("An artifact has at most {} MiB", MAX_ARTIFACT >> 20),
            "Store the part that matters.",
        ));
    }
    let (artifacts, size) = (request.peer.service.journal.artifacts.clone(), bytes.len());
    let digest = tokio::task::spawn_blocking(move || artifacts.put(&bytes)).await??;
    let stored = request.commit(move |cx, command| {
        let session = cx.control(&command.session)?;
        task::require_editable(cx, &session, None)?;
        artifact::register(cx, session.id, &command.name, &digest, size)
    });
    stored.await
}

pub async fn list_artifacts(peer: Peer, ListArtifacts { session }: ListArtifacts) -> Result<Vec<Artifact>> {
    peer.service
        .journal
        .scan(move |tx| {
            artifact::list(tx, session.map(|typed| store::find(tx, &typed)).transpose()?.map(|session| session.id))
        })
        .await
}

pub async fn inspect_artifact(peer: Peer, InspectArtifact { artifact }: InspectArtifact) -> Result<Artifact> {
    peer.service.journal.read(|tx| artifact::find(tx, &artifact))
}
