//! What the composer asks of the service: paths to mention, their content, and a queued instruction back.

use std::path::PathBuf;
use std::time::Duration;

use tokio::task::spawn_blocking;

use crate::attachment::capture::Capture;
use crate::protocol::{Attachment, Code, CompletePath, Error, PathMatches, Recall, Recalled, Result, Submit, Upload};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::{attempt, queue};
use crate::workspace::index;
use crate::workspace::place::Place;

/// After this long without the index, what one folder holds is answer enough.
const INDEX_PATIENCE: Duration = Duration::from_millis(25);

pub async fn complete(peer: Peer, CompletePath { cwd, query, wait }: CompletePath) -> Result<PathMatches> {
    let folder = peer.service.workspaces.folder(&cwd);
    let indexed = spawn_blocking(move || folder.paths());
    let indexed = match wait {
        true => Some(indexed.await),
        false => tokio::time::timeout(INDEX_PATIENCE, indexed).await.ok(),
    };
    let indexing = indexed.is_none();
    let index = indexed.transpose()?.transpose()?.unwrap_or_default();
    let on_disk = move |typed: &str| {
        let place = Place::resolve(&cwd, typed, peer.env());
        place.map_or(Vec::new(), |place| index::names_in(&place.real))
    };
    let paths = spawn_blocking(move || index::complete(&index, &query, on_disk)).await?;
    Ok(PathMatches { paths, indexing })
}

/// Expands a `/command`, stores what the instruction mentions, and takes its uploads. A `!command` mentions nothing.
pub(super) async fn attachments(peer: &Peer, cwd: PathBuf, submit: &mut Submit) -> Result<Vec<Attachment>> {
    let mentions = match submit.command {
        true => Vec::new(),
        false => super::instructions::expand(submit, &cwd, peer.env())?,
    };
    let uploads = std::mem::take(&mut submit.uploads);
    if mentions.is_empty() && uploads.is_empty() {
        return Ok(Vec::new());
    }
    let peer = peer.clone();
    let captured = spawn_blocking(move || {
        let capture = Capture { artifacts: &peer.service.journal.artifacts, cwd: &cwd, env: peer.env() };
        capture.all(mentions, uploads)
    });
    captured.await?
}

pub async fn recall(request: Request<Recall>) -> Result<Recalled> {
    let recalled = request.commit(|cx, command| {
        let session = cx.control(&command.session)?.id;
        let (id, text, attachments) = attempt::last_queued(cx, session)?.ok_or_else(|| {
            Error::new(Code::InvalidState, "No instruction is queued", "One that has begun can only be stopped.")
        })?;
        queue::cancel(cx, session, id)?;
        // Its mentions are in its text, and are captured afresh when it is sent again.
        let uploads = attachments
            .into_iter()
            .map(|attachment| Upload::Stored { attachment })
            .filter(|upload| !upload.label().starts_with('@'))
            .collect();
        Ok(Recalled { text, uploads })
    });
    recalled.await
}
