//! Creating, reading, pausing and deleting schedules.

use super::session::draft;
use crate::plan;
use crate::plan::schedule::{self, Terms};
use crate::protocol::{CreateSchedule, InspectSchedule, ListSchedules, Result, Schedule, SessionId, SetSchedule};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::store;

/// How much history comes with a schedule that is listed or changed.
const RECENT_RUNS: u32 = 10;

pub async fn create(request: Request<CreateSchedule>) -> Result<Schedule> {
    let (peer, command) = (&request.peer, &request.envelope.command);
    let session = draft(peer, SessionId::random(), &command.session)?;
    plan::vet(&command.spec, &session, &peer.service.state).await?;
    let created = request.commit(move |cx, CreateSchedule { session: new, spec, timing, missed }| {
        let name = if session.name.is_empty() { store::name_from(&spec.objective) } else { session.name.clone() };
        let id = schedule::create(
            cx,
            &name,
            &Terms { session, worktree: new.worktree, spec, timing, missed },
            cx.peer.env(),
        )?;
        let created = schedule::describe(cx, id, 0)?;
        cx.peer.service.clock.changed(&created, cx.peer.env());
        Ok(created)
    });
    created.await
}

pub async fn list(peer: Peer, _: ListSchedules) -> Result<Vec<Schedule>> {
    peer.service
        .journal
        .scan(|tx| schedule::all(tx)?.into_iter().map(|id| schedule::describe(tx, id, RECENT_RUNS)).collect())
        .await
}

pub async fn inspect(peer: Peer, InspectSchedule { schedule, runs }: InspectSchedule) -> Result<Schedule> {
    peer.service.journal.scan(move |tx| schedule::describe(tx, schedule::find(tx, &schedule)?, runs)).await
}

pub async fn set(request: Request<SetSchedule>) -> Result<Schedule> {
    let changed = request.commit(|cx, SetSchedule { schedule, state }| {
        let before = schedule::describe(cx, schedule::find(cx, &schedule)?, RECENT_RUNS)?;
        let after = schedule::set_state(cx, &before, state)?;
        cx.peer.service.clock.changed(&after, cx.peer.env());
        Ok(after)
    });
    changed.await
}
