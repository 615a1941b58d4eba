//! Background jobs, and the `job` tool. A job outlives its turn, and dies with the service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use tokio::sync::{Notify, watch};

use super::command::{Command, End, Finished, Output};
use super::walk::shortened;
use super::{Call, Tool};
use crate::journal::{Tx, events};
use crate::protocol::{Access, Code, Error, EventKind, Result, SessionId, SessionState, ToolOutput};
use crate::session::store;

const MAX_RUNNING_IN_SESSION: usize = 8;
/// Ended jobs whose output is kept, across all sessions.
const MAX_ENDED: usize = 32;
const MAX_WAIT_SECONDS: u64 = 600;

struct Background {
    session: SessionId,
    title: String,
    unread: Mutex<Output>,
    stop: Notify,
    /// How it ended, and the sandbox's notes.
    ended: watch::Sender<Option<(End, Vec<String>)>>,
}

static JOBS: Mutex<BTreeMap<u64, Arc<Background>>> = Mutex::new(BTreeMap::new());

#[derive(Deserialize, JsonSchema)]
pub struct Job {
    #[serde(deserialize_with = "number_or_text")]
    id: u64,
    /// Kill it
    stop: Option<bool>,
    /// First wait this long for it to end, at most 600
    wait_seconds: Option<u64>,
}

impl Tool for Job {
    const NAME: &str = "job";
    const DESCRIPTION: &str = "Get a background job's state and its output since you last asked, or stop it.";
    const ACCESS: Access = Access::Ask;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let job = JOBS.lock().get(&self.id).filter(|job| job.session == call.session.id).cloned();
        let job = job.ok_or_else(|| {
            let hint = format!(
                "Jobs end when the service does. Running now: {}.",
                titles(call.session.id).unwrap_or("none".into())
            );
            Error::new(Code::NotFound, format!("This session has no job {}", self.id), hint)
        })?;
        let mut seconds = self.wait_seconds.unwrap_or(0).min(MAX_WAIT_SECONDS);
        if self.stop == Some(true) {
            job.stop.notify_one();
            seconds = MAX_WAIT_SECONDS;
        }
        let mut ended = job.ended.subscribe();
        tokio::select! {
            _ = ended.wait_for(Option::is_some) => {}
            () = tokio::time::sleep(Duration::from_secs(seconds)) => {}
            () = call.stopped() => {}
        }
        let output = std::mem::take(&mut *job.unread.lock());
        Ok(match job.ended.borrow().clone() {
            Some((end, notes)) => {
                let report = Finished { end, output, notes }.report();
                ToolOutput { is_error: report.is_error && end != End::Stopped, ..report }
            }
            None => ToolOutput::new(format!("{}[job {} is running: {}]", output.text(), self.id, job.title), "running"),
        })
    }
}

impl Background {
    fn is_running(&self) -> bool {
        self.ended.borrow().is_none()
    }
}

/// How many jobs run in one session, or in all.
pub fn running(session: Option<SessionId>) -> usize {
    JOBS.lock().values().filter(|job| job.is_running() && session.is_none_or(|session| job.session == session)).count()
}

/// Resolves once none of the jobs that a session has now is running.
pub async fn all_ended(session: SessionId) {
    let own: Vec<_> = JOBS.lock().values().filter(|job| job.session == session).cloned().collect();
    for job in own {
        let _ = job.ended.subscribe().wait_for(Option::is_some).await;
    }
}

pub(super) fn check_room(session: SessionId) -> Result<()> {
    if running(Some(session)) < MAX_RUNNING_IN_SESSION {
        return Ok(());
    }
    let hint = format!("Stop one with the job tool: {}.", titles(session).unwrap_or_default());
    Err(Error::new(Code::TooLarge, format!("A session runs at most {MAX_RUNNING_IN_SESSION} jobs"), hint))
}

pub(super) async fn start(call: &Call, command: Command) -> Result<ToolOutput> {
    let (session, journal) = (call.session.id, call.journal.clone());
    let title = shortened(command.text.trim().lines().next().unwrap_or_default(), 80);
    let process = command.start().await?;
    let job = Arc::new(Background {
        session,
        title,
        unread: Mutex::default(),
        stop: Notify::new(),
        ended: watch::Sender::new(None),
    });
    let (id, started) = (register(job.clone()), job.clone());
    tokio::spawn(async move {
        // A deleted session is an error here, which ends the wait too.
        let disowned = journal.wait(session, |tx| {
            let session = store::get(tx, session)?;
            // A plan's jobs must neither answer its checks nor outlast its limits.
            let plan_is_past_work =
                session.plan.is_some_and(|plan| plan.checking || plan.state != crate::protocol::PlanState::Running);
            Ok((session.access == Access::Read || session.state == SessionState::Archived || plan_is_past_work)
                .then_some(()))
        });
        let stop = async {
            tokio::select! {
                () = job.stop.notified() => {}
                _ = disowned => {}
            }
        };
        let Finished { end, notes, .. } = process.finish(|text| job.unread.lock().push(text), stop).await;
        let mut text = obituary(id, &end.summary(), &job.title);
        // The model may never ask, and a note can be about a file that was renamed.
        text.extend(notes.iter().map(|note| format!("\nSandbox: {note}")));
        job.ended.send_replace(Some((end, notes)));
        journal.write(move |tx| close(tx, session, id, text)).await.ok();
    });
    let noted = call.journal.write(move |tx| {
        // A short job may have been closed by now.
        let sql = "INSERT INTO jobs SELECT ?, ?, ? WHERE ?";
        tx.run(sql, (id as i64, session, &started.title, started.is_running()))
    });
    noted.await.ok();
    Ok(ToolOutput::new(format!("Started job {id}. The job tool gives its output, and stops it."), format!("job {id}")))
}

fn obituary(id: u64, how: &str, title: &str) -> String {
    format!("Job {id} ended ({how}): {title}")
}

fn close(tx: &Tx, session: SessionId, id: u64, text: String) -> Result<()> {
    tx.run("DELETE FROM jobs WHERE id = ?", (id as i64,))?;
    events::append(tx, session, &EventKind::Notice { text }).map(drop)
}

/// Tells each session of the jobs that the last service took with it.
pub fn recover(tx: &Tx) -> Result<()> {
    let job = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?, row.get::<_, String>(2)?));
    for (id, session, title) in tx.all("SELECT id, session_id, title FROM jobs", (), job)? {
        close(tx, session, id, obituary(id, "with the service", &title))?;
    }
    Ok(())
}

fn register(job: Arc<Background>) -> u64 {
    let mut jobs = JOBS.lock();
    let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
    let stale: Vec<u64> =
        jobs.iter().rev().filter(|(_, job)| !job.is_running()).skip(MAX_ENDED).map(|(id, _)| *id).collect();
    jobs.retain(|id, _| !stale.contains(id));
    jobs.insert(id, job);
    id
}

fn titles(session: SessionId) -> Option<String> {
    let jobs = JOBS.lock();
    let own = jobs.iter().filter(|(_, job)| job.session == session && job.is_running());
    own.map(|(id, job)| format!("{id} ({})", job.title)).reduce(|all, next| format!("{all}, {next}"))
}

/// Models often quote an ID.
fn number_or_text<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let written = serde_json::Value::deserialize(input)?.to_string();
    written.trim_matches('"').parse().map_err(|_| serde::de::Error::custom("id must be a job's number"))
}
