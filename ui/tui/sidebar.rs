//! The sidebar: recent sessions by folder, with their state, unread marks and cost.

use std::collections::HashMap;
use std::path::Path;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use salaam::protocol::{Session, SessionState};

use super::app::App;
use super::mark;
use super::mouse::Target;
use super::overlay::line;
use super::theme::Scope;
use crate::text;

/// With the line at its right.
pub const WIDTH: u16 = 30;
/// In one folder.
const MAX_IDLE: usize = 6;
/// Of one parent, the latest.
const MAX_CHILDREN: usize = 4;

impl App {
    /// Unless the user has chosen, it shows when there is room for it and more than one session to list.
    pub(super) fn shows_sidebar(&self) -> bool {
        let columns = self.terminal.size().width;
        let wanted =
            (columns >= 130 && self.panes.len() > 1) || (columns >= 160 && self.roster.recent().nth(1).is_some());
        columns >= 2 * WIDTH && self.sidebar.unwrap_or(wanted)
    }

    /// Every session that is open, works, waits or is unread, and the latest few others of each folder.
    fn listed(&self) -> impl Iterator<Item = &Session> {
        let mut idle = HashMap::new();
        self.roster.recent().filter(move |session| {
            let matters = self.panes.contains_key(&session.id)
                || mark::is_busy(session)
                || mark::needs_person(session)
                || self.roster.is_unread(session);
            if matters || session.parent.is_some() || session.state == SessionState::Archived {
                return matters || session.parent.is_some();
            }
            let count = idle.entry(home(session).as_os_str()).or_insert(0);
            *count += 1;
            *count <= MAX_IDLE
        })
    }

    fn sidebar_rows(&self) -> Vec<Row<'_>> {
        let (children, mut sessions): (Vec<_>, Vec<_>) = self.listed().partition(|session| session.parent.is_some());
        let family = |parent: &&'_ Session| {
            let mut own: Vec<_> =
                children.iter().copied().filter(|child| child.parent == Some(parent.id)).take(MAX_CHILDREN).collect();
            own.sort_by_key(|child| child.created_at);
            own
        };
        // Not by activity, so that a row stays under the pointer.
        let is_open =
            |folder| self.panes.values().any(|pane| pane.stored().map(home).or(pane.folder()) == Some(folder));
        sessions.sort_by_cached_key(|&session| {
            (!is_open(home(session)), home(session), std::cmp::Reverse(session.created_at))
        });
        let rows = sessions.chunk_by(|a, b| home(a) == home(b)).flat_map(|group| {
            [Row::Gap, Row::Folder(group[0])]
                .into_iter()
                .chain(group.iter().flat_map(|parent| std::iter::once(*parent).chain(family(parent))).map(Row::Session))
        });
        rows.skip(1).collect()
    }

    pub(super) fn draw_sidebar(&mut self, area: Rect, buf: &mut Buffer) {
        let (area, theme) = (Rect { width: area.width - 1, ..area }, &self.cx.theme);
        let mut targets = vec![(area, Target::Sidebar)];
        line(buf, area, 0, Span::styled(" SESSIONS", theme[Scope::Faint]));
        let rows = self.sidebar_rows();
        let offset = self.sidebar_offset.min((rows.len() + 1).saturating_sub(area.height.into()));
        for (place, row) in area.rows().skip(1).zip(&rows[offset..]) {
            match row {
                Row::Gap => {}
                Row::Folder(session) => {
                    let folder = text::fit_end(&self.cx.folder(home(session)), usize::from(area.width - 2));
                    line(buf, place, 0, Span::styled(format!(" {folder}"), theme[Scope::Muted]));
                }
                Row::Session(session) => {
                    self.draw_listed(session, place, buf);
                    targets.push((place, Target::Session(session.id)));
                }
            }
        }
        self.sidebar_offset = offset;
        self.targets.append(&mut targets);
    }

    fn draw_listed(&self, session: &Session, place: Rect, buf: &mut Buffer) {
        let (theme, (glyph, scope)) = (&self.cx.theme, self.roster.glyph(session));
        let cost = mark::cost(session).map(|cost| format!(" {cost}")).unwrap_or_default();
        let indent = if session.parent.is_some() { "  " } else { "" };
        let room = usize::from(place.width - 4).saturating_sub(cost.len() + indent.len());
        let weight = match (self.roster.is_unread(session), self.panes.contains_key(&session.id)) {
            (true, _) => Scope::Strong,
            (_, true) => Scope::Text,
            _ => Scope::Muted,
        };
        let name = Span::styled(text::fit_name(mark::name(session), room), theme[weight]);
        line(buf, place, 0, Span::styled(format!(" {indent}{glyph} "), theme[scope]) + name);
        line(buf, place, 0, Span::styled(format!("{cost} "), theme[Scope::Faint]).into_right_aligned_line());
        if session.id == self.layout.focused() {
            buf.set_style(place, theme[Scope::Selection]);
        }
    }
}

/// The folder that a session is listed under.
fn home(session: &Session) -> &Path {
    session.checkout.as_ref().unwrap_or(&session.cwd)
}

enum Row<'a> {
    Gap,
    Folder(&'a Session),
    Session(&'a Session),
}
