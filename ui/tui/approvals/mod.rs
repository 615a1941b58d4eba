//! The dialog of all that waits for a person, in every session: approvals, expired ones and unknown outcomes.

mod draw;
pub mod rules;
mod typed;

use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use salaam::client::Client;
use salaam::protocol::{
    Action, Approval, ApprovalState, Code, Decide, Envelope, ListApprovals, ListOperations, Operation, OperationId,
    OperationState, Reconcile, RenewApproval, Resolution, Resolve, Result, Session, SessionId, SessionState, Submit,
    Verdict,
};

use super::action::Nav;
use super::cx::Cx;
use super::diff::DiffView;
use super::input::Input;
use super::overlay::{Flow, Overlay};
use super::question::Prompt;
use crate::review;

/// A key that was meant for what the screen showed before must not answer what it shows now.
const GUARD: Duration = Duration::from_millis(300);
const EVIDENCE: &str = "Stated by the user in the full-screen client";

enum Subject {
    Approval(Approval),
    Expired(Approval),
    Unknown(Operation),
}

struct Entry {
    session: Session,
    subject: Subject,
}

impl Entry {
    fn operation(&self) -> OperationId {
        match &self.subject {
            Subject::Approval(approval) | Subject::Expired(approval) => approval.operation_id,
            Subject::Unknown(operation) => operation.id,
        }
    }

    fn key(&self) -> (OperationId, Discriminant<Subject>) {
        (self.operation(), discriminant(&self.subject))
    }

    fn what(&self) -> (&str, &Action) {
        match &self.subject {
            Subject::Approval(approval) | Subject::Expired(approval) => (&approval.summary, &approval.action),
            Subject::Unknown(operation) => (&operation.summary, &operation.action),
        }
    }
}

/// The entry that is open.
struct Shown {
    index: usize,
    body: Option<DiffView>,
    /// All of it as scrolling text, for a screen too small for its facts.
    whole: Option<DiffView>,
    first_drawn: Option<Instant>,
    answered: bool,
}

pub struct Approvals {
    /// The session whose entries come first.
    focused: Option<SessionId>,
    /// `None` until the service has answered.
    entries: Option<Vec<Entry>>,
    shown: Option<Shown>,
    loads: u64,
    /// Once it has shown something, the dialog closes when nothing is left.
    was_shown: bool,
    /// The session that is about to ask again, which keeps an empty dialog open.
    renewing: Option<SessionId>,
    message: String,
}

impl Approvals {
    pub fn new(focused: Option<SessionId>) -> Self {
        Self { focused, entries: None, shown: None, loads: 0, was_shown: false, renewing: None, message: String::new() }
    }

    /// Renews the session's expired approval, and shows the fresh one.
    pub fn renewing(session: SessionId) -> Self {
        Self { renewing: Some(session), ..Self::new(Some(session)) }
    }

    fn renew(&mut self, session: SessionId, cx: &mut Cx) {
        (self.focused, self.renewing) = (Some(session), Some(session));
        let renewed = cx.client.command(RenewApproval { session: session.to_string() });
        cx.require(renewed, |me: &mut Self, _, cx| me.load(cx));
    }

    fn entries(&self) -> &[Entry] {
        self.entries.as_deref().unwrap_or_default()
    }

    fn current(&self) -> Option<&Entry> {
        self.entries().get(self.shown.as_ref()?.index)
    }

    fn load(&mut self, cx: &mut Cx) {
        self.loads += 1;
        let load = self.loads;
        cx.spawn(waiting(cx.client.clone()), move |me: &mut Self, loaded, cx| match loaded {
            _ if load != me.loads => Flow::Stay,
            Ok(entries) => me.replace(entries),
            Err(error) => {
                cx.fail(&error);
                Flow::Close
            }
        });
    }

    /// What is open stays open, wherever it moves in the list.
    fn replace(&mut self, mut entries: Vec<Entry>) -> Flow {
        // Until the fresh approval is there, no other may take its place under the user's finger.
        entries.retain(|entry| self.renewing.is_none_or(|session| entry.session.id == session));
        entries.sort_by_key(|entry| Some(entry.session.id) != self.focused);
        let open = self.current().map(Entry::key);
        let index = entries.iter().position(|entry| Some(entry.key()) == open);
        self.was_shown |= open.is_some() || self.renewing.is_some();
        self.entries = Some(entries);
        match (index, &mut self.shown) {
            (Some(index), Some(shown)) => shown.index = index,
            _ => self.show(0),
        }
        if self.was_shown && self.renewing.is_none() && self.entries().is_empty() { Flow::Close } else { Flow::Stay }
    }

    fn show(&mut self, index: usize) {
        self.message.clear();
        self.shown = self.entries().get(index).map(|entry| {
            let action = entry.what().1;
            let body = review::body(action).map(|text| match action {
                Action::Edit { .. } | Action::Agent { is_diff: true, .. } => DiffView::untitled(text),
                Action::Command { .. } => DiffView::source("sh", text),
                _ => DiffView::source("txt", text),
            });
            Shown { index, body, whole: None, first_drawn: None, answered: false }
        });
    }

    /// Redraws the time that is left.
    fn tick(cx: &mut Cx) {
        cx.spawn(tokio::time::sleep(Duration::from_secs(1)), |_: &mut Self, (), cx| {
            Self::tick(cx);
            Flow::Stay
        });
    }

    fn navigate(&mut self, nav: Nav) {
        let count = self.entries().len();
        let Some(shown) = &mut self.shown else { return };
        let (next, previous) = ((shown.index + 1) % count, (shown.index + count - 1) % count);
        match (nav, shown.whole.as_mut().or(shown.body.as_mut())) {
            (Nav::Next, _) | (Nav::Down, None) if count > 1 => self.show(next),
            (Nav::Previous, _) | (Nav::Up, None) if count > 1 => self.show(previous),
            (Nav::Up, Some(view)) => view.scroll(-1),
            (Nav::Down, Some(view)) => view.scroll(1),
            (Nav::PageUp, Some(view)) => view.page(-1),
            (Nav::PageDown, Some(view)) => view.page(1),
            (Nav::First, Some(view)) => view.top(),
            (Nav::Last, Some(view)) => view.bottom(),
            _ => {}
        }
    }

    fn answer(&mut self, key: char, cx: &mut Cx) {
        let client = cx.client.clone();
        match (self.current().map(|entry| &entry.subject), key) {
            (Some(Subject::Approval(approval)), 'm') => {
                let (session, denial) = (approval.session_id, Decide::on(approval, Verdict::Deny));
                let deny = move |message, cx: &mut Cx| {
                    cx.task(
                        client.send(session, Envelope::new(Decide { message: Some(message), ..denial })),
                        |_, _| {},
                    );
                };
                cx.push(
                    Prompt::new(format!("Deny: {}", approval.summary), deny)
                        .about("Tell the model why, or what to do instead."),
                );
            }
            (Some(Subject::Approval(approval)), _) => {
                let Some(decision) = review::decision(approval, key) else {
                    return;
                };
                let sent = client.send(approval.session_id, Envelope::new(decision));
                self.await_answer(async { sent.await.map(|_| String::new()) }, cx);
            }
            (Some(Subject::Expired(approval)), 'r') => {
                self.renew(approval.session_id, cx);
                self.shown.iter_mut().for_each(|shown| shown.answered = true);
            }
            (Some(Subject::Unknown(operation)), 'r') if operation.has_lookup() => {
                let looked = client.call(Reconcile { operation: operation.id.to_string() });
                self.await_answer(carry_on(client, looked), cx);
            }
            (Some(Subject::Unknown(operation)), 's' | 'f') => {
                let resolved = client.command(Resolve {
                    operation: operation.id.to_string(),
                    digest: operation.digest.clone(),
                    revision: operation.revision,
                    outcome: if key == 's' { Resolution::Succeeded } else { Resolution::FailedDefinite },
                    evidence: EVIDENCE.into(),
                });
                self.await_answer(carry_on(client, resolved), cx);
            }
            _ => {}
        }
    }

    /// `answer` yields what to say if the entry still waits afterwards.
    fn await_answer(&mut self, answer: impl Future<Output = Result<String>> + 'static, cx: &mut Cx) {
        let (Some(key), Some(shown)) = (self.current().map(Entry::key), &mut self.shown) else {
            return;
        };
        shown.answered = true;
        // The dialog may close first, and an error must still be shown.
        let jobs = cx.jobs.clone();
        let reported = async move {
            answer.await.unwrap_or_else(|error| {
                let message = error.message.clone();
                let _ = jobs.send(Box::new(move |app| app.fail(&error)));
                message
            })
        };
        cx.spawn(reported, move |me: &mut Self, message: String, cx| {
            if let (true, Some(shown)) = (me.current().map(Entry::key) == Some(key), &mut me.shown) {
                shown.answered = message.is_empty();
                me.message = message;
            }
            me.load(cx);
            Flow::Stay
        });
    }
}

async fn waiting(client: Client) -> Result<Vec<Entry>> {
    let (approvals, unknown) = (
        client.call(ListApprovals { renewable: true, ..ListApprovals::default() }),
        client.call(ListOperations { session: None, unknown: true }),
    );
    let approvals = approvals.await?.into_iter().map(|approval| match approval.state {
        ApprovalState::Expired => (approval.session_id, Subject::Expired(approval)),
        _ => (approval.session_id, Subject::Approval(approval)),
    });
    let unknown = unknown.await?.into_iter().map(|operation| (operation.session_id, Subject::Unknown(operation)));
    let entry = async |(session, subject): (SessionId, Subject)| {
        Ok(Entry { session: client.session(&session.to_string()).await?, subject })
    };
    futures::future::try_join_all(approvals.chain(unknown).map(entry)).await
}

/// Continues the attempt that an unknown outcome stopped, once the session has no other.
async fn carry_on(client: Client, settled: impl Future<Output = Result<Operation>>) -> Result<String> {
    let operation = settled.await?;
    if operation.state == OperationState::OutcomeUnknown {
        return Ok("The connector has no receipt for it. The write may still arrive.".into());
    }
    let session = client.session(&operation.session_id.to_string()).await?;
    let held = |error: &salaam::protocol::Error| match session.state {
        SessionState::Blocked => session.unknown_operations == 0,
        SessionState::Ready => error.code == Code::Blocked,
        _ => false,
    };
    if let Some(latest) = session.latest.as_ref().filter(|latest| latest.error.as_ref().is_some_and(held)) {
        let submit =
            Submit { session: session.id.to_string(), continues: Some(latest.id.to_string()), ..Submit::default() };
        client.send(session.id, Envelope::new(submit)).await?;
    }
    Ok(String::new())
}

impl Overlay for Approvals {
    fn opened(&mut self, cx: &mut Cx) {
        match self.renewing {
            Some(session) => self.renew(session, cx),
            None => self.load(cx),
        }
        Self::tick(cx);
    }

    fn session_changed(&mut self, session: &Session, cx: &mut Cx) -> Flow {
        let listed = self.entries().iter().any(|entry| entry.session.id == session.id);
        let asked = self.renewing.take_if(|id| {
            *id == session.id && session.state != SessionState::Running && !session.has_expired_approval()
        });
        if listed || asked.is_some() || session.state == SessionState::Waiting || session.unknown_operations > 0 {
            self.load(cx);
        }
        Flow::Stay
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        draw::dialog(self, screen, buf, cx);
        None
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        let armed = self
            .shown
            .as_ref()
            .is_some_and(|shown| !shown.answered && shown.first_drawn.is_some_and(|drawn| drawn.elapsed() >= GUARD));
        match (cx.nav(input), input.char()) {
            (Some(Nav::Close), _) => return Flow::Close,
            _ if cx.performs(input, super::action::Action::Approvals) => return Flow::Close,
            (Some(nav), _) => self.navigate(nav),
            (None, Some(key)) if armed => self.answer(key, cx),
            _ => {}
        }
        Flow::Stay
    }
}
