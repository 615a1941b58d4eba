//! One attempt of an external agent: a prompt, and all that the agent reports and asks until it answers.

use std::collections::HashMap;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::outcome::{Outcome, account, end_call};
use super::process::Agent;
use super::prompt::{self, Prompt};
use crate::journal::events;
use crate::operation;
use crate::protocol::bridge::Replied;
use crate::protocol::{
    Action, AdmissionId, AttemptId, Block, Code, Delta, Error, EventKind, Result, SessionId, Source, ToolCall,
    ToolOutput,
};
use crate::service::Service;
use crate::service::checkpoint::Checkpoints;
use crate::service::turn::end;
use crate::session::{Scope, admission, attempt};
use crate::tools::{self, Call};
use crate::worker::agent::{AgentCall, Ending, Heard, Link, Permission, words};
use crate::workspace::place::Place;
use crate::workspace::record::Recorder;

/// How long an agent gets to stop by itself before it is killed.
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);
/// A longer stretch of text is committed in parts.
const MAX_REPLY: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1000;

struct Turn {
    scope: Scope,
    /// The reply that is streaming, once the prompt has been sent.
    reply: Option<AdmissionId>,
    thought: String,
    said: String,
    message: Option<acp::MessageId>,
    checkpoints: Checkpoints,
    /// The calls that have not ended, by the agent's IDs.
    calls: HashMap<acp::ToolCallId, OpenCall>,
    /// How many calls there have been.
    count: usize,
    /// The IDs of the calls that have, whose late updates are dropped.
    ended: std::collections::HashSet<acp::ToolCallId>,
    /// The call that each unanswered request is about.
    asked: HashMap<acp::RequestId, String>,
    verdicts: FuturesUnordered<BoxFuture<'static, (Permission, Result<()>)>>,
    usage: Option<acp::UsageUpdate>,
    recorder: Option<Recorder>,
}

struct OpenCall {
    call: AgentCall,
    order: usize,
    is_committed: bool,
}

/// Runs an open attempt until it is settled. Returns the agent if it is fit for another.
pub async fn drive(service: &Service, session: SessionId, id: AttemptId, mut agent: Agent) -> Result<Option<Agent>> {
    let scope = service.scope(session, id, agent.worker.epoch)?;
    let mut turn = Turn::new(scope.clone());
    let prompt = tokio::select! {
        biased;
        () = scope.stopped() => None,
        prompt = prompt::prepare(&scope, &mut agent) => Some(prompt),
    };
    // `None`: the attempt was stopped, and the agent has not said that it has too.
    let answer = match prompt {
        Some(Ok(prompt)) => turn.follow(&mut agent, prompt).await.transpose(),
        unsent => unsent.and_then(Result::err).map(Err),
    };
    let was_stopped = scope.journal.read(|tx| attempt::state(tx, id))?.is_final();
    let mut outcome = Outcome::of(&answer, was_stopped, &agent.link.name);
    let kept = if is_fit(&agent, &answer) {
        Some(agent)
    } else {
        outcome.dismiss(agent, turn.reply.is_some()).await;
        None
    };
    turn.close(service, outcome).await;
    Ok(kept)
}

fn is_fit(agent: &Agent, answer: &Option<Result<Ending>>) -> bool {
    agent.conversation.as_ref().is_some_and(|conversation| match answer {
        Some(Ok(_)) => true,
        // A fresh process reads the credentials and settings that the user corrects meanwhile.
        Some(Err(error)) => {
            matches!(error.code, Code::ProviderError | Code::InvalidInput) && !conversation.can_reopen()
        }
        None => false,
    })
}

impl Turn {
    fn new(scope: Scope) -> Self {
        Self {
            scope,
            reply: None,
            thought: String::new(),
            said: String::new(),
            message: None,
            checkpoints: Checkpoints::default(),
            calls: HashMap::new(),
            count: 0,
            ended: Default::default(),
            asked: HashMap::new(),
            verdicts: FuturesUnordered::new(),
            usage: None,
            recorder: None,
        }
    }

    /// `None` if the agent was told to stop, and did not in time.
    async fn follow(&mut self, Agent { link, conversation, .. }: &mut Agent, prompt: Prompt) -> Result<Option<Ending>> {
        let Some(conversation) = conversation else {
            return Ok(None);
        };
        let scope = self.scope.clone();
        let (reply, recorder) = prompt.send(&scope, link).await?;
        (self.reply, self.recorder, conversation.remembers) = (Some(reply), recorder, true);
        let mut stopped = std::pin::pin!(scope.stopped());
        let mut gives_up = None;
        loop {
            let heard = tokio::select! {
                biased;
                () = &mut stopped, if gives_up.is_none() => {
                    conversation.cancel(link);
                    gives_up = Some(Instant::now() + CANCEL_PATIENCE);
                    continue;
                }
                () = sleep_until(gives_up.unwrap_or_else(Instant::now)), if gives_up.is_some() => return Ok(None),
                () = self.checkpoints.due() => {
                    self.checkpoints.save(&self.scope);
                    continue;
                }
                Some((permission, verdict)) = self.verdicts.next() => {
                    self.asked.remove(&permission.request);
                    let is_stopping = gives_up.is_some();
                    link.decide(&permission, match verdict {
                        _ if is_stopping => None,
                        Err(error) if error.code == Code::ApprovalExpired => None,
                        verdict => Some(verdict.is_ok()),
                    });
                    continue;
                }
                heard = link.next() => heard?,
            };
            match heard {
                Heard::Update(news) if news.session_id == conversation.id => self.update(news.update).await?,
                Heard::Update(_) => {}
                Heard::Permission(permission, call) => self.ask(link, permission, *call).await?,
                Heard::Withdrawn(request) => {
                    if let Some(call_id) = self.asked.remove(&request) {
                        let session = scope.session.id;
                        scope.journal.write(move |tx| operation::conclude(tx, session, &call_id, None)).await?;
                    }
                }
                Heard::Answer(answer) => return link.read(answer).map(Some),
            }
        }
    }

    async fn close(mut self, service: &Service, outcome: Outcome) {
        let scope = self.scope.clone();
        let (session, attempt, error) = (scope.session.id, scope.attempt, outcome.error.clone());
        if let Some(recorder) = self.recorder.take()
            && let Err(error) = recorder.finish(scope.journal.clone()).await
        {
            crate::service::log("recording an agent's changes", &error);
        }
        let (blocks, unsaved) = (self.take_text(), self.checkpoints.take_unsaved(&scope));
        let reply = self.reply.map(|id| Replied { id, blocks, stop: outcome.why, tokens: outcome.tokens });
        let (unfinished, usage) = (self.unfinished(), self.usage.take());
        drop(self);
        let closed = scope.journal.write(move |tx| {
            unfinished.into_iter().try_for_each(|call_id| outcome.end_unfinished(tx, session, attempt, call_id))?;
            reply.map_or(Ok(()), |reply| account(tx, session, attempt, reply, usage))?;
            outcome.settle(tx, session, attempt)
        });
        match closed.await {
            Ok(()) => scope.live.close(session, |_| true),
            Err(failure) => end(service, session, attempt, unsaved, error.or(Some(failure))).await,
        }
    }

    async fn update(&mut self, update: acp::SessionUpdate) -> Result<()> {
        match update {
            acp::SessionUpdate::AgentMessageChunk(chunk) => self.stream(chunk, false).await?,
            acp::SessionUpdate::AgentThoughtChunk(chunk) => self.stream(chunk, true).await?,
            acp::SessionUpdate::ToolCall(call) => {
                self.ended.remove(&call.tool_call_id);
                self.update_call(call.into(), false).await?;
            }
            acp::SessionUpdate::ToolCallUpdate(update) if !self.ended.contains(&update.tool_call_id) => {
                self.update_call(update, false).await?
            }
            acp::SessionUpdate::Plan(plan) if !plan.entries.is_empty() => {
                let (call, output) = AgentCall::plan(&plan);
                let id = call.id.clone();
                self.commit(Some(call)).await?;
                self.end_call(id, output).await?;
            }
            acp::SessionUpdate::UsageUpdate(mut usage) => {
                usage.cost = usage.cost.or(self.usage.take().and_then(|before| before.cost));
                self.usage = Some(usage);
            }
            _ => {}
        }
        Ok(())
    }

    async fn stream(&mut self, chunk: acp::ContentChunk, is_thought: bool) -> Result<()> {
        let text = words(&chunk.content);
        let is_another = self.message.is_some() && chunk.message_id.is_some() && self.message != chunk.message_id;
        if !self.said.is_empty() && (is_thought || is_another) || self.said.len() + self.thought.len() > MAX_REPLY {
            self.commit(None).await?;
        }
        let Some(id) = self.reply else { return Ok(()) };
        let (whole, source) = match is_thought {
            true => (&mut self.thought, Source::Reasoning(id)),
            false => (&mut self.said, Source::Text(id)),
        };
        whole.push_str(text);
        self.checkpoints.stream(&self.scope, Delta { source, text: text.into() });
        self.message = chunk.message_id;
        Ok(())
    }

    fn take_text(&mut self) -> Vec<Block> {
        let [thought, said] =
            [&mut self.thought, &mut self.said].map(|text| Some(std::mem::take(text)).filter(|text| !text.is_empty()));
        let thought = thought.map(|text| Block::Reasoning { text, seal: None });
        thought.into_iter().chain(said.map(|text| Block::Text { text })).collect()
    }

    /// Makes the text so far, and the call that follows it, a reply.
    async fn commit(&mut self, call: Option<ToolCall>) -> Result<()> {
        let Some(id) = self.reply else { return Ok(()) };
        let (session, attempt) = (self.scope.session.id, self.scope.attempt);
        let mut blocks = self.take_text();
        blocks.extend(call.map(Block::ToolCall));
        self.reply = Some(
            self.scope.journal.write(move |tx| admission::answer_in_part(tx, session, attempt, id, blocks)).await?,
        );
        self.scope.live.close(session, |source| !matches!(source, Source::Output(_)));
        Ok(())
    }

    async fn update_call(&mut self, update: acp::ToolCallUpdate, asks: bool) -> Result<()> {
        if self.calls.len() > MAX_OPEN_CALLS {
            let message = format!("The agent has left over {MAX_OPEN_CALLS} tool calls open");
            return Err(Error::new(Code::TooLarge, message, "It was stopped. Send another instruction to go on."));
        }
        let key = update.tool_call_id.clone();
        self.count += 1;
        let fresh = || OpenCall { call: AgentCall::default(), order: self.count, is_committed: false };
        let mut open = self.calls.remove(&key).unwrap_or_else(fresh);
        open.call.update(update);
        if !open.is_committed && (asks || open.call.is_described()) {
            self.commit(Some(open.call.describe(&self.scope.session.cwd))).await?;
            open.is_committed = true;
        }
        if !asks && open.call.outcome().is_some() {
            self.ended.insert(key);
            let output = open.call.output(&self.scope.session.cwd);
            return self.end_call(open.call.id, output).await;
        }
        if let Some(text) = open.call.news() {
            self.scope.live.push(self.scope.session.id, Delta { source: Source::Output(open.call.id.clone()), text });
        }
        self.calls.insert(key, open);
        Ok(())
    }

    async fn end_call(&mut self, id: String, mut output: ToolOutput) -> Result<()> {
        let (session, attempt, source) = (self.scope.session.id, self.scope.attempt, Source::Output(id.clone()));
        tools::clip(&self.scope, &mut output).await;
        output.diff = output.diff.as_deref().map(tools::kept_diff);
        self.scope.journal.write(move |tx| end_call(tx, session, attempt, id, output)).await?;
        self.scope.live.close(session, |open| *open == source);
        Ok(())
    }

    /// Makes the request an operation. The agent hears yes only once the intent is on disk.
    async fn ask(&mut self, link: &Link, permission: Permission, update: acp::ToolCallUpdate) -> Result<()> {
        let key = update.tool_call_id.clone();
        self.ended.remove(&key);
        self.update_call(update, true).await?;
        if !permission.can_allow_once() {
            link.decide(&permission, Some(false));
            let (session, text) = (
                self.scope.session.id,
                format!("{} was refused: it offered no way to allow only this one call.", link.name),
            );
            return self
                .scope
                .journal
                .write(move |tx| events::append(tx, session, &EventKind::Notice { text }).map(drop))
                .await;
        }
        let Some(OpenCall { call, .. }) = self.calls.get(&key) else {
            return Ok(());
        };
        let action = locate(call.action(&self.scope.session.cwd), &self.scope);
        self.asked.insert(permission.request.clone(), call.id.clone());
        let call = Call::new(self.scope.clone(), call.id.clone(), call.tool().into(), call.input());
        let verdict = async move { call.grant(action?).await };
        self.verdicts.push(verdict.map(|verdict| (permission, verdict)).boxed());
        Ok(())
    }

    /// Our IDs of the calls in the journal that have no result, in their order.
    fn unfinished(&self) -> Vec<String> {
        let mut open: Vec<_> = self.calls.values().filter(|open| open.is_committed).collect();
        open.sort_by_key(|open| open.order);
        open.into_iter().map(|open| open.call.id.clone()).collect()
    }
}

/// Resolves an action's paths, so that it is judged by where they lead.
fn locate(mut action: Action, scope: &Scope) -> Result<Action> {
    if let Action::Agent { edits, paths, concern, .. } = &mut action {
        for path in paths {
            let place = Place::resolve(&scope.session.cwd, &path.to_string_lossy(), &scope.env)?;
            *concern = concern.or(if *edits { place.write_concern() } else { place.read_concern() });
            *path = place.real;
        }
    }
    Ok(action)
}
