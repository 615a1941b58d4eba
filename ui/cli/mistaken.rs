//! Command lines that would be paid for as a first instruction, or refused in misleading words.

use clap::CommandFactory;
use clap::error::ErrorKind;

use super::Cli;
use crate::text;

/// What tmux and other agents have taught people to type, and what does that here.
const HABITS: &[(&str, &str)] = &[
    ("ls", "session list"),
    ("list", "session list"),
    ("new", "salaam"),
    ("resume", "attach"),
    ("continue", "--continue"),
    ("exec", "run"),
    ("login", "auth login"),
    ("logout", "auth logout"),
    ("status", "service status"),
    ("stop", "service stop"),
    ("kill-server", "service stop"),
    ("version", "--version"),
];

/// A first word that is nearly a command.
pub fn command(word: &str) -> Option<clap::Error> {
    const LONGEST_COMMAND: usize = 16;
    const ALIKE: f32 = 0.8;
    if word.len() > LONGEST_COMMAND || std::env::args_os().any(|word| word == "--") {
        return None;
    }
    let mut root = Cli::command();
    let names: Vec<_> = root.get_subcommands().map(|it| it.get_name()).collect();
    let meant = match HABITS.iter().find(|(habit, _)| *habit == word) {
        Some((_, meant)) => *meant,
        None => *similar::get_close_matches(word, &names, 1, ALIKE).first()?,
    };
    let cause = format!(
        "'{word}' is not a command\n\n  tip: try '{meant}', or 'salaam -- {word}' to send it as an instruction"
    );
    (meant != word).then_some(())?;
    Some(root.error(ErrorKind::InvalidSubcommand, cause))
}

/// Several words, of which the first names no command.
pub fn unquoted() -> Option<clap::Error> {
    let words: Vec<_> = (std::env::args_os().skip(1))
        .map_while(|word| word.into_string().ok())
        .take_while(|word| !word.starts_with('-'))
        .collect();
    let [first, _, ..] = &words[..] else { return None };
    let mut root = Cli::command();
    if first == "help" || root.find_subcommand(first).is_some() {
        return None;
    }
    let sentence = words.join(" ");
    let sentence = text::line(&sentence);
    let quoted = shlex::try_quote(&sentence).ok()?;
    let cause = format!("an instruction of several words needs quotes\n\n  tip: try salaam {quoted}");
    Some(root.error(ErrorKind::UnknownArgument, cause))
}
