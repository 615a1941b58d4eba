//! Finding an action by name: the palette, and `/commands` in the draft.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use salaam::protocol::{InstructionFile, InstructionKind, ListInstructions, slash_command};

use super::action::{Action, Nav};
use super::app::App;
use super::composer::Edit;
use super::overlay::{frame, snug};
use super::picker::{Item, List, Picker};
use super::theme::Scope;
use crate::text;

const MAX_ROWS: usize = 10;
const LIST_WIDTH: u16 = 90;
const MIN_LIST_WIDTH: u16 = 78;

#[derive(Clone)]
enum Listed {
    Action(Action),
    /// A prompt file or a skill, which the service expands.
    Prompt(String),
}

impl Listed {
    fn name(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Action(action) => action.name(),
            Self::Prompt(name) => name.into(),
        }
    }
}

/// The list of commands that shows while the draft is the start of one.
#[derive(Default)]
pub struct Slash {
    list: Option<List<Listed>>,
    dismissed: bool,
    /// Asked for once each time that a command is begun.
    files: Option<Vec<InstructionFile>>,
}

impl Slash {
    pub fn draft_changed(&mut self, is_command: bool) {
        *self = Self { files: self.files.take().filter(|_| is_command), ..Self::default() };
    }

    fn prompt_items(&self, prefix: &str) -> impl Iterator<Item = Item<Listed>> {
        self.files.iter().flatten().filter_map(move |file| {
            let name = file.command.as_ref().filter(|name| name.starts_with(prefix))?;
            let name = match (Action::command(name), file.kind) {
                (None, _) => name.clone(),
                (_, InstructionKind::Skill) => format!("skill:{name}"),
                _ => format!("prompts:{name}"),
            };
            let detail = [file.argument_hint.as_deref().unwrap_or_default(), &file.description].join("  ");
            Some(
                Item::new(Listed::Prompt(name.clone()), format!("/{name}"))
                    .detail(text::line(detail.trim()))
                    .aside(file.kind.to_string()),
            )
        })
    }
}

impl App {
    /// Those that are available come first.
    fn command_items<T>(&self, prefix: &str, value: fn(Action) -> T) -> Vec<Item<T>> {
        let mut actions: Vec<_> = Action::commands().filter(|action| action.name().starts_with(prefix)).collect();
        actions.sort_by_key(|&action| (action.name() != prefix, self.refusal(action).is_some()));
        let item = |action: Action| {
            Item::new(value(action), format!("/{}", action.name()))
                .detail(action.help())
                .aside(self.cx.keymap.key(action).unwrap_or_default())
                .faded(self.refusal(action).is_some())
        };
        actions.into_iter().map(item).collect()
    }

    pub(super) fn open_palette(&self) {
        let edits = Action::all().filter(|action| matches!(action, Action::Edit(_)));
        let edits = edits.map(|action| {
            Item::new(action, action.name()).detail(action.help()).aside(self.cx.keymap.key(action).unwrap_or_default())
        });
        let items = self.command_items("", |action| action).into_iter().chain(edits).collect();
        self.cx.push(Picker::new("Actions", items, |action, cx| cx.perform(action)));
    }

    pub(super) fn slash_word(&self) -> Option<&str> {
        slash_command(self.pane().composer.shown()).filter(|(_, argument)| argument.is_empty()).map(|(name, _)| name)
    }

    fn slash_list(&mut self) -> Option<&mut List<Listed>> {
        let word =
            self.slash_word().filter(|_| !self.slash.dismissed && !self.pane().composer.has_list())?.to_lowercase();
        if let (None, Some(cwd)) = (&self.slash.files, self.pane().folder()) {
            self.cx.after(self.cx.client.call(ListInstructions { cwd: cwd.into() }), |app, files| {
                if let (Some(known), Ok(files)) = (&mut app.slash.files, files)
                    && !files.is_empty()
                {
                    (*known, app.slash.list) = (files, None);
                }
            });
            self.slash.files = Some(Vec::new());
        }
        if self.slash.list.is_none() {
            let mut items = self.command_items(&word, Listed::Action);
            items.extend(self.slash.prompt_items(&word));
            let is_refused =
                |listed: &Listed| matches!(listed, Listed::Action(action) if self.refusal(*action).is_some());
            items.sort_by_key(|item| (item.value.name() != word, is_refused(&item.value)));
            self.slash.list = Some(List::new(items));
        }
        self.slash.list.as_mut().filter(|list| list.selected().is_some())
    }

    /// Whether the list took an editing key.
    pub(super) fn slash_edit(&mut self, edit: Edit) -> bool {
        let Some(list) = self.slash_list() else { return false };
        match (edit, list.selected().cloned()) {
            (Edit::Up, _) => list.go(Nav::Up),
            (Edit::Down, _) => list.go(Nav::Down),
            (Edit::Complete, Some(listed)) => {
                self.edit_draft(|composer| composer.set_text(&format!("/{} ", listed.name())))
            }
            _ => return false,
        }
        true
    }

    pub(super) fn slash_escape(&mut self) -> bool {
        let open = self.slash_list().is_some();
        self.slash.dismissed |= open;
        open
    }

    /// Performs a draft that is an action, and says whether it was one. Any other command is for the service to judge.
    pub(super) fn run_command(&mut self) -> bool {
        let listed = self.slash_list().and_then(|list| list.selected().cloned());
        let draft = self.pane().composer.shown().starts_with('/').then(|| self.pane().composer.text());
        let Some((name, argument)) = draft.as_deref().and_then(slash_command) else { return false };
        match listed.or(Action::command(name).map(Listed::Action)) {
            Some(Listed::Action(action)) => {
                self.edit_draft(|composer| composer.set_text(""));
                self.perform_with(action, argument.trim());
                return true;
            }
            Some(Listed::Prompt(name)) => self.edit_draft(|composer| composer.set_text(&format!("/{name}"))),
            None => {}
        }
        false
    }

    pub(super) fn draw_slash(&mut self, above: Rect, buf: &mut Buffer) {
        let Some(rows) = self.slash_list().map(|list| list.shown().len().min(MAX_ROWS) as u16) else { return };
        let height = (rows + 2).min(above.bottom());
        // In a narrow pane it lies over the neighbours, so that the descriptions can be read.
        let width = snug(snug(LIST_WIDTH, above.width).max(MIN_LIST_WIDTH), buf.area.width);
        let area = Rect::new(above.x.min(buf.area.width - width), above.bottom() - height, width, height);
        let inner = frame(area, buf, &self.cx.theme, Scope::Border);
        if let Some(list) = &mut self.slash.list {
            list.draw(inner, buf, &self.cx.theme);
        }
    }
}
