//! The worker: the agent loop of one session. It asks the service for everything, and decides nothing.

pub(crate) mod agent;
mod bridge;
mod history;
mod projection;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::Instant;

use self::bridge::Bridge;
use self::history::History;
use crate::protocol::bridge::{
    Failed, Network, Next, Prepared, Refused, Replied, Run, RunProbe, RunTools, Setup, StartProbe, Streamed,
};
use crate::protocol::{AdmissionId, Delta, Result, Source};
use crate::provider::exchange::{Incoming, Outgoing, Refusal};
use crate::provider::http;
use crate::provider::reply::Voice;

/// The first text of a reply is passed on at once, and what follows at most this often.
const DELTA_INTERVAL: Duration = Duration::from_millis(8);

/// Serves the bridge on standard input until the service closes it.
pub fn run() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (bridge, closed) = Bridge::on_stdin()?;
        let worker = Worker { bridge, history: History::default(), client: None };
        tokio::select! {
            () = closed => Ok(()),
            outcome = worker.serve() => outcome,
        }
    });
    // A name lookup that is still under way must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

struct Worker {
    bridge: Bridge,
    history: History,
    /// Kept between requests for its open connection, with the settings that it was made for.
    client: Option<((Network, Duration), reqwest::Client)>,
}

impl Worker {
    async fn serve(mut self) -> Result<()> {
        loop {
            let message = self.bridge.notification().await?;
            if message.is::<Run>() {
                if let Err(error) = self.attempt(&message.params()?).await {
                    self.bridge.call(&Failed { error }).await?;
                }
            } else if message.is::<StartProbe>() {
                let StartProbe(call) = message.params()?;
                self.bridge.call(&RunProbe(call)).await?;
            }
        }
    }

    async fn attempt(&mut self, run: &Run) -> Result<()> {
        let mut next = Next::Request;
        loop {
            next = match next {
                Next::Request => self.request(run).await?,
                Next::Tools => self.bridge.call(&RunTools {}).await?,
                Next::Done => return Ok(()),
            };
        }
    }

    async fn request(&mut self, run: &Run) -> Result<Next> {
        // Made while the service prepares. A bad proxy or certificate setting is then not counted as a request.
        let client = self.client_for(run)?;
        let setup = self.catch_up(run).await?;
        let (request, origin) = projection::project(&self.history, &run.route, &setup);
        let outgoing = Outgoing::new(&request)?;
        let admitted = self.bridge.call(&outgoing.admit).await?;
        crate::fault::point("request before");
        let mut incoming = match outgoing.send(&run.route, admitted.auth, client, run.patience).await {
            Ok(incoming) => incoming,
            Err(Refusal { definite: true, error, wait }) => return self.bridge.call(&Refused { error, wait }).await,
            Err(refusal) => return Err(refusal.error),
        };
        crate::fault::point("request after");
        self.relay(admitted.id, &mut incoming).await?;
        let mut reply = incoming.finish()?;
        self.history.adopt(&mut reply.blocks, &origin);
        self.bridge
            .call(&Replied { id: admitted.id, blocks: reply.blocks, stop: reply.stop, tokens: reply.tokens })
            .await
    }

    /// Brings the history up to date, with the attachments that the next request holds.
    async fn catch_up(&mut self, run: &Run) -> Result<Setup> {
        loop {
            let page: Prepared = self.bridge.notification().await?.params()?;
            let large = match &page.large {
                Some(artifact) => Some(serde_json::from_slice(&self.bridge.artifact(artifact).await?)?),
                None => None,
            };
            for event in page.events.into_iter().chain(large) {
                self.history.apply(event.kind, &run.route);
            }
            if let Some(setup) = page.setup {
                for attached in self.history.unloaded(&run.route) {
                    let bytes = self.bridge.artifact(attached.artifact()).await;
                    attached.load(bytes.ok());
                }
                return Ok(setup);
            }
        }
    }

    /// `None` for the offline provider, which has no address.
    fn client_for(&mut self, run: &Run) -> Result<Option<reqwest::Client>> {
        let settings = (run.network.clone(), run.patience);
        if let Some(url) = &run.route.base_url
            && self.client.as_ref().is_none_or(|(made_for, _)| *made_for != settings)
        {
            self.client = Some((settings, http::client(&run.network, url, run.patience)?));
        }
        Ok(self.client.as_ref().map(|(_, client)| client.clone()))
    }

    /// Reads a reply to its end, and shows its text on the way.
    async fn relay(&mut self, id: AdmissionId, incoming: &mut Incoming<'_>) -> Result<()> {
        let mut due = std::pin::pin!(tokio::time::sleep_until(Instant::now()));
        loop {
            let outcome = tokio::select! {
                biased;
                outcome = incoming.advance() => outcome,
                () = &mut due, if incoming.draft.has_unseen() => Ok(()),
            };
            let last = outcome.is_err() || incoming.draft.ended;
            if incoming.draft.has_unseen() && (last || Instant::now() >= due.deadline()) {
                let deltas = incoming.draft.take_unseen().into_iter().map(|(voice, text)| {
                    let source = if voice == Voice::Text { Source::Text(id) } else { Source::Reasoning(id) };
                    Delta { source, text }
                });
                self.bridge.notify(&Streamed { deltas: deltas.collect() }).await?;
                due.as_mut().reset(Instant::now() + DELTA_INTERVAL);
            }
            if last {
                return outcome;
            }
        }
    }
}
