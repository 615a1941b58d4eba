//! What a session changed in its folder, and the calls that undo, commit, fork and merge that work.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rpc::calls;
use super::{AttemptId, Digest, Error, RouteOptions, Session, states};

states! {
    ChangeStatus {
        Added,
        Modified,
        Deleted,
        /// An undo leaves this file alone.
        Skipped,
    }
}

/// A file as the session's work changed it. An undo lists the changes that it reverses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub status: ChangeStatus,
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
    /// Why an undo skips, or would skip, this file.
    pub reason: Option<String>,
    /// Differs whenever the file's diff does.
    pub version: Digest,
}

/// Whose changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeScope {
    #[default]
    Session,
    /// The attempt that runs, or else the one that ran last.
    LastAttempt,
    Attempt(String),
    /// This attempt and everything after it.
    Since(String),
    /// The latest undo. Undoing it brings the work back.
    LastUndo,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadChanges {
    pub session: String,
    #[serde(default)]
    pub scope: ChangeScope,
    /// Holds the reply, for up to a minute, while its `version` would be this. A call without it ends the wait.
    #[serde(default)]
    pub unless: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub files: Vec<FileChange>,
    pub version: Digest,
    /// The session's latest attempts that changed any file, oldest first.
    pub writers: Vec<Writer>,
    pub in_git: bool,
    pub worktree: Option<Worktree>,
    /// Why what commands changed is missing.
    pub incomplete: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Writer {
    pub attempt: AttemptId,
    /// The start of its instruction.
    pub text: String,
}

/// A unified diff of one file, or of all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadDiff {
    pub session: String,
    #[serde(default)]
    pub scope: ChangeScope,
    pub path: Option<String>,
}

/// Needs the controller, and no running attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Undo {
    pub session: String,
    pub scope: ChangeScope,
    /// Reverts only this file, even if someone has changed it since.
    pub path: Option<String>,
    /// The `version` of the preview that the user agreed to.
    pub shown: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreviewUndo(pub Undo);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undone {
    pub files: Vec<FileChange>,
    pub version: Digest,
}

/// Commits the changed files, and no others, to the folder's Git repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitChanges {
    pub session: String,
    #[serde(default)]
    pub scope: ChangeScope,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committed {
    pub commit: String,
    pub branch: String,
    pub files: usize,
    /// The submodules and other nested repositories whose changes were left out.
    pub left_in: Vec<String>,
}

/// A new session in the same folder with this one's history, but not its queue or approvals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    pub session: String,
    /// Leaves out this attempt and all after it.
    pub before: Option<String>,
    /// What it leaves out is kept from the original, unless it names another provider.
    pub route: Option<RouteOptions>,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// The checkout that it was made from, and that its work goes back to.
    pub origin: PathBuf,
}

/// Gives an idle session a worktree of its own, at its folder's last commit. Needs the controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveToWorktree {
    pub session: String,
}

/// Commits what is pending in the session's worktree, and merges its branch into the origin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergeWorktree {
    pub session: String,
    pub message: Option<String>,
}

calls! { Method:
    ReadChanges = "changes.list" -> Changes;
    ReadDiff = "changes.diff" -> String;
    PreviewUndo = "changes.preview_undo" -> Undone;
}

calls! { Command:
    Undo = "changes.undo" -> Undone;
    CommitChanges = "changes.commit" -> Committed;
    Fork = "session.fork" -> Session;
    MoveToWorktree = "worktree.move" -> Session;
    MergeWorktree = "worktree.merge" -> Committed;
}
