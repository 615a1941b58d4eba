//! Operations and changes in the words that a person reviews, for every client.

use std::path::Path;

use jiff::Timestamp;
use salaam::protocol::{
    Action, Approval, ApprovalState, Committed, Decide, FileChange, Operation, Pattern, RuleScope, Verdict,
};

use crate::text;

/// Labelled facts, each safe to print on one line. [`body`] has the rest.
pub fn facts(action: &Action) -> Vec<(&'static str, String)> {
    let shown = |path: &Path| path.display().to_string();
    let facts = match action {
        Action::Read { path, .. } | Action::Edit { path, .. } => vec![("File", shown(path))],
        Action::Command { cwd, background, .. } => {
            let reach = action.reach();
            let confinement = match reach.to_string() {
                _ if reach.unsandboxed => "with no sandbox: it can do all that you can".into(),
                extra if extra.is_empty() => "in the sandbox".into(),
                extra => format!("in the sandbox, with {extra}"),
            };
            vec![
                ("Folder", shown(cwd)),
                ("Runs", if *background { format!("in the background, {confinement}") } else { confinement }),
            ]
        }
        Action::Fetch { .. } => Vec::new(),
        Action::Mcp { server, tool, .. } => {
            vec![("Server", server.clone()), ("Tool", tool.clone())]
        }
        Action::Agent { paths, .. } => paths.iter().map(|path| ("File", shown(path))).collect(),
        Action::Review { target } => vec![("Target", target.clone())],
        Action::Effect { target, version, connector } => {
            vec![("Target", format!("{target}, at version {version}")), ("Through", shown(&connector.socket))]
        }
    };
    facts.into_iter().map(|(label, value)| (label, text::line(&value).into_owned())).collect()
}

/// The diff, the command or the address, whole and not yet filtered.
pub fn body(action: &Action) -> Option<&str> {
    match action {
        Action::Edit { diff: text, .. }
        | Action::Agent { detail: text, .. }
        | Action::Command { command: text, .. }
        | Action::Mcp { arguments: text, .. }
        | Action::Fetch { url: text } => Some(text),
        Action::Read { .. } | Action::Review { .. } | Action::Effect { .. } => None,
    }
}

/// The rules that a decision can save, on one line.
pub fn offer(approval: &Approval) -> String {
    text::line(
        &approval
            .offer
            .iter()
            .map(|pattern| match (pattern, &approval.action) {
                (Pattern::Edit { path: folder }, Action::Edit { path, .. }) if folder != path => {
                    format!("edit files in {}", folder.display())
                }
                _ => pattern.to_string(),
            })
            .collect::<Vec<_>>()
            .join("; "),
    )
    .into_owned()
}

pub fn time_left(approval: &Approval) -> String {
    let seconds = approval.expires_at.duration_since(Timestamp::now()).as_secs().max(0);
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours} h {} min", seconds % 3600 / 60),
    }
}

fn page(title: &str, mut facts: Vec<(&'static str, String)>, action: &Action) -> String {
    facts.splice(0..0, self::facts(action));
    let mut lines = vec![text::line(title).into_owned()];
    lines.extend(
        facts
            .iter()
            .filter(|fact| !fact.1.is_empty())
            .map(|(label, value)| format!("  {label:<8} {}", text::line(value))),
    );
    lines.extend(body(action).iter().flat_map(|body| body.lines()).map(|line| format!("  │ {}", text::clean(line))));
    lines.join("\n")
}

/// All that an approval covers, as plain lines.
pub fn approval(approval: &Approval) -> String {
    let mut facts = vec![("Why", approval.reason.clone())];
    if approval.state == ApprovalState::Pending {
        facts.extend([("Rule", offer(approval)), ("Expires", format!("in {}", time_left(approval)))]);
    }
    page(
        &format!("Approval {} is {}: {}", approval.id.short(), approval.state, approval.summary),
        facts,
        &approval.action,
    )
}

pub fn operation(operation: &Operation) -> String {
    let mut facts = vec![("Digest", operation.digest.to_string()), ("Revision", operation.revision.to_string())];
    facts.extend(
        operation.receipt.iter().map(|receipt| ("Receipt", format!("{} ({})", receipt.summary, receipt.source))),
    );
    facts.extend(operation.attestation.iter().map(|attestation| ("Attested", attestation.evidence.clone())));
    page(
        &format!("Operation {} is {}: {}", operation.id.short(), operation.state, operation.summary),
        facts,
        &operation.action,
    )
}

/// The commands that answer it. `salaam` is how a command line that reaches its service begins.
pub fn commands(approval: &Approval, salaam: &str) -> String {
    let Approval { id, digest, revision, .. } = approval;
    ["approve", "deny"]
        .map(|verb| format!("{salaam} approvals {verb} {id} --digest {digest} --revision {revision}"))
        .join("\n")
}

/// What a key decides, in the dialog and at a prompt.
pub fn decision(approval: &Approval, key: char) -> Option<Decide> {
    let (verdict, save) = match key {
        'y' => (Verdict::Allow, None),
        'n' => (Verdict::Deny, None),
        _ if approval.offer.is_empty() => return None,
        'a' => (Verdict::Allow, Some(RuleScope::Session)),
        'A' => (Verdict::Allow, Some(RuleScope::Folder)),
        'D' => (Verdict::Deny, Some(RuleScope::Folder)),
        _ => return None,
    };
    Some(Decide { save, ..Decide::on(approval, verdict) })
}

/// How many lines a change added and removed.
pub fn lines(file: &FileChange) -> String {
    match file.binary {
        true => "binary".into(),
        false => format!("+{} −{}", file.added, file.removed),
    }
}

/// A changed file's path, with the reason that an undo skips it.
pub fn file(file: &FileChange) -> String {
    let path = text::line(&file.path);
    match &file.reason {
        Some(reason) => format!("{path} ({reason})"),
        None => path.into_owned(),
    }
}

pub fn files(count: usize) -> String {
    text::counted(count, "file")
}

/// Follows "Committed" or "Merged".
pub fn committed(Committed { commit, branch, files: count, left_in }: &Committed) -> String {
    let made = format!("{} to {branch}, now at {commit}", files(*count));
    if left_in.is_empty() {
        return made;
    }
    format!("{made}. Commit what changed in {} there, with Git", left_in.join(", "))
}
