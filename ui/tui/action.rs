//! The action table. Keymaps, the palette, `/` commands and docs/keys.md are all made from it.

use strum::IntoEnumIterator;

use super::composer::Edit;

/// What must hold of the focused pane for an action to be available.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    /// The session has had its first instruction.
    Stored,
    Controlling,
    Observing,
    Running,
    /// The pane's banner names this action as the way on.
    Offered,
    Split,
    Tabs,
}

macro_rules! actions {
    ($($variant:ident $name:literal $when:ident $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($variant,)*
            Edit(Edit),
            /// Counted from 1.
            Tab(u8),
        }

        impl Action {
            /// The actions that the palette lists and that `/name` performs.
            pub fn commands() -> impl Iterator<Item = Self> {
                [$(Self::$variant),*].into_iter()
            }

            pub fn name(self) -> std::borrow::Cow<'static, str> {
                match self {
                    $(Self::$variant => $name.into(),)*
                    Self::Edit(edit) => <&str>::from(edit).replace('_', "-").into(),
                    Self::Tab(number) => format!("tab-{number}").into(),
                }
            }

            pub fn help(self) -> &'static str {
                match self {
                    $(Self::$variant => $help,)*
                    Self::Edit(edit) => edit.help(),
                    Self::Tab(_) => "Go to a tab by its number",
                }
            }

            pub fn when(self) -> When {
                match self {
                    $(Self::$variant => When::$when,)*
                    Self::Edit(_) | Self::Tab(_) => When::Always,
                }
            }
        }
    };
}

actions! {
    Sessions "sessions" Always "Switch session, or search all transcripts";
    New "new" Always "Start a new session in this pane";
    NextWaiting "next" Always "Go to the next session that needs you";
    Approvals "approvals" Always "Review what waits for you, in every session";
    Changes "changes" Stored "Show the changed files; revert, undo or commit them";
    UndoTurn "undo-turn" Stored "Put back the files that the last turn changed";
    Rewind "rewind" Stored "Go back to an earlier instruction, in a fork";
    Fork "fork" Stored "Go on in a copy of this session";
    Renew "renew" Offered "Ask again for an approval that expired";
    Rules "rules" Stored "List and remove saved approval rules";
    Access "access" Controlling "Step through read, ask and auto access";
    Send "send" Always "Send the draft, or queue it during a turn";
    Steer "steer" Always "Deliver the draft at the next tool boundary";
    Recall "recall" Controlling "Take the last queued instruction back into the draft";
    Stop "stop" Running "Stop the turn and hold the queue";
    Continue "continue" Offered "Continue the turn that failed or was cut off";
    Resume "resume" Offered "Send the queued instructions";
    Takeover "takeover" Observing "Take control of this session";
    Observe "observe" Controlling "Give up control and keep watching";
    Unsent "unsent" Offered "Review an instruction that was never sent";
    Reconnect "reconnect" Offered "Start the service again";
    Plan "plan" Stored "Show the plan: steps, budget, and receipts with their output";
    Check "check" Controlling "Add a check: work until a command passes";
    Context "context" Stored "Show what fills the context, and edit the facts";
    Compact "compact" Stored "Make room in the context, keeping the facts";
    Mcp "mcp" Always "Check the MCP servers, and trust this folder's";
    Parent "parent" Offered "Go from a child to its parent";
    Model "model" Always "Choose a model; forks a session that has begun";
    Effort "effort" Always "Choose a reasoning effort; forks likewise";
    Provider "provider" Always "Set up a provider, and choose its model";
    Login "login" Always "Replace the credential of this session's provider";
    RetryFailed "retry-failed" Always "Try again in every session whose turn failed";
    Rename "rename" Stored "Rename this session";
    Folder "folder" Stored "Point this session at its moved folder";
    Worktree "worktree" Controlling "Give this session a Git worktree of its own";
    Archive "archive" Stored "Archive this session, or bring it back";
    Delete "delete-session" Stored "Delete this session";

    Find "find" Always "Search this transcript";
    Details "details" Always "Expand or fold reasoning and tool calls";
    CopyReply "copy" Always "Copy the last reply";
    CopyCode "copy-code" Always "Copy the last code block";
    Export "export" Stored "Save this transcript as a Markdown file";
    PageUp "page-up" Always "Scroll up a page";
    PageDown "page-down" Always "Scroll down a page";
    PreviousTurn "previous-turn" Always "Scroll to the previous instruction";
    NextTurn "next-turn" Always "Scroll to the next instruction";
    Top "top" Always "Scroll to the oldest loaded text";
    Bottom "bottom" Always "Scroll to the end and follow it";

    SplitRight "split-right" Always "Split right with a new session";
    SplitBelow "split-below" Always "Split below with a new session";
    NextPane "next-pane" Split "Focus the next pane";
    FocusLeft "focus-left" Split "Focus the pane on the left";
    FocusDown "focus-down" Split "Focus the pane below";
    FocusUp "focus-up" Split "Focus the pane above";
    FocusRight "focus-right" Split "Focus the pane on the right";
    ResizeLeft "resize-left" Split "Move the divider left";
    ResizeDown "resize-down" Split "Move the divider down";
    ResizeUp "resize-up" Split "Move the divider up";
    ResizeRight "resize-right" Split "Move the divider right";
    Zoom "zoom" Split "Zoom this pane in or out";
    Close "close" Always "Close this pane; its work goes on";
    NewTab "new-tab" Always "Open a tab with a new session";
    NextTab "next-tab" Tabs "Go to the next tab";
    PreviousTab "previous-tab" Tabs "Go to the previous tab";
    Sidebar "sidebar" Always "Show or hide the sidebar";

    Actions "help" Always "List every action with its key";
    Theme "theme" Always "Try another theme";
    Keymap "keymap" Always "Try another keymap";
    Redraw "redraw" Always "Redraw the screen";
    Suspend "suspend" Always "Suspend to the shell";
    Detach "detach" Always "Leave; all work goes on";
}

impl Action {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::commands().chain(Edit::iter().map(Self::Edit)).chain((1..=9).map(Self::Tab))
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase().replace('_', "-");
        let edit = || name.replace('-', "_").parse().ok().map(Self::Edit);
        let tab = || name.strip_prefix("tab-")?.parse().ok().filter(|&number| number > 0).map(Self::Tab);
        Self::commands().find(|action| action.name() == name).or_else(edit).or_else(tab)
    }

    /// What `/name` performs. A few names are habits from other programs.
    pub fn command(name: &str) -> Option<Self> {
        match &*name.to_lowercase() {
            "quit" | "exit" => Some(Self::Detach),
            "clear" => Some(Self::New),
            _ => Self::named(name).filter(|action| !matches!(action, Self::Edit(_))),
        }
    }
}

/// What a key does in a list or a dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Nav {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
    Accept,
    Close,
    Next,
    Previous,
    OpenRight,
    OpenBelow,
    OpenTab,
    Observe,
}
