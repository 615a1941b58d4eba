//! `salaam completions`, and the answers that its script asks for at each Tab.

use std::ffi::OsStr;

use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate};
use salaam::protocol::{Env, Error, ListSessions, Result, Session};

use super::{Cli, Context, Global, write_out};
use crate::text;

/// Set by the script, to the name of its shell.
const VARIABLE: &str = "SALAAM_COMPLETE";
const MAX_SESSIONS: u32 = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: String,
}

pub async fn run(args: Args, _: &Context) -> Result<()> {
    let shells = Shells::builtins();
    let shell = shells.completer(&args.shell.to_lowercase());
    let shell = shell.ok_or_else(|| Error::internal("That shell has no script"))?;
    let mut script = Vec::new();
    for name in ["salaam", "sal"] {
        shell.write_registration(VARIABLE, name, name, "salaam", &mut script)?;
    }
    write_out(&String::from_utf8_lossy(&script))
}

/// If this process was started by the script, answers it and exits.
pub fn answer_shell() {
    let shell = std::env::var(VARIABLE).unwrap_or_default();
    // The other shells quote what they insert.
    let escape = shell == "bash";
    CompleteEnv::with_factory(|| with_sessions(Cli::command(), escape)).var(VARIABLE).complete();
}

fn with_sessions(command: Command, escape: bool) -> Command {
    let complete = |argument: Arg| match argument.get_id().as_str() {
        "session" => {
            argument.add(ArgValueCompleter::new(move |typed: &OsStr| candidates(&typed.to_string_lossy(), escape)))
        }
        _ => argument,
    };
    let command = command.mut_args(complete);
    command.mut_subcommands(|command| with_sessions(command, escape))
}

/// Each session by its name where that is unique, and by its ID otherwise or once one is being typed.
fn candidates(typed: &str, escape: bool) -> Vec<CompletionCandidate> {
    let sessions = sessions().unwrap_or_default();
    let typed = match escape {
        true => typed.replace('\\', ""),
        false => typed.into(),
    };
    let candidate = |session: &Session| {
        let (id, name) = (session.id.short(), &session.name);
        let namesakes = sessions.iter().filter(|other| other.name == *name);
        let usable = name.starts_with(|c| c != '-') && text::line(name) == **name;
        let (value, help) = if usable && namesakes.count() == 1 && name.starts_with(&typed) {
            let name = if escape { escaped(name) } else { name.clone() };
            (name, session.state.to_string())
        } else if id.starts_with(&typed) {
            (id, text::line(name).into_owned())
        } else {
            return None;
        };
        Some(CompletionCandidate::new(value).help(Some(help.into())))
    };
    sessions.iter().filter_map(candidate).collect()
}

/// Backslashes, unlike quotes, leave the common start of two names a whole word.
fn escaped(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || !c.is_ascii() || "-_./".contains(c);
    let escape = |c: char| (!is_plain(c)).then_some('\\').into_iter().chain([c]);
    name.chars().flat_map(escape).collect()
}

/// Those of the service that the line so far names. A Tab never logs in to another machine.
fn sessions() -> Result<Vec<Session>> {
    if flag("--host").is_some() {
        return Ok(Vec::new());
    }
    let cx = Context::new(Global {
        state: flag("--state").map(|path| Env::current().expand_home(&path)),
        json: true,
        ..Global::default()
    })?;
    super::block_on(cx.list(ListSessions { limit: Some(MAX_SESSIONS), ..ListSessions::default() }))
}

/// Bash makes three words of `--flag=value`.
fn flag(name: &str) -> Option<String> {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let mut words = words.filter(|word| word != "=");
    let word = words.find(|word| word.split('=').next() == Some(name))?;
    let value = word.split_once('=').map(|(_, value)| value.into());
    value.or_else(|| words.next())
}
