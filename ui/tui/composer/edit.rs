//! The editing actions that a keymap can bind.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Edit {
    Left,
    Right,
    Up,
    Down,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
    DraftStart,
    DraftEnd,
    Backspace,
    Delete,
    DeleteWordLeft,
    DeleteWordRight,
    DeleteToLineStart,
    DeleteToLineEnd,
    Yank,
    Transpose,
    Undo,
    Redo,
    Newline,
    Clear,
    HistoryPrevious,
    HistoryNext,
    HistorySearch,
    Complete,
    OpenPaste,
    PasteClipboard,
    ExternalEditor,
}

impl Edit {
    pub(super) fn cuts(self) -> bool {
        matches!(self, Self::DeleteWordLeft | Self::DeleteWordRight | Self::DeleteToLineStart | Self::DeleteToLineEnd)
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::Left => "Move left",
            Self::Right => "Move right",
            Self::Up => "Move up, or to the previous instruction",
            Self::Down => "Move down, or to the next instruction",
            Self::WordLeft => "Move a word left",
            Self::WordRight => "Move a word right",
            Self::LineStart => "Move to the start of the line",
            Self::LineEnd => "Move to the end of the line",
            Self::DraftStart => "Move to the start of the draft",
            Self::DraftEnd => "Move to the end of the draft",
            Self::Backspace => "Delete the character to the left",
            Self::Delete => "Delete the character to the right",
            Self::DeleteWordLeft => "Cut the word to the left",
            Self::DeleteWordRight => "Cut the word to the right",
            Self::DeleteToLineStart => "Cut to the start of the line",
            Self::DeleteToLineEnd => "Cut to the end of the line",
            Self::Yank => "Insert what was last cut",
            Self::Transpose => "Swap two characters",
            Self::Undo => "Undo the last edit of the draft",
            Self::Redo => "Redo an edit of the draft",
            Self::Newline => "Insert a newline",
            Self::Clear => "Clear the draft",
            Self::HistoryPrevious => "Show the previous instruction",
            Self::HistoryNext => "Show the next instruction",
            Self::HistorySearch => "Search earlier instructions",
            Self::Complete => "Complete the @ mention",
            Self::OpenPaste => "Open a collapsed paste for editing",
            Self::PasteClipboard => "Paste an image or text from the clipboard",
            Self::ExternalEditor => "Edit the draft in $EDITOR",
        }
    }
}
