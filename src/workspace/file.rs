//! Replaces one file's content whole or not at all, and keeps everything else about it. All of it blocks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::protocol::{Code, Digest, Error, Result};

/// The largest file that an edit changes and a snapshot keeps.
pub const MAX_FILE: usize = 16 << 20;

/// Makes the check and the write one step for the sessions of this service that share a file.
static APPLYING: Mutex<()> = Mutex::new(());

/// What a file that may be replaced holds; `None` if it does not exist.
pub fn content(real: &Path) -> Result<Option<Vec<u8>>> {
    match open_parent(real, false).and_then(|(folder, name)| open(&folder, name)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.and_then(|file| read(&file)).map(Some).map_err(refused(real)),
    }
}

/// Writes `bytes` if the file still has the content that the change was made from.
pub fn replace(real: &Path, before: Option<Digest>, bytes: &[u8]) -> Result<()> {
    let _alone = APPLYING.lock();
    let stale = || {
        let message = format!("The edit is stale: {} changed after it was prepared", real.display());
        Error::new(Code::RevisionConflict, message, "Nothing was written. Read the file again, then repeat the edit.")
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
    let (parent, name) = real.parent().zip(real.file_name()).ok_or(ErrorKind::IsADirectory)?;
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for step in parent.components().filter(|step| *step != Component::RootDir) {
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
    let kind =
        rustix::fs::FileType::from_raw_mode(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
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
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE >> 20)));
    }
    Ok(bytes)
}

/// Renames a finished twin over the file, so that a crash leaves the old content or the new.
fn replacement(folder: &OwnedFd, name: &OsStr, original: Option<&File>, bytes: &[u8]) -> io::Result<()> {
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
    copy_attributes(original, twin)
}

/// Extended attributes, which hold access control lists too.
pub(super) fn copy_attributes(original: &File, twin: &File) -> io::Result<()> {
    let (mut names, mut value) = (vec![0_u8; 64 << 10], vec![0_u8; 64 << 10]);
    let listed = rustix::fs::flistxattr(original, &mut names[..]).unwrap_or(0);
    for name in names[..listed].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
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
