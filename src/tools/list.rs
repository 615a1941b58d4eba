//! `list`: what one folder holds, or the files under it that match a glob.

use std::path::Path;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{self, Walk, counted};
use super::{Call, Tool};
use crate::protocol::{Result, ToolOutput};
use crate::workspace::place::Place;

const MAX_SHOWN: usize = 500;
const MAX_COLLECTED: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
pub struct List {
    /// Default: the session's folder
    path: Option<String>,
    /// Such as *.rs or src/**/test_*.py
    glob: Option<String>,
}

impl Tool for List {
    const NAME: &str = "list";
    const DESCRIPTION: &str =
        "List a folder. With glob, find matching files at any depth, leaving out what Git ignores.";
    const PARALLEL: bool = true;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let place = walk::permitted(call, self.path.as_deref().unwrap_or_default()).await?;
        let glob = self.glob.filter(|glob| !glob.is_empty());
        let walk = Walk::new(call, &place, glob.as_deref())?;
        let is_shallow = glob.is_none() && place.real.is_dir();
        let mut names =
            walk.run(call, move |walk| if is_shallow { entries(&place) } else { Ok(matching(walk)) }).await??;
        if names.is_empty() {
            let text = if is_shallow {
                "[The folder is empty.]"
            } else {
                "[No file matches. To see ignored files, list their folder.]"
            };
            return Ok(ToolOutput::new(text, "nothing"));
        }
        let total = names.len();
        names.sort_unstable();
        if total > MAX_SHOWN {
            names.truncate(MAX_SHOWN);
            let or_more = if total >= MAX_COLLECTED { " or more" } else { "" };
            names.push(format!("[{MAX_SHOWN} of {total}{or_more}. Narrow it with path or glob.]"));
        }
        Ok(ToolOutput::new(names.join("\n"), counted(total, "entry", "entries")))
    }
}

fn entries(place: &Place) -> Result<Vec<String>> {
    let entries = place.real.read_dir().map_err(walk::unreadable(place))?.flatten().take(MAX_COLLECTED);
    Ok(entries
        .map(|entry| format!("{}{}", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" }))
        .collect())
}

fn matching(walk: &Walk) -> Vec<String> {
    let names = Mutex::new(Vec::new());
    walk.each(|| {
        |_: &ignore::DirEntry, shown: &Path| {
            let mut names = names.lock();
            names.push(shown.display().to_string());
            names.len() < MAX_COLLECTED
        }
    });
    names.into_inner()
}
