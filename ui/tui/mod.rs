//! The full-screen client. `app` is the loop, `dispatch` what each action does, and `draw` a frame.

mod action;
mod app;
mod approvals;
mod bars;
mod changes;
mod check;
mod composer;
mod context;
mod cx;
mod diff;
mod dispatch;
mod draft;
mod draw;
mod editor;
mod field;
mod find;
mod highlight;
mod input;
mod keymap;
mod keys;
mod layout;
mod mark;
mod mcp;
mod mouse;
mod news;
mod overlay;
mod pane;
mod panes;
mod picker;
mod plan;
mod preset;
mod question;
mod roster;
mod route;
mod saved;
mod selection;
mod send;
mod settings;
mod sidebar;
mod slash;
mod switcher;
mod terminal;
mod theme;
mod transcript;
mod update;
mod worktree;
mod wrap;

pub use app::run;

/// Loads the configured theme and keymap, and fails with what is wrong in either.
pub fn check_settings(env: &salaam::protocol::Env) -> salaam::protocol::Result<()> {
    let (.., problem) = settings::Settings::new(env).load();
    problem.map_or(Ok(()), Err)
}
