//! Holds `docs/commands.md` to the command tree.

use std::path::Path;

use clap::{Arg, Command, CommandFactory};

use super::Cli;

const HEAD: &str = "# Commands

A test writes this page from the commands' own help: `UPDATE_DOCS=1 cargo test --bin salaam commands_page`.
`--help` after any command adds examples. Every command takes `--state`, `--host` and `--json`.
";

fn is_shown(argument: &&Arg) -> bool {
    !argument.is_hide_set() && !matches!(argument.get_id().as_str(), "help" | "version")
}

fn describe(command: &Command, is_root: bool, page: &mut String) {
    if is_root || !command.has_subcommands() {
        let name = command.get_bin_name().unwrap_or("salaam");
        let about = command.get_about().unwrap().to_string();
        *page += &format!("\n## {name}\n\n{}.\n", about.trim_end_matches('.'));
        let own = |argument: &&Arg| is_root || !argument.is_global_set();
        for (n, argument) in command.get_arguments().filter(is_shown).filter(own).enumerate() {
            if n == 0 {
                *page += "\n| Argument | Means |\n|---|---|\n";
            }
            let mut help = argument.get_help().unwrap().to_string();
            let values = argument.get_possible_values();
            let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
            if !values.is_empty() {
                help += &format!(" (`{}`)", values.join("`, `"));
            }
            *page += &format!("| `{argument}` | {} |\n", help.replace('|', "\\|"));
        }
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
