//! What a draft needs from outside its composer: the disk, the service's paths and queue, and the user's editor.

use salaam::client::Role;
use salaam::protocol::{CompletePath, Digest, Recall, Recalled, SessionId};

use super::app::{App, Dirty};
use super::composer::{Edit, Instruction};

const SAVE_PAUSE: std::time::Duration = std::time::Duration::from_millis(500);

impl App {
    pub(super) fn edit(&mut self, edit: Edit) {
        let pane = self.pane();
        let may_recall = pane.role == Role::Controller
            && pane.composer.is_empty()
            && !pane.composer.has_list()
            && !pane.transcript.queued().is_empty();
        match edit {
            Edit::Up if may_recall => self.recall(),
            Edit::ExternalEditor => self.open_editor(),
            _ => self.edit_draft(|composer| composer.edit(edit)),
        }
    }

    /// Saves each draft that has changed, and brings back one that was left. It runs after a frame, so no key waits for it.
    pub(super) fn keep_drafts(&mut self) {
        salaam::fault::may_panic();
        let host = self.cx.client.host().unwrap_or_default();
        for pane in self.panes.values_mut() {
            // A session that is not stored gets another ID next time, so its draft goes by its folder.
            let key = match &pane.create {
                Some(new) => Digest::of(format!("{host}:{}", new.cwd.display()).as_bytes()).0,
                None => pane.id.to_string(),
            };
            if pane.composer.keep_in(self.cx.state.path(), &key) {
                self.dirty = Dirty::Everything;
            }
            if pane.composer.save_or_postpone() {
                let id = pane.id;
                self.cx.after(tokio::time::sleep(SAVE_PAUSE), move |app, ()| {
                    app.panes.entry(id).and_modify(|pane| pane.composer.save());
                });
            }
            if let Some(problem) = pane.composer.take_problem() {
                self.cx.fail(&problem);
            }
        }
    }

    /// Asks for the paths that complete the mention at the caret, unless an answer is on its way.
    pub(super) fn ask_paths(&mut self, id: SessionId) {
        let Some(pane) = self.panes.get_mut(&id) else { return };
        let Some((query, wait)) = pane.composer.ask_paths() else { return };
        let asked = self.cx.client.call(CompletePath {
            cwd: pane.folder().unwrap_or("".as_ref()).into(),
            query: query.clone(),
            wait,
        });
        self.cx.after(asked, move |app, matches| {
            if let Some(pane) = app.panes.get_mut(&id) {
                // Without a list the mention can still be typed out, and sending it names any fault.
                pane.composer.offer_paths(query, wait, matches.unwrap_or_default());
            }
            app.ask_paths(id);
        });
    }

    /// Takes the instruction that was queued last back into the draft.
    pub(super) fn recall(&mut self) {
        let id = self.layout.focused();
        let session = id.to_string();
        let recalled = self.cx.client.command(Recall { session });
        self.cx.task(recalled, move |app, Recalled { text, uploads }| {
            let instruction = Instruction { text, uploads, verbatim: Vec::new() };
            app.give_back(id, instruction);
        });
    }

    /// Puts an instruction back in its pane's draft or, if that pane has closed, in the focused one.
    pub(super) fn give_back(&mut self, id: SessionId, instruction: Instruction) {
        match self.panes.get_mut(&id) {
            Some(pane) => pane.composer.restore(instruction),
            None => self.pane_mut().composer.restore(instruction),
        }
    }

    fn open_editor(&mut self) {
        let (id, text) = (self.layout.focused(), self.pane().composer.text());
        self.lend_terminal(
            move |env| super::composer::run_editor(&text, env),
            move |app, text| match app.panes.get_mut(&id) {
                Some(pane) => pane.composer.take_edited(text),
                None => app.give_back(id, Instruction { text, ..Instruction::default() }),
            },
        );
    }
}
