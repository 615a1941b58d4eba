//! Brackets each edit and command, so that a change belongs to the attempt that made it and to no other.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::changes::{self, Change};
use super::ledger::{self, Recording, Span};
use super::{Folder, Workspaces};
use crate::journal::Journal;
use crate::protocol::{AttemptId, Result, Session, SessionId};

/// What an operation may change.
pub enum Reach {
    File(PathBuf),
    Folder,
}

/// An open recording. It keeps its folder watched.
pub struct Recorder {
    journal: Journal,
    folder: Arc<Folder>,
    recording: Recording,
}

impl Workspaces {
    /// The session's folder, with all that its file tools ever wrote in its snapshots.
    pub fn folder_of(&self, journal: &Journal, session: &Session) -> Result<Arc<Folder>> {
        let folder = self.folder(&session.cwd);
        folder.include(session.id, || {
            journal.read(|tx| ledger::written(tx, session.id))
        })?;
        Ok(folder)
    }

    /// Takes the first snapshot ahead of the first command, while the model is still being asked.
    pub fn warm(&self, session: &Session) {
        let folder = self.folder(&session.cwd);
        if folder.needs_warming() {
            spawn_blocking(move || folder.snapshot());
        }
    }

    /// `None` for a file outside the folder, and for a command in a folder that allows no snapshot.
    pub async fn record(
        &self,
        journal: &Journal,
        session: &Session,
        attempt: AttemptId,
        reach: Reach,
    ) -> Result<Option<Recorder>> {
        let folder = self.folder_of(journal, session)?;
        let looking = folder.clone();
        let baseline = spawn_blocking(move || match reach {
            Reach::File(file) => looking.file_baseline(&file),
            Reach::Folder => Ok(looking.baseline().ok()),
        });
        let Some(baseline) = baseline.await?? else {
            return Ok(None);
        };
        let (session, root) = (session.id, folder.root().to_owned());
        let recording = journal
            .write(move |tx| ledger::open(tx, session, attempt, &root, baseline))
            .await?;
        Ok(Some(Recorder {
            journal: journal.clone(),
            folder,
            recording,
        }))
    }

    /// Closes the recordings that the last service left open. Call it before any new one starts.
    pub fn recover(&self, journal: &Journal) -> Result<()> {
        let _ = std::fs::remove_dir_all(self.state.join(super::listing::WATCHERS));
        for recording in journal.read(ledger::recordings)? {
            let folder = self.folder(&recording.folder);
            folder.include(recording.session, || {
                journal.read(|tx| ledger::written(tx, recording.session))
            })?;
            tokio::spawn(
                Recorder {
                    journal: journal.clone(),
                    folder,
                    recording,
                }
                .finish(),
            );
        }
        Ok(())
    }
}

impl Recorder {
    /// Its write is queued and not awaited, so that it shares the commit of the operation's receipt.
    pub async fn finish(self) {
        let Self {
            journal,
            folder,
            recording,
        } = self;
        let _ = spawn_blocking(move || {
            // The folder keeps the failure, and the list of changes reports it.
            let steps = folder.conclude(&recording.baseline).unwrap_or_default();
            drop(journal.write(move |tx| ledger::close(tx, &recording, &steps)));
        })
        .await;
    }
}

/// A session's changes as the disk has them now, with those of operations that still run. Blocks.
pub fn changes(
    journal: &Journal,
    folder: &Folder,
    session: SessionId,
    span: Span,
) -> Result<Vec<Change>> {
    let (mut steps, open) =
        journal.read(|tx| Ok((ledger::steps(tx, session, span)?, ledger::recordings(tx)?)))?;
    for recording in open.iter().filter(|recording| recording.session == session) {
        let covered = match span {
            Span::All | Span::Since(_) => true,
            Span::Attempt(attempt) => attempt == recording.attempt,
            Span::Nothing | Span::LastUndo => false,
        };
        if covered {
            steps.extend(folder.steps_since(&recording.baseline).unwrap_or_default());
        }
    }
    changes::current(folder, steps)
}
