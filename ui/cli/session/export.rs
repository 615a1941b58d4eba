//! `salaam session export`.

use std::path::PathBuf;

use salaam::protocol::Result;

use crate::cli::{Context, write_out};
use crate::export::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// [default: JSON when piped or for a .json file, else Markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to a new file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let client = cx.connect().await?;
    let session = client.session(&args.session).await?;
    let implied = match &args.output {
        Some(path) => Format::of(path),
        None if cx.out.json => Format::Json,
        None => Format::Markdown,
    };
    let format = args.format.unwrap_or(implied);
    let Some(path) = args.output else { return export::write(&client, &session, format, write_out).await };
    let path = std::path::absolute(path)?;
    export::to_file(&client, &session, format, &path).await?;
    let shown = path.display().to_string();
    cx.out.show(&serde_json::json!({ "path": shown }), || format!("Wrote {shown}"))
}
