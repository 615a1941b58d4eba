//! Brackets each edit and command, so that a change belongs to the attempt that made it and to no other.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;

use super::changes::{self, Change};
use super::ledger::{self, Recording, Span};
use super::{Baseline, Folder, Workspaces, snapshot};
use crate::journal::{Journal, Tx};
use crate::protocol::{AttemptId, Result, Session, SessionId};

/// The file in the state folder whose time says when an operation was last known to run.
const PULSE: &str = "pulse";
const BEAT: Duration = Duration::from_secs(1);
/// How long after its last beat an operation may have lived.
const AFTERLIFE: Duration = Duration::from_secs(5);

/// Beats until it is dropped. After a crash, that tells an operation's changes from those that the user made later.
struct Pulse(tokio::task::AbortHandle);

impl Pulse {
    fn start(path: PathBuf) -> Self {
        let beat = move || drop(File::create(&path).and_then(|file| file.set_modified(SystemTime::now())));
        beat();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                beat();
            }
        });
        Self(task.abort_handle())
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.0.abort();
    }
}

enum Life {
    Running {
        _pulse: Pulse,
    },
    /// It died with the last service, no later than this.
    Ended(Option<SystemTime>),
}

/// What an operation may change.
pub enum Reach {
    File(PathBuf),
    Folder,
}

/// The files as an operation finds them.
pub struct Before {
    folder: Arc<Folder>,
    baseline: Baseline,
    life: Life,
}

impl Before {
    /// Belongs in the commit of the operation's intent, so that a crash cannot hide what it changed.
    pub fn open(self, tx: &Tx, session: SessionId, attempt: AttemptId) -> Result<Recorder> {
        let Self { folder, baseline, life } = self;
        let recording = ledger::open(tx, session, attempt, folder.root(), baseline)?;
        Ok(Recorder { folder, recording, life })
    }
}

/// An open recording. It keeps its folder watched.
pub struct Recorder {
    folder: Arc<Folder>,
    recording: Recording,
    life: Life,
}

impl Workspaces {
    /// The session's folder, with all that its file tools ever wrote in its snapshots.
    pub fn folder_of(&self, journal: &Journal, session: &Session) -> Result<Arc<Folder>> {
        let folder = self.folder(&session.cwd);
        folder.include(session.id, || journal.read(|tx| ledger::written(tx, session.id)))?;
        Ok(folder)
    }

    /// Takes the first snapshot ahead of the first command, while the model is still being asked.
    pub fn warm(&self, session: &Session) {
        let folder = self.folder(&session.cwd);
        if folder.needs_warming() {
            spawn_blocking(move || folder.snapshot());
        }
    }

    /// Looks at what an operation is about to change.
    ///
    /// `None` for a file outside the folder, and for a command in a folder that allows no snapshot.
    pub async fn look(&self, journal: &Journal, session: &Session, reach: Reach) -> Result<Option<Before>> {
        let folder = self.folder_of(journal, session)?;
        let life = Life::Running { _pulse: Pulse::start(self.state.join(PULSE)) };
        let looked = spawn_blocking(move || {
            let baseline = match reach {
                Reach::File(file) => folder.file_baseline(&file)?,
                Reach::Folder => folder.baseline().ok(),
            };
            Ok(baseline.map(|baseline| Before { folder, baseline, life }))
        });
        looked.await?
    }

    /// Closes the recordings that the last service left open. Call it before any new one starts.
    pub fn recover(&self, journal: &Journal) -> Result<()> {
        let _ = std::fs::remove_dir_all(self.state.join(super::listing::WATCHERS));
        let last_beat = self.state.join(PULSE).metadata().and_then(|pulse| pulse.modified()).ok();
        let mut open = Vec::new();
        for recording in journal.read(ledger::recordings)? {
            let folder = self.folder(&recording.folder);
            folder.include(recording.session, || journal.read(|tx| ledger::written(tx, recording.session)))?;
            let life = Life::Ended(last_beat.map(|at| at + AFTERLIFE));
            open.push(Recorder { folder, recording, life }.finish(journal.clone()));
        }
        // What fails here is left as it is, for the next start.
        tokio::spawn(futures::future::try_join_all(open));
        Ok(())
    }
}

impl Recorder {
    /// Works out what changed. The result writes that down, in the commit of the operation's receipt.
    pub async fn conclude(self) -> Result<impl FnOnce(&Tx) -> Result<()> + Send> {
        let Self { folder, recording, life } = self;
        let concluded = spawn_blocking(move || {
            // The folder keeps the failure, and the list of changes reports it.
            let mut steps = folder.conclude(&recording.baseline).unwrap_or_default();
            if let Life::Ended(Some(end)) = life {
                for step in &mut steps {
                    // It then counts as changed since: an undo skips it, and its saved copy stays.
                    if snapshot::changed_after(&folder.root().join(step.path.as_path()), end) {
                        step.after = step.before;
                    }
                }
            }
            move |tx: &Tx| ledger::close(tx, &recording, &steps)
        });
        Ok(concluded.await?)
    }

    pub async fn finish(self, journal: Journal) -> Result<()> {
        let close = self.conclude().await?;
        journal.write(close).await
    }
}

/// A session's changes as the disk has them now, with those of operations that still run. Blocks.
pub fn changes(
    journal: &Journal,
    folder: &Folder,
    session: SessionId,
    span: Span,
    only: Option<&str>,
) -> Result<Vec<Change>> {
    let (mut steps, open) = journal.read(|tx| Ok((ledger::steps(tx, session, span)?, ledger::recordings(tx)?)))?;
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
    steps.retain(|step| only.is_none_or(|path| step.path.to_string() == path));
    changes::current(folder, steps)
}
