//! `salaam session changes`.

use salaam::protocol::{ChangeScope, FileChange, ReadChanges, ReadDiff, Result};

use crate::cli::{Context, report, write_out};
use crate::{review, text};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    #[command(flatten)]
    scope: ScopeFlags,
    /// Print a unified diff instead, which `git apply` takes unless a file is binary
    #[arg(long)]
    diff: bool,
}

#[derive(clap::Args)]
#[group(id = "scope", multiple = false)]
pub struct ScopeFlags {
    /// One attempt's changes; with no ID, the last one's
    #[arg(long, value_name = "ID", num_args = 0..=1)]
    attempt: Option<Option<String>>,
    /// The changes of this attempt and of all after it
    #[arg(long, value_name = "ID")]
    since: Option<String>,
    /// The changes of the whole session
    #[arg(long)]
    all: bool,
}

impl ScopeFlags {
    pub fn or(self, default: ChangeScope) -> ChangeScope {
        match (self.attempt, self.since) {
            (Some(Some(attempt)), _) => ChangeScope::Attempt(attempt),
            (Some(None), _) => ChangeScope::LastAttempt,
            (_, Some(attempt)) => ChangeScope::Since(attempt),
            _ if self.all => ChangeScope::Session,
            _ => default,
        }
    }
}

pub async fn run(Args { session, scope, diff }: Args, cx: &Context) -> Result<()> {
    let (client, scope) = (cx.connect().await?, scope.or(ChangeScope::Session));
    if diff {
        let diff = client.call(ReadDiff { session, scope, path: None }).await?;
        return match (cx.json_flag, cx.out.json) {
            (true, _) => cx.out.json_line(&diff),
            (false, true) => write_out(&diff),
            (false, false) => write_out(&text::clean(&diff)),
        };
    }
    let changes = client.call(ReadChanges { session, scope, unless: None }).await?;
    if let Some(mut error) = changes.incomplete {
        error.message.insert_str(0, "What commands changed is not listed: ");
        report(&error, cx.out.json);
    }
    table(&changes.files, "No file has changed.", cx)
}

pub fn table(files: &[FileChange], if_empty: &str, cx: &Context) -> Result<()> {
    let row = |file: &FileChange| [file.status.to_string(), review::lines(file), review::file(file)];
    cx.out.table(files, ["STATUS", "LINES", "FILE"], row, if_empty)
}
