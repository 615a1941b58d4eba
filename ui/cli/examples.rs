//! The examples at the end of `--help` and of the manual pages, from `examples.txt`.

use clap::{Command, CommandFactory};

use super::Cli;

const EXAMPLES: &str = include_str!("examples.txt");
/// How many examples a group of commands borrows from its members.
const BORROWED: usize = 4;

struct Example {
    /// `# ` and what it does, then its command line.
    text: &'static str,
    /// The command that it shows, such as `session list`.
    path: Vec<String>,
}

/// The command tree with its examples. Only help needs them, so an ordinary run skips this.
pub fn documented() -> Command {
    let command = Cli::command();
    let examples: Vec<_> = (EXAMPLES.split("\n\n").map(str::trim))
        .map(|text| Example { text, path: path_of(&command, &words(text)) })
        .collect();
    attach(command, &[], &examples)
}

/// The words of an example's command from `salaam` on, up to whatever the shell takes for itself.
fn words(example: &str) -> Vec<String> {
    let words = shlex::split(example).unwrap_or_default().into_iter();
    words.skip_while(|word| word != "salaam").take_while(|word| !word.starts_with(['|', '<', '>'])).collect()
}

fn path_of(mut command: &Command, words: &[String]) -> Vec<String> {
    let names = words.iter().skip(1).map_while(|word| {
        command = command.find_subcommand(word)?;
        Some(word.clone())
    });
    names.collect()
}

fn attach(command: Command, path: &[String], examples: &[Example]) -> Command {
    let mut shown: Vec<_> = examples.iter().filter(|it| it.path == path).collect();
    if shown.is_empty() {
        shown.extend(examples.iter().filter(|it| it.path.starts_with(path)));
        shown.dedup_by_key(|example| &example.path);
        shown.truncate(BORROWED);
    }
    let indented = |example: &&Example| format!("  {}", example.text.replace('\n', "\n  "));
    let text = shown.iter().map(indented).collect::<Vec<_>>().join("\n\n");
    let header = *command.get_styles().get_header();
    let command = match text.is_empty() || command.get_after_help().is_some() {
        true => command,
        false => command.after_help(format!("{header}Examples:{header:#}\n{text}")),
    };
    command.mut_subcommands(|member| {
        let path = [path, &[member.get_name().into()]].concat();
        attach(member, &path, examples)
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::Parser;

    use super::*;

    #[test]
    fn every_example_is_a_command_that_parses() {
        for example in EXAMPLES.split("\n\n") {
            let words = words(example);
            assert!(!words.is_empty(), "{example}");
            let cli = Cli::try_parse_from(&words).unwrap_or_else(|why| panic!("{example}\n{why}"));
            // A misspelt command would pass as a first instruction.
            let is_one_word = |word: &String| !word.contains(' ') && !word.starts_with('-');
            assert!(cli.command.is_some() || !words.get(1).is_some_and(is_one_word), "{example}");
        }
    }

    /// The first word of a quoted command line that names no command or flag.
    fn unknown_word<'a>(mut command: &Command, line: &'a str) -> Option<&'a str> {
        let mut past_commands = false;
        for word in line.split(' ').take_while(|word| *word != "--") {
            if let Some(flag) = word.strip_prefix("--") {
                past_commands = true;
                let known = |arg: &clap::Arg| arg.get_long() == Some(flag);
                if !flag.contains('{') && !command.get_arguments().any(known) {
                    return Some(word);
                }
            } else if past_commands || !command.has_subcommands() {
                continue;
            } else if let Some(member) = command.find_subcommand(word) {
                command = member;
            } else {
                return word.starts_with(char::is_lowercase).then_some(word);
            }
        }
        None
    }

    #[test]
    fn every_command_that_a_hint_or_a_page_names_exists() {
        let (root, mut command) = (Path::new(env!("CARGO_MANIFEST_DIR")), Cli::command());
        command.build();
        assert_eq!(unknown_word(&command, "session lsit"), Some("lsit"));
        let mut wrong = Vec::new();
        let files = ["src", "ui", "docs"].map(|folder| ignore::Walk::new(root.join(folder)));
        for file in files.into_iter().flatten().flatten() {
            let text = std::fs::read_to_string(file.path()).unwrap_or_default();
            let quoted = ["salaam", "{salaam}"].map(|name| format!("`{name} "));
            for rest in quoted.iter().flat_map(|start| text.split(start).skip(1)) {
                let line = rest.split(['`', '\n', '"']).next().unwrap();
                if let Some(word) = unknown_word(&command, line) {
                    wrong.push(format!("{}: {word} in {line}", file.path().display()));
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
