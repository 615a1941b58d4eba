//! `salaam instructions`: the Markdown files that a session here would use.

use std::path::PathBuf;

use salaam::protocol::{InstructionFile, ListInstructions, Result};

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder [default: this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect_creating().await?;
    let cwd = client.folder(args.cwd.as_deref()).await?;
    let files = client.call(ListInstructions { cwd: cwd.clone() }).await?;
    let row = |file: &InstructionFile| {
        let path = file.path.strip_prefix(&cwd).unwrap_or(&file.path).display();
        [
            file.kind.to_string(),
            file.command.as_ref().map(|name| format!("/{name}")).unwrap_or_default(),
            file.problem.as_ref().map_or(path.to_string(), |problem| format!("{path} ({problem})")),
        ]
    };
    cx.out.table(
        &files,
        ["KIND", "COMMAND", "FILE"],
        row,
        "No instruction files. An AGENTS.md here would go with every request.",
    )
}
