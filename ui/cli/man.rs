//! `salaam man`: manual pages, made from the same text as `--help`.

use std::path::PathBuf;

use salaam::protocol::{Error, Result};

use super::{Context, examples, write_out};

#[derive(clap::Args)]
pub struct Args {
    /// Write a page for every command into this folder, in place of printing the first
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let command = examples::documented().disable_help_subcommand(true);
    let Some(folder) = args.output else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        return write_out(&String::from_utf8_lossy(&page));
    };
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(command, &folder))
        .map_err(Error::at(&folder))?;
    let path = folder.display().to_string();
    cx.out.show(&serde_json::json!({ "path": path }), || format!("Wrote the pages to {path}."))
}
