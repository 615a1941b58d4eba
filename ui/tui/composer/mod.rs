//! The composer: a pane's draft, and everything that edits it.

mod buffer;
mod chip;
mod draw;
mod edit;
mod history;
mod list;
mod paste;
mod store;
#[cfg(test)]
mod tests;
mod vim;
mod wrap;

use std::ops::Range;
use std::path::Path;

use ratatui::layout::Rect;
use salaam::protocol::{Code, Error, Result};

use buffer::{Buffer, Class, by_space, by_word};
use chip::Chips;
pub use chip::Instruction;
pub use draw::Look;
pub use edit::Edit;
use history::{Browsing, History};
use list::{Completion, Search};
pub use paste::run_editor;
use store::{SAVED_AT_ONCE, Store};
use vim::Vim;
use wrap::Rows;

#[derive(Default)]
pub struct Composer {
    buffer: Buffer,
    chips: Chips,
    rows: Rows,
    /// Where it was last drawn, and the first row shown there.
    area: Rect,
    top: usize,
    /// The column that a run of vertical moves aims for.
    goal: Option<usize>,
    /// The previous action, unless it was typing.
    last: Option<Edit>,
    cut: String,
    completion: Option<Completion>,
    /// The buffer's version and caret just after a path and its space were put in.
    completed: Option<(u64, usize)>,
    /// Whether paths have been asked for, without and with waiting for the index.
    asking: [bool; 2],
    search: Option<Search>,
    history: History,
    browsing: Option<Browsing>,
    vim: Option<Vim>,
    store: Option<Store>,
    saved_version: u64,
    save_postponed: bool,
    save_failed: bool,
    problem: Option<Error>,
}

impl Drop for Composer {
    fn drop(&mut self) {
        self.save();
    }
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.buffer.text().is_empty()
    }

    /// Whether the draft is a `!command`. One that is hidden in a collapsed paste is not.
    pub fn is_command(&self) -> bool {
        crate::attach::is_command(self.buffer.text())
    }

    /// The draft as it is drawn, with one mark for each chip.
    pub fn shown(&self) -> &str {
        self.buffer.text()
    }

    /// Whether a list is open or may be about to be.
    pub fn has_list(&self) -> bool {
        self.search.is_some() || self.completion.is_some()
    }

    /// The draft with its pastes spelled out.
    pub fn text(&self) -> String {
        self.chips.expand(self.buffer.text(), |_, _| {})
    }

    pub fn set_text(&mut self, text: &str) {
        self.replace_draft(Instruction { text: text.into(), ..Instruction::default() });
    }

    fn replace_draft(&mut self, instruction: Instruction) {
        let draft = self.chips.collapse(self.history.with_pastes(instruction));
        self.buffer.replace_all(&draft);
        self.completion = None;
    }

    fn instruction(&self) -> Instruction {
        self.chips.instruction(self.buffer.text())
    }

    /// Empties the composer, and adds what it held to the history.
    pub fn take(&mut self) -> Instruction {
        let instruction = self.instruction();
        // The instruction itself is about to be kept by the outbox, which reports a failing disk.
        self.history.record(&instruction).ok();
        let cut = self.chips.expand(&self.cut, |_, _| {});
        self.chips = Chips::default();
        self.cut = self.chips.admit(&cut);
        self.buffer.reset("");
        (self.completion, self.search, self.browsing) = (None, None, None);
        self.store.iter_mut().for_each(Store::forget_chips);
        self.vim.iter_mut().for_each(Vim::start_inserting);
        instruction
    }

    /// Brings back an instruction that was refused or recalled, ahead of anything typed since.
    pub fn restore(&mut self, instruction: Instruction) {
        let mut draft = self.chips.collapse(self.history.with_pastes(instruction));
        if !self.is_empty() && !draft.is_empty() {
            draft = format!("{draft}\n{}", self.buffer.text());
        }
        if !draft.is_empty() {
            self.buffer.replace_all(&draft);
            self.completion = None;
        }
    }

    /// Keeps the draft in the state folder under `key`. Says whether it took up one that was left there.
    pub fn keep_in(&mut self, state: &Path, key: &str) -> bool {
        let key = state.join("drafts").join(key);
        if self.store.as_ref().is_some_and(|store| store.key() == key) {
            return false;
        }
        let was_empty = self.is_empty();
        self.history.file = Some(state.join("history.jsonl"));
        let mut store = Store::new(key);
        if was_empty && let Some((text, chips)) = store.load() {
            self.chips = Chips(chips);
            (self.cut, self.browsing) = (String::new(), None);
            self.buffer.reset(&text);
        }
        let moved = store.save(self.buffer.text(), &self.chips.0);
        if let (Some(mut earlier), Ok(())) = (self.store.replace(store), moved) {
            earlier.discard().ok();
        }
        was_empty && !self.is_empty()
    }

    /// Saves a draft of ordinary size. For a huge one it says, once, that the caller is to [`save`](Self::save) later.
    pub fn save_or_postpone(&mut self) -> bool {
        if self.buffer.text().len() <= SAVED_AT_ONCE {
            self.save();
        }
        let unsaved = self.saved_version != self.buffer.version();
        unsaved && !std::mem::replace(&mut self.save_postponed, true)
    }

    /// Writes the draft if it has changed. Only the first of a run of failures is reported.
    pub fn save(&mut self) {
        self.save_postponed = false;
        let version = self.buffer.version();
        let Some(store) = self.store.as_mut().filter(|_| self.saved_version != version) else { return };
        self.saved_version = version;
        let browsing =
            self.browsing.as_ref().filter(|browsing| browsing.version == version && !browsing.draft.is_empty());
        let saved = store.save(browsing.map_or(self.buffer.text(), |browsing| &browsing.draft), &self.chips.0);
        if !std::mem::replace(&mut self.save_failed, saved.is_err())
            && let Err(cause) = saved
        {
            let message = format!("The draft cannot be saved: {cause}");
            self.problem = Some(Error::new(
                Code::Storage,
                message,
                "It lasts while this terminal does; check the disk's free space.",
            ));
        }
    }

    fn report(&mut self, outcome: Result<()>) {
        self.problem = outcome.err().or(self.problem.take());
    }

    /// The latest thing that went wrong, for the screen to show once.
    pub fn take_problem(&mut self) -> Option<Error> {
        self.problem.take()
    }

    pub fn type_char(&mut self, c: char) {
        if c.is_control() && c != '\t' {
            return;
        }
        if let Some(search) = &mut self.search {
            search.query.push(c);
            return search.filter();
        }
        if self.vim_key(c) {
            return;
        }
        if self.vim.is_none() && (self.last.is_some() || c == ' ') {
            self.buffer.checkpoint();
        }
        (self.last, self.goal) = (None, None);
        if c == ':' && self.completed == Some((self.buffer.version(), self.buffer.caret())) {
            // The lines of a path that was just completed go where its space is.
            let caret = self.buffer.caret();
            self.buffer.replace(caret - 1..caret, "");
        }
        let typed = self.chips.admit(c.encode_utf8(&mut [0; 4]));
        self.buffer.insert(&typed);
        self.follow_mention(true);
    }

    /// Whether Enter had a use here, so that it must not send.
    pub fn enter(&mut self) -> bool {
        if self.accept_search() || self.accept_path_on_enter() {
            return true;
        }
        let continued = !self.is_normal_mode() && self.buffer.text()[..self.buffer.caret()].ends_with('\\');
        if continued {
            self.edit(Edit::Backspace);
            self.edit(Edit::Newline);
        }
        continued
    }

    /// Whether Esc had a use here, so that it must not stop the turn.
    pub fn escape(&mut self) -> bool {
        let listed = self.completion.take().is_some_and(|open| open.indexing || !open.choices.items.is_empty());
        self.search.take().is_some() || listed || self.vim_escape()
    }

    /// Whether a list is open, and wants the arrow keys.
    pub fn is_listing(&self) -> bool {
        self.search.is_some() || self.completion.as_ref().is_some_and(|open| !open.choices.items.is_empty())
    }

    pub fn edit(&mut self, edit: Edit) {
        if self.edit_list(edit) {
            return;
        }
        let edit = self.vim_edit(edit);
        let last = self.last.replace(edit);
        let repeats = last == Some(edit) && matches!(edit, Edit::Backspace | Edit::Delete);
        let inserting = self.vim.is_some() && !self.is_normal_mode() && matches!(edit, Edit::Backspace | Edit::Newline);
        if !repeats && !inserting {
            self.buffer.checkpoint();
        }
        if !matches!(edit, Edit::Up | Edit::Down) {
            self.goal = None;
        }
        self.apply(edit, last.is_some_and(Edit::cuts));
        if edit != Edit::Complete {
            self.follow_mention(edit == Edit::Backspace);
        }
        self.vim_settle();
    }

    /// Whether an open list took the action.
    fn edit_list(&mut self, edit: Edit) -> bool {
        let listing = self.is_listing();
        let choices = match (&mut self.search, &mut self.completion) {
            (Some(search), _) => &mut search.choices,
            (_, Some(open)) if listing && edit != Edit::HistorySearch => &mut open.choices,
            _ => return false,
        };
        match edit {
            Edit::Up | Edit::HistoryPrevious => choices.step(-1),
            Edit::Down | Edit::HistoryNext | Edit::HistorySearch => choices.step(1),
            _ => {
                let Some(search) = &mut self.search else { return false };
                match edit {
                    Edit::Backspace => drop(search.query.pop()),
                    Edit::DeleteWordLeft | Edit::DeleteToLineStart | Edit::Clear => search.query.clear(),
                    _ => return self.accept_search(),
                }
                search.filter();
            }
        }
        true
    }

    fn apply(&mut self, edit: Edit, extends: bool) {
        let buffer = &mut self.buffer;
        let (at, len) = (buffer.caret(), buffer.text().len());
        let is_word = |grapheme: &str| by_word(grapheme) == Class::Word || grapheme.contains(chip::is_mark);
        let word_right = |buffer: &Buffer| buffer.skip_right(buffer.skip_right(at, |g| !is_word(g)), is_word);
        match edit {
            Edit::Left => buffer.move_to(buffer.previous(at)),
            Edit::Right => buffer.move_to(buffer.next(at)),
            Edit::Up => self.move_row(-1),
            Edit::Down => self.move_row(1),
            Edit::WordLeft => buffer.move_to(buffer.skip_left(buffer.skip_left(at, |g| !is_word(g)), is_word)),
            Edit::WordRight => buffer.move_to(word_right(buffer)),
            Edit::LineStart => buffer.move_to(buffer.line_start(at)),
            Edit::LineEnd => buffer.move_to(buffer.line_end(at)),
            Edit::DraftStart => buffer.move_to(0),
            Edit::DraftEnd => buffer.move_to(len),
            Edit::Backspace => buffer.replace(buffer.previous(at)..at, ""),
            Edit::Delete => buffer.replace(at..buffer.next(at), ""),
            Edit::DeleteWordLeft => self.cut(self.buffer.word_start(at, by_space)..at, extends),
            Edit::DeleteWordRight => self.cut(at..word_right(&self.buffer), extends),
            Edit::DeleteToLineStart => self.cut(self.buffer.line_start(at).min(self.buffer.previous(at))..at, extends),
            Edit::DeleteToLineEnd => self.cut(at..self.buffer.line_end(at).max(self.buffer.next(at)), extends),
            Edit::Yank => buffer.insert(&self.cut),
            Edit::Transpose => self.transpose(),
            Edit::Undo => buffer.undo(),
            Edit::Redo => buffer.redo(),
            Edit::Newline => buffer.insert("\n"),
            Edit::Clear => buffer.replace_all(""),
            Edit::HistoryPrevious => self.browse(1),
            Edit::HistoryNext => self.browse(-1),
            Edit::HistorySearch => self.open_search(),
            Edit::Complete => self.complete(),
            Edit::OpenPaste => self.open_paste(),
            Edit::PasteClipboard => {
                let pasted = self.paste_clipboard();
                self.report(pasted);
            }
            // The app does this one, as it must give the terminal up first.
            Edit::ExternalEditor => {}
        }
    }

    /// Cuts in a row gather, so that one yank brings them all back.
    fn cut(&mut self, range: Range<usize>, extends: bool) {
        if range.is_empty() {
            return;
        }
        if !extends {
            self.cut.clear();
        }
        let at = if range.start < self.buffer.caret() { 0 } else { self.cut.len() };
        self.cut.insert_str(at, &self.buffer.text()[range.clone()]);
        self.buffer.replace(range, "");
    }

    fn transpose(&mut self) {
        let buffer = &mut self.buffer;
        let end = buffer.next(buffer.caret()).min(buffer.line_end(buffer.caret()));
        let middle = buffer.previous(end);
        let start = buffer.previous(middle);
        if start < middle && start >= buffer.line_start(end) {
            let swapped = format!("{}{}", &buffer.text()[middle..end], &buffer.text()[start..middle]);
            buffer.replace(start..end, &swapped);
        }
    }

    /// Moves a row up or down; past either end, through the history.
    fn move_row(&mut self, by: isize) {
        self.rows.update(&mut self.buffer, &self.chips, None, 1);
        let (text, at) = (self.buffer.text(), self.buffer.caret());
        let column = *self.goal.get_or_insert_with(|| self.rows.column_of(text, &self.chips, at));
        match self.rows.row_of(at).checked_add_signed(by).filter(|&row| row < self.rows.len()) {
            Some(row) => self.buffer.move_to(self.rows.position(text, &self.chips, row, column)),
            None => self.browse(-by),
        }
    }

    fn browse(&mut self, back: isize) {
        // An entry that has been edited is the draft from then on.
        let current = self.browsing.take().filter(|browsing| browsing.version == self.buffer.version());
        let mut browsing = current.unwrap_or_else(|| Browsing {
            entries: if back > 0 { self.history.load() } else { Vec::new() },
            depth: 0,
            draft: self.buffer.text().into(),
            version: 0,
        });
        if let Some(depth) = browsing.depth.checked_add_signed(back).filter(|&depth| depth <= browsing.entries.len()) {
            browsing.depth = depth;
            match depth.checked_sub(1) {
                Some(entry) => self.set_text(&browsing.entries[entry]),
                None => self.buffer.replace_all(&browsing.draft),
            }
            self.goal = None;
        }
        browsing.version = self.buffer.version();
        self.browsing = (browsing.depth > 0).then_some(browsing);
    }
}
