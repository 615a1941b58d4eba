//! The changes pane: the files that a session or one of its turns changed, and their diffs, as they are now.

mod commit;
mod draw;
pub mod rewind;
pub mod undo;

use std::time::Duration;

use crossterm::event::MouseEventKind;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use salaam::protocol::{
    AttemptId, ChangeScope, ChangeStatus, Changes, Code, Digest, Error, FileChange, ReadChanges, ReadDiff, Result,
    Session,
};

use super::action::{Action, Nav};
use super::cx::Cx;
use super::diff::DiffView;
use super::input::{Input, WHEEL_ROWS};
use super::overlay::{Flow, Overlay};
use super::question::Confirm;
use super::selection::Selection;

const RETRY: Duration = Duration::from_secs(1);
const KEYS: &str = "\
Up, Down     choose a file
j, k         scroll its diff; Space and b by pages
n, p         go to the next or previous hunk
s            show it unified or side by side
Tab          list the whole session, or one turn
[, ]         list an earlier or a later turn
e            open the file in $EDITOR
r            revert the file
u, U         undo the turn, or take the last undo back
w            rewind to an earlier instruction
c            commit the listed files
m            merge the worktree into its checkout";

pub struct ChangesPane {
    session: Session,
    /// `None` for the whole session.
    turn: Option<AttemptId>,
    /// `None` until the service has answered.
    changes: Option<Changes>,
    /// Whether `changes` is about `turn` yet.
    listed: bool,
    /// Counts the scopes that were asked for, so that a late answer about an earlier one is dropped.
    asked: u64,
    selection: Selection,
    diff: DiffView,
    /// The path and version of the file in `diff`.
    shown: Option<(String, Digest)>,
    problem: Option<Error>,
}

impl ChangesPane {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            turn: None,
            changes: None,
            listed: false,
            asked: 0,
            selection: Selection::default(),
            diff: DiffView::default(),
            shown: None,
            problem: None,
        }
    }

    fn scope(&self) -> ChangeScope {
        self.turn.map_or(ChangeScope::Session, |turn| ChangeScope::Attempt(turn.to_string()))
    }

    fn files(&self) -> &[FileChange] {
        self.changes.as_ref().map_or(&[], |changes| &changes.files)
    }

    fn file(&self) -> Option<&FileChange> {
        self.files().get(self.selection.index)
    }

    /// The place of the listed turn among those that changed files.
    fn turn_index(&self) -> Option<usize> {
        self.changes.as_ref()?.writers.iter().position(|writer| Some(writer.attempt) == self.turn)
    }

    /// The service holds its answer until the list differs from `unless`.
    fn follow(&mut self, unless: Option<Digest>, cx: &mut Cx) {
        self.asked += 1;
        let asked = self.asked;
        let read = ReadChanges { session: self.session.id.to_string(), scope: self.scope(), unless };
        cx.spawn(cx.client.call(read), move |me: &mut Self, read, cx| {
            if asked == me.asked {
                me.on_list(read, cx);
            }
            Flow::Stay
        });
    }

    fn on_list(&mut self, read: Result<Changes>, cx: &mut Cx) {
        match read {
            Ok(changes) => {
                let same = |file: &FileChange| self.file().is_some_and(|open| open.path == file.path);
                let index = changes.files.iter().position(same).unwrap_or(self.selection.index);
                self.follow(Some(changes.version.clone()), cx);
                (self.changes, self.listed, self.problem) = (Some(changes), true, None);
                self.select(index, cx);
            }
            Err(error) => {
                self.problem = Some(error);
                cx.spawn(tokio::time::sleep(RETRY), |me: &mut Self, (), cx| {
                    me.follow(None, cx);
                    Flow::Stay
                });
            }
        }
    }

    fn select(&mut self, index: usize, cx: &mut Cx) {
        self.selection.set(index, self.files().len());
        let Some(wanted) = self.wanted().filter(|wanted| self.shown.as_ref() != Some(wanted)) else { return };
        let read = ReadDiff { session: self.session.id.to_string(), scope: self.scope(), path: Some(wanted.0.clone()) };
        cx.spawn(cx.client.call(read), move |me: &mut Self, diff: Result<String>, _| {
            match diff {
                _ if me.wanted().as_ref() != Some(&wanted) => {}
                Ok(diff) => {
                    me.diff.replace(&diff);
                    if me.shown.as_ref().is_none_or(|shown| shown.0 != wanted.0) {
                        me.diff.top();
                    }
                    me.shown = Some(wanted);
                }
                // The file has just gone back to what it was, and the next list will say so.
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => me.problem = Some(error),
            }
            Flow::Stay
        });
    }

    fn wanted(&self) -> Option<(String, Digest)> {
        self.file().map(|file| (file.path.clone(), file.version.clone()))
    }

    /// Lists the turn at this place among those that changed files, if there is one.
    fn go_to_turn(&mut self, index: Option<usize>, cx: &mut Cx) {
        let writer = self.changes.as_ref().zip(index).and_then(|(changes, index)| changes.writers.get(index));
        if let Some(turn) = writer.map(|writer| writer.attempt) {
            self.list(Some(turn), cx);
        }
    }

    fn list(&mut self, turn: Option<AttemptId>, cx: &mut Cx) {
        (self.turn, self.listed) = (turn, false);
        // No key may act on the files of the scope that was listed before.
        self.changes.iter_mut().for_each(|changes| changes.files.clear());
        self.follow(None, cx);
    }

    fn navigate(&mut self, nav: Nav, cx: &mut Cx) {
        match nav {
            Nav::Up => self.select(self.selection.index.saturating_sub(1), cx),
            Nav::Down => self.select(self.selection.index + 1, cx),
            Nav::PageUp => self.diff.page(-1),
            Nav::PageDown => self.diff.page(1),
            Nav::First => self.diff.top(),
            Nav::Last => self.diff.bottom(),
            Nav::Next | Nav::Previous if self.turn.is_some() => self.list(None, cx),
            Nav::Next | Nav::Previous => self.list(self.session.latest.as_ref().map(|latest| latest.id), cx),
            _ => {}
        }
    }

    fn press(&mut self, key: char, cx: &mut Cx) {
        let Some(changes) = &self.changes else { return };
        match key {
            'j' => self.diff.scroll(1),
            'k' => self.diff.scroll(-1),
            ' ' => self.diff.page(1),
            'b' => self.diff.page(-1),
            'n' | 'p' => self.diff.jump_hunk(key == 'p'),
            's' => self.diff.toggle_layout(),
            '[' => self.go_to_turn(self.turn_index().unwrap_or(changes.writers.len()).checked_sub(1), cx),
            ']' => self.go_to_turn(self.turn_index().map(|index| index + 1), cx),
            'e' => self.edit(cx),
            'r' => self.file().into_iter().for_each(|file| undo::file(self.session.id, self.scope(), file, cx)),
            'u' => undo::turn(self.session.id, self.turn, cx),
            'U' => undo::redo(self.session.id, cx),
            'w' => rewind::open(self.session.id, cx),
            'c' => commit::commit(&self.session, self.scope(), changes, cx),
            'm' => commit::merge(&self.session, changes, cx),
            '?' => cx.push(Confirm::new("Keys of the changes pane", KEYS)),
            _ => {}
        }
    }

    fn edit(&self, cx: &Cx) {
        let Some(file) = self.file() else { return };
        let (path, line) = (self.session.cwd.join(&file.path), self.diff.line());
        match cx.client.host() {
            Some(host) => cx.notice(format!("The file is on {host}, out of your editor's reach")),
            None if file.status == ChangeStatus::Deleted => cx.notice("The file was deleted; r brings it back"),
            None => cx.later(move |app| app.lend_terminal(move |env| super::editor::run(env, &path, line), |_, ()| {})),
        }
    }
}

impl Overlay for ChangesPane {
    fn opened(&mut self, cx: &mut Cx) {
        self.follow(None, cx);
    }

    fn session_changed(&mut self, session: &Session, _: &mut Cx) -> Flow {
        if session.id == self.session.id {
            self.session = session.clone();
        }
        Flow::Stay
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        draw::pane(self, screen, buf, cx);
        None
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match (input, cx.nav(input), input.char()) {
            (Input::Mouse(mouse), ..) if !self.selection.area.contains(Position::new(mouse.column, mouse.row)) => {
                match mouse.kind {
                    MouseEventKind::ScrollUp => self.diff.scroll(-WHEEL_ROWS),
                    MouseEventKind::ScrollDown => self.diff.scroll(WHEEL_ROWS),
                    _ => {}
                }
            }
            _ if let Some(index) = self.selection.clicked(input, self.files().len()) => self.select(index, cx),
            (_, Some(Nav::Close), _) | (_, _, Some('q')) => return Flow::Close,
            _ if cx.performs(input, Action::Changes) => return Flow::Close,
            _ if cx.performs(input, Action::Approvals) => cx.perform(Action::Approvals),
            (_, Some(nav), _) => self.navigate(nav, cx),
            (.., Some(key)) => self.press(key, cx),
            _ => {}
        }
        Flow::Stay
    }
}
