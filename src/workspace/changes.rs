//! Folds the steps that operations took into one change for each file, and describes those changes.

use std::collections::BTreeMap;

use super::snapshot::is_stand_in;
use super::store::Store;
use super::tree::{Entry, Step};
use super::{Folder, RelPath};
use crate::diff::Diff;
use crate::protocol::{ChangeStatus, Digest, FileChange, Result};

const MAX_DIFF: usize = 8 << 20;

/// A file as the work found it, and as it is now.
pub struct Change {
    pub step: Step,
    /// Why reversing the step would lose something that is not this work's.
    pub obstacle: Option<String>,
}

/// Every state that the work left a file in, starting with the one that it found.
struct Trail {
    states: Vec<Option<Entry>>,
    interleaved: bool,
}

/// Compares each file that `steps` touched with the disk. One that is back as it was drops out.
pub fn current(folder: &Folder, steps: Vec<Step>) -> Result<Vec<Change>> {
    let mut trails = BTreeMap::<RelPath, Trail>::new();
    for Step { path, before, after } in steps {
        let trail = trails.entry(path).or_insert(Trail { states: vec![before], interleaved: false });
        trail.interleaved |= !trail.states.contains(&before);
        trail.states.push(after);
    }
    let mut changes = Vec::new();
    for (path, trail) in trails {
        let (before, after) = (trail.states[0], folder.capture(&path)?);
        let obstacle = if !trail.states.contains(&after) {
            Some("changed since")
        } else {
            trail.interleaved.then_some("also changed by someone else")
        };
        if before != after {
            let (step, obstacle) = (Step { path, before, after }, obstacle.map(String::from));
            changes.push(Change { step, obstacle });
        }
    }
    Ok(changes)
}

enum Content {
    Text(String),
    Binary,
    /// With the reason.
    Missing(&'static str),
}

fn content(store: &Store, entry: Option<Entry>) -> Content {
    match entry.map_or(Ok(Vec::new()), |entry| store.read(entry.id)) {
        Err(_) => Content::Missing("its saved copy is damaged"),
        Ok(bytes) if is_stand_in(&bytes) => Content::Missing("too large to keep, unreadable, or ignored before"),
        Ok(bytes) if bytes.contains(&0) => Content::Binary,
        Ok(bytes) => Content::Text(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

impl Change {
    pub fn describe(&self, store: &Store) -> FileChange {
        let Step { path, before, after } = &self.step;
        let mut change = FileChange {
            path: path.to_string(),
            status: match (before, after) {
                (None, _) => ChangeStatus::Added,
                (_, None) => ChangeStatus::Deleted,
                _ => ChangeStatus::Modified,
            },
            added: 0,
            removed: 0,
            binary: true,
            reason: self.obstacle.clone(),
            version: self.version(),
        };
        match (content(store, *before), content(store, *after)) {
            (Content::Text(before), Content::Text(after)) => {
                change.binary = false;
                (change.added, change.removed) = Diff::of(&before, &after).counts();
            }
            // Without a copy of the present file, the undo itself could not be undone.
            (Content::Missing(why), _) | (_, Content::Missing(why)) => change.reason = Some(why.into()),
            _ => {}
        }
        change
    }

    pub fn version(&self) -> Digest {
        Digest::of(format!("{:?} {:?}", self.step, self.obstacle).as_bytes())
    }

    fn unified(&self, store: &Store) -> String {
        let Step { path, before, after } = &self.step;
        let (a, b) = (quoted("a/", path), quoted("b/", path));
        let (old, new) = (before.map_or("/dev/null", |_| &a), after.map_or("/dev/null", |_| &b));
        let mode = match (before.map(|old| old.mode), after.map(|new| new.mode)) {
            (None, Some(new)) => format!("new file mode {:o}\n", new.usual().bits()),
            (Some(old), None) => format!("deleted file mode {:o}\n", old.usual().bits()),
            (Some(old), Some(new)) if old != new => {
                format!("old mode {:o}\nnew mode {:o}\n", old.bits(), new.bits())
            }
            _ => String::new(),
        };
        let body = match (content(store, *before), content(store, *after)) {
            (Content::Text(before), Content::Text(after)) => Diff::of(&before, &after).unified(old, new),
            _ => format!("Binary files {old} and {new} differ\n"),
        };
        format!("diff --git {a} {b}\n{mode}{body}")
    }
}

/// A name as Git's diffs write it: in quotes, if it holds a byte that would be misread.
fn quoted(side: &str, path: &RelPath) -> String {
    match str::from_utf8(&path.0) {
        Ok(plain) if !plain.contains(|c: char| c.is_control() || c == '"' || c == '\\') => {
            format!("{side}{plain}")
        }
        _ => {
            let escaped = path.0.iter().map(|&byte| match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            });
            format!("\"{side}{}\"", escaped.collect::<String>())
        }
    }
}

/// Differs whenever any of the changes does.
pub fn version(changes: &[Change]) -> Digest {
    let versions: String = changes.iter().map(|change| change.version().0).collect();
    Digest::of(versions.as_bytes())
}

/// A diff in Git's form, cut at a line if it is very long.
pub fn unified(store: &Store, changes: &[Change]) -> String {
    let mut diff = String::new();
    for change in changes {
        diff += &change.unified(store);
        if diff.len() > MAX_DIFF {
            let end = diff[..diff.floor_char_boundary(MAX_DIFF)].rfind('\n');
            diff.truncate(end.map_or(0, |end| end + 1));
            return diff + &format!("\\ The diff is cut at {} MiB\n", MAX_DIFF >> 20);
        }
    }
    diff
}
