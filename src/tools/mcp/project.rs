//! A project's `.mcp.json`, which starts nothing until the user has trusted what it says.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::protocol::{Code, Digest, Error, McpServer, ProjectMcp, Result, StateDir, create_private_dir};
use crate::workspace::place;

const MAX_BYTES: u64 = 256 << 10;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Written>,
}

/// Other programs add keys of their own, which are ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    command: Option<String>,
    args: Vec<String>,
    url: Option<String>,
    env: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

/// `None` if the folder has no such file.
pub fn load(state: &StateDir, folder: &Path) -> Result<Option<ProjectMcp>> {
    let path = folder.join(".mcp.json");
    let Ok(real) = path.canonicalize() else {
        return Ok(None);
    };
    let invalid = |cause: &dyn std::fmt::Display| {
        let hint = format!(
            r#"Write it as {{"mcpServers": {{"NAME": {{"command": "...", "args": []}}}}}}, with no comment or trailing comma, in at most {} KiB."#,
            MAX_BYTES >> 10
        );
        Error::new(Code::InvalidConfig, format!("{}: {cause}", path.display()), hint)
    };
    let mut text = String::new();
    place::open(&real)
        .and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text))
        .map_err(|cause| invalid(&cause))?;
    let file: File = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| invalid(&cause))?;
    let servers = file.servers.into_iter().filter(|(_, written)| !written.disabled).map(
        |(name, Written { command, args, url, env, headers, .. })| {
            (
                name,
                McpServer {
                    command: command.map(|program| [vec![program], args].concat()).unwrap_or_default(),
                    url,
                    env,
                    headers,
                },
            )
        },
    );
    let servers: BTreeMap<_, _> = servers.collect();
    let digest = Digest::of_json(&(folder.to_string_lossy(), &servers))?;
    let trusted = std::fs::read_to_string(record(state, folder)).is_ok_and(|saved| saved == digest.0);
    Ok(Some(ProjectMcp { servers, digest, trusted }))
}

pub fn require(state: &StateDir, folder: &Path) -> Result<ProjectMcp> {
    let missing = || {
        Error::new(
            Code::NotFound,
            format!("{} has no .mcp.json", folder.display()),
            "`salaam mcp add` adds a server for every folder.",
        )
    };
    load(state, folder)?.ok_or_else(missing)
}

pub fn trust(state: &StateDir, folder: &Path, shown: Option<Digest>) -> Result<ProjectMcp> {
    let project = require(state, folder)?;
    if shown.as_ref().is_some_and(|shown| *shown != project.digest) {
        return Err(Error::new(
            Code::DigestMismatch,
            ".mcp.json has changed since it was shown",
            "Look at it again, then trust it.",
        ));
    }
    let path = record(state, folder);
    create_private_dir(&state.join("trust"))?;
    std::fs::write(&path, shown.as_ref().map_or("", |digest| &digest.0)).map_err(Error::at(&path))?;
    Ok(ProjectMcp { trusted: shown.is_some(), ..project })
}

fn record(state: &StateDir, folder: &Path) -> PathBuf {
    state.join(format!("trust/mcp-{}", Digest::of(folder.as_os_str().as_encoded_bytes())))
}
