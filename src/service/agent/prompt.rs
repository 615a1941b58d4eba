//! The start of an agent's attempt: its conversation is opened, and its prompt recorded before it is sent.

use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use tokio::time::timeout;

use super::process::Agent;
use crate::journal::events;
use crate::operation::approval;
use crate::protocol::bridge::Admit;
use crate::protocol::{AdmissionId, Approval, ApprovalState, Code, Cursor, Digest, Error, EventKind, Result, Session};
use crate::session::agent::{self, AgentSession};
use crate::session::{Scope, admission, attempt, task};
use crate::worker::agent::{Briefing, Conversation, Link};
use crate::workspace::record::{Before, Reach, Recorder};

const START_PATIENCE: Duration = Duration::from_secs(120);

pub struct Prompt {
    request: acp::PromptRequest,
    /// As it will be once this is sent.
    session: AgentSession,
    notices: [Option<String>; 2],
    before: Option<Before>,
}

/// Writes nothing, so it may be dropped at any point.
pub async fn prepare(scope: &Scope, agent: &mut Agent) -> Result<Prompt> {
    let Scope { journal, session, attempt, workspaces, .. } = scope.clone();
    let (id, name) = (session.id, agent.link.name.clone());
    workspaces.warm(&session);
    let earlier = journal.read(|tx| agent::get(tx, id))?;
    let conversation = match agent.conversation.take() {
        Some(conversation) => conversation,
        None => open(&mut agent.link, &session, earlier.as_ref().map(|earlier| earlier.id.clone())).await?,
    };
    let conversation = agent.conversation.insert(conversation);
    let is_first = earlier.is_none();
    let known = earlier.filter(|_| conversation.remembers);
    let (mut briefing, mut instruction) = (Briefing::new(known.is_none()), None);
    let (started, facts) = journal.read(|tx| {
        let started = attempt::started(tx, attempt)?.unwrap_or_default();
        let told = known.as_ref().map(|known| known.told).unwrap_or_default();
        events::each_back(tx, id, Cursor(started.0 + 1), |event| match event.kind {
            EventKind::AttemptStarted { text, attachments, .. } if event.cursor == started => {
                instruction.replace((text, attachments)).is_none()
            }
            _ if event.cursor <= told => false,
            // The protocol has no room for words in a denial.
            EventKind::ApprovalEnded { approval, state: ApprovalState::Denied, .. } => {
                match approval::find(tx, &approval.to_string()) {
                    Ok(Approval { summary, message: Some(message), .. }) => {
                        briefing.note(format!("The user denied \"{summary}\", and said: {message}"))
                    }
                    _ => true,
                }
            }
            kind => briefing.add(kind),
        })?;
        Ok((started, task::get(tx, id)?.facts))
    })?;
    let notices = [
        is_first.then(|| crate::protocol::agent_caveat(&name)),
        (known.is_none() && !briefing.is_empty())
            .then(|| format!("{name} does not have this session's history, so it is sent the latest part as text.")),
    ];
    let (text, attachments) = instruction.unwrap_or_default();
    let request =
        conversation.prompt(briefing.text(&facts), text, attachments, |artifact| journal.artifacts.get(artifact))?;

    Ok(Prompt {
        request,
        session: AgentSession {
            id: conversation.id.to_string(),
            told: started,
            cost_usd: known.map_or(0.0, |known| known.cost_usd),
        },
        notices,
        // An agent does not wait for us before it acts, so the whole turn is one recording.
        before: workspaces.look(&journal, &session, Reach::Folder).await?,
    })
}

async fn open(link: &mut Link, session: &Session, earlier: Option<String>) -> Result<Conversation> {
    timeout(START_PATIENCE, Conversation::open(link, &session.cwd, &session.route, earlier)).await.map_err(|_| {
        let message = format!("{} did not answer in {} seconds", link.name, START_PATIENCE.as_secs());
        Error::new(Code::InvalidConfig, message, "Check that its command starts an Agent Client Protocol agent.")
    })?
}

impl Prompt {
    /// Returns the ID of the first reply.
    pub async fn send(self, scope: &Scope, link: &mut Link) -> Result<(AdmissionId, Option<Recorder>)> {
        let Self { request, session, notices, before } = self;
        let (id, attempt, body) = (scope.session.id, scope.attempt, serde_json::to_vec(&request)?);
        let admit = Admit {
            url: String::new(),
            model: scope.session.route.model.clone(),
            max_output_tokens: None,
            size: body.len() as u64,
            digest: Digest::of(&body),
        };
        let admitted = scope.journal.write(move |tx| {
            let reply = admission::admit(tx, id, attempt, &admit, u32::MAX)?;
            agent::set(tx, id, &session)?;
            for text in notices.into_iter().flatten() {
                events::append(tx, id, &EventKind::Notice { text })?;
            }
            Ok((reply, before.map(|before| before.open(tx, id, attempt)).transpose()?))
        });
        admitted.await.inspect(|_| link.request("session/prompt", request))
    }
}
