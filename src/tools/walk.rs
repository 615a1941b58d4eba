//! What `read`, `list` and `search` share: leave to look at a path, and a walk of the files under it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Call;
use crate::instructions::library::{self, Skill};
use crate::operation::rule;
use crate::protocol::{Action, Code, Error, Pattern, Result, Verdict};
use crate::workspace::place::Place;
use crate::workspace::secret;

/// Resolves `path` and, if it is secret, or outside the folder and every skill, waits for approval.
pub async fn permitted(call: &Call, path: &str) -> Result<Place> {
    let place = Place::resolve(&call.session.cwd, path, &call.env)?;
    let holds = |skill: &Skill| place.real == skill.file || place.real.starts_with(&skill.folder);
    let is_skill = || library::skills(&call.session.cwd, &call.env).iter().any(holds);
    call.permit(Action::Read {
        path: place.real.clone(),
        concern: place.read_concern().filter(|_| place.secret || !is_skill()),
    })
    .await?;
    Ok(place)
}

pub fn unreadable(place: &Place) -> impl Fn(std::io::Error) -> Error {
    |cause| match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Error::new(
            Code::NotFound,
            format!("{} does not exist", place.shown),
            "Find the right path with list or search.",
        ),
        _ => Error::new(
            Code::InvalidInput,
            format!("Cannot read {}: {cause}", place.shown),
            "Check the path, or ask the user.",
        ),
    }
}

/// Cuts a line that is too long to be worth its tokens.
pub fn shortened(line: &str, bytes: usize) -> String {
    let start = &line[..line.floor_char_boundary(bytes)];
    if start.len() < line.len() { format!("{start}… [line cut]") } else { line.into() }
}

pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The files under a place that Git does not ignore, and no rule denies. Links are not followed.
pub struct Walk {
    root: PathBuf,
    shown: PathBuf,
    glob: Option<GlobMatcher>,
    denied: Vec<PathBuf>,
    stopped: Arc<AtomicBool>,
}

impl Walk {
    pub fn new(call: &Call, place: &Place, glob: Option<&str>) -> Result<Self> {
        let denials = call.journal.read(|tx| rule::patterns(tx, &call.session, Verdict::Deny))?;
        let denied = denials.into_iter().filter_map(|pattern| match pattern {
            Pattern::Read { path } => Some(path),
            _ => None,
        });
        place.real.metadata().map_err(unreadable(place))?;
        let compile = |glob: &str| {
            let anchored = if glob.contains('/') { glob.trim_start_matches("./").into() } else { format!("**/{glob}") };
            let built = GlobBuilder::new(&anchored).literal_separator(true).build();
            built.map_err(|cause| {
                Error::new(
                    Code::InvalidInput,
                    format!("Bad glob: {}", cause.kind()),
                    "Write it like *.rs or src/**/*.{ts,tsx}.",
                )
            })
        };
        let glob = glob.filter(|glob| !glob.is_empty()).map(compile).transpose()?;
        Ok(Self {
            root: place.real.clone(),
            shown: if place.shown == "." { PathBuf::new() } else { place.shown.clone().into() },
            glob: glob.map(|glob| glob.compile_matcher()),
            denied: denied.collect(),
            stopped: Arc::default(),
        })
    }

    /// Runs `work` off the service's thread. Cancelling the call ends the walk.
    pub async fn run<T: Send + 'static>(
        self,
        call: &Call,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let stopped = self.stopped.clone();
        tokio::select! {
            done = tokio::task::spawn_blocking(move || work(&self)) => Ok(done?),
            () = call.stopped() => {
                stopped.store(true, Ordering::Relaxed);
                Err(Error::new(Code::Cancelled, "Cancelled", "Nothing was changed."))
            }
        }
    }

    /// Gives each thread a visitor, which gets a file and its path as shown, and returns false to end the walk.
    pub fn each<V: FnMut(&DirEntry, &Path) -> bool + Send>(&self, visitor: impl Fn() -> V) {
        let (mut builder, denied) = (WalkBuilder::new(&self.root), self.denied.clone());
        builder.hidden(false).require_git(false).filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git"
                && !denied.iter().any(|path| path == entry.path())
                && !(is_folder && secret::is_secret_entry(entry.path(), true))
        });
        builder.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                let file = entry.ok().and_then(|entry| Some((self.select(&entry)?, entry)));
                let wants_more = file.is_none_or(|(shown, entry)| visit(&entry, &shown));
                if wants_more && !self.stopped.load(Ordering::Relaxed) { WalkState::Continue } else { WalkState::Quit }
            })
        });
    }

    fn select(&self, entry: &DirEntry) -> Option<PathBuf> {
        entry.file_type().filter(|kind| !kind.is_dir())?;
        if entry.depth() == 0 {
            return Some(self.shown.clone());
        }
        let below = entry.path().strip_prefix(&self.root).ok()?;
        let shown = self.shown.join(below);
        self.glob.as_ref().is_none_or(|glob| glob.is_match(below) || glob.is_match(&shown)).then_some(shown)
    }
}
