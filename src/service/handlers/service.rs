//! Calls about the service as a whole.

use crate::journal::Tx;
use crate::protocol::{
    Chunk, Code, Config, Error, Health, LookUpRequest, ReadArtifact, Result, ServiceStatus, StopService, VERSION,
};
use crate::provider;
use crate::service::Service;
use crate::service::connection::Peer;
use crate::service::lifecycle::Stop;
use crate::tools::job;

pub async fn status(peer: Peer, _: ServiceStatus) -> Result<Health> {
    let service = peer.service;
    // A broken config is reported when a session is made; it must not hide a running service.
    let resolve = |config: &Config| provider::route::resolve(&service.options.route, &service.env, config, false);
    let route =
        Config::load(&service.env).and_then(|config| resolve(&config)).or_else(|_| resolve(&Config::default()))?;
    Ok(Health {
        pid: std::process::id(),
        version: VERSION.into(),
        socket: service.state.socket(),
        task_budgets: true,
        task_token_budgets: provider::limits(&route).caps_output,
        route,
        options: (*service.options).clone(),
        busy: service.journal.read(|tx| would_interrupt(&service, tx))?,
    })
}

pub async fn stop(peer: Peer, StopService { if_idle }: StopService) -> Result<()> {
    let service = peer.service;
    if !if_idle {
        service.stop.send_replace(Some(Stop::OnPurpose));
        return Ok(());
    }
    // In the writer's order, so that no command slips in between the check and the stop.
    let stopped = service.journal.clone().write(move |tx| {
        if would_interrupt(&service, tx)? {
            let message = format!("The service ({VERSION}) is busy");
            return Err(Error::new(
                Code::InvalidState,
                message,
                "Let its work finish, or interrupt it with `salaam service stop`.",
            ));
        }
        service.stop.send_replace(Some(Stop::ForUpgrade));
        Ok(())
    });
    stopped.await
}

/// A background job outlives its turn, but not the service.
fn would_interrupt(service: &Service, tx: &Tx) -> Result<bool> {
    Ok(service.is_busy(tx)? || job::running(None) > 0)
}

pub async fn look_up(peer: Peer, LookUpRequest { request_id }: LookUpRequest) -> Result<bool> {
    peer.service.journal.read(|tx| crate::journal::commands::exists(tx, request_id))
}

pub async fn read_artifact(peer: Peer, read: ReadArtifact) -> Result<Chunk> {
    peer.service.journal.artifacts.chunk(&read)
}
