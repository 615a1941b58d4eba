//! From the journal to the editor: history, live text, and the ends of prompts.

use agent_client_protocol_schema::v1::{self as acp, SessionUpdate};
use salaam::client::view::{Change, Item, ItemId};
use salaam::protocol::{
    ApprovalState, Attachment, AttemptId, AttemptState, Code, Error, Event, EventKind, ListInstructions, OFFLINE,
    Result, Session, Stop, Update,
};

use super::{Open, Opening, Question, Setup, finish};
use crate::acp::{content, tools, wire};
use crate::export::page_after;
use crate::text;

impl Open {
    pub(super) fn tell(&self, update: SessionUpdate) {
        let notification = acp::SessionNotification::new(self.session.id.to_string(), update);
        wire::notify("session/update", notification);
    }

    /// Something that Salaam says, as against the model.
    pub(super) fn say(&self, text: &str) {
        let text = format!("\n\n> {}\n\n", text::line(text));
        self.tell(SessionUpdate::AgentMessageChunk(chunk(text)));
    }

    pub(super) fn set_status(&self, call: impl Into<acp::ToolCallId>, status: acp::ToolCallStatus) {
        let fields = acp::ToolCallUpdateFields::new().status(status);
        self.tell(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(call, fields)));
    }

    pub(super) async fn catch_up(&mut self, opening: Opening) -> Result<()> {
        if opening == Opening::Resume {
            let page = self.client.history(self.session.id, None).await?;
            page.events.iter().for_each(|event| self.track_approvals(event));
            self.transcript.prepend(page);
        }
        let mut more = opening == Opening::Load;
        while more {
            let page = page_after(&self.client, self.session.id, self.transcript.cursor()).await?;
            page.events.into_iter().for_each(|event| self.event(event));
            more = page.more;
        }
        Ok(())
    }

    /// What the person should know before the first prompt.
    pub(super) async fn greet(&self, setup: &Setup) {
        if let Some(hold) = self.hold() {
            self.say(&text::explain(&hold));
        }
        if setup.opening == Opening::New && self.session.route.provider == OFFLINE {
            let advice = "Set a provider's API key, or run `salaam auth set PROVIDER`.";
            eprintln!("salaam: this session is offline, with no model. {advice}");
        }
        for name in content::servers(&setup.servers).1 {
            self.say(&format!("The MCP server {name} is left out: Salaam speaks stdio and streamable HTTP, not SSE."));
        }
        let files = self.client.call(ListInstructions { cwd: self.session.cwd.clone() }).await;
        let commands = files.unwrap_or_default().into_iter().filter_map(content::command);
        self.tell(SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands.collect())));
    }

    pub(super) fn update(&mut self, update: Update) {
        let is_current = |session: &Session| session.revision >= self.session.revision;
        if let Some(session) = update.session.filter(is_current) {
            let before = std::mem::replace(&mut self.session, session);
            self.tell_differences(&before);
        }
        for event in update.events {
            if event.cursor > self.transcript.cursor() {
                self.event(event);
            }
        }
        let changes = self.transcript.apply(Vec::new(), update.deltas);
        changes.into_iter().for_each(|change| self.change(change));
        if update.deleted {
            let error = Error::new(Code::NotFound, "The session was deleted", "Start a new one.");
            self.fail_prompts(|_| true, &error);
        } else if let Some(hold) = self.hold() {
            // Only those whose place in the queue is known: this update may be older than a prompt.
            let is_current = self.session.cursor <= self.transcript.cursor();
            let queued: Vec<_> = self.transcript.queued().iter().map(|q| q.attempt).collect();
            let waits =
                |prompt: &super::Prompt| prompt.stop != acp::StopReason::Cancelled && queued.contains(&prompt.attempt);
            self.fail_prompts(|prompt| is_current && waits(prompt), &hold);
        }
    }

    fn tell_differences(&self, before: &Session) {
        let now = &self.session;
        if now.access != before.access {
            let mode = acp::CurrentModeUpdate::new(now.access.to_string());
            self.tell(SessionUpdate::CurrentModeUpdate(mode));
        }
        if now.name != before.name {
            let info = acp::SessionInfoUpdate::new().title(now.name.clone());
            self.tell(SessionUpdate::SessionInfoUpdate(info));
        }
        if let Some(window) = now.context_window.filter(|_| now.context_tokens != before.context_tokens) {
            let usage = acp::UsageUpdate::new(now.context_tokens, window);
            self.tell(SessionUpdate::UsageUpdate(usage.cost(acp::Cost::new(now.cost_usd, "USD"))));
        }
    }

    fn track_approvals(&mut self, event: &Event) {
        match &event.kind {
            EventKind::ApprovalRequested { approval, call_id, .. } => {
                self.unasked.push((*approval, call_id.clone()));
            }
            EventKind::ApprovalEnded { approval, .. } => {
                self.unasked.retain(|(id, _)| id != approval);
                self.drop_questions(|asked| matches!(asked, Question::Approval(it) if it.id == *approval));
            }
            _ => {}
        }
    }

    fn event(&mut self, event: Event) {
        self.track_approvals(&event);
        let mut ended = None;
        match &event.kind {
            EventKind::ApprovalEnded { call_id, state: ApprovalState::Approved, .. } => {
                self.set_status(call_id.clone(), acp::ToolCallStatus::InProgress);
            }
            EventKind::Reply { attempt, stop, .. } => {
                let open = |p: &&mut super::Prompt| p.attempt == *attempt && p.stop != acp::StopReason::Cancelled;
                if let Some(prompt) = self.prompts.iter_mut().find(open) {
                    prompt.stop = match stop {
                        Stop::OutputLimit => acp::StopReason::MaxTokens,
                        Stop::Refused => acp::StopReason::Refusal,
                        _ => acp::StopReason::EndTurn,
                    };
                }
            }
            EventKind::AttemptEnded { attempt, state, error, .. } => {
                ended = Some((*attempt, *state, error.clone()));
            }
            _ => {}
        }
        let changes = self.transcript.apply(vec![event], Vec::new());
        changes.into_iter().for_each(|change| self.change(change));
        if let Some((attempt, state, error)) = ended {
            self.end_prompt(attempt, state, error);
            self.transcript.forget_before(ItemId(self.transcript.ids().end));
        }
    }

    fn is_own(&self, attempt: AttemptId) -> bool {
        self.prompts.iter().any(|prompt| prompt.attempt == attempt)
    }

    fn change(&self, change: Change) {
        let folder = &self.session.cwd;
        match change {
            Change::Text(_, text) => self.tell(SessionUpdate::AgentMessageChunk(chunk(text))),
            Change::Reasoning(_, text) => self.tell(SessionUpdate::AgentThoughtChunk(chunk(text))),
            Change::Output(id, _) | Change::Finished(id) => {
                if let Some(Item::Tool(tool)) = self.transcript.get(id) {
                    self.tell(SessionUpdate::ToolCallUpdate(tools::progress(tool, folder)));
                }
            }
            Change::Added(id) => match self.transcript.get(id) {
                Some(Item::Tool(tool)) => self.tell(SessionUpdate::ToolCall(tools::announce(tool, folder))),
                Some(Item::Instruction { attempt, text, attachments }) if !self.is_own(*attempt) => {
                    let labels =
                        attachments.iter().map(Attachment::label).map(|label| format!("\n[attached: {label}]"));
                    let text = text.clone() + &labels.collect::<String>();
                    self.tell(SessionUpdate::UserMessageChunk(chunk(text)));
                }
                Some(Item::Ended { attempt, error: Some(error), .. }) if !self.is_own(*attempt) => {
                    self.say(&error.message);
                }
                Some(Item::Notice(text)) => self.say(text),
                _ => {}
            },
        }
    }

    fn end_prompt(&mut self, attempt: AttemptId, state: AttemptState, error: Option<Error>) {
        let Some(index) = self.prompts.iter().position(|prompt| prompt.attempt == attempt) else { return };
        let prompt = self.prompts.remove(index);
        let outcome = match (state, error) {
            _ if prompt.stop == acp::StopReason::Cancelled => Ok(prompt.stop),
            (AttemptState::Cancelled, error) => {
                // Not the editor's doing: an approval expired, or a terminal stopped it.
                error.iter().for_each(|error| self.say(&error.message));
                Ok(acp::StopReason::Cancelled)
            }
            (_, None) => Ok(prompt.stop),
            (_, Some(error)) if error.code == Code::BudgetExhausted => Ok(acp::StopReason::MaxTurnRequests),
            (_, Some(error)) => Err(match self.hold() {
                Some(Error { hint, .. }) if state == AttemptState::Interrupted => Error { hint, ..error },
                _ => error,
            }),
        };
        finish(&prompt.request, outcome);
    }
}

fn chunk(text: String) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}
