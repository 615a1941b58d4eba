//! Listing what a session changed, and undoing or committing it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use crate::journal::{Journal, Tx, events};
use crate::protocol::{
    ChangeScope, Changes, Code, CommitChanges, Committed, Digest, Error, EventKind, PreviewUndo, ReadChanges, ReadDiff,
    Result, Session, Undo, Undone,
};
use crate::service::Service;
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::{attempt, store};
use crate::workspace::changes::{self, Change};
use crate::workspace::ledger::{self, Author, Span};
use crate::workspace::restore::Reversal;
use crate::workspace::{Folder, git, record, worktree};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Lets a burst of writes finish before the folder is read again.
const SETTLE: Duration = Duration::from_millis(60);
const UNWATCHED_POLL: Duration = Duration::from_secs(2);
const NAMED_IN_HISTORY: usize = 50;

/// One scope of one session's changes. Its methods block.
#[derive(Clone)]
struct Selection {
    journal: Journal,
    folder: Arc<Folder>,
    session: Session,
    span: Span,
}

impl Selection {
    fn new(service: &Service, session: &str, scope: &ChangeScope) -> Result<Self> {
        let journal = service.journal.clone();
        let session = journal.read(|tx| store::find(tx, session))?;
        super::attempt::check_folder(&session)?;
        let span = journal.read(|tx| span(tx, &session, scope))?;
        let folder = service.workspaces.folder_of(&journal, &session)?;
        Ok(Self { journal, folder, session, span })
    }

    fn changes(&self, only: Option<&str>) -> Result<Vec<Change>> {
        let only = only.map(|path| {
            let inside = Path::new(path).strip_prefix(&self.session.cwd).ok().and_then(Path::to_str);
            inside.unwrap_or(path.trim_start_matches("./"))
        });
        let changes = record::changes(&self.journal, &self.folder, self.session.id, self.span, only)?;
        if let Some(path) = only.filter(|_| changes.is_empty()) {
            let hint = format!("`salaam session changes {}` lists the files.", self.session.id.short());
            return Err(Error::new(Code::NotFound, format!("{path} is not among these changes"), hint));
        }
        Ok(changes)
    }

    /// `None` if the list would have the version `unless`.
    fn list(&self, unless: Option<Digest>) -> Result<Option<Changes>> {
        let changes = self.changes(None)?;
        let (writers, worktree) = self
            .journal
            .read(|tx| Ok((ledger::writers(tx, self.session.id)?, worktree::holding(tx, &self.session.cwd)?)))?;
        let incomplete = self.folder.failure();
        let version = Digest::of_json(&(changes::version(&changes), &writers, &worktree, &incomplete))?;
        Ok((unless.as_ref() != Some(&version)).then(|| Changes {
            files: changes.iter().map(|change| change.describe(self.folder.store())).collect(),
            in_git: git::is_in_repository(&self.session.cwd),
            version,
            writers,
            worktree,
            incomplete,
        }))
    }

    fn reversal(&self, undo: &Undo) -> Result<(Reversal, Digest)> {
        let mut changes = self.changes(undo.path.as_deref())?;
        let version = changes::version(&changes);
        if undo.shown.as_ref().is_some_and(|shown| *shown != version) {
            return Err(Error::new(
                Code::DigestMismatch,
                "The files changed after the undo was shown, so nothing was undone",
                "Look at it again, then repeat it.",
            ));
        }
        if undo.path.is_some() {
            changes.iter_mut().for_each(|change| change.obstacle = None);
        }
        Ok((Reversal::plan(&self.folder, changes), version))
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let selection = self.clone();
        spawn_blocking(move || work(&selection)).await?
    }
}

fn span(tx: &Tx, session: &Session, scope: &ChangeScope) -> Result<Span> {
    Ok(match scope {
        ChangeScope::Session => Span::All,
        ChangeScope::LastAttempt => session.latest.as_ref().map_or(Span::Nothing, |latest| Span::Attempt(latest.id)),
        ChangeScope::Attempt(typed) => Span::Attempt(attempt::find_in(tx, session.id, typed)?.id),
        ChangeScope::Since(typed) => Span::Since(attempt::find_in(tx, session.id, typed)?.id),
        ChangeScope::LastUndo => Span::LastUndo,
    })
}

pub async fn list(peer: Peer, ReadChanges { session, scope, mut unless }: ReadChanges) -> Result<Changes> {
    let deadline = Instant::now() + LONGEST_WAIT;
    if unless.is_none() {
        // A client cannot withdraw a call, so those for lists that it has left would pile up.
        Selection::new(&peer.service, &session, &scope)?.folder.release.notify_waiters();
    }
    loop {
        let selection = Selection::new(&peer.service, &session, &scope)?;
        let commits = selection.journal.changes.subscribe(Some(selection.session.id));
        let (mut files, released) = (selection.folder.subscribe(), selection.folder.release.notified());
        let (seen, began) = (unless.clone(), Instant::now());
        let (watched, changes) =
            selection.run(|selection| Ok((seen.is_some() && selection.folder.watch()?, selection.list(seen)?))).await?;
        if let Some(changes) = changes {
            return Ok(changes);
        }
        // However many files there are, following them takes a small share of the time.
        let pause = SETTLE.max(began.elapsed() * 4);
        tokio::select! {
            _ = files.changed() => {}
            () = commits.ready() => {}
            () = sleep(UNWATCHED_POLL), if !watched => {}
            () = released => unless = None,
            () = sleep_until(deadline) => unless = None,
        }
        sleep(if unless.is_some() { pause } else { Duration::ZERO }).await;
    }
}

pub async fn diff(peer: Peer, ReadDiff { session, scope, path }: ReadDiff) -> Result<String> {
    let selection = Selection::new(&peer.service, &session, &scope)?;
    selection
        .run(move |selection| Ok(changes::unified(selection.folder.store(), &selection.changes(path.as_deref())?)))
        .await
}

pub async fn preview_undo(peer: Peer, PreviewUndo(undo): PreviewUndo) -> Result<Undone> {
    let selection = Selection::new(&peer.service, &undo.session, &undo.scope)?;
    let (reversal, version) = selection.run(move |selection| selection.reversal(&undo)).await?;
    Ok(Undone { files: reversal.into_files(), version })
}

pub async fn undo(request: Request<Undo>) -> Result<Undone> {
    let command = request.envelope.command.clone();
    let session = request.authorize(&command.session, "undone")?;
    let selection = Selection::new(&request.peer.service, &command.session, &command.scope)?;
    let (mut reversal, version) = selection.run(move |selection| selection.reversal(&command)).await?;
    // Committed first, so that even an undo that is cut short can be reversed.
    let (steps, author) = (reversal.steps(), Author::Undo(request.envelope.request_id));
    selection.journal.write(move |tx| ledger::append(tx, session.id, author, &steps)).await?;
    let applied = selection.run(move |selection| {
        reversal.apply(&selection.folder);
        Ok((reversal.steps(), reversal.into_files()))
    });
    let (taken, files) = applied.await?;
    let answered = request.commit(move |cx, command| {
        cx.session(&command.session)?;
        let is_redo = command.scope == ChangeScope::LastUndo;
        ledger::settle_undo(cx, session.id, cx.request_id, is_redo, &taken)?;
        if !taken.is_empty() {
            let verb = if is_redo { "Brought back" } else { "Undid" };
            let named: Vec<_> = taken.iter().take(NAMED_IN_HISTORY).map(|step| step.path.to_string()).collect();
            let more = taken.len() - named.len();
            let more = if more > 0 { format!(" and {more} more files") } else { String::new() };
            let text = format!("{verb} the changes to {}{more}", named.join(", "));
            events::append(cx, session.id, &EventKind::WorkspaceChanged { text })?;
        }
        Ok(Undone { files, version })
    });
    answered.await
}

pub async fn commit(request: Request<CommitChanges>) -> Result<Committed> {
    let CommitChanges { session, scope, message } = request.envelope.command.clone();
    let session = request.authorize(&session, "committed")?;
    let service = &request.peer.service;
    let env = service.journal.read(|tx| service.env_of(tx, session.id))?;
    let selection = Selection::new(service, &session.id.to_string(), &scope)?;
    let committed = selection.run(move |selection| {
        let files: Vec<_> = selection.changes(None)?.into_iter().map(|change| change.step.path).collect();
        git::commit(selection.folder.root(), &env, &files, &message)
    });
    let committed = committed.await?;
    let answered = request.commit(move |cx, command| {
        cx.session(&command.session)?;
        let text = format!("Committed {} on {}", committed.commit, committed.branch);
        events::append(cx, session.id, &EventKind::WorkspaceChanged { text })?;
        Ok(committed)
    });
    answered.await
}
