//! `salaam plans init`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use salaam::protocol::{Code, Error, Result};

use crate::cli::{Context, write_out};

const STARTER: &str = include_str!("starter.toml");

#[derive(clap::Args)]
pub struct Args {
    /// The file to create; `-` prints it
    #[arg(default_value = "plan.toml")]
    file: PathBuf,
}

pub async fn run(Args { file }: Args, cx: &Context) -> Result<()> {
    if file == Path::new("-") {
        return write_out(STARTER);
    }
    let written = std::fs::File::create_new(&file).and_then(|mut new| new.write_all(STARTER.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::new(
            Code::InvalidInput,
            format!("{} exists already, and was left alone", file.display()),
            "Name another file: `salaam plans init other.toml`.",
        ),
        _ => Error::at(&file)(cause),
    })?;
    let shown = file.display();
    cx.out.show(&serde_json::json!({"path": shown.to_string()}), || {
        format!("Wrote {shown}. Fill in its objective and command, then: salaam plans run {shown} --wait")
    })
}
