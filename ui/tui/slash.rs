//! Finding an action by name: the palette, and `/commands` in the draft.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use salaam::protocol::{Code, Error};

use super::action::{Action, Nav};
use super::app::App;
use super::composer::Edit;
use super::overlay::frame;
use super::picker::{Item, List, Picker};
use super::theme::Scope;

const MAX_ROWS: usize = 10;

/// The list of commands that shows while the draft is the start of one.
#[derive(Default)]
pub struct Slash {
    list: Option<List<Action>>,
    dismissed: bool,
}

/// The name and the argument of a draft that is a command. `/src/x.rs is broken` is not one.
fn command(draft: &str) -> Option<(&str, &str)> {
    let rest = draft.strip_prefix('/')?;
    let (name, argument) = rest.split_at(
        rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
            .unwrap_or(rest.len()),
    );
    (argument.is_empty() || argument.starts_with(char::is_whitespace)).then_some((name, argument))
}

impl App {
    /// Those that are available come first.
    fn command_items(&self, prefix: &str) -> Vec<Item<Action>> {
        let mut actions: Vec<_> = Action::commands()
            .filter(|action| action.name().starts_with(prefix))
            .collect();
        actions.sort_by_key(|&action| (action.name() != prefix, self.refusal(action).is_some()));
        let item = |action: Action| {
            Item::new(action, format!("/{}", action.name()))
                .detail(action.help())
                .aside(self.cx.keymap.key(action).unwrap_or_default())
                .faded(self.refusal(action).is_some())
        };
        actions.into_iter().map(item).collect()
    }

    pub(super) fn open_palette(&self) {
        let edits = Action::all().filter(|action| matches!(action, Action::Edit(_)));
        let edits = edits.map(|action| {
            Item::new(action, action.name())
                .detail(action.help())
                .aside(self.cx.keymap.key(action).unwrap_or_default())
        });
        let items = self.command_items("").into_iter().chain(edits).collect();
        self.cx.push(Picker::new("Actions", items, |action, cx| {
            cx.perform(action)
        }));
    }

    pub(super) fn slash_word(&self) -> Option<&str> {
        command(self.pane().composer.shown())
            .filter(|(_, argument)| argument.is_empty())
            .map(|(name, _)| name)
    }

    fn slash_list(&mut self) -> Option<&mut List<Action>> {
        let word = self
            .slash_word()
            .filter(|_| !self.slash.dismissed && !self.pane().composer.has_list())?
            .to_lowercase();
        if self.slash.list.is_none() {
            self.slash.list = Some(List::new(self.command_items(&word)));
        }
        self.slash
            .list
            .as_mut()
            .filter(|list| list.selected().is_some())
    }

    /// Whether the list took an editing key.
    pub(super) fn slash_edit(&mut self, edit: Edit) -> bool {
        let Some(list) = self.slash_list() else {
            return false;
        };
        match (edit, list.selected().copied()) {
            (Edit::Up, _) => list.go(Nav::Up),
            (Edit::Down, _) => list.go(Nav::Down),
            (Edit::Complete, Some(action)) => {
                self.edit_draft(|composer| composer.set_text(&format!("/{} ", action.name())))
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

    /// Performs or refuses a draft that is a command, and says whether it was one.
    pub(super) fn run_command(&mut self) -> bool {
        let listed = self.slash_list().and_then(|list| list.selected().copied());
        let draft = self
            .pane()
            .composer
            .shown()
            .starts_with('/')
            .then(|| self.pane().composer.text());
        let Some((name, argument)) = draft.as_deref().and_then(command) else {
            return false;
        };
        match listed.or(Action::named(name)) {
            Some(action) => {
                self.edit_draft(|composer| composer.set_text(""));
                self.perform_with(action, argument.trim());
            }
            None => {
                let hint = format!(
                    "{} lists the commands. To send this as text, put a space before it.",
                    self.cx.keymap.hint(Action::Actions)
                );
                self.fail(&Error::new(
                    Code::InvalidInput,
                    format!("Unknown command /{name}; nothing was sent"),
                    hint,
                ));
            }
        }
        true
    }

    pub(super) fn draw_slash(&mut self, above: Rect, buf: &mut Buffer) {
        let Some(rows) = self
            .slash_list()
            .map(|list| list.shown().len().min(MAX_ROWS) as u16)
        else {
            return;
        };
        let height = (rows + 2).min(above.height);
        let area = Rect {
            y: above.bottom() - height,
            height,
            width: above.width.min(90),
            ..above
        };
        let inner = frame(area, buf, &self.cx.theme, Scope::Border);
        if let Some(list) = &mut self.slash.list {
            list.draw(inner, buf, &self.cx.theme);
        }
    }
}
