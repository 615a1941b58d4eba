//! What enters a draft from outside: pastes, dropped images, the clipboard and the user's editor.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use salaam::protocol::{Code, Env, Error, MAX_INSTRUCTION, Result};

use super::Composer;
use super::chip::{Content, Instruction, unix_lines};
use crate::{attach, clipboard};

/// A paste past either bound is collapsed.
const MAX_SHOWN_BYTES: usize = 1000;
const MAX_SHOWN_LINES: usize = 10;

impl Composer {
    /// Inserts text as data: nothing in it sends, completes or acts as a key.
    pub fn paste(&mut self, text: &str) {
        if let Some(search) = &mut self.search {
            search.query.extend(text.chars().filter(|c| !c.is_control()).take(MAX_SHOWN_BYTES));
            return search.filter();
        }
        let pasted = match attach::only_paths(text).filter(|_| !self.is_command()) {
            Some(paths) => self.attach_files(paths),
            None => self.insert_paste(unix_lines(text)),
        };
        self.report(pasted);
    }

    fn insert_paste(&mut self, text: String) -> Result<()> {
        if text.len() > MAX_INSTRUCTION {
            let message = format!("The paste is larger than {} MiB", MAX_INSTRUCTION >> 20);
            return Err(Error::new(Code::TooLarge, message, "Save it in a file, and ask the agent to search that."));
        }
        let shown = if text.len() > MAX_SHOWN_BYTES || text.lines().count() > MAX_SHOWN_LINES {
            self.chips.add(Content::Paste(text)).into()
        } else {
            self.chips.admit(&text)
        };
        self.insert_step(&shown);
        Ok(())
    }

    fn insert_step(&mut self, text: &str) {
        self.completion = None;
        self.buffer.checkpoint();
        self.buffer.insert(text);
        self.buffer.checkpoint();
    }

    pub(super) fn paste_clipboard(&mut self) -> Result<()> {
        match clipboard::paste()? {
            clipboard::Content::Image(bytes) => self.attach_image(None, &bytes),
            clipboard::Content::ImageFiles(paths) => self.attach_files(paths),
            clipboard::Content::Text(text) => {
                self.paste(&text);
                Ok(())
            }
        }
    }

    fn attach_files(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        paths.iter().try_for_each(|path| self.attach_image(Some(attach::name(path)), &attach::read(path)?))
    }

    fn attach_image(&mut self, name: Option<String>, bytes: &[u8]) -> Result<()> {
        let number = self.chips.uploads().count() + 1;
        let name = name.map(|name| format!(": {}", crate::text::line(&name))).unwrap_or_default();
        let upload = attach::upload(format!("Image {number}{name}"), bytes);
        let chips = self.chips.within(self.buffer.text());
        let attached = chips.filter_map(|(_, chip)| match &chip.content {
            Content::Upload(upload) => Some(upload),
            Content::Paste(_) => None,
        });
        attach::check_room(attached.chain([&upload]))?;
        let mark = self.chips.add(Content::Upload(upload));
        self.insert_step(&format!("{mark} "));
        Ok(())
    }

    /// Opens the collapsed paste that is nearest to the caret.
    pub(super) fn open_paste(&mut self) {
        let pastes = self.chips.within(self.buffer.text()).filter_map(|(place, chip)| match &chip.content {
            Content::Paste(text) => Some((place, text)),
            Content::Upload(_) => None,
        });
        if let Some((place, text)) = pastes.min_by_key(|(place, _)| place.end.abs_diff(self.buffer.caret())) {
            let text = self.chips.admit(&text.clone());
            self.buffer.replace(place, &text);
        }
    }

    /// Takes the draft back from an editor. The chips whose text is still there are chips again.
    pub fn take_edited(&mut self, text: String) {
        let before = self.instruction();
        let mut uploads = before.uploads;
        uploads.retain(|upload| text.contains(&format!("[{}]", upload.label())));
        let mut verbatim: Vec<Range<usize>> = Vec::new();
        for place in before.verbatim {
            let pasted = before.text[place].trim_end_matches('\n');
            let from = verbatim.last().map_or(0, |last| last.end);
            let found = text[from..].find(pasted).filter(|_| !pasted.is_empty());
            verbatim.extend(found.map(|at| from + at..from + at + pasted.len()));
        }
        self.replace_draft(Instruction { text, uploads, verbatim });
    }
}

/// Runs `$VISUAL` or `$EDITOR` on a text, and blocks. The caller has given the terminal up.
pub fn run_editor(text: &str, env: &Env) -> Result<String> {
    let mut file = tempfile::Builder::new().prefix("salaam-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    crate::tui::editor::run(env, file.path(), None).map_err(|mut error| {
        error.message += ", so the draft is unchanged";
        error
    })?;
    let bytes = std::fs::read(file.path()).map_err(Error::at(file.path()))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
