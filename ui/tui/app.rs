//! The state of the screen, and the loop that feeds it keys and news and decides when to draw.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;
use salaam::client::{Link, Notices};
use salaam::protocol::{Error, Result, Session, SessionId};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::cx::{Cx, Job};
use super::layout::Layout;
use super::mouse::Target;
use super::overlay::{OverlayId, Overlays};
use super::pane::Pane;
use super::roster::Roster;
use super::saved::Saved;
use super::settings::Settings;
use super::slash::Slash;
use super::terminal::{Report, Terminal};
use super::{highlight, mark};
use crate::launch::{self, Launch};

/// The steady pace of frames for streamed text. A few may run ahead of it, so a first token shows at once.
const FRAME: Duration = Duration::from_millis(14);
const FRAMES_AHEAD: u32 = 3;
const NOTICE_LASTS: Duration = Duration::from_secs(4);
/// So that a flood of updates cannot hold up a key.
const MAX_NOTICES_AT_ONCE: usize = 64;

/// What has to be drawn without delay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dirty {
    Nothing,
    Draft,
    Everything,
}

pub struct App {
    pub cx: Cx,
    pub terminal: Terminal,
    pub overlays: Overlays,
    pub layout: Layout,
    /// One for each session in the layout.
    pub panes: HashMap<SessionId, Pane>,
    pub roster: Roster,
    pub(super) settings: Settings,
    pub(super) saved: Saved,
    pub(super) link: Link,
    pub(super) embedded: bool,
    pub(super) demo: bool,
    /// The user's choice, if they made one.
    pub(super) sidebar: Option<bool>,
    pub(super) sidebar_offset: usize,
    pub(super) slash: Slash,
    /// The start of a key sequence, and whether what may follow is shown.
    pub(super) chord: (Vec<KeyEvent>, bool),
    pub(super) notice: Option<(String, Instant)>,
    pub(super) error: Option<Error>,
    /// What the last frame drew where; later entries lie on top.
    pub(super) targets: Vec<(Rect, Target)>,
    pub(super) dragging: Option<Target>,
    pub(super) terminal_focused: bool,
    pub(super) dirty: Dirty,
    /// When the next frame for something that can wait is due.
    due: Option<Instant>,
    paced_until: Instant,
    pub(super) quitting: bool,
}

pub async fn run(launch: Launch) -> Result<()> {
    let Launch { client, notices, env, state, embedded, open } = launch;
    let mut terminal = Terminal::open()?;
    let (jobs, inbox) = unbounded_channel();
    let settings = Settings::new(&env);
    let (theme, keymap, error) = settings.load();
    let saved = Saved::new(&state, client.host());
    terminal.set_title("salaam".into());
    let mut app = App {
        cx: Cx { client, theme, keymap, env, state, jobs, overlay: OverlayId::default() },
        terminal,
        overlays: Overlays::default(),
        layout: Layout::new(SessionId::random()),
        panes: HashMap::new(),
        roster: Roster::default(),
        settings,
        saved,
        link: Link::Up,
        demo: matches!(open, launch::Open::Demo(_)),
        embedded,
        sidebar: None,
        sidebar_offset: 0,
        slash: Slash::default(),
        chord: Default::default(),
        notice: None,
        error,
        targets: Vec::new(),
        dragging: None,
        terminal_focused: true,
        dirty: Dirty::Everything,
        due: None,
        paced_until: Instant::now(),
        quitting: false,
    };
    app.start(open);
    let outcome = app.serve(notices, inbox).await;
    app.finish();
    outcome
}

impl App {
    async fn serve(&mut self, mut notices: Notices, mut inbox: UnboundedReceiver<Job>) -> Result<()> {
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut quit = signal(SignalKind::quit())?;
        let mut resize = signal(SignalKind::window_change())?;
        self.keep_drafts();
        self.draw_if_due();
        self.cx.client.watch_sessions();
        self.catch_up();
        self.watch_settings();
        while !self.quitting {
            let (entered, wake) = (self.terminal.is_entered(), self.next_wake());
            tokio::select! {
                biased;
                _ = hang_up.recv() => break,
                _ = terminate.recv() => break,
                // While an editor has the terminal, Ctrl+C is meant for it.
                _ = interrupt.recv() => self.quitting = entered,
                _ = quit.recv() => self.quitting = entered,
                _ = resize.recv() => self.redraw(),
                reports = self.terminal.reports(), if entered => {
                    let Some(reports) = reports else { break };
                    for report in reports {
                        self.on_report(report);
                        self.run_jobs(&mut inbox);
                    }
                }
                Some(job) = inbox.recv() => {
                    job(self);
                    self.dirty = Dirty::Everything;
                    self.run_jobs(&mut inbox);
                }
                Some(notice) = notices.recv() => {
                    self.on_notice(notice);
                    self.take_notices(&mut notices);
                }
                _ = highlight::ready() => self.draw_soon(),
                _ = tokio::time::sleep_until(wake.unwrap_or(self.paced_until).into()), if wake.is_some() => self.dirty = Dirty::Everything,
            }
            if self.dirty == Dirty::Everything {
                // What a key sent reaches the socket before time goes into drawing, and what came meanwhile shares the frame.
                tokio::task::yield_now().await;
                if !self.pane().sending.is_empty() {
                    // If the service shares this core, it goes first, and the frame is drawn while it waits for the disk.
                    std::thread::yield_now();
                }
                self.run_jobs(&mut inbox);
                self.take_notices(&mut notices);
            }
            self.draw_if_due();
            self.keep_drafts();
        }
        Ok(())
    }

    fn take_notices(&mut self, notices: &mut Notices) {
        std::iter::from_fn(|| notices.try_recv().ok())
            .take(MAX_NOTICES_AT_ONCE)
            .for_each(|notice| self.on_notice(notice));
    }

    fn run_jobs(&mut self, inbox: &mut UnboundedReceiver<Job>) {
        while let Ok(job) = inbox.try_recv() {
            job(self);
            self.dirty = Dirty::Everything;
        }
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Input(_) if self.quitting => {}
            Report::Input(input) => self.on_input(input),
            Report::Focus(focused) => self.terminal_focused = focused,
            Report::LightBackground(light) => self.suit_background(light),
        }
    }

    /// `None` when nothing on the screen changes by itself, so that an idle client sleeps.
    fn next_wake(&self) -> Option<Instant> {
        let notice_ends = self.notice.as_ref().map(|(_, ends)| *ends);
        [self.due, notice_ends].into_iter().flatten().min().filter(|_| self.terminal.is_entered())
    }

    /// Asks for a frame at the steady pace.
    pub fn draw_soon(&mut self) {
        let now = Instant::now();
        let allowed = self.paced_until.checked_sub(FRAME * FRAMES_AHEAD).unwrap_or(now).max(now);
        if self.due.is_none_or(|due| allowed < due) {
            self.due = Some(allowed);
        }
    }

    fn draw_if_due(&mut self) {
        let now = Instant::now();
        self.notice.take_if(|(_, ends)| *ends <= now);
        let dirty = std::mem::replace(&mut self.dirty, Dirty::Nothing);
        if !self.terminal.is_entered() || self.quitting || (dirty == Dirty::Draft && self.draw_draft()) {
            return;
        }
        let due = self.due.is_some_and(|due| due <= now);
        if due {
            self.paced_until = self.paced_until.max(now) + FRAME;
        }
        if due || dirty != Dirty::Nothing {
            self.due = self.draw().then(|| now + mark::SPINNER_STEP);
            self.after_frame();
        }
    }

    /// Leaves the terminal, and says what goes on without it.
    fn finish(&mut self) {
        self.terminal.leave();
        self.saved.keep_seen(&self.roster.seen);
        let stored = self.layout.sessions().into_iter().filter_map(|id| self.panes.get(&id)?.stored().cloned());
        if !self.embedded && matches!(self.link, Link::Up) {
            let farewell = launch::farewell(&self.cx.client, &stored.collect::<Vec<_>>());
            // After a hang-up there is nobody to tell.
            let _ = std::io::Write::write_all(&mut std::io::stdout(), farewell.as_bytes());
        }
    }

    pub fn redraw(&mut self) {
        self.terminal.reset();
        self.dirty = Dirty::Everything;
    }

    /// A few words in the status line, for a moment.
    pub fn notice(&mut self, text: impl Into<String>) {
        self.notice = Some((text.into(), Instant::now() + NOTICE_LASTS));
        self.dirty = Dirty::Everything;
    }

    /// Shows the cause and the next step, until the next action.
    pub fn fail(&mut self, error: &Error) {
        self.error = Some(error.clone());
        self.dirty = Dirty::Everything;
    }

    pub fn pane(&self) -> &Pane {
        &self.panes[&self.layout.focused()]
    }

    pub fn pane_mut(&mut self) -> &mut Pane {
        self.panes.get_mut(&self.layout.focused()).expect("each session in the layout has a pane")
    }

    /// The focused session, once the service has described it. It may not be stored yet.
    pub fn session(&self) -> Option<&Session> {
        self.pane().session.as_ref()
    }
}
