//! One attempt, from the service's side of the bridge: it answers the worker and closes the history.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::checkpoint::Checkpoints;
use super::worker::Bridge;
use super::{Service, log};
use crate::journal::events;
use crate::protocol::bridge::{
    Admit, Admitted, Auth, Failed, MAX_FRAME, Network, Next, Prepared, Refused, Replied, Run, RunTools, Setup, Streamed,
};
use crate::protocol::rpc::Message;
use crate::protocol::{
    AttemptId, AttemptState, Basis, Block, Code, Cursor, Delta, Error, EventKind, Method, OFFLINE, ReadArtifact,
    Result, SessionId, Source, ToolCall,
};
use crate::session::live::Position;
use crate::session::{Scope, admission, attempt, budget, checked, context, prompt, queue, retry, store, task};
use crate::{provider, tools};

const PARALLEL_TOOLS: usize = 8;

struct Turn<'a> {
    service: &'a Service,
    scope: Scope,
    /// The output cap that the worker was last given.
    max_output_tokens: Option<u32>,
    /// The estimated size of the system prompt and the tool list.
    setup_tokens: u64,
    checkpoints: Checkpoints,
    /// Since the latest reply.
    retries: u8,
    tools: Option<tokio::task::JoinHandle<Result<()>>>,
}

/// Runs an open attempt until it is settled, or until a plan's checks are due, which the next call runs.
///
/// The worker is kept only if it ended its work by itself.
pub async fn drive(service: &Arc<Service>, session: SessionId, id: AttemptId, mut bridge: Bridge) -> Option<Bridge> {
    let scope = match service.scope(session, id, bridge.worker.epoch) {
        Ok(scope) => scope,
        Err(error) => {
            end(service, session, id, Vec::new(), Some(error)).await;
            return Some(bridge);
        }
    };
    if scope.session.access > crate::protocol::Access::Read {
        service.workspaces.warm(&scope.session);
    }
    if service.journal.read(|tx| checked::is_checking(tx, id)) == Ok(true) {
        let failure = crate::plan::verify(&scope).await.err();
        end(service, session, id, Vec::new(), failure).await;
        return Some(bridge);
    }
    let mut turn = Turn {
        service,
        scope,
        max_output_tokens: None,
        setup_tokens: 0,
        checkpoints: Checkpoints::default(),
        retries: 0,
        tools: None,
    };
    let revoked = service.journal.wait(session, |tx| {
        Ok((!matches!(attempt::state(tx, id)?, AttemptState::Running | AttemptState::Completed)).then_some(()))
    });
    let error = tokio::select! {
        biased;
        revoked = revoked => revoked.err(),
        served = turn.serve(&mut bridge) => match served {
            Ok(()) => return Some(bridge),
            Err(error) => Some(error),
        },
    };
    drop(bridge);
    if let Some(tools) = turn.tools.take() {
        let error = error.clone();
        if service.journal.write(move |tx| stop(tx, session, id, error)).await.is_err() {
            tools.abort();
        }
        let _ = tools.await;
    }
    end(service, session, id, turn.checkpoints.take_unsaved(&turn.scope), error).await;
    None
}

/// With no error, someone else has decided the outcome.
pub fn stop(tx: &crate::journal::Tx, session: SessionId, id: AttemptId, error: Option<Error>) -> Result<()> {
    match error {
        Some(error) if error.code == Code::Interrupted => attempt::interrupt(tx, session, id, &error.message),
        Some(error) if error.code == Code::ContextFull => {
            attempt::stop(tx, id, AttemptState::Failed, Some(context::full(session, error.message)))
        }
        Some(error) => attempt::stop(tx, id, AttemptState::Failed, Some(error)),
        None => Ok(()),
    }
}

/// Settles an attempt that did not complete. It keeps trying, as a full disk may be given room.
pub async fn end(service: &Service, session: SessionId, id: AttemptId, unsaved: Vec<Delta>, error: Option<Error>) {
    let mut pause = Duration::from_secs(1);
    loop {
        let (unsaved, error) = (unsaved.clone(), error.clone());
        let whole = service.live.read(session, &mut Position::default());
        let settled = service.journal.write(move |tx| {
            admission::checkpoint(tx, &unsaved)?;
            admission::rewrite_checkpoints(tx, &whole)?;
            stop(tx, session, id, error)?;
            attempt::settle(tx, id)
        });
        match settled.await {
            Ok(()) => return service.live.close(session, |_| true),
            Err(error) => log("ending an attempt", &error),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(30));
    }
}

impl Turn<'_> {
    /// Answers the worker's calls until the attempt has completed.
    async fn serve(&mut self, bridge: &mut Bridge) -> Result<()> {
        if self.run_command(bridge).await? || self.run_tools(bridge).await? == Next::Done {
            return Ok(());
        }
        let Scope { session, attempt, env, .. } = &self.scope;
        bridge
            .notify(Run {
                attempt: *attempt,
                route: session.route.clone(),
                network: Network::of(env),
                patience: self.scope.config.patience(),
            })
            .await?;
        self.prepare(bridge).await?;
        loop {
            let message = tokio::select! {
                biased;
                () = self.checkpoints.due() => {
                    self.checkpoints.save(&self.scope);
                    continue;
                }
                message = bridge.receive() => message?,
            };
            let id = message.id.clone();
            let next = match message.method.as_deref().unwrap_or_default() {
                Streamed::NAME => {
                    self.streamed(message.params()?);
                    continue;
                }
                Failed::NAME => return Err(message.params::<Failed>()?.error),
                Replied::NAME => self.replied(message.params()?).await?,
                Refused::NAME => self.refused(message.params()?).await?,
                RunTools::NAME => self.run_tools(bridge).await?,
                method => {
                    let response = match method {
                        Admit::NAME => Message::response(id, Ok(self.admit(message.params()?).await?)),
                        ReadArtifact::NAME => {
                            Message::response(id, self.scope.journal.artifacts.chunk(&message.params()?))
                        }
                        unknown => {
                            return Err(Error::internal(format!("The worker called {unknown:?}")));
                        }
                    };
                    bridge.send(response).await?;
                    continue;
                }
            };
            bridge.send(Message::response(id, Ok(next))).await?;
            match next {
                Next::Done => return Ok(()),
                Next::Request => self.prepare(bridge).await?,
                Next::Tools => {}
            }
        }
    }

    /// Gives the worker all that it needs for its next request.
    async fn prepare(&mut self, bridge: &mut Bridge) -> Result<()> {
        tools::mcp::prepare(&self.scope).await;
        loop {
            let page = self.page(&mut bridge.cursor)?;
            let is_last = page.setup.is_some();
            bridge.notify(page).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn page(&mut self, cursor: &mut Cursor) -> Result<Prepared> {
        let (journal, id) = (self.scope.journal.clone(), self.scope.session.id);
        let (session, mut page) = journal.read(|tx| {
            Ok((store::get(tx, id)?, events::after(tx, id, (*cursor).max(context::start(tx, id)?), u32::MAX)?))
        })?;
        self.scope.session = session;
        *cursor = page.events.last().map_or(*cursor, |event| event.cursor);
        let mut large = None;
        if let [event] = &page.events[..]
            && let json = serde_json::to_vec(event)?
            && json.len() > events::PAGE_BYTES
        {
            large = Some(journal.artifacts.put(&json)?);
            page.events.clear();
        }
        let setup = if page.more { None } else { Some(self.setup()?) };
        Ok(Prepared { events: page.events, large, setup })
    }

    fn setup(&mut self) -> Result<Setup> {
        let session = &self.scope.session;
        let limits = provider::limits(&session.route);
        let plan = self.scope.journal.read(|tx| budget::of(tx, self.scope.attempt))?;
        let bound = plan.and_then(|plan| plan.limits.output_token_bound);
        let auto = bound
            .unwrap_or(admission::default_output_tokens(session.access))
            .min(limits.max_output_tokens.unwrap_or(u32::MAX));
        self.max_output_tokens =
            limits.caps_output.then(|| session.route.max_output_tokens.unwrap_or(auto).min(bound.unwrap_or(u32::MAX)));
        let facts = self.scope.journal.read(|tx| task::get(tx, session.id))?.facts;
        let system = prompt::system(session, &self.scope.env) + &task::for_prompt(&facts);
        let setup = Setup { system, tools: tools::specs(&self.scope), max_output_tokens: self.max_output_tokens };
        let size = serde_json::to_vec(&setup)?.len();
        self.setup_tokens = context::tokens(size);
        if size > MAX_FRAME - events::PAGE_BYTES - 1024 {
            return Err(Error::new(
                Code::InvalidConfig,
                "The system prompt and tool list exceed 511 KiB",
                "Shorten the project's instructions, or offer fewer tools.",
            ));
        }
        Ok(setup)
    }

    async fn admit(&mut self, request: Admit) -> Result<Admitted> {
        let Scope { session, attempt, journal, config, .. } = &self.scope;
        let within_cap =
            self.max_output_tokens.is_none_or(|cap| request.max_output_tokens.is_some_and(|asked| asked <= cap));
        if request.model != session.route.model || !within_cap {
            return Err(Error::internal(
                "A request's model or output cap differs from the session's route, so it was not sent",
            ));
        }
        let window = super::context_window(&session.route, config);
        let needed = journal.read(|tx| context::next_request(tx, session, self.setup_tokens))?;
        context::require_room(session.id, needed, window, self.max_output_tokens)?;
        let auth = self.authenticate(&request).await?;
        let (session, attempt, budget) = (session.id, *attempt, self.scope.budget());
        let id = journal
            .write(move |tx| {
                store::set_context_window(tx, session, window)?;
                admission::admit(tx, session, attempt, &request, budget)
            })
            .await?;
        Ok(Admitted { id, auth })
    }

    /// The service's own key serves a session that has none, if it is for the same route.
    async fn authenticate(&self, request: &Admit) -> Result<Auth> {
        let route = &self.scope.session.route;
        match provider::authenticate(route, &self.scope.env, request).await {
            Err(error) if error.code == Code::NoCredential => {
                provider::authenticate(route, &self.service.env, request).await.map_err(|_| error)
            }
            outcome => outcome,
        }
    }

    fn streamed(&mut self, Streamed { deltas }: Streamed) {
        for delta in deltas {
            self.checkpoints.stream(&self.scope, delta);
        }
    }

    /// Fails the attempt, unless the config allows another request after a pause.
    async fn refused(&mut self, refused: Refused) -> Result<Next> {
        let retry = retry::decide(refused, self.retries, &self.scope.config)?;
        let (session, attempt) = (self.scope.session.id, self.scope.attempt);
        let noted = self.scope.journal.write(move |tx| {
            admission::abandon(tx, session, attempt)?;
            events::append(tx, session, &EventKind::Notice { text: retry.notice })
        });
        noted.await?;
        self.retries += 1;
        tokio::time::sleep(retry.pause).await;
        Ok(Next::Request)
    }

    async fn replied(&mut self, reply: Replied) -> Result<Next> {
        self.retries = 0;
        let Scope { session, attempt, journal, live, .. } = &self.scope;
        let basis = if session.route.provider == OFFLINE { Basis::Known } else { Basis::Estimated };
        let cost = reply.tokens.and_then(|tokens| provider::cost(&session.route, &tokens)).map(|usd| (usd, basis));
        let next = if Block::calls_of(&reply.blocks).next().is_some() { Next::Tools } else { Next::Done };
        let (session, attempt) = (session.id, *attempt);
        let committed = journal.write(move |tx| {
            admission::answer(tx, session, attempt, reply, cost)?;
            if next == Next::Done && !checked::hand_to_checks(tx, session, attempt)? {
                attempt::finish(tx, attempt, AttemptState::Completed, None)
            } else {
                Ok(())
            }
        });
        committed.await?;
        live.close(session, |_| true);
        self.checkpoints.cancel();
        Ok(next)
    }

    /// Runs the attempt to its end if it is a `!command`, and says whether it was.
    async fn run_command(&mut self, bridge: &mut Bridge) -> Result<bool> {
        let (session, attempt) = (self.scope.session.id, self.scope.attempt);
        let journal = self.scope.journal.clone();
        let Some(text) = journal.read(|tx| attempt::command(tx, attempt))? else {
            return Ok(false);
        };
        journal.write(move |tx| attempt::call_command(tx, session, attempt, &text)).await?;
        self.run_tools(bridge).await?;
        journal.write(move |tx| attempt::finish(tx, attempt, AttemptState::Completed, None)).await?;
        Ok(true)
    }

    /// Runs the calls that have no result, then gives way to an instruction that steers.
    async fn run_tools(&mut self, bridge: &mut Bridge) -> Result<Next> {
        let (journal, session, attempt) = (&self.scope.journal, self.scope.session.id, self.scope.attempt);
        let calls = journal.read(|tx| attempt::unanswered_calls(tx, attempt))?;
        if calls.is_empty() {
            return Ok(Next::Request);
        }
        // A task of their own lets the tools wind down and keep their output when the attempt is stopped.
        let ran = tokio::select! {
            ran = self.tools.insert(tokio::spawn(run_calls(self.scope.clone(), calls))) => ran,
            message = bridge.receive() => return Err(message.err().unwrap_or_else(|| Error::internal("The worker spoke out of turn"))),
        };
        self.tools = None;
        ran??;
        if !journal.read(|tx| queue::is_steered(tx, session))? {
            return Ok(Next::Request);
        }
        journal.write(move |tx| attempt::finish(tx, attempt, AttemptState::Completed, None)).await?;
        Ok(Next::Done)
    }
}

/// Runs calls in order, except that neighbours which are independent run together.
async fn run_calls(scope: Scope, calls: Vec<ToolCall>) -> Result<()> {
    let groups: Vec<_> =
        calls.chunk_by(|a, b| tools::is_parallel(a) && tools::is_parallel(b)).map(<[_]>::to_vec).collect();
    for group in groups {
        stream::iter(group)
            .map(Ok)
            .try_for_each_concurrent(PARALLEL_TOOLS, |call| run_call(scope.clone(), call))
            .await?;
    }
    Ok(())
}

async fn run_call(mut scope: Scope, call: ToolCall) -> Result<()> {
    let (session, attempt) = (scope.session.id, scope.attempt);
    let state;
    (state, scope.session) = scope.journal.read(|tx| Ok((attempt::state(tx, attempt)?, store::get(tx, session)?)))?;
    if state.is_final() {
        return Ok(());
    }
    if scope.journal.read(|tx| attempt::command(tx, attempt))?.is_some() {
        scope.session.access = crate::protocol::Access::Full;
    }
    let output = tools::run(&scope, &call).await;
    let source = Source::Output(call.id.clone());
    scope.journal.write(move |tx| attempt::answer(tx, session, attempt, call.id, output)).await?;
    scope.live.close(session, |open| *open == source);
    Ok(())
}
