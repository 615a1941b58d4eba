//! `search`: the lines that match a regular expression, with ripgrep's engine.

use std::path::Path;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{self, Walk, counted, shortened};
use super::{Call, Tool};
use crate::protocol::{Code, Error, Result, ToolOutput};
use crate::workspace::{place, secret};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
/// A file with a longer line is searched only up to it.
const MAX_BUFFER_BYTES: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// A regular expression; start with (?i) to ignore case
    pattern: String,
    /// A file or folder. Default: the session's folder
    path: Option<String>,
    /// Only files like this, such as *.rs
    glob: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    file: String,
    number: u64,
    line: String,
}

impl Tool for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str =
        "Search file contents, giving path:line:text. Skips binary files, secret files and what Git ignores.";
    const PARALLEL: bool = true;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let matcher =
            RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(&self.pattern);
        let matcher = matcher.map_err(|cause| {
            let hint = r"A match lies within one line. Put a backslash before a literal ( ) [ { . * + ? | or \.";
            Error::new(Code::InvalidInput, format!("Bad pattern: {cause}"), hint)
        })?;
        let place = walk::permitted(call, self.path.as_deref().unwrap_or_default()).await?;
        let walk = Walk::new(call, &place, self.glob.as_deref())?;
        let mut matches = walk.run(call, move |walk| find(walk, &matcher, &place.real)).await?;
        if matches.is_empty() {
            return Ok(ToolOutput::new("[No match.]", "no match"));
        }
        matches.sort_unstable();
        let mut lines: Vec<_> = matches
            .iter()
            .take(MAX_MATCHES)
            .map(|Match { file, number, line }| format!("{file}:{number}:{line}"))
            .collect();
        let mut summary = counted(matches.len(), "match", "matches");
        if matches.len() > MAX_MATCHES {
            lines.push(format!("[Stopped at {MAX_MATCHES} matches. Narrow the pattern, path or glob.]"));
            summary = format!("over {MAX_MATCHES} matches");
        }
        Ok(ToolOutput::new(lines.join("\n"), summary))
    }
}

/// Of secret files, only the one that was `permitted` by name is searched.
fn find(walk: &Walk, matcher: &RegexMatcher, permitted: &Path) -> Vec<Match> {
    let matches = Mutex::new(Vec::new());
    walk.each(|| {
        let (matches, matcher) = (&matches, matcher.clone());
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BUFFER_BYTES))
            .build();
        move |entry: &ignore::DirEntry, shown: &Path| {
            let (real, is_regular) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_file()));
            if !is_regular || secret::is_secret_entry(real, false) && real != permitted {
                return true;
            }
            let mut wants_more = true;
            let sink = sinks::Lossy(|number, line| {
                let line = shortened(line.trim_end_matches(['\n', '\r']), MAX_LINE_BYTES);
                let mut matches = matches.lock();
                matches.push(Match { file: shown.display().to_string(), number, line });
                wants_more = matches.len() <= MAX_MATCHES;
                Ok(wants_more)
            });
            if let Ok(file) = place::open(real) {
                searcher.search_file(&matcher, &file, sink).ok();
            }
            wants_more
        }
    });
    matches.into_inner()
}
