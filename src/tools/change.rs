//! The operation behind `edit` and `write`: from a file's bytes to new ones, shown as a diff and applied whole.

use std::path::Path;

use tokio::task::spawn_blocking;

use super::{Call, Outcome};
use crate::diff::Diff;
use crate::operation::seen;
use crate::protocol::{Action, Code, Digest, Error, Result, ToolOutput};
use crate::workspace::file;
use crate::workspace::place::Place;

/// An approval shows all of a diff, so a change with a longer one is refused.
const MAX_DIFF: usize = 4 << 20;
const MAX_KEPT_DIFF: usize = 64 << 10;

/// A file as it is now.
pub struct Current {
    pub bytes: Vec<u8>,
    /// Whether the session has read exactly these bytes.
    pub seen: Seen,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    Never,
    Earlier,
    AsItIs,
}

struct Change {
    before: Option<Digest>,
    after: Digest,
    bytes: Vec<u8>,
    diff: String,
    summary: String,
    /// Whether the model knows all of the new content.
    known: bool,
}

/// Runs `rewrite` on the file, which is `None` if it does not exist, and applies the result as an operation.
pub async fn run(
    call: &Call,
    path: &str,
    rewrite: impl FnOnce(Option<Current>) -> Result<Vec<u8>> + Send + 'static,
) -> Result<ToolOutput> {
    let place = Place::resolve(&call.session.cwd, path, &call.env)?;
    let session = call.session.id;
    let seen = call.journal.read(|tx| seen::get(tx, session, &place.real))?;
    // Whether a search matches says what a file holds, so a guarded or denied file needs leave to be read first.
    call.permit(Action::Read {
        path: place.real.clone(),
        concern: place.read_concern().filter(|_| seen.is_none() && place.real.exists()),
    })
    .await?;

    let (real, shown) = (place.real.clone(), place.shown.clone());
    let change = spawn_blocking(move || plan(&real, &shown, seen, rewrite)).await??;
    let Change { before, after, bytes, diff, summary, known } = change;
    if before.as_ref() == Some(&after) {
        return Ok(ToolOutput::new(format!("{} already has this content.", place.shown), "no change"));
    }
    let verb = if before.is_some() { "Changed" } else { "Created" };
    let output = ToolOutput {
        diff: Some(kept_diff(&diff)),
        ..ToolOutput::new(format!("{verb} {} ({summary}).", place.shown), summary)
    };
    let action = Action::Edit {
        path: place.real.clone(),
        concern: place.write_concern(),
        diff,
        before: before.clone(),
        after: after.clone(),
    };
    let work = async {
        let real = place.real.clone();
        let applied = async { spawn_blocking(move || file::replace(&real, before, &bytes)).await? }.await;
        match applied {
            Ok(()) => Outcome::Succeeded(output),
            Err(error) => Outcome::Failed(error.into()),
        }
    };
    let output = call.operate(action, work).await?;
    if known && !output.is_error {
        // The call's result is committed after this, so there is no need to wait for it.
        drop(call.journal.write(move |tx| seen::set(tx, session, &place.real, &after)));
    }
    Ok(output)
}

fn plan(
    real: &Path,
    shown: &str,
    seen: Option<Digest>,
    rewrite: impl FnOnce(Option<Current>) -> Result<Vec<u8>>,
) -> Result<Change> {
    let old = file::content(real)?;
    let before = old.as_deref().map(Digest::of);
    let seen = match seen {
        None => Seen::Never,
        seen if seen == before => Seen::AsItIs,
        Some(_) => Seen::Earlier,
    };
    let bytes = rewrite(old.clone().map(|bytes| Current { bytes, seen }))?;

    let (old_text, new_text) =
        (String::from_utf8_lossy(old.as_deref().unwrap_or_default()), String::from_utf8_lossy(&bytes));
    let lines = Diff::of(&old_text, &new_text);
    let label = shown.replace(['\n', '\r'], " ");
    let from = if old.is_some() { format!("a/{label}") } else { "/dev/null".into() };
    let diff = lines.unified(&from, &format!("b/{label}"));
    if diff.len() > MAX_DIFF {
        let message = format!("The diff of this change is over {} MiB", MAX_DIFF >> 20);
        return Err(Error::new(Code::TooLarge, message, "Change less at once, or use a command."));
    }
    let (added, removed) = lines.counts();
    let summary = format!("+{added} −{removed}");
    let known = seen == Seen::AsItIs || old.as_ref().is_none_or(Vec::is_empty);
    Ok(Change { before, after: Digest::of(&bytes), diff, summary, known, bytes })
}

/// The part of a diff that the transcript keeps.
pub fn kept_diff(diff: &str) -> String {
    let start = &diff[..diff.floor_char_boundary(MAX_KEPT_DIFF)];
    start[..start.rfind('\n').map_or(0, |last| last + 1)].to_owned()
}
