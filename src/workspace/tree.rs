//! Git's tree format with SHA-256 IDs, and comparing two trees.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RelPath;
use super::store::{Store, damaged};
use crate::protocol::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ObjectId(pub(super) [u8; 32]);

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ObjectId {
    type Error = hex::FromHexError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// With all of its permissions, where Git keeps one, so that an undo does not publish a private file.
    File(u32),
    Link,
    Tree,
}

const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const TREE: u32 = 0o40_000;

impl Mode {
    pub fn bits(self) -> u32 {
        match self {
            Self::File(permissions) => FILE | permissions,
            Self::Link => LINK,
            Self::Tree => TREE,
        }
    }

    /// As Git would have it.
    pub fn usual(self) -> Self {
        match self {
            Self::File(permissions) => Self::File(if permissions & 0o100 == 0 { 0o644 } else { 0o755 }),
            other => other,
        }
    }
}

/// What a name in a tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub mode: Mode,
    pub id: ObjectId,
}

/// One file that differs between two moments. `None` is a file that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Step {
    pub fn reversed(self) -> Self {
        Self { before: self.after, after: self.before, ..self }
    }
}

/// The bytes of a tree object. Names must be pushed in Git's order.
#[derive(Default)]
pub struct TreeBuilder(pub(super) Vec<u8>);

impl TreeBuilder {
    pub fn push(&mut self, name: &[u8], entry: Entry) {
        for part in [format!("{:o}", entry.mode.bits()).as_bytes(), b" ", name, b"\0", &entry.id.0] {
            self.0.extend_from_slice(part);
        }
    }
}

impl Store {
    /// A folder's name ends in a slash, so that it differs from a file of the same name.
    pub fn read_tree(&self, id: ObjectId) -> Result<BTreeMap<Vec<u8>, Entry>> {
        let bytes = self.read(id)?;
        let mut rest = &bytes[..];
        let mut entries = BTreeMap::new();
        while !rest.is_empty() {
            let (name, entry, after) = parse_entry(rest).ok_or_else(|| damaged(id))?;
            let slash: &[u8] = if entry.mode == Mode::Tree { b"/" } else { b"" };
            entries.insert([name, slash].concat(), entry);
            rest = after;
        }
        Ok(entries)
    }

    /// The files that differ between two trees, by path. Equal subtrees are never opened.
    pub fn diff(&self, before: ObjectId, after: ObjectId) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let mut pending = vec![(Vec::new(), Some(before), Some(after))];
        while let Some((folder, before, after)) = pending.pop() {
            if before == after {
                continue;
            }
            let open = |id: Option<_>| id.map_or(Ok(BTreeMap::new()), |id| self.read_tree(id));
            let (before, after) = (open(before)?, open(after)?);
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                let (before, after) = (before.get(name).copied(), after.get(name).copied());
                if before == after {
                    continue;
                }
                let path = [&folder[..], name].concat();
                if name.ends_with(b"/") {
                    pending.push((path, before.map(|tree| tree.id), after.map(|tree| tree.id)));
                } else {
                    let path = RelPath(path);
                    steps.push(Step { path, before, after });
                }
            }
        }
        steps.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(steps)
    }
}

fn parse_entry(bytes: &[u8]) -> Option<(&[u8], Entry, &[u8])> {
    let space = bytes.iter().position(|&byte| byte == b' ')?;
    let end = bytes.iter().position(|&byte| byte == 0)?;
    let mode = match u32::from_str_radix(str::from_utf8(&bytes[..space]).ok()?, 8).ok()? {
        LINK => Mode::Link,
        TREE => Mode::Tree,
        file => Mode::File(file & 0o777),
    };
    let (id, rest) = bytes[end + 1..].split_first_chunk()?;
    let id = ObjectId(*id);
    Some((bytes.get(space + 1..end)?, Entry { mode, id }, rest))
}
