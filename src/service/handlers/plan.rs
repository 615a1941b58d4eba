//! Admitting, reading, continuing, cancelling and retiring plans.

use tokio::task::spawn_blocking;

use super::attempt::{check_folder, lend_keys};
use crate::plan::guard::Baseline;
use crate::plan::{self, receipt, retire, store};
use crate::protocol::{
    CancelPlan, ContinuePlan, InspectPlan, ListPlans, Plan, PlanId, PlanSpec, PlanState, Result, RetirePlan, Session,
};
use crate::service::Service;
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::session::{checked, store as sessions};

/// Vets a plan for a session, and takes the baseline that it will be held to.
pub async fn admit(service: &Service, session: &Session, spec: &PlanSpec) -> Result<Baseline> {
    plan::vet(spec, session, &service.state).await?;
    let (folder, spec) = (service.workspaces.folder_of(&service.journal, session)?, spec.clone());
    spawn_blocking(move || Baseline::take(&folder, &spec)).await?
}

fn find(service: &Service, typed: &str) -> Result<(PlanId, Session)> {
    service.journal.read(|tx| {
        let id = store::find(tx, typed)?;
        Ok((id, sessions::get(tx, store::standing(tx, id)?.session)?))
    })
}

/// With its receipts held against the folder as it is now. A folder that is gone makes them stale.
async fn describe(service: &Service, id: PlanId) -> Result<Plan> {
    let (journal, workspaces) = (service.journal.clone(), service.workspaces.clone());
    let described = spawn_blocking(move || {
        let (session, held) = journal
            .read(|tx| Ok((sessions::get(tx, store::standing(tx, id)?.session)?, receipt::last_held(tx, id)?)))?;
        let Some(held) = held else {
            return journal.read(|tx| store::describe(tx, id, None));
        };
        let folder = workspaces.folder_of(&journal, &session)?;
        let now = folder.snapshot().ok();
        let steps = now.and_then(|now| folder.store().diff(held, now).ok()).unwrap_or_default();
        let changed_since = steps.iter().take(receipt::MAX_NAMED).map(|step| step.path.to_string()).collect();
        Ok(Plan { changed_since, ..journal.read(|tx| store::describe(tx, id, now))? })
    });
    described.await?
}

pub async fn inspect(peer: Peer, InspectPlan { plan }: InspectPlan) -> Result<Plan> {
    describe(&peer.service, find(&peer.service, &plan)?.0).await
}

pub async fn list(peer: Peer, ListPlans { session, limit }: ListPlans) -> Result<Vec<Plan>> {
    let ids = peer.service.journal.read(|tx| {
        let session = session.map(|typed| sessions::find(tx, &typed)).transpose()?;
        store::latest(tx, session.map(|session| session.id), limit)
    })?;
    let mut plans = Vec::new();
    for id in ids {
        plans.push(describe(&peer.service, id).await?);
    }
    Ok(plans)
}

pub async fn resume(request: Request<ContinuePlan>) -> Result<Plan> {
    let (id, session) = find(&request.peer.service, &request.envelope.command.plan)?;
    check_folder(&session)?;
    let resumed = request.commit(move |cx, _| {
        let session = cx.control(&session.id.to_string())?;
        lend_keys(cx, &session)?;
        plan::resume(cx, id, &session, cx.request_id)?;
        store::describe(cx, id, None)
    });
    resumed.await
}

pub async fn cancel(request: Request<CancelPlan>) -> Result<Plan> {
    let service = request.peer.service.clone();
    let (id, session) = find(&service, &request.envelope.command.plan)?;
    let cancelled = request.commit(move |cx, _| {
        let typed = session.id.to_string();
        match store::standing(cx, id)?.state {
            PlanState::Running => cx.control(&typed)?,
            _ => cx.session(&typed)?,
        };
        plan::cancel(cx, id)?;
        store::describe(cx, id, None)
    });
    let plan = cancelled.await?;
    for (session, attempt) in service.journal.read(|tx| checked::open_attempts(tx, id))? {
        service.settled(session, attempt).await?;
    }
    Ok(plan)
}

pub async fn retire(request: Request<RetirePlan>) -> Result<Plan> {
    let (id, session) = find(&request.peer.service, &request.envelope.command.plan)?;
    let folder = request.peer.service.workspaces.folder(&session.cwd);
    let retired = request.commit(move |cx, _| {
        cx.session(&session.id.to_string())?;
        retire::retire(cx, id, &folder)?;
        store::describe(cx, id, None)
    });
    retired.await
}
