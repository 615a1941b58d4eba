//! How a session is summed up in a glyph or a few words, the same everywhere on the screen.

use std::time::Duration;

use jiff::Timestamp;
use salaam::protocol::{AttemptState, PlanState, Session, SessionState};

use super::theme::Scope;

pub const SPINNER_STEP: Duration = Duration::from_millis(200);

pub fn name(session: &Session) -> &str {
    if session.name.is_empty() { "new session" } else { &session.name }
}

pub fn has_failed(session: &Session) -> bool {
    session.latest.as_ref().is_some_and(|latest| latest.state == AttemptState::Failed)
}

pub fn is_busy(session: &Session) -> bool {
    matches!(session.state, SessionState::Running | SessionState::Waiting)
}

pub fn needs_person(session: &Session) -> bool {
    match session.state {
        SessionState::Waiting | SessionState::Blocked | SessionState::Paused => true,
        // Nobody was watching when a scheduled run failed.
        SessionState::Ready => {
            session.has_expired_approval() || has_failed(session) && session.plan.is_some_and(|plan| plan.scheduled)
        }
        SessionState::Running | SessionState::Archived => false,
    }
}

pub fn glyph(session: &Session, unread: bool) -> (&'static str, Scope) {
    match session.state {
        _ if needs_person(session) => ("◆", Scope::Warning),
        SessionState::Running => ("●", Scope::Accent),
        SessionState::Archived => ("▫", Scope::Faint),
        _ if has_failed(session) => ("✗", Scope::Error),
        _ if unread => ("✓", Scope::Success),
        _ => ("○", Scope::Faint),
    }
}

/// For the status line.
pub fn plan(session: &Session) -> Option<(&'static str, Scope)> {
    let plan = session.plan?;
    Some(match plan.state {
        PlanState::Running if plan.checking => ("● checking", Scope::Accent),
        PlanState::Running => ("● plan", Scope::Accent),
        PlanState::Succeeded => ("✓ verified", Scope::Success),
        _ => ("✗ not verified", Scope::Error),
    })
}

pub fn cost(session: &Session) -> Option<String> {
    match session.cost_usd {
        cost if cost >= 0.005 => Some(format!("${cost:.2}")),
        cost => (cost > 0.0).then(|| "<$0.01".into()),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{}M", (count / 100_000) as f64 / 10.0),
    }
}

pub fn age(since: Timestamp) -> String {
    match Timestamp::now().duration_since(since).as_secs() {
        ..60 => "now".into(),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A spinner and the time that a turn has taken.
pub fn progress(since: Option<Timestamp>) -> (char, String) {
    // Common monospace fonts have these, and lack braille.
    const FRAMES: [char; 4] = ['◐', '◓', '◑', '◒'];
    let now = Timestamp::now();
    let step = now.as_millisecond() as usize / SPINNER_STEP.as_millis() as usize;
    let elapsed = match since.map_or(0, |since| now.duration_since(since).as_secs()) {
        ..1 => String::new(),
        seconds => format!(" {}", crate::text::duration(seconds)),
    };
    (FRAMES[step % FRAMES.len()], elapsed)
}
