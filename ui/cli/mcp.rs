//! `salaam mcp`: the MCP servers of the config file and of a project.

use std::io::IsTerminal;
use std::path::PathBuf;

use salaam::protocol::{
    Code, Config, Error, InspectProjectMcp, ListMcp, McpServer, McpState, McpStatus, Result, TrustProjectMcp,
};
use serde_json::json;
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use super::Context;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Add a server to the config file: `add NAME -- COMMAND...` or `add NAME --url URL`
    Add(Add),
    /// Start each server that a session here would have, and show whether it answers
    List(Folder),
    /// Remove a server from the config file
    Remove {
        /// The server's name
        name: String,
    },
    /// Show the folder's .mcp.json, and let its servers start while it stays the same
    Trust {
        #[command(flatten)]
        folder: Folder,
        /// Withdraw trust instead
        #[arg(long)]
        revoke: bool,
    },
}

#[derive(clap::Args)]
pub struct Folder {
    /// The project's folder [default: this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Add {
    /// Letters, digits, - and _
    name: String,
    /// The program and its arguments
    #[arg(required_unless_present = "url", trailing_var_arg = true)]
    command: Vec<String>,
    /// The address of a streamable HTTP server
    #[arg(long, conflicts_with_all = ["command", "env"])]
    url: Option<url::Url>,
    /// A variable for the program; write '${NAME}' to pass on a secret without saving it
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    env: Vec<(String, String)>,
    /// A header for each request, which may hold '${NAME}' too
    #[arg(long, value_name = "NAME: VALUE", value_parser = pair, conflicts_with = "command")]
    header: Vec<(String, String)>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    match args {
        Args::Add(add) => add.run(cx),
        Args::List(folder) => list(folder.path()?, cx).await,
        Args::Remove { name } => {
            let missing = || {
                Error::new(
                    Code::NotFound,
                    format!("The config file has no MCP server {name:?}"),
                    "`salaam mcp list` shows their names.",
                )
            };
            edit(cx, |servers| servers.remove(&name).map(drop).ok_or_else(missing))?;
            cx.out.show(&json!({"name": name}), || format!("Removed {name}."))
        }
        Args::Trust { folder, revoke } => trust(folder.path()?, revoke, cx).await,
    }
}

impl Folder {
    fn path(self) -> Result<PathBuf> {
        Ok(std::path::absolute(self.cwd.unwrap_or(".".into()))?)
    }
}

impl Add {
    fn run(self, cx: &Context) -> Result<()> {
        let name = self.name;
        if name.is_empty() || name.len() > 32 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::new(
                Code::InvalidInput,
                format!("{name:?} cannot name a server"),
                "Use up to 32 letters, digits, - and _.",
            ));
        }
        let server = McpServer { command: self.command, url: self.url.map(Into::into), ..McpServer::default() };
        let mut table = Table::new();
        match &server.url {
            Some(url) => table["url"] = value(url),
            None => table["command"] = value(toml_edit::Array::from_iter(&server.command)),
        }
        for (key, pairs) in
            [("env", self.env), ("headers", self.header)].into_iter().filter(|(_, pairs)| !pairs.is_empty())
        {
            table[key] = value(InlineTable::from_iter(pairs));
        }
        edit(cx, |servers| match servers.insert(&name, Item::Table(table)) {
            Some(_) => Err(Error::new(
                Code::InvalidState,
                format!("There is already an MCP server {name}"),
                format!("Run `salaam mcp remove {name}` first."),
            )),
            None => Ok(()),
        })?;
        cx.out.show(&json!({"name": name, "target": server.target()}), || {
            format!("Added {name}. `salaam mcp list` checks that it starts.")
        })
    }
}

async fn list(cwd: PathBuf, cx: &Context) -> Result<()> {
    let has_any = !Config::load(&cx.env)?.mcp.is_empty() || cwd.join(".mcp.json").exists();
    let servers = if has_any { cx.connect_creating().await?.call(ListMcp { cwd }).await? } else { Vec::new() };
    let row = |server: &McpStatus| {
        let detail = match (&server.error, server.state) {
            (Some(error), _) => error.message.clone(),
            (None, McpState::Untrusted) => format!("{} (run `salaam mcp trust`)", server.target),
            (None, _) => server.target.clone(),
        };
        [
            server.name.clone(),
            server.source.to_string(),
            server.state.to_string(),
            server.tools.len().to_string(),
            detail,
        ]
    };
    cx.out.table(
        &servers,
        ["NAME", "FROM", "STATE", "TOOLS", "DETAIL"],
        row,
        "No MCP servers. `salaam mcp add` adds one.",
    )
}

async fn trust(cwd: PathBuf, revoke: bool, cx: &Context) -> Result<()> {
    let client = cx.connect_creating().await?;
    let project = client.call(InspectProjectMcp { cwd: cwd.clone() }).await?;
    if !revoke && std::io::stdin().is_terminal() {
        eprint!(
            "{}\nThese start with no sandbox, in every session in this folder. Trust them? [y/N] ",
            text::clean(&project.describe())
        );
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            return Err(Error::new(Code::Cancelled, "Nothing was trusted", "Run this again to change your mind."));
        }
    }
    let project = client.call(TrustProjectMcp { cwd, digest: (!revoke).then_some(project.digest) }).await?;
    cx.out.show(
        &project,
        || {
            if revoke { "No longer trusted.".into() } else { "Trusted, until .mcp.json changes.".into() }
        },
    )
}

/// Changes the `mcp` table and keeps the rest of the file, with its comments, mode and link.
fn edit(cx: &Context, change: impl FnOnce(&mut Table) -> Result<()>) -> Result<()> {
    let edited = Config::rewrite(&cx.env, |old| {
        let mut document: DocumentMut = old.parse().map_err(Error::internal)?;
        let item = &mut document["mcp"];
        let mut servers = std::mem::take(item).into_table().unwrap_or_default();
        servers.set_implicit(true);
        change(&mut servers)?;
        *item = Item::Table(servers);
        Ok(document.to_string())
    });
    edited.map(drop)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(['=', ':']).ok_or("it needs a name and a value")?;
    Ok((name.trim().into(), value.trim_start().into()))
}
