//! Paths inside a folder, kept as bytes: they sort in Git's order and need not be UTF-8.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Relative, with no `.` or `..`. The empty path is the folder itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(pub Vec<u8>);

impl RelPath {
    pub fn inside(root: &Path, path: &Path) -> Option<Self> {
        let relative = path.strip_prefix(root).ok()?;
        Some(Self(relative.as_os_str().as_bytes().to_vec()))
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_folder(&self) -> bool {
        self.0.ends_with(b"/")
    }

    pub fn name(&self) -> &[u8] {
        self.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn parent(&self) -> Self {
        let end = self.0.iter().rposition(|&byte| byte == b'/');
        Self(self.0[..end.unwrap_or(0)].to_vec())
    }

    /// The folders that hold this path, from the nearest to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let up = |path: &Self| (!path.is_root()).then(|| path.parent());
        std::iter::successors(up(self), up)
    }

    /// The prefix that everything inside this path shares, which is how a listing names a folder.
    pub fn as_folder(&self) -> Self {
        let slash: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([&self.0, slash].concat())
    }

    pub fn join(&self, name: &OsStr) -> Self {
        Self([&self.as_folder().0, name.as_bytes()].concat())
    }

    /// In a sorted collection, the keys inside this path, starting with its own as a folder.
    pub fn below(&self) -> Range<Self> {
        // No name is longer than 255 bytes, and `0` is the byte after `/`.
        let end = if self.is_root() { vec![u8::MAX; 256] } else { [&self.0[..], b"0"].concat() };
        self.as_folder()..Self(end)
    }
}

impl std::fmt::Display for RelPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.as_path().display().fmt(f)
    }
}
