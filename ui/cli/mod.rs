//! The command line: one file for each command, with its arguments beside its code.

mod examples;
mod mistaken;
mod open;
#[cfg(test)]
mod reference;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use salaam::protocol::{Code, Error, Result};

use crate::invocation::print::{self, report, write_out};
use crate::invocation::{Context, Global, flags, wants_json};

/// Declares a group of subcommands. Each is a module with `Args` and `async fn run(Args, &Context)`, and so is the group.
macro_rules! commands {
    ($($(#[$meta:meta])* $variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Args {
            $($(#[$meta])* $variant($module::Args),)*
        }

        pub async fn run(args: Args, cx: &$crate::cli::Context) -> salaam::protocol::Result<()> {
            match args {
                $(Args::$variant(args) => Box::pin($module::run(args, cx)).await,)*
            }
        }
    };
}

// These come after the macro so that they can use it.
mod acp;
mod approvals;
mod artifacts;
mod attach;
mod auth;
mod backup;
mod children;
mod compactions;
mod completions;
mod demo;
mod doctor;
mod instructions;
mod man;
mod mcp;
mod models;
mod operations;
mod plans;
mod providers;
mod rules;
mod run;
mod schedules;
mod service;
mod session;
mod stdio;
mod task;
mod usage;

commands! {
    /// Open a session that exists
    Attach => attach,
    /// Run one turn with no screen, and print the reply
    Run => run,
    /// Take a tour that needs no key and no network
    Demo => demo,
    /// Create, inspect and instruct sessions
    #[command(subcommand)]
    Session => session,
    /// Run checked tasks, which succeed only on fresh check receipts
    #[command(subcommand)]
    Plans => plans,
    /// Run a plan at an interval or by a cron expression
    #[command(subcommand)]
    Schedules => schedules,
    /// Review and answer what waits for approval
    #[command(subcommand)]
    Approvals => approvals,
    /// Inspect what was done, and settle unknown outcomes
    #[command(subcommand)]
    Operations => operations,
    /// List, add and remove the rules that answer approvals in advance
    #[command(subcommand)]
    Rules => rules,
    /// Add, check and trust MCP servers
    #[command(subcommand)]
    Mcp => mcp,
    /// List the AGENTS.md files, skills and prompt files that a session here would use
    Instructions => instructions,
    /// Read and add the facts that go with a session's every request
    #[command(subcommand)]
    Task => task,
    /// Store and fetch bytes that facts can cite
    #[command(subcommand)]
    Artifacts => artifacts,
    /// See how a compaction ended
    #[command(subcommand)]
    Compactions => compactions,
    /// Read and acknowledge the results of a session's children
    #[command(subcommand)]
    Children => children,
    /// Save, show and remove credentials
    #[command(subcommand)]
    Auth => auth,
    /// List the providers
    #[command(subcommand)]
    Providers => providers,
    /// List a provider's models, with limits and prices
    #[command(subcommand)]
    Models => models,
    /// Sum requests, tokens and cost by day, model or folder
    Usage => usage,
    /// Start, inspect and stop the service that does the work
    #[command(subcommand)]
    Service => service,
    /// Copy every session into a new state folder, while work goes on
    Backup => backup,
    /// Check the service, journal, credentials, sandbox, clipboard and terminal
    Doctor => doctor,
    /// Print a shell's completion script, which knows session names
    Completions => completions,
    /// Print or install the manual pages
    Man => man,
    /// Be an editor's agent: the Agent Client Protocol on standard input and output
    Acp => acp,
    /// Carry the service's protocol on standard input and output, as --host does
    Stdio => stdio,
}

const WRONG_USAGE: u8 = 2;

/// A terminal multiplexer for AI agent sessions. The work goes on when the terminal closes.
/// With no command, opens a new session in this folder.
#[derive(Default, Parser)]
#[command(name = "salaam", bin_name = "salaam", version, max_term_width = 100)]
#[command(override_usage = "salaam [OPTIONS] [TEXT]\n       salaam <COMMAND>")]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Args>,
    #[command(flatten)]
    open: open::Args,
    #[command(flatten)]
    global: Global,
}

pub fn main() -> ExitCode {
    // Building the command tree takes longer than all the rest of this answer.
    if std::env::args_os().skip(1).eq(["--version"]) {
        return exit_code(write_out(&format!("salaam {}\n", salaam::protocol::VERSION)), false);
    }
    completions::answer_shell();
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => return refuse(&error),
    };
    let json = wants_json(cli.global.json);
    exit_code(execute(cli), json)
}

pub fn exit_code(outcome: Result<()>, json: bool) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(&error, json);
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Result<Cli, clap::Error> {
    // The commonest launch need not build the whole command tree.
    if std::env::args_os().len() <= 1 {
        return Ok(Cli::default());
    }
    let parsed = Cli::try_parse();
    let lone_word = match &parsed {
        Ok(cli) => cli.open.text.clone().filter(|_| cli.command.is_none()),
        Err(error) if error.use_stderr() => std::env::args_os().nth(1).and_then(|word| word.into_string().ok()),
        Err(_) => None,
    };
    if let Some(error) = lone_word.and_then(|word| mistaken::command(&word)) {
        return Err(error);
    }
    let is_understood = (parsed.as_ref()).is_ok_and(|cli| cli.command.is_none() || cli.open.text.is_none());
    if !is_understood && let Some(error) = mistaken::unquoted() {
        return Err(error);
    }
    let cli = parsed?;
    if cli.command.is_some() && cli.open != open::Args::default() {
        let cause = "only --state, --host and --json may come before a command";
        return Err(Cli::command().error(ErrorKind::ArgumentConflict, cause));
    }
    Ok(cli)
}

fn refuse(error: &clap::Error) -> ExitCode {
    let is_help = !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    if is_help && let Err(help) = examples::documented().try_get_matches() {
        help.exit();
    }
    if !wants_json(std::env::args_os().any(|word| word == "--json")) {
        error.exit();
    }
    let text = error.to_string();
    let (cause, hint) = text.split_once("\n\n").unwrap_or((&text, "Try --help."));
    let cause = cause.trim_start_matches("error: ");
    report(&Error::new(Code::InvalidInput, cause, hint.trim()), true);
    ExitCode::from(WRONG_USAGE)
}

fn execute(cli: Cli) -> Result<()> {
    let cx = Context::new(cli.global)?;
    let outcome = block_on(async {
        match cli.command {
            Some(command) => run(command, &cx).await,
            None => open::run(cli.open, &cx).await,
        }
    });
    outcome.map_err(|error| cx.endpoint().localise(error))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn assert_described(command: &clap::Command) {
        assert!(command.get_about().is_some(), "{command} has no help");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{command} {argument:?}");
        }
        command.get_subcommands().for_each(assert_described);
    }

    #[test]
    fn every_command_and_flag_has_help() {
        super::Cli::command().debug_assert();
        assert_described(&super::Cli::command());
    }
}
