//! Holds `docs/commands.md` to the command tree.

use std::path::Path;

use clap::{Arg, Args, Command, CommandFactory};

use super::Cli;
use crate::invocation::flags::{CommandFlags, NewSessionFlags};

const HEAD: &str = "# Commands

A test writes this page from the commands' own help: `UPDATE_DOCS=1 cargo test --bin salaam commands_page`.
`--help` after any command adds examples. Every command takes `--state`, `--host` and `--json`.
";

fn is_shown(argument: &&Arg) -> bool {
    !argument.is_hide_set() && !matches!(argument.get_id().as_str(), "help" | "version")
}

/// Flags that many commands take, and that the page lists once.
fn shared() -> [(&'static str, Command); 2] {
    let built = |mut flags: Command| {
        flags.build();
        flags
    };
    [
        ("New-session flags", built(NewSessionFlags::augment_args(Command::new("flags")))),
        ("Request flags", built(CommandFlags::augment_args(Command::new("flags")))),
    ]
}

fn rows(command: &Command, with_global: bool) -> Vec<String> {
    let shown = command.get_arguments().filter(is_shown).filter(|argument| with_global || !argument.is_global_set());
    let row = |argument: &Arg| {
        let mut help = argument.get_help().unwrap().to_string();
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        if !values.is_empty() {
            help += &format!(" (`{}`)", values.join("`, `"));
        }
        format!("| `{argument}` | {} |\n", help.replace('|', "\\|"))
    };
    shown.map(row).collect()
}

fn table(rows: &[String]) -> String {
    match rows {
        [] => String::new(),
        _ => format!("\n| Argument | Means |\n|---|---|\n{}", rows.concat()),
    }
}

fn describe(command: &Command, is_root: bool, page: &mut String) {
    if is_root || !command.has_subcommands() {
        let name = command.get_bin_name().unwrap_or("salaam");
        let about = command.get_about().unwrap().to_string();
        let (mut own, mut links) = (rows(command, is_root), Vec::new());
        for (title, flags) in shared() {
            let (title, flags) = (title.to_lowercase(), rows(&flags, false));
            if flags.iter().all(|flag| own.contains(flag)) {
                own.retain(|row| !flags.contains(row));
                links.push(format!("[{title}](#{})", title.replace(' ', "-")));
            }
        }
        let takes = if links.is_empty() { String::new() } else { format!(" Takes the {}.", links.join(" and the ")) };
        *page += &format!("\n## {name}\n\n{}.{takes}\n{}", about.trim_end_matches('.'), table(&own));
    }
    let members = command.get_subcommands();
    for member in members.filter(|it| !it.is_hide_set() && it.get_name() != "help") {
        describe(member, false, page);
    }
}

#[test]
fn the_commands_page_matches_the_command_tree() {
    let (mut command, mut page) = (Cli::command(), HEAD.to_owned());
    command.build();
    for (title, flags) in shared() {
        page += &format!("\n## {title}\n{}", table(&rows(&flags, false)));
    }
    describe(&command, true, &mut page);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|written| written == page),
        "docs/commands.md is stale: run this test with UPDATE_DOCS=1"
    );
}
