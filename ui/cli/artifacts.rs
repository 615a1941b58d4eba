//! `salaam artifacts`: bytes kept with a session, for facts to cite.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use salaam::protocol::{Artifact, Code, Error, InspectArtifact, ListArtifacts, MAX_ARTIFACT, PutArtifact, Result};

use super::Context;
use super::flags::CommandFlags;
use super::print::write_bytes;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Store text or a file with a session
    Put {
        /// Its name, or the start of its ID
        session: String,
        /// The content, or - for standard input
        #[arg(long, allow_hyphen_values = true, required_unless_present = "file")]
        text: Option<String>,
        /// A file on this machine
        #[arg(long, conflicts_with = "text")]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: CommandFlags,
    },
    /// List stored artifacts and children's results
    List {
        /// Only this session's
        session: Option<String>,
    },
    /// Write an artifact's bytes to standard output
    Get {
        /// The start of its ID
        artifact: String,
    },
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    match args {
        Args::Put { session, text, file, flags } => {
            let name = file
                .as_deref()
                .and_then(Path::file_name)
                .map_or("text".into(), |name| name.to_string_lossy().into_owned());
            let base64 = BASE64_STANDARD.encode(content(text, file)?);
            let put = flags.envelope(PutArtifact { session, name, base64 });
            let stored = cx.connect().await?.enveloped(put).await?;
            cx.out.show(&stored, || format!("Stored {} bytes as artifact {}.", stored.size, stored.id.short()))
        }
        Args::List { session } => {
            let row = |it: &Artifact| [it.id.short(), it.session_id.short(), it.size.to_string(), it.name.clone()];
            cx.table(ListArtifacts { session }, ["ID", "SESSION", "BYTES", "NAME"], row, "There are no artifacts.")
                .await
        }
        Args::Get { artifact } => {
            let client = cx.connect().await?;
            let artifact = client.call(InspectArtifact { artifact }).await?.sha256;
            let bytes = client.artifact(artifact).await?;
            match std::io::stdout().is_terminal() {
                true => write_bytes(text::clean(&String::from_utf8_lossy(&bytes)).as_bytes()),
                false => write_bytes(&bytes),
            }
        }
    }
}

/// Reads one byte past the limit at most, which is enough for the service to refuse it.
fn content(text: Option<String>, file: Option<PathBuf>) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), MAX_ARTIFACT as u64 + 1);
    match (text, file) {
        (_, Some(path)) => {
            std::fs::File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes)).map_err(|cause| {
                Error::new(Code::InvalidInput, format!("Cannot read {}: {cause}", path.display()), "Check the path.")
            })?
        }
        (Some(text), _) if text != "-" => return Ok(text.into_bytes()),
        _ => std::io::stdin().take(most).read_to_end(&mut bytes)?,
    };
    Ok(bytes)
}
