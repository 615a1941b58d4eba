//! What every part of the screen can reach: the client, the look, and ways to act later.

use std::path::Path;

use crossterm::event::MouseEventKind;
use salaam::client::Client;
use salaam::protocol::{Env, Error, Result, StateDir};
use tokio::sync::mpsc::UnboundedSender;

use super::action::{Action, Nav};
use super::app::App;
use super::input::Input;
use super::keymap::Keymap;
use super::overlay::{Flow, Overlay, OverlayId};
use super::theme::Theme;

/// A change to the app. Jobs run in order, and before the next key.
pub type Job = Box<dyn FnOnce(&mut App)>;

pub struct Cx {
    pub client: Client,
    pub theme: Theme,
    pub keymap: Keymap,
    pub env: Env,
    /// On this machine, even when the service is not.
    pub state: StateDir,
    pub(super) jobs: UnboundedSender<Job>,
    /// The overlay whose method is running.
    pub(super) overlay: OverlayId,
}

impl Cx {
    pub fn later(&self, job: impl FnOnce(&mut App) + 'static) {
        let _ = self.jobs.send(Box::new(job));
    }

    /// Hands what `work` yields to `then`, without holding up the screen.
    pub fn after<T: 'static>(&self, work: impl Future<Output = T> + 'static, then: impl FnOnce(&mut App, T) + 'static) {
        let jobs = self.jobs.clone();
        tokio::task::spawn_local(async move {
            let value = work.await;
            let _ = jobs.send(Box::new(move |app| then(app, value)));
        });
    }

    /// Like [`Self::after`], but an error is shown instead.
    pub fn task<T: 'static>(
        &self,
        work: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(&mut App, T) + 'static,
    ) {
        self.after(work, |app, outcome| match outcome {
            Ok(value) => then(app, value),
            Err(error) => app.fail(&error),
        });
    }

    /// Hands what `work` yields to the calling overlay, if it is still open by then.
    pub fn spawn<O: Overlay, T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut O, T, &mut Cx) -> Flow + 'static,
    ) {
        let id = self.overlay;
        self.after(work, move |app, value| app.overlays.with(id, &mut app.cx, |overlay, cx| then(overlay, value, cx)));
    }

    /// Like [`Self::spawn`], for what the overlay cannot do without: an error is shown, and closes it.
    pub fn require<O: Overlay, T: 'static>(
        &self,
        work: impl Future<Output = Result<T>> + 'static,
        then: impl FnOnce(&mut O, T, &mut Cx) + 'static,
    ) {
        self.spawn(work, |overlay, outcome, cx| match outcome.map(|value| then(overlay, value, cx)) {
            Ok(()) => Flow::Stay,
            Err(error) => {
                cx.fail(&error);
                Flow::Close
            }
        });
    }

    pub fn push(&self, overlay: impl Overlay) {
        self.later(|app| app.overlays.push(Box::new(overlay), &mut app.cx));
    }

    pub fn notice(&self, text: impl Into<String>) {
        let text = text.into();
        self.later(|app| app.notice(text));
    }

    pub fn fail(&self, error: &Error) {
        let error = error.clone();
        self.later(move |app| app.fail(&error));
    }

    pub fn perform(&self, action: Action) {
        self.later(move |app| app.perform(action));
    }

    /// Whether the key is the action's own, so that what it opened can close on it.
    pub fn performs(&self, input: &Input, action: Action) -> bool {
        matches!(input, Input::Key(key) if self.keymap.lookup(&[*key]) == super::keymap::Lookup::Action(action))
    }

    pub fn nav(&self, input: &Input) -> Option<Nav> {
        match input {
            Input::Key(key) => self.keymap.nav(*key),
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => Some(Nav::Up),
            Input::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => Some(Nav::Down),
            _ => None,
        }
    }

    /// A path as a shell prompt would show it.
    pub fn folder(&self, path: &Path) -> String {
        let home = self.env.get("HOME").filter(|_| self.client.host().is_none());
        match home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(rest) if rest.as_os_str().is_empty() => "~".into(),
            Some(rest) => format!("~/{}", rest.display()),
            None => path.display().to_string(),
        }
    }
}
