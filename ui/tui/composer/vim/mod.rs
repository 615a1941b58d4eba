//! Modal editing, for keymaps that ask for it.

mod grammar;
mod reach;

use super::{Composer, Edit};
use grammar::{Command, Find, Motion, Operator, Target, Unread, Verb};
use reach::Span;

#[derive(Default)]
pub struct Vim {
    normal: bool,
    pending: String,
    last_find: Option<Find>,
    /// The last change and the text that was typed as part of it, for `.`.
    change: Option<(Command, String)>,
    /// Where the typing of that change began, while it goes on.
    typing_from: Option<usize>,
    cut_lines: bool,
}

impl Vim {
    pub fn start_inserting(&mut self) {
        *self = Self { last_find: self.last_find, cut_lines: self.cut_lines, ..Self::default() };
    }

    /// Turns `;` and `,` into the search that they repeat.
    fn resolve(&mut self, motion: Motion) -> Motion {
        match (motion, self.last_find) {
            (Motion::Find(find), _) => self.last_find = Some(find),
            (Motion::FindAgain { reversed }, Some(find)) => {
                return Motion::Find(Find { forward: find.forward != reversed, ..find });
            }
            _ => {}
        }
        motion
    }
}

impl Composer {
    pub fn set_modal(&mut self, modal: bool) {
        self.vim = modal.then(|| self.vim.take().unwrap_or_default());
    }

    pub fn mode(&self) -> Option<&'static str> {
        self.vim.as_ref().map(|vim| if vim.normal { "NORMAL" } else { "INSERT" })
    }

    pub(super) fn is_normal_mode(&self) -> bool {
        self.vim.as_ref().is_some_and(|vim| vim.normal)
    }

    /// Whether the key was taken as part of a command.
    pub(super) fn vim_key(&mut self, key: char) -> bool {
        let Some(mut vim) = self.vim.take_if(|vim| vim.normal) else { return false };
        vim.pending.push(key);
        let parsed = grammar::parse(&vim.pending);
        if !matches!(parsed, Err(Unread::Incomplete)) {
            vim.pending.clear();
        }
        if let Ok(command) = parsed {
            self.buffer.checkpoint();
            self.run(&mut vim, command);
        }
        self.vim = Some(vim);
        self.vim_settle();
        true
    }

    pub(super) fn vim_escape(&mut self) -> bool {
        let Some(mut vim) = self.vim.take() else { return false };
        let used = !vim.normal || !vim.pending.is_empty();
        vim.pending.clear();
        self.stop_inserting(&mut vim);
        self.vim = Some(vim);
        used
    }

    fn stop_inserting(&mut self, vim: &mut Vim) {
        if std::mem::replace(&mut vim.normal, true) {
            return;
        }
        let caret = self.buffer.caret();
        if let (Some(from), Some((_, typed))) = (vim.typing_from.take(), &mut vim.change) {
            *typed = self.buffer.text().get(from..caret).unwrap_or_default().into();
        }
        self.buffer.move_to(self.buffer.previous(caret).max(self.buffer.line_start(caret)));
        self.buffer.checkpoint();
    }

    /// What an action's key means in the current mode.
    pub(super) fn vim_edit(&self, edit: Edit) -> Edit {
        match edit {
            Edit::HistorySearch if self.is_normal_mode() => Edit::Redo,
            Edit::Backspace if self.is_normal_mode() => Edit::Left,
            _ => edit,
        }
    }

    /// In normal mode the caret rests on a character, not after the last.
    pub(super) fn vim_settle(&mut self) {
        let caret = self.buffer.caret();
        if self.is_normal_mode() && caret == self.buffer.line_end(caret) && caret > self.buffer.line_start(caret) {
            self.buffer.move_to(self.buffer.previous(caret));
        }
    }

    fn run(&mut self, vim: &mut Vim, command: Command) {
        let Command { count, verb } = command;
        let (times, caret, version) = (count.unwrap_or(1), self.buffer.caret(), self.buffer.version());
        if !matches!(verb, Verb::Move(Motion::Up | Motion::Down)) {
            self.goal = None;
        }
        match verb {
            Verb::Move(Motion::Up) => return (0..times).for_each(|_| self.move_row(-1)),
            Verb::Move(Motion::Down) => return (0..times).for_each(|_| self.move_row(1)),
            Verb::Undo => return (0..times).for_each(|_| self.buffer.undo()),
            Verb::Repeat => return self.repeat_change(vim, count),
            Verb::Move(motion) => self.go(vim.resolve(motion), count),
            Verb::Insert(motion) => {
                motion.into_iter().for_each(|motion| self.go(motion, None));
                vim.normal = false;
            }
            Verb::Open { below } => {
                let at = if below { self.buffer.line_end(caret) } else { self.buffer.line_start(caret) };
                self.buffer.replace(at..at, "\n");
                self.buffer.move_to(at + usize::from(below));
                vim.normal = false;
            }
            Verb::Operate(operator, mut target) => {
                if let Target::Motion(motion) = &mut target {
                    *motion = vim.resolve(*motion);
                }
                if let Some(span) = reach::span(&self.buffer, operator, target, count) {
                    self.operate(vim, operator, span);
                }
            }
            Verb::Put { after } => self.put(after, vim.cut_lines, times),
            Verb::Replace(with) => {
                let with = self.chips.admit(&with.to_string());
                self.rewrite(times, |_| with.clone());
                self.go(Motion::Left, None);
            }
            Verb::SwapCase => self
                .rewrite(times, |g| if g.contains(char::is_uppercase) { g.to_lowercase() } else { g.to_uppercase() }),
            Verb::Join => (0..times.max(2) - 1).for_each(|_| self.join()),
        }
        if !vim.normal || self.buffer.version() != version {
            vim.change = Some((command, String::new()));
            vim.typing_from = (!vim.normal).then(|| self.buffer.caret());
        }
    }

    fn go(&mut self, motion: Motion, count: Option<usize>) {
        if let Some(to) = reach::destination(&self.buffer, motion, count) {
            self.buffer.move_to(to);
        }
    }

    fn repeat_change(&mut self, vim: &mut Vim, count: Option<usize>) {
        let Some((command, typed)) = vim.change.clone() else { return };
        self.run(vim, Command { count: count.or(command.count), ..command });
        if !vim.normal {
            self.buffer.insert(&typed);
            self.stop_inserting(vim);
        }
    }

    fn operate(&mut self, vim: &mut Vim, operator: Operator, Span { range, lines }: Span) {
        let buffer = &mut self.buffer;
        if lines || !range.is_empty() {
            (self.cut, vim.cut_lines) = (buffer.text()[range.clone()].into(), lines);
        }
        match operator {
            Operator::Yank if lines => {}
            Operator::Yank => buffer.move_to(range.start),
            Operator::Delete if lines => {
                let is_last = range.end == buffer.text().len();
                buffer.replace(
                    if is_last { range.start.saturating_sub(1)..range.end } else { range.start..range.end + 1 },
                    "",
                );
                buffer.move_to(reach::first_non_blank(buffer, buffer.caret()));
            }
            Operator::Delete | Operator::Change => {
                buffer.replace(range.clone(), "");
                buffer.move_to(range.start);
            }
        }
        vim.normal = operator != Operator::Change;
    }

    fn put(&mut self, after: bool, lines: bool, times: usize) {
        let buffer = &mut self.buffer;
        let caret = buffer.caret();
        let (at, text) = match (lines, after) {
            (true, true) => (buffer.line_end(caret), format!("\n{}", self.cut)),
            (true, false) => (buffer.line_start(caret), format!("{}\n", self.cut)),
            (false, true) => (buffer.next(caret).min(buffer.line_end(caret)), self.cut.clone()),
            (false, false) => (caret, self.cut.clone()),
        };
        if !text.is_empty() {
            let times = times.min(salaam::protocol::MAX_INSTRUCTION / text.len());
            buffer.replace(at..at, &text.repeat(times));
            buffer.move_to(if lines { at + usize::from(after) } else { buffer.previous(buffer.caret()) });
        }
    }

    /// Rewrites the next characters of the line, one by one.
    fn rewrite(&mut self, times: usize, new: impl Fn(&str) -> String) {
        for _ in 0..times {
            let at = self.buffer.caret();
            if at < self.buffer.line_end(at) {
                self.buffer.replace(at..self.buffer.next(at), &new(self.buffer.grapheme(at)));
            }
        }
    }

    fn join(&mut self) {
        let end = self.buffer.line_end(self.buffer.caret());
        if end < self.buffer.text().len() {
            self.buffer.replace(end..reach::first_non_blank(&self.buffer, end + 1), " ");
            self.buffer.move_to(end);
        }
    }
}
