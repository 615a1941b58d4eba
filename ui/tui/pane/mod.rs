//! A pane: one session's transcript and draft, as its controller or as an observer.

mod banner;
mod draw;
mod welcome;

use std::path::Path;
use std::time::Instant;

use jiff::Timestamp;
use ratatui::layout::Rect;
use salaam::client::view::Transcript;
use salaam::client::{Role, Unsent};
use salaam::protocol::{Access, Delta, Event, EventKind, NewSession, Page, RequestId, Session, SessionId};

use super::composer::Composer;
use super::cx::Cx;
use super::keymap::Keymap;
use super::mark;
use super::transcript::TranscriptView;
pub use banner::Banner;
pub use draw::Framing;

/// An instruction that is in the outbox and has not been acknowledged.
pub struct Sending {
    pub request: RequestId,
    pub summary: String,
    pub since: Instant,
}

pub struct Pane {
    pub id: SessionId,
    /// `None` until the service has described it.
    pub session: Option<Session>,
    /// What the first instruction creates. `None` once the session is stored.
    pub create: Option<NewSession>,
    pub transcript: Transcript,
    pub view: TranscriptView,
    pub composer: Composer,
    /// It controls until the service says otherwise, so that no key waits for the lease.
    pub role: Role,
    /// Whether the user chose to observe, so that a free lease is not taken.
    pub observe: bool,
    pub following: bool,
    pub paging: bool,
    pub sending: Vec<Sending>,
    pub unsent: Vec<Unsent>,
    /// An access level that takes effect once the user has stopped stepping, and when it was chosen.
    pub stepping: Option<(Access, Instant)>,
    pub warmed: Option<Instant>,
    /// The name of an earlier session that writes in the same folder, while a worktree is on offer.
    pub shares_with: Option<String>,
    /// Whether the user sent an instruction with that offer in view.
    pub stays_in_folder: bool,
    /// A word to scroll to, once there is history to look in.
    sought: Option<String>,
    folder_missing: bool,
    /// On another machine there is no telling, so it is taken to be.
    pub in_git: bool,
    turn_began: Option<Timestamp>,
    /// Where the last frame put the draft's text, unless a list was open over it.
    draft_area: Option<Rect>,
    most_draft_rows: u16,
}

impl Pane {
    pub fn new(id: SessionId, cx: &Cx) -> Self {
        let mut pane = Self {
            id,
            session: None,
            create: None,
            transcript: Transcript::default(),
            view: TranscriptView::default(),
            composer: Composer::default(),
            role: Role::Controller,
            observe: false,
            following: false,
            paging: false,
            sending: Vec::new(),
            unsent: Vec::new(),
            stepping: None,
            warmed: None,
            shares_with: None,
            stays_in_folder: false,
            sought: None,
            folder_missing: false,
            in_git: false,
            turn_began: None,
            draft_area: None,
            most_draft_rows: 1,
        };
        pane.follow_keymap(&cx.keymap);
        pane
    }

    pub fn follow_keymap(&mut self, keymap: &Keymap) {
        self.composer.set_modal(keymap.modal);
        self.view.set_approval_hint(keymap.hint(super::action::Action::Approvals));
    }

    pub fn describe(&mut self, session: Session, cx: &Cx) {
        self.folder_missing = cx.client.host().is_none() && !session.cwd.is_dir();
        self.in_git = cx.client.host().is_some() || session.cwd.ancestors().any(|folder| folder.join(".git").exists());
        self.session = Some(session);
    }

    pub fn prepend(&mut self, page: Page) {
        self.turn_began = self.turn_began.or(last_start(&page.events));
        self.transcript.prepend(page);
        let sought = self.sought.take();
        self.seek(sought);
    }

    /// Scrolls to the latest place that has this word, however far back it is.
    pub fn seek(&mut self, word: Option<String>) {
        if self.transcript.is_empty() {
            self.sought = word;
        } else if let Some(word) = word
            && !self.view.search(&self.transcript, &word)
        {
            self.view.search_next(&self.transcript, true);
        }
    }

    pub fn apply(&mut self, events: Vec<Event>, deltas: Vec<Delta>) {
        self.turn_began = last_start(&events).or(self.turn_began);
        let grew = !events.is_empty();
        self.transcript.apply(events, deltas);
        if grew {
            self.trim();
        }
    }

    /// Not while an older page is on its way, as that must join the transcript where it ends now.
    fn trim(&mut self) {
        if !self.paging {
            self.view.trim(&mut self.transcript);
        }
    }

    pub fn stored(&self) -> Option<&Session> {
        self.session.as_ref().filter(|_| self.create.is_none())
    }

    pub fn name(&self) -> &str {
        self.session.as_ref().map_or("new session", mark::name)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.session.as_ref().map(|session| &*session.cwd).or(self.create.as_ref().map(|create| &*create.cwd))
    }

    /// The level that the user sees, which may be about to take effect.
    pub fn access(&self) -> Option<Access> {
        let settled =
            self.create.as_ref().map(|create| create.access).or(self.session.as_ref().map(|session| session.access));
        self.stepping.map(|(access, _)| access).or(settled)
    }

    pub fn is_busy(&self) -> bool {
        !self.sending.is_empty() || self.stored().is_some_and(mark::is_busy)
    }
}

fn last_start(events: &[Event]) -> Option<Timestamp> {
    events.iter().rfind(|event| matches!(event.kind, EventKind::AttemptStarted { .. })).map(|event| event.at)
}
