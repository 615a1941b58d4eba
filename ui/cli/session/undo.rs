//! `salaam session undo`.

use salaam::protocol::{ChangeScope, ChangeStatus, PreviewUndo, Result, Undo};

use super::changes::{ScopeFlags, table};
use crate::cli::flags::CommandFlags;
use crate::cli::{Context, write_out};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    #[command(flatten)]
    scope: ScopeFlags,
    /// Bring back what the latest undo took away
    #[arg(long, conflicts_with = "scope")]
    redo: bool,
    /// Only this file of the session's folder, even if someone has changed it since
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// List what would be reversed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let scope = args.scope.or(if args.redo { ChangeScope::LastUndo } else { ChangeScope::LastAttempt });
    let nothing = match scope {
        ChangeScope::LastAttempt => {
            "The last attempt has no changes to undo. --attempt ID, --since ID and --all reach earlier ones."
        }
        ChangeScope::LastUndo => "There is no undo to take back.",
        _ => "There are no changes to undo.",
    };
    let undo = Undo { session: args.session, scope, path: args.file, shown: None };
    let undone = match args.dry_run {
        true => client.call(PreviewUndo(undo)).await?,
        false => client.enveloped(args.flags.envelope(undo)).await?,
    };
    table(&undone.files, nothing, cx)?;
    if cx.out.json || undone.files.is_empty() {
        return Ok(());
    }
    write_out(match args.dry_run {
        _ if undone.files.iter().all(|file| file.status == ChangeStatus::Skipped) => {
            "Every file is skipped. --file PATH puts one back all the same.\n"
        }
        true => "Without --dry-run, these changes are reversed.\n",
        false if args.redo => "The undo that made these changes is taken back.\n",
        false => "These changes are reversed. --redo brings them back.\n",
    })
}
