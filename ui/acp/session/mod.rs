//! One session that an editor has open: its prompts, its questions and its lease.

mod relay;

use std::collections::{BTreeMap, HashMap};

use agent_client_protocol_schema::v1 as acp;
use salaam::client::view::Transcript;
use salaam::client::{Client, Role, Unsent, hold_on};
use salaam::protocol::{
    Approval, ApprovalId, ApprovalState, AttemptId, AttemptState, Cancel, Code, Envelope, Error, InspectApproval,
    LendMcpServers, McpServer, Result, Session, SessionState, Submit, Update, UpdateSession, Warm,
};
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::permission::{self, Choice};
use super::{content, wire};
use crate::text;

pub enum Input {
    Prompt(acp::RequestId, Vec<acp::ContentBlock>),
    SetMode(acp::RequestId, acp::SessionModeId),
    Cancel,
    /// Cancels, if this request is one of the session's prompts.
    Withdraw(acp::RequestId),
    /// Cancels the editor's own prompts, and detaches.
    Close(acp::RequestId),
    Detach,
    Answer(acp::RequestId, Option<Choice>),
    Update(Box<Update>),
    Refollowed,
    Role(Role),
    Unsent(Box<Unsent>),
    /// The service is gone, and is not coming back by itself.
    Lost(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    New,
    /// With its whole history replayed.
    Load,
    Resume,
}

pub struct Setup {
    pub request: acp::RequestId,
    pub opening: Opening,
    pub servers: Vec<acp::McpServer>,
    pub takeover: bool,
    pub offers_full: bool,
}

/// A `session/prompt` that is answered when its attempt ends.
struct Prompt {
    request: acp::RequestId,
    attempt: AttemptId,
    stop: acp::StopReason,
}

enum Question {
    Approval(Box<Approval>),
    /// The prompt that waits for it, and the call that shows it.
    Takeover(acp::RequestId, Box<Submit>, acp::ToolCallId),
}

struct Open {
    client: Client,
    session: Session,
    transcript: Transcript,
    offers_full: bool,
    /// The editor's MCP servers.
    servers: BTreeMap<String, McpServer>,
    role: Role,
    prompts: Vec<Prompt>,
    /// Approvals that the editor has not been asked about yet, with their calls.
    unasked: Vec<(ApprovalId, String)>,
    questions: HashMap<acp::RequestId, Question>,
}

pub fn spawn(client: &Client, session: Session, setup: Setup) -> UnboundedSender<Input> {
    let (inputs, inbox) = mpsc::unbounded_channel();
    let open = Open {
        client: client.clone(),
        session,
        transcript: Transcript::default(),
        offers_full: setup.offers_full,
        servers: content::servers(&setup.servers).0,
        role: Role::Observer,
        prompts: Vec::new(),
        unasked: Vec::new(),
        questions: HashMap::new(),
    };
    tokio::task::spawn_local(open.run(setup, inbox));
    inputs
}

impl Open {
    async fn run(mut self, setup: Setup, mut inbox: UnboundedReceiver<Input>) {
        if let Err(error) = self.catch_up(setup.opening).await {
            return wire::respond(&setup.request, Err::<(), _>(error));
        }
        let id = self.session.id;
        self.client.follow(id, self.transcript.cursor());
        if self.client.control(id, setup.takeover).await.is_ok() {
            self.role = Role::Controller;
            self.client.prepare_outbox();
            // Now, so that they start while the first prompt is typed. A failure shows with that prompt.
            let _ = self.lend_servers().await;
            drop(self.client.call(Warm { session: id }));
        }
        let modes = content::modes(self.session.access, self.offers_full);
        wire::respond(&setup.request, Ok(json!({"sessionId": id, "modes": modes})));
        self.greet(&setup).await;
        let closing = loop {
            self.ask_approvals().await;
            match inbox.recv().await {
                Some(Input::Close(request)) => break Some(request),
                Some(Input::Detach) | None => break None,
                Some(input) => self.take(input).await,
            }
        };
        if closing.is_some() && !self.prompts.is_empty() {
            self.cancel().await;
        }
        self.leave();
        if let Some(request) = closing {
            wire::respond(&request, Ok(acp::CloseSessionResponse::new()));
        }
        inbox.close();
        while let Ok(input) = inbox.try_recv() {
            if let Input::Prompt(request, _) | Input::SetMode(request, _) | Input::Close(request) = input {
                wire::refuse(&request, acp::Error::session_not_found(id.to_string()));
            }
        }
    }

    fn leave(&mut self) {
        self.client.unfollow(self.session.id);
        self.client.release(self.session.id);
        self.drop_questions(|_| true);
        for prompt in self.prompts.drain(..) {
            let detached =
                Error::new(Code::Disconnected, "Detached; the work goes on", "Load the session to see the rest.");
            let was_cancelled = prompt.stop == acp::StopReason::Cancelled;
            finish(&prompt.request, was_cancelled.then_some(prompt.stop).ok_or(detached));
        }
    }

    async fn take(&mut self, input: Input) {
        match input {
            Input::Prompt(request, blocks) => match content::instruction(blocks, &self.session.cwd) {
                Ok(submit) => self.prompt(request, submit, false).await,
                Err(error) => finish(&request, Err(error)),
            },
            Input::SetMode(request, mode) => wire::respond(&request, self.set_mode(&mode).await),
            Input::Withdraw(request) if self.prompts.iter().all(|p| p.request != request) => {}
            Input::Cancel | Input::Withdraw(_) => self.cancel().await,
            Input::Answer(id, choice) => self.answer(&id, choice).await,
            Input::Update(update) => self.update(*update),
            Input::Refollowed => self.transcript.refollow(),
            Input::Role(role) => self.role = role,
            Input::Unsent(unsent) => self.say(&format!(
                "An earlier instruction was never accepted. `{} attach {}` offers to send it: {}",
                self.client.invocation(),
                self.session.id.short(),
                text::fit(&unsent.text(), 200),
            )),
            Input::Lost(error) => self.fail_prompts(|_| true, &error),
            Input::Close(_) | Input::Detach => {}
        }
    }

    async fn prompt(&mut self, request: acp::RequestId, submit: Submit, takeover: bool) {
        if takeover || self.role == Role::Observer {
            match self.client.control(self.session.id, takeover).await {
                Ok(()) => self.role = Role::Controller,
                Err(error) if error.code == Code::ControllerHeld => {
                    return self.ask_takeover(request, submit, &error);
                }
                Err(error) => return finish(&request, Err(error)),
            }
        }
        match self.submit(submit).await {
            Ok(attempt) => self.prompts.push(Prompt { request, attempt, stop: acp::StopReason::EndTurn }),
            Err(error) => finish(&request, Err(error)),
        }
    }

    /// A prompt to an interrupted session is its explicit continuation, as the editor was told.
    async fn submit(&mut self, mut submit: Submit) -> Result<AttemptId> {
        self.lend_servers().await?;
        submit.session = self.session.id.to_string();
        if self.session.state == SessionState::Blocked {
            submit.continues = self.interruption().map(|attempt| attempt.to_string());
            if let Some(hold) = self.hold().filter(|_| submit.continues.is_none()) {
                return Err(hold);
            }
        }
        let attempt = self.client.send(self.session.id, Envelope::new(submit)).await?;
        self.client.prepare_outbox();
        Ok(attempt.id)
    }

    /// The service holds them only in memory, and another editor may have lent its own since.
    async fn lend_servers(&self) -> Result<()> {
        if self.servers.is_empty() {
            return Ok(());
        }
        let mut may_retry = true;
        loop {
            let lend = LendMcpServers { session: self.session.id, servers: self.servers.clone() };
            match self.client.call(lend).await {
                Err(error) if error.code == Code::Disconnected && std::mem::take(&mut may_retry) => {}
                outcome => return outcome,
            }
        }
    }

    /// The attempt that a new prompt would continue.
    fn interruption(&self) -> Option<AttemptId> {
        let latest = self.session.latest.as_ref()?;
        let is_all = self.session.state == SessionState::Blocked && self.session.unknown_operations == 0;
        (is_all && latest.state == AttemptState::Interrupted).then_some(latest.id)
    }

    fn hold(&self) -> Option<Error> {
        let mut hold = hold_on(&self.session, &self.client.invocation())?;
        if self.interruption().is_some() {
            hold.hint = "The next message continues it.".into();
        }
        Some(hold)
    }

    /// Queued prompts go first, or stopping the running attempt would leave them waiting.
    async fn cancel(&mut self) {
        self.drop_questions(|question| matches!(question, Question::Takeover(..)));
        let mut attempts = Vec::new();
        for prompt in self.prompts.iter_mut().rev() {
            prompt.stop = acp::StopReason::Cancelled;
            attempts.push(prompt.attempt);
        }
        let running = self.transcript.running().filter(|_| self.role == Role::Controller);
        attempts.extend(running.filter(|running| !attempts.contains(running)));
        for attempt in attempts {
            let cancel = Cancel { session: self.session.id.to_string(), attempt: Some(attempt.to_string()) };
            match self.client.send(self.session.id, Envelope::new(cancel)).await {
                // It has ended by itself, and the event that says so is on its way.
                Err(error) if error.code == Code::InvalidState => {}
                Err(error) => self.fail_prompts(|prompt| prompt.attempt == attempt, &error),
                Ok(_) => {}
            }
        }
    }

    fn fail_prompts(&mut self, which: impl Fn(&Prompt) -> bool, error: &Error) {
        for prompt in self.prompts.extract_if(.., |prompt| which(prompt)) {
            finish(&prompt.request, Err(error.clone()));
        }
    }

    async fn set_mode(&mut self, mode: &acp::SessionModeId) -> Result<acp::SetSessionModeResponse> {
        let update = UpdateSession {
            session: self.session.id.to_string(),
            access: Some(content::access(mode, self.offers_full)?),
            ..UpdateSession::default()
        };
        self.client.command(update).await?;
        Ok(acp::SetSessionModeResponse::new())
    }

    async fn ask_approvals(&mut self) {
        for (id, call_id) in std::mem::take(&mut self.unasked) {
            let approval = id.to_string();
            match self.client.call(InspectApproval { approval }).await {
                Ok(approval) if approval.state == ApprovalState::Pending => {
                    let id = permission::ask_approval(&approval, call_id);
                    self.questions.insert(id, Question::Approval(approval.into()));
                }
                Ok(_) => {}
                Err(error) if error.code == Code::Disconnected => self.unasked.push((id, call_id)),
                Err(error) => self.say(&text::explain(&error)),
            }
        }
    }

    fn ask_takeover(&mut self, request: acp::RequestId, submit: Submit, held: &Error) {
        let call_id = acp::ToolCallId::new(uuid::Uuid::new_v4().to_string());
        let call = acp::ToolCall::new(call_id.clone(), "Take control of this session")
            .content(vec![held.message.clone().into()]);
        self.tell(acp::SessionUpdate::ToolCall(call.clone()));
        let id = permission::ask_takeover(self.session.id, call);
        self.questions.insert(id, Question::Takeover(request, submit.into(), call_id));
    }

    async fn answer(&mut self, id: &acp::RequestId, choice: Option<Choice>) {
        match (self.questions.remove(id), choice) {
            (Some(Question::Approval(approval)), Some(choice)) => {
                let decision = Envelope::new(choice.decide(&approval));
                if let Err(error) = self.client.send(self.session.id, decision).await {
                    self.say(&text::explain(&error));
                }
            }
            (Some(Question::Approval(approval)), None) => {
                if self.prompts.iter().all(|prompt| prompt.stop != acp::StopReason::Cancelled) {
                    let (salaam, id) = (self.client.invocation(), approval.session_id.short());
                    self.say(&format!("The approval still waits; `{salaam} attach {id}` shows it."));
                }
            }
            (Some(Question::Takeover(request, submit, call_id)), Some(Choice::AllowOnce)) => {
                self.set_status(call_id, acp::ToolCallStatus::Completed);
                self.prompt(request, *submit, true).await;
            }
            (Some(Question::Takeover(request, _, call_id)), _) => {
                self.set_status(call_id, acp::ToolCallStatus::Failed);
                finish(&request, Ok(acp::StopReason::Cancelled));
            }
            (None, _) => {}
        }
    }

    fn drop_questions(&mut self, which: impl Fn(&Question) -> bool) {
        for (id, question) in self.questions.extract_if(|_, question| which(question)) {
            permission::withdraw(id);
            if let Question::Takeover(request, ..) = question {
                finish(&request, Ok(acp::StopReason::Cancelled));
            }
        }
    }
}

fn finish(prompt: &acp::RequestId, outcome: Result<acp::StopReason>) {
    wire::respond(prompt, outcome.map(acp::PromptResponse::new));
}
