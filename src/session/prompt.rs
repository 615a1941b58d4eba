//! The system prompt: where the model is, what it may do, and the project's own instructions.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::protocol::{Access, Session};

/// For all of a project's instruction files together.
const MAX_INSTRUCTIONS: u64 = 128 << 10;
const FILES: [&str; 8] = [
    "AGENTS.md",
    "agents.md",
    "Agents.md",
    "AGENTS.MD",
    "CLAUDE.md",
    "claude.md",
    "Claude.md",
    "CLAUDE.MD",
];

const ROLE: &str = "You are Salaam, an agent that helps a programmer from their terminal. Look at files with your tools \
    instead of guessing. Be brief and exact, and write Markdown. Say that something works only if you saw it work.";

pub fn system(session: &Session) -> String {
    let today = jiff::ZonedDateTime::now().date();
    let access = match session.access {
        _ if session.parent.is_some() => {
            "You work for another agent, and have few requests: make independent tool calls together, then answer in full."
        }
        Access::Read => {
            "You can read this folder but change nothing. If the task needs edits or commands, say that Shift+Tab (or `--access`) allows them."
        }
        Access::Ask => "The user approves each edit and command before it runs.",
        Access::Auto => "Edits in this folder and sandboxed commands run without asking.",
        Access::Full => "Edits and commands run without asking, and with no sandbox.",
    };
    let mut prompt = format!(
        "{ROLE}\n\nPlatform: {} {}\nFolder: {}\nDate: {today}\nAccess: {}. {access}",
        std::env::consts::OS,
        std::env::consts::ARCH,
        session.cwd.display(),
        session.access,
    );
    let mut room = MAX_INSTRUCTIONS;
    for path in instruction_files(&session.cwd) {
        let mut bytes = Vec::new();
        if std::fs::File::open(&path)
            .and_then(|file| file.take(room).read_to_end(&mut bytes))
            .is_err()
        {
            continue;
        }
        room -= bytes.len() as u64;
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        let rest = if room == 0 {
            "\n\n(Cut short here. Read the file for the rest.)"
        } else {
            ""
        };
        let _ = write!(
            prompt,
            "\n\n# Instructions from {}\n\n{}{rest}",
            path.display(),
            text.trim()
        );
    }
    prompt
}

/// One file for each folder from the repository's root down to `cwd`.
fn instruction_files(cwd: &Path) -> Vec<PathBuf> {
    let root = cwd
        .ancestors()
        .find(|folder| folder.join(".git").exists())
        .unwrap_or(cwd);
    // A link in a cloned project must not send some other file of the user's to the provider.
    let is_instructions = |path: &PathBuf| {
        path.starts_with(root)
            && path.is_file()
            && path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
    };
    let in_folder = |folder: &Path| {
        FILES
            .iter()
            .map(|name| folder.join(name))
            .filter(|path| path.exists())
            .filter_map(|path| path.canonicalize().ok())
            .find(is_instructions)
    };
    let mut files: Vec<_> = cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(root))
        .filter_map(in_folder)
        .collect();
    files.reverse();
    files
}
