//! `salaam session`: sessions for scripts, and for recovery.

mod archive;
mod cancel;
mod changes;
mod children;
mod commit;
mod compact;
mod continuation;
mod create;
mod delete;
mod events;
mod export;
mod fork;
mod inspect;
mod list;
mod merge;
mod probe;
mod relocate;
mod rename;
mod resume;
mod retry_failed;
mod submit;
mod undo;
mod usage;

commands! {
    /// Create a session; this makes no model request
    Create => create,
    /// List sessions, the most recently active first
    List => list,
    /// Show a session and its attempts
    Inspect => inspect,
    /// Give a session an instruction
    Submit => submit,
    /// Go on from an interrupted attempt, ahead of the queue
    Continue => continuation,
    /// Try again in every session whose latest turn failed
    RetryFailed => retry_failed,
    /// Release a session's queue, and ready a worker
    Resume => resume,
    /// Stop an attempt, and pause the queue
    Cancel => cancel,
    /// Print a session's events, one JSON object a line
    Events => events,
    /// List the files that a session changed, or print their diff
    Changes => changes,
    /// Put back the files that the last attempt changed
    Undo => undo,
    /// Commit the files that a session changed, and no others
    Commit => commit,
    /// Bring the work in a session's worktree back to its checkout
    Merge => merge,
    /// Copy a session's history into a new one, perhaps on another model
    Fork => fork,
    /// Make room in the model's window, with no model request
    Compact => compact,
    /// List a session's children
    Children => children,
    /// Show the requests, tokens and cost of a session and its children
    Usage => usage,
    /// Write a whole session as Markdown or JSON
    Export => export,
    /// Check a session's worker with one fixed tool call and no model request
    Probe => probe,
    /// Give a session another name
    Rename => rename,
    /// Tell a session where its folder has moved to
    Move => relocate,
    /// Hide a session from lists, and keep its history
    Archive => archive,
    /// Delete a session and its history for good
    Delete => delete,
}
