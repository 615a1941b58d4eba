//! An Agent Client Protocol v1 agent on stdio. It is one more client of the service: the editor may
//! come and go, and the work goes on.

mod content;
mod permission;
mod session;
mod tools;
mod wire;

use std::collections::HashMap;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use salaam::client::{Client, Link, Notice, Notices};
use salaam::protocol::{Access, Code, CreateSession, Error, ListSessions, Result, Session, SessionId, VERSION};
use tokio::sync::mpsc::UnboundedSender;

use self::session::{Input, Opening};
use self::wire::Message;
use crate::invocation::flags::NewSessionFlags;
use crate::invocation::print::report;
use crate::launch;

const LIST_PAGE: usize = 200;

/// Serves the editor until it closes standard input.
pub async fn serve(client: &Client, mut notices: Notices, flags: NewSessionFlags, takeover: bool) -> Result<()> {
    let mut agent = Agent { client: client.clone(), flags, takeover, sessions: HashMap::new() };
    let mut messages = wire::listen();
    let mut leave = std::pin::pin!(launch::asked_to_leave()?);
    loop {
        tokio::select! {
            message = messages.recv() => match message {
                Some(Ok(message)) => agent.take(message).await,
                Some(Err(failure)) => wire::refuse(&acp::RequestId::Null, failure),
                None => break,
            },
            Some(notice) = notices.recv() => agent.pass_on(notice),
            () = &mut leave => break,
        }
    }
    agent.detach().await;
    Ok(())
}

struct Agent {
    client: Client,
    flags: NewSessionFlags,
    takeover: bool,
    /// Each open session is a task that takes its inputs in order.
    sessions: HashMap<SessionId, UnboundedSender<Input>>,
}

impl Agent {
    async fn take(&mut self, message: Message) {
        match (message.id.clone(), message.method.as_deref()) {
            (Some(id), Some(method)) => {
                if let Err(error) = self.request(&id, method, &message).await {
                    wire::respond(&id, Err::<(), _>(error));
                }
            }
            (None, Some("session/cancel")) => {
                if let Ok(cancel) = message.params::<acp::CancelNotification>() {
                    let _ = self.send(&cancel.session_id, Input::Cancel);
                }
            }
            (None, Some("$/cancel_request")) => {
                if let Ok(cancel) = message.params::<acp::CancelRequestNotification>() {
                    self.send_all(|| Input::Withdraw(cancel.request_id.clone()));
                }
            }
            (Some(id), None) => {
                let answer = message.result.and_then(|it| serde_json::from_str(it.get()).ok());
                let choice = permission::choice(answer);
                self.send_all(|| Input::Answer(id.clone(), choice));
            }
            (None, _) => {}
        }
    }

    /// Answers a request, or hands it to the session that will.
    async fn request(&mut self, id: &acp::RequestId, method: &str, message: &Message) -> Result<()> {
        match method {
            "initialize" => {
                message.params::<acp::InitializeRequest>()?;
                wire::respond(id, Ok(capabilities()));
            }
            "session/list" => wire::respond(id, self.list(message.params()?).await),
            "session/new" => {
                let new: acp::NewSessionRequest = message.params()?;
                let session = self.create(new.cwd).await?;
                self.open(id, session, Opening::New, new.mcp_servers).await;
            }
            "session/load" => {
                let load: acp::LoadSessionRequest = message.params()?;
                let session = self.client.session(&load.session_id.0).await?;
                self.open(id, session, Opening::Load, load.mcp_servers).await;
            }
            "session/resume" => {
                let resume: acp::ResumeSessionRequest = message.params()?;
                let session = self.client.session(&resume.session_id.0).await?;
                self.open(id, session, Opening::Resume, resume.mcp_servers).await;
            }
            "session/prompt" => {
                let prompt: acp::PromptRequest = message.params()?;
                self.send(&prompt.session_id, Input::Prompt(id.clone(), prompt.prompt))?;
            }
            "session/set_mode" => {
                let set: acp::SetSessionModeRequest = message.params()?;
                self.send(&set.session_id, Input::SetMode(id.clone(), set.mode_id))?;
            }
            "session/close" => {
                let close: acp::CloseSessionRequest = message.params()?;
                self.send(&close.session_id, Input::Close(id.clone()))?;
            }
            _ => wire::refuse(id, acp::Error::method_not_found().data(method)),
        }
        Ok(())
    }

    async fn create(&self, cwd: std::path::PathBuf) -> Result<Session> {
        if !cwd.is_absolute() {
            let cause = format!("The folder {} is not an absolute path", cwd.display());
            return Err(Error::new(Code::InvalidInput, cause, "Send the whole path as `cwd`."));
        }
        let mut flags = self.flags.clone();
        flags.cwd.get_or_insert(cwd);
        let new = flags.resolve(&self.client, Access::Read).await?;
        self.client.command(CreateSession(new)).await
    }

    async fn open(
        &mut self,
        request: &acp::RequestId,
        session: Session,
        opening: Opening,
        servers: Vec<acp::McpServer>,
    ) {
        if let Some(inbox) = self.sessions.remove(&session.id) {
            let _ = inbox.send(Input::Detach);
            inbox.closed().await;
        }
        let setup = session::Setup {
            request: request.clone(),
            opening,
            servers,
            takeover: self.takeover,
            offers_full: [self.flags.access, Some(session.access)].contains(&Some(Access::Full)),
        };
        let id = session.id;
        self.sessions.insert(id, session::spawn(&self.client, session, setup));
    }

    async fn list(&self, list: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let skipped = list.cursor.as_deref().map_or(Ok(0), str::parse::<u32>).map_err(|_| {
            Error::new(Code::InvalidInput, "That is not a cursor of this list", "List again without one.")
        })?;
        let cwd = match list.cwd {
            Some(cwd) => {
                let cwd = self.flags.cwd.clone().unwrap_or(cwd);
                Some(self.client.folder(Some(&cwd)).await.unwrap_or(cwd))
            }
            None => None,
        };
        let end = skipped.saturating_add(LIST_PAGE as u32);
        let limit = Some(end.saturating_add(1));
        let sessions = self.client.call(ListSessions { cwd, limit, ..Default::default() }).await?;
        let next = (sessions.len() > end as usize).then(|| end.to_string());
        let page = sessions.into_iter().skip(skipped as usize).take(LIST_PAGE);
        let page = page.map(|session| {
            acp::SessionInfo::new(session.id.to_string(), session.cwd)
                .title(Some(session.name).filter(|name| !name.is_empty()))
                .updated_at(session.updated_at.to_string())
        });
        Ok(acp::ListSessionsResponse::new(page.collect()).next_cursor(next))
    }

    fn send(&self, session: &acp::SessionId, input: Input) -> Result<()> {
        let inbox = session.0.parse().ok().and_then(|id| self.sessions.get(&id));
        inbox.and_then(|inbox| inbox.send(input).ok()).ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("Session {session} is not open in this editor"),
                "Load or resume it first, by its whole ID.",
            )
        })
    }

    fn send_all(&mut self, input: impl Fn() -> Input) {
        self.sessions.retain(|_, inbox| inbox.send(input()).is_ok());
    }

    fn pass_on(&mut self, notice: Notice) {
        let (session, input) = match notice {
            Notice::Update(update) => (update.session_id, Input::Update(update)),
            Notice::Refollowed(session) => (session, Input::Refollowed),
            Notice::Role(session, role) => (session, Input::Role(role)),
            Notice::Link(Link::Stopped) => {
                return self.send_all(|| Input::Lost(launch::service_stopped()));
            }
            Notice::Link(Link::Down(error)) if error.code != Code::Disconnected => {
                return self.send_all(|| Input::Lost(error.clone()));
            }
            Notice::Warning(warning) => return report(&warning, false),
            Notice::Unsent(unsent) => (unsent.session(), Input::Unsent(Box::new(unsent))),
            _ => return,
        };
        if let Some(inbox) = self.sessions.get(&session) {
            let _ = inbox.send(input);
        }
    }

    /// Lets each session finish with what the editor has sent, so that a last prompt is not lost.
    async fn detach(mut self) {
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
        self.send_all(|| Input::Detach);
        let closed = futures::future::join_all(self.sessions.values().map(|inbox| inbox.closed()));
        let _ = tokio::time::timeout(PATIENCE, closed).await;
    }
}

fn capabilities() -> acp::InitializeResponse {
    let prompts = acp::PromptCapabilities::new().image(true).embedded_context(true);
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let agent = acp::AgentCapabilities::new()
        .load_session(true)
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .prompt_capabilities(prompts)
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(agent)
        .agent_info(acp::Implementation::new("salaam", VERSION).title("Salaam"))
}
