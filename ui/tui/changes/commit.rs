//! Hands changes to Git: a commit of the listed files, or the merge of a worktree.

use salaam::protocol::{ChangeScope, Changes, CommitChanges, MergeWorktree, Session};

use crate::review;
use crate::tui::cx::Cx;
use crate::tui::question::Prompt;

pub fn commit(session: &Session, scope: ChangeScope, changes: &Changes, cx: &Cx) {
    if !changes.in_git {
        return cx.notice("The folder is not in a Git repository; `git init` makes it one");
    }
    if changes.files.is_empty() {
        return cx.notice("There is nothing to commit");
    }
    let id = session.id.to_string();
    let commit = |message, cx: &mut Cx| {
        let commit = cx.client.command(CommitChanges { session: id, scope, message });
        cx.task(commit, |app, made| app.notice(format!("Committed {}", review::committed(&made))));
    };
    let about = "The listed files are committed as they are now, and no others. The repository's hooks do not run.";
    cx.push(Prompt::new("Commit message", commit).about(about).text(&session.name));
}

pub fn merge(session: &Session, changes: &Changes, cx: &Cx) {
    let Some(worktree) = &changes.worktree else {
        return cx.notice("This session has no worktree, so its changes are in the folder already");
    };
    let id = session.id.to_string();
    let merge = |message: String, cx: &mut Cx| {
        let merge = cx
            .client
            .command(MergeWorktree { session: id, message: Some(message).filter(|message| !message.is_empty()) });
        cx.task(merge, |app, made| app.notice(format!("Merged {}", review::committed(&made))));
    };
    let about = format!(
        "All that is pending on {} is committed with this message, and merged into {}. A conflict changes nothing there.",
        worktree.branch,
        cx.folder(&worktree.origin)
    );
    cx.push(Prompt::new("Bring the work back", merge).about(about).text(&session.name));
}
