//! The operation behind `edit` and `write`: from a file's bytes to new ones, shown as a diff and applied whole.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use tokio::task::spawn_blocking;

use super::{Call, Outcome};
use crate::operation::seen::{self, MAX_FILE};
use crate::protocol::{Action, Code, Digest, Error, Result, ToolOutput};
use crate::workspace::diff::Diff;
use crate::workspace::place::Place;

/// An approval shows all of a diff, so a change with a longer one is refused.
const MAX_DIFF: usize = 4 << 20;
const MAX_KEPT_DIFF: usize = 64 << 10;

/// Makes the check and the write one step for the sessions of this service that share a file.
static APPLYING: Mutex<()> = Mutex::new(());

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
    let seen = call
        .journal
        .read(|tx| seen::get(tx, session, &place.real))?;
    // Whether a search matches says what a file holds, so a guarded file needs leave to be read first.
    if place.read_concern().is_some() && seen.is_none() && place.real.exists() {
        call.permit(Action::Read {
            path: place.real.clone(),
            concern: place.read_concern(),
        })
        .await?;
    }

    let (real, shown) = (place.real.clone(), place.shown.clone());
    let change = spawn_blocking(move || plan(&real, &shown, seen, rewrite)).await??;
    let Change {
        before,
        after,
        bytes,
        diff,
        summary,
        known,
    } = change;
    if before.as_ref() == Some(&after) {
        return Ok(ToolOutput::new(
            format!("{} already has this content.", place.shown),
            "no change",
        ));
    }
    let verb = if before.is_some() {
        "Changed"
    } else {
        "Created"
    };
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
        let applied = async { spawn_blocking(move || apply(&real, before, &bytes)).await? }.await;
        match applied {
            Ok(()) => Outcome::Succeeded(output),
            Err(error) => Outcome::Failed(error.into()),
        }
    };
    let output = call.operate(action, work).await?;
    if known && !output.is_error {
        // The call's result is committed after this, so there is no need to wait for it.
        drop(
            call.journal
                .write(move |tx| seen::set(tx, session, &place.real, &after)),
        );
    }
    Ok(output)
}

fn plan(
    real: &Path,
    shown: &str,
    seen: Option<Digest>,
    rewrite: impl FnOnce(Option<Current>) -> Result<Vec<u8>>,
) -> Result<Change> {
    let old = match open_parent(real, false).and_then(|(folder, name)| open(&folder, name)) {
        Ok(file) => Some(read(&file).map_err(refused(real))?),
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        Err(cause) => return Err(refused(real)(cause)),
    };
    let before = old.as_deref().map(Digest::of);
    let seen = match seen {
        None => Seen::Never,
        seen if seen == before => Seen::AsItIs,
        Some(_) => Seen::Earlier,
    };
    let bytes = rewrite(old.clone().map(|bytes| Current { bytes, seen }))?;

    let (old_text, new_text) = (
        String::from_utf8_lossy(old.as_deref().unwrap_or_default()),
        String::from_utf8_lossy(&bytes),
    );
    let lines = Diff::of(&old_text, &new_text);
    let label = shown.replace(['\n', '\r'], " ");
    let from = if old.is_some() {
        format!("a/{label}")
    } else {
        "/dev/null".into()
    };
    let diff = lines.unified(&from, &format!("b/{label}"));
    if diff.len() > MAX_DIFF {
        let message = format!("The diff of this change is over {} MiB", MAX_DIFF >> 20);
        return Err(Error::new(
            Code::TooLarge,
            message,
            "Change less at once, or use a command.",
        ));
    }
    let (added, removed) = lines.counts();
    let summary = format!("+{added} −{removed}");
    let known = seen == Seen::AsItIs || old.as_ref().is_none_or(Vec::is_empty);
    Ok(Change {
        before,
        after: Digest::of(&bytes),
        diff,
        summary,
        known,
        bytes,
    })
}

/// The part of a diff that the transcript keeps.
pub fn kept_diff(diff: &str) -> String {
    let start = &diff[..diff.floor_char_boundary(MAX_KEPT_DIFF)];
    start[..start.rfind('\n').map_or(0, |last| last + 1)].to_owned()
}

/// Writes `bytes` if the file still has the content that the change was made from.
fn apply(real: &Path, before: Option<Digest>, bytes: &[u8]) -> Result<()> {
    let _alone = APPLYING.lock().unwrap_or_else(PoisonError::into_inner);
    let stale = || {
        let message = format!(
            "The edit is stale: {} changed after it was prepared",
            real.display()
        );
        Error::new(
            Code::RevisionConflict,
            message,
            "Nothing was written. Read the file again, then repeat the edit.",
        )
    };
    let found = |cause: io::Error| match Errno::from_io_error(&cause) {
        Some(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => stale(),
        _ => refused(real)(cause),
    };
    let (folder, name) = open_parent(real, before.is_none()).map_err(found)?;
    let file = match open(&folder, name) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        opened => Some(opened.map_err(found)?),
    };
    let old = file.as_ref().map(read).transpose().map_err(refused(real))?;
    if old.as_deref().map(Digest::of) != before {
        return Err(stale());
    }
    let written = match (&file, &old) {
        (Some(file), Some(old)) => match replacement(&folder, name, Some(file), bytes) {
            Err(cause)
                if matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy | ErrorKind::Unsupported
                ) =>
            {
                overwrite(file, bytes).inspect_err(|_| drop(overwrite(file, old)))
            }
            result => result,
        },
        _ => replacement(&folder, name, None, bytes),
    };
    written.map_err(refused(real))
}

/// Follows no symlink, so that one put on the path after it was judged cannot lead elsewhere.
fn open_parent(real: &Path, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
    #[cfg(target_os = "linux")]
    const SEARCH: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const SEARCH: OFlags = OFlags::RDONLY;
    let flags = SEARCH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (parent, name) = real
        .parent()
        .zip(real.file_name())
        .ok_or(ErrorKind::IsADirectory)?;
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for step in parent
        .components()
        .filter(|step| *step != Component::RootDir)
    {
        let step = step.as_os_str();
        folder = match rustix::fs::openat(&folder, step, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => {
                rustix::fs::mkdirat(&folder, step, Mode::from_raw_mode(0o777))?;
                rustix::fs::openat(&folder, step, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok((folder, name))
}

/// Opens for writing too, so that a read-only file is refused although its folder would allow a rename.
fn open(folder: &OwnedFd, name: &OsStr) -> io::Result<File> {
    let kind = rustix::fs::FileType::from_raw_mode(
        rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
    );
    if !kind.is_file() && !kind.is_symlink() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}

fn read(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            MAX_FILE >> 20
        )));
    }
    Ok(bytes)
}

/// Renames a finished twin over the file, so that a crash leaves the old content or the new.
fn replacement(
    folder: &OwnedFd,
    name: &OsStr,
    original: Option<&File>,
    bytes: &[u8],
) -> io::Result<()> {
    let twin_name = format!(".salaam-{}.tmp", uuid::Uuid::new_v4().simple());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(if original.is_some() { 0o600 } else { 0o666 });
    let mut twin = File::from(rustix::fs::openat(folder, &twin_name, flags, mode)?);
    let mut finish = || {
        twin.write_all(bytes)?;
        original.map_or(Ok(()), |original| copy_metadata(original, &twin))?;
        twin.sync_all()?;
        Ok(rustix::fs::renameat(folder, &twin_name, folder, name)?)
    };
    finish().inspect_err(|_| {
        let _ = rustix::fs::unlinkat(folder, &twin_name, AtFlags::empty());
    })
}

/// Fails for a file that no twin can stand in for.
fn copy_metadata(original: &File, twin: &File) -> io::Result<()> {
    let metadata = original.metadata()?;
    if metadata.nlink() > 1 {
        return Err(ErrorKind::Unsupported.into());
    }
    std::os::unix::fs::fchown(twin, Some(metadata.uid()), Some(metadata.gid()))?;
    twin.set_permissions(metadata.permissions())?;
    let (mut names, mut value) = (vec![0_u8; 64 << 10], vec![0_u8; 64 << 10]);
    let listed = rustix::fs::flistxattr(original, &mut names[..]).unwrap_or(0);
    for name in names[..listed]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let size = rustix::fs::fgetxattr(original, name, &mut value[..])?;
        rustix::fs::fsetxattr(twin, name, &value[..size], rustix::fs::XattrFlags::empty())?;
    }
    Ok(())
}

fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

fn refused(real: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::new(
            Code::InvalidInput,
            format!("Cannot change {}: {cause}", real.display()),
            "Check the path, or ask the user.",
        )
    }
}
