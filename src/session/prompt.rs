//! The system prompt: where the model is, what it may do, the standing instructions and the skills.

use crate::instructions::{library, standing};
use crate::protocol::{Access, Env, Session};

const ROLE: &str = "You are Salaam, an agent that helps a programmer from their terminal. Look at files with your tools \
    instead of guessing. Be brief and exact, and write Markdown. Say that something works only if you saw it work.";

/// Finds the time zone ahead of the first request, as that lists every zone on the machine.
pub fn warm() {
    jiff::tz::TimeZone::system();
}

pub fn system(session: &Session, env: &Env) -> String {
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
    for instructions in standing::of(&session.cwd, env) {
        prompt.push_str(&instructions.for_model());
    }
    prompt + &library::offer(&session.cwd, env)
}
