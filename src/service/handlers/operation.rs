//! Reading and deciding approvals, settling unknown outcomes, and saved rules.

use std::path::PathBuf;
use std::sync::Arc;

use crate::journal::Tx;
use crate::operation::store::{self as operations, Step};
use crate::operation::{self, approval, connector, rule};
use crate::protocol::{
    Action, AddRule, Approval, Attempt, Decide, InspectApproval, InspectOperation, ListApprovals, ListOperations,
    ListRules, Operation, OperationState, Pattern, ReceiptSource, Reconcile, RemoveRule, RenewApproval, Resolution,
    Resolve, Result, Rule, SessionId,
};
use crate::service::command::Request;
use crate::service::connection::Peer;
use crate::service::{Service, log};
use crate::session::{attempt, expiry, queue, store};
use crate::workspace::place::Place;

fn named(tx: &Tx, session: Option<String>) -> Result<Option<SessionId>> {
    session.map(|typed| Ok(store::find(tx, &typed)?.id)).transpose()
}

pub async fn list_approvals(
    peer: Peer,
    ListApprovals { session, all, renewable }: ListApprovals,
) -> Result<Vec<Approval>> {
    let list = match (all, renewable) {
        (true, _) => approval::latest,
        (false, true) => approval::pending_or_renewable,
        (false, false) => approval::pending,
    };
    peer.service.journal.scan(move |tx| list(tx, named(tx, session)?)).await
}

pub async fn inspect_approval(peer: Peer, InspectApproval { approval }: InspectApproval) -> Result<Approval> {
    peer.service.journal.read(|tx| approval::find(tx, &approval))
}

pub async fn decide(request: Request<Decide>) -> Result<Approval> {
    let decided = request.commit(|cx, decision| {
        let approval = approval::find(cx, &decision.approval)?;
        approval::decide(cx, &cx.session(&approval.session_id.to_string())?, &approval, decision)
    });
    decided.await
}

pub async fn renew(request: Request<RenewApproval>) -> Result<Attempt> {
    request
        .commit(|cx, command| attempt::get(cx, expiry::renew(cx, &cx.control(&command.session)?, cx.request_id)?))
        .await
}

pub async fn list(peer: Peer, ListOperations { session, unknown }: ListOperations) -> Result<Vec<Operation>> {
    let list = if unknown { operations::unknown } else { operations::latest };
    peer.service.journal.scan(move |tx| list(tx, named(tx, session)?)).await
}

pub async fn inspect(peer: Peer, InspectOperation { operation }: InspectOperation) -> Result<Operation> {
    peer.service.journal.read(|tx| operations::find(tx, &operation))
}

pub async fn reconcile(peer: Peer, Reconcile { operation }: Reconcile) -> Result<Operation> {
    look_up(&peer.service, peer.service.journal.read(|tx| operations::find(tx, &operation))?).await
}

/// Catches up with the world as the service starts: looks up every unknown outcome once, and tidies the worktrees.
pub async fn reconcile_all(service: Arc<Service>) {
    tokio::spawn(super::worktree::tidy_all(service.clone()));
    let all = async {
        for operation in service.journal.read(|tx| operations::unknown(tx, None))? {
            look_up(&service, operation).await?;
        }
        Ok(())
    };
    if service.options.connector().is_some()
        && let Err(error) = all.await
    {
        log("reconciling operations", &error);
    }
}

/// Only the connector that was sent an effect can vouch for it.
async fn look_up(service: &Service, operation: Operation) -> Result<Operation> {
    let id = operation.id;
    if let (OperationState::OutcomeUnknown, Action::Effect { connector, .. }) = (operation.state, &operation.action)
        && service.options.connector().as_ref() == Some(connector)
        && let Some(effect) = connector::look_up(connector, &operation).await
    {
        let settled = service.journal.write(move |tx| {
            let receipt = operation::receipt(tx, ReceiptSource::Lookup, "receipt verified", Some(effect));
            operations::advance(tx, &operations::get(tx, id)?, Step::Settle(Resolution::Succeeded, receipt))?;
            queue::advance(tx, operation.session_id)
        });
        settled.await?;
    }
    service.journal.read(|tx| operations::get(tx, id))
}

pub async fn resolve(request: Request<Resolve>) -> Result<Operation> {
    let resolved = request.commit(|cx, command| {
        let operation = operations::find(cx, &command.operation)?;
        let session = cx.session(&operation.session_id.to_string())?;
        let resolved = operation::resolve(cx, &operation, command)?;
        queue::advance(cx, session.id)?;
        Ok(resolved)
    });
    resolved.await
}

fn real(folder: PathBuf) -> PathBuf {
    folder.canonicalize().unwrap_or(folder)
}

pub async fn list_rules(peer: Peer, ListRules { folder }: ListRules) -> Result<Vec<Rule>> {
    peer.service.journal.read(|tx| rule::list(tx, folder.map(real).as_deref()))
}

pub async fn add_rule(request: Request<AddRule>) -> Result<Rule> {
    let env = request.peer.env().clone();
    let added = request.commit(move |cx, AddRule { verdict, mut pattern, folder, session }| {
        let session = session.map(|typed| cx.session(&typed)).transpose()?;
        let folder = session.as_ref().map_or_else(|| real(folder), |session| session.cwd.clone());
        if let Pattern::Read { path } | Pattern::Edit { path } = &mut pattern {
            *path = Place::resolve(&folder, &path.to_string_lossy(), &env)?.real;
        }
        rule::add(cx, &folder, session.map(|session| session.id), verdict, pattern)
    });
    added.await
}

pub async fn remove_rule(request: Request<RemoveRule>) -> Result<Rule> {
    request.commit(|cx, command| rule::remove(cx, &command.rule)).await
}
