//! Finding sessions, reading their history and waiting for their attempts.

use std::path::{Path, PathBuf};

use super::{Client, Pending};
use crate::protocol::{
    Attempt, AttemptState, Code, Cursor, Digest, Error, InspectAttempt, InspectPlan, InspectSession, ListAttempts,
    ListSessions, Page, Plan, PlanState, ReadArtifact, ReadEvents, Result, ServiceStatus, Session, SessionId,
    SessionState,
};

/// Enough events for a tall screen. Opening a session costs this much, however long it is.
const RECENT_EVENTS: u32 = 80;
const OLDER_EVENTS: u32 = 240;

impl Client {
    /// By name, or by any unique prefix of its ID.
    pub fn session(&self, session: &str) -> Pending<Session> {
        self.call(InspectSession { session: session.into(), attempts: false })
    }

    /// The session that was last active, in one folder or in any.
    pub async fn latest_session(&self, cwd: Option<PathBuf>) -> Result<Session> {
        self.recover(None).await;
        let place = cwd.as_ref().map(|cwd| format!(" in {}", cwd.display()));
        let latest = ListSessions { cwd, limit: Some(1), ..ListSessions::default() };
        self.call(latest).await?.pop().ok_or_else(|| {
            let salaam = self.invocation();
            Error::new(
                Code::NotFound,
                format!("There is no session{}", place.unwrap_or_default()),
                format!("`{salaam}` opens a new one; `{salaam} session list` shows them all."),
            )
        })
    }

    /// The latest events, or those before a cursor.
    pub fn history(&self, session: SessionId, before: Option<Cursor>) -> Pending<Page> {
        self.call(ReadEvents {
            session: session.to_string(),
            after: None,
            before,
            limit: before.map_or(RECENT_EVENTS, |_| OLDER_EVENTS),
        })
    }

    /// The session with every attempt that it has had, however many pages those take.
    pub async fn inspect(&self, session: String) -> Result<Session> {
        let session = self.call(InspectSession { session, attempts: true }).await?;
        let mut pages = Vec::from_iter(session.attempts);
        while let Some(first) = pages.last().and_then(|page| page.first()) {
            let earlier = self.call(ListAttempts { session: session.id.to_string(), before: Some(first.id) });
            pages.push(earlier.await?);
        }
        Ok(Session { attempts: Some(pages.into_iter().rev().flatten().collect()), ..session })
    }

    pub async fn artifact(&self, artifact: Digest) -> Result<Vec<u8>> {
        let client = self.clone();
        ReadArtifact::whole(artifact, move |read| client.call(read)).await
    }

    /// A folder as the service names it. The default is the current one, or the home on another machine.
    pub async fn folder(&self, given: Option<&Path>) -> Result<PathBuf> {
        if self.host().is_some() {
            self.call(ServiceStatus {}).await?;
            let home = self.0.remote_home.get().cloned().unwrap_or_default();
            let under_home = |path: &Path| home.join(path.strip_prefix("~").unwrap_or(path));
            return Ok(given.map_or(home.clone(), under_home));
        }
        let path = given.unwrap_or(Path::new("."));
        let problem = match path.canonicalize() {
            Ok(folder) if folder.is_dir() => return Ok(folder),
            Ok(_) => "it is not a folder".into(),
            Err(cause) => cause.to_string(),
        };
        Err(Error::new(
            Code::NotFound,
            format!("The folder {} cannot be used: {problem}", path.display()),
            "Name a folder that exists.",
        ))
    }

    /// The attempt in its final state. Fails with `blocked` if it cannot start until someone acts.
    pub async fn wait(&self, attempt: &Attempt) -> Result<Attempt> {
        self.wait_on(attempt.session_id, || self.outcome_of(attempt)).await
    }

    /// The plan once it has stopped running. Fails like [`Self::wait`] if its next attempt is held.
    pub async fn wait_for_plan(&self, plan: &Plan) -> Result<Plan> {
        let outcome = || async {
            let session = self.session(&plan.session_id.to_string()).await?;
            // Describing a plan reads its folder, which is not worth doing at every event.
            if session.plan.is_some_and(|mark| mark.id == plan.id && mark.state == PlanState::Running) {
                return Ok(None);
            }
            let plan = self.call(InspectPlan { plan: plan.id.to_string() }).await?;
            match plan.state {
                PlanState::Running => hold_on(&session, &self.invocation()).map_or(Ok(None), Err),
                _ => Ok(Some(plan)),
            }
        };
        self.wait_on(plan.session_id, outcome).await
    }

    /// Asks after each change to the session, and across reconnects, until there is an outcome.
    async fn wait_on<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        session: SessionId,
        outcome: impl Fn() -> F,
    ) -> Result<T> {
        let mut changes = self.0.changes.subscribe();
        self.watch_sessions();
        loop {
            match outcome().await {
                Ok(Some(ended)) => return Ok(ended),
                Err(error) if error.code != Code::Disconnected || self.is_unreachable().await => {
                    return Err(error);
                }
                _ => {}
            }
            while matches!(changes.recv().await, Ok(Some(other)) if other != session) {}
            changes = changes.resubscribe();
        }
    }

    async fn is_unreachable(&self) -> bool {
        self.call(ServiceStatus {}).await.is_err()
    }

    async fn outcome_of(&self, attempt: &Attempt) -> Result<Option<Attempt>> {
        let session = self.session(&attempt.session_id.to_string()).await?;
        let attempt = attempt.id.to_string();
        let attempt = self.call(InspectAttempt { attempt }).await?;
        match hold_on(&session, &self.invocation()) {
            Some(hold) if attempt.state == AttemptState::Queued => Err(hold),
            _ => Ok(attempt.state.is_final().then_some(attempt)),
        }
    }
}

/// Why a session's queue does not move, with the command that frees it. `salaam` begins that command.
pub fn hold_on(session: &Session, salaam: &str) -> Option<Error> {
    let id = session.id.short();
    let interrupted = (session.latest.as_ref())
        .filter(|latest| latest.state == AttemptState::Interrupted && session.unknown_operations == 0);
    let (cause, hint) = match (session.state, interrupted) {
        (SessionState::Paused, _) => ("is paused", format!("`{salaam} session resume {id}` releases its queue.")),
        (SessionState::Blocked, Some(attempt)) => (
            "was interrupted, and holds new work until that is settled",
            format!("`{salaam} session continue {id} --attempt {}` goes on from there.", attempt.id.short()),
        ),
        (SessionState::Blocked, None) => (
            "has an operation whose outcome is unknown",
            format!("`{salaam} operations list --session {id}` shows it, and `operations resolve` settles it."),
        ),
        _ => return None,
    };
    Some(Error::new(Code::Blocked, format!("Session {id} {cause}"), hint))
}
