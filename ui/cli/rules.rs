//! `salaam rules`: answers given in advance.

use std::path::PathBuf;

use salaam::protocol::{AddRule, ListRules, Pattern, Reach, RemoveRule, Result, Rule, Verdict};

use super::Context;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the rules of a folder and of its sessions
    List {
        /// The folder [default: this one]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Those of every folder
        #[arg(long, conflicts_with = "cwd")]
        all: bool,
    },
    /// Let something run without asking
    Allow(New),
    /// Refuse something, at every access level
    Deny(New),
    /// Remove a rule
    Remove {
        /// The start of its ID
        rule: String,
    },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub struct New {
    /// Commands that start with these words, such as 'cargo test'
    #[arg(long, value_name = "WORDS", group = "subject", value_parser = words)]
    command: Option<Words>,
    /// Edits of this file, or under this folder
    #[arg(long, value_name = "PATH", group = "subject")]
    edit: Option<PathBuf>,
    /// Reads of this file, or under this folder
    #[arg(long, value_name = "PATH", group = "subject")]
    read: Option<PathBuf>,
    /// Fetches from this site, such as https://docs.rs
    #[arg(long, value_name = "URL", group = "subject", value_parser = origin)]
    fetch: Option<String>,
    /// Calls to this MCP server, or to one tool of it
    #[arg(long, value_names = ["SERVER", "TOOL"], num_args = 1..=2, action = clap::ArgAction::Set, group = "subject")]
    mcp: Vec<String>,
    /// The command with the network
    #[arg(long, conflicts_with_all = ["edit", "read", "fetch", "mcp"])]
    network: bool,
    /// The command with no sandbox
    #[arg(long, conflicts_with_all = ["edit", "read", "fetch", "mcp"])]
    unsandboxed: bool,
    /// The folder whose sessions it is for [default: this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only for this session
    #[arg(long, conflicts_with = "cwd")]
    session: Option<String>,
}

#[derive(Clone)]
struct Words(Vec<String>);

fn words(text: &str) -> Result<Words, &'static str> {
    match shlex::split(text) {
        Some(words) if words.iter().any(|word| word.contains(['*', '|', ';', '&'])) => {
            Err("give the first words of one command; any arguments may follow them")
        }
        Some(words) if !words.is_empty() => Ok(Words(words)),
        _ => Err("give a command's first words, with every quote closed"),
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let site = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    Ok(site.ok_or("give a site with no path, such as https://docs.rs")?.origin().ascii_serialization())
}

fn scope_of(rule: &Rule) -> String {
    rule.session_id.map_or_else(|| rule.folder.display().to_string(), |session| format!("session {}", session.short()))
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let (done, rule) = match args {
        Args::List { cwd, all } => {
            let mut rules = Vec::new();
            if cx.require_state().is_ok() {
                let client = cx.connect().await?;
                let folder = if all { None } else { Some(client.folder(cwd.as_deref()).await?) };
                rules = client.call(ListRules { folder }).await?;
            }
            let row = |rule: &Rule| [rule.id.short(), scope_of(rule), format!("{} {}", rule.verdict, rule.pattern)];
            return cx.out.table(
                &rules,
                ["ID", "FOR", "RULE"],
                row,
                "No rules. `salaam rules allow --help` shows how to add one.",
            );
        }
        Args::Allow(new) => ("Saved", add(new, Verdict::Allow, cx).await?),
        Args::Deny(new) => ("Saved", add(new, Verdict::Deny, cx).await?),
        Args::Remove { rule } => ("Removed", cx.connect().await?.command(RemoveRule { rule }).await?),
    };
    cx.out.show(&rule, || {
        format!("{done} rule {} for {}: {} {}", rule.id.short(), scope_of(&rule), rule.verdict, rule.pattern)
    })
}

async fn add(new: New, verdict: Verdict, cx: &Context) -> Result<Rule> {
    let pattern = match (new.edit, new.read, new.fetch) {
        (Some(path), ..) => Pattern::Edit { path },
        (_, Some(path), _) => Pattern::Read { path },
        (.., Some(origin)) => Pattern::Fetch { origin },
        _ if !new.mcp.is_empty() => Pattern::Mcp { server: new.mcp[0].clone(), tool: new.mcp.get(1).cloned() },
        _ => Pattern::Command {
            words: new.command.map(|words| words.0).unwrap_or_default(),
            reach: Reach { network: new.network, unsandboxed: new.unsandboxed, ..Reach::default() },
        },
    };
    let client = cx.connect_creating().await?;
    let folder = client.folder(new.cwd.as_deref()).await?;
    client.command(AddRule { verdict, pattern, folder, session: new.session }).await
}
