//! The Markdown that people already keep for agents: standing instructions, skills and prompt files.
//! Everything here reads the disk afresh, so an edit counts from the next request.

mod arguments;
mod document;
pub mod library;
pub mod standing;

use std::path::{Path, PathBuf};

use crate::protocol::{Env, InstructionFile, config_dir};
use crate::workspace::{place::top_of, secret};

const MAX_DEPTH: usize = 4;
/// How many names are looked at under one folder of skills, prompts or rules.
const MAX_NAMES: usize = 2000;

/// The program whose folders and conventions a file follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Maker {
    Salaam,
    Shared,
    Claude,
    Codex,
    Pi,
}

impl Maker {
    /// Of two files with one name, the earlier maker's counts.
    const ALL: [Self; 5] = [Self::Salaam, Self::Shared, Self::Claude, Self::Codex, Self::Pi];

    fn in_project(self) -> &'static str {
        match self {
            Self::Salaam => ".salaam",
            Self::Shared => ".agents",
            Self::Claude => ".claude",
            Self::Codex => ".codex",
            Self::Pi => ".pi",
        }
    }

    fn of_user(self, env: &Env) -> Option<PathBuf> {
        let (moved, usual) = match self {
            Self::Salaam => return config_dir(env).ok(),
            Self::Shared => (None, ".agents"),
            Self::Claude => (env.get("CLAUDE_CONFIG_DIR"), ".claude"),
            Self::Codex => (env.get("CODEX_HOME"), ".codex"),
            Self::Pi => (env.get("PI_CODING_AGENT_DIR"), ".pi/agent"),
        };
        let folder = moved.map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(usual)));
        folder.filter(|folder| folder.is_absolute())
    }
}

/// Who wrote a file, which decides where its links and imports may lead.
#[derive(Clone, Copy)]
enum Owner<'a> {
    User,
    /// With the top of its repository.
    Project(&'a Path),
}

impl Owner<'_> {
    /// The real path. A cloned project must not send some other file of the user's to the provider.
    fn reach(self, path: &Path) -> Option<PathBuf> {
        let real = path.exists().then(|| path.canonicalize().ok())??;
        let is_own = match self {
            Self::User => true,
            Self::Project(top) => {
                real.strip_prefix(top).is_ok_and(|below| !below.iter().any(|part| part.eq_ignore_ascii_case(".git")))
            }
        };
        (is_own && !secret::is_secret(&real)).then_some(real)
    }
}

/// What a folder holds, sorted, without hidden names.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten().take(MAX_NAMES);
    let mut paths: Vec<_> =
        all.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Walks breadth first and within bounds, as links may form a loop. `visit` says whether to go into a path.
fn walk(root: &Path, owner: Owner, mut visit: impl FnMut(&Path) -> bool) {
    let (mut level, mut room) = (vec![root.to_owned()], MAX_NAMES);
    for _ in 0..MAX_DEPTH {
        let allowed = level.iter().filter(|folder| owner.reach(folder).is_some());
        let paths = allowed.flat_map(|folder| entries(folder)).take(room);
        level = paths.inspect(|_| room -= 1).filter(|path| visit(path) && path.is_dir()).collect();
    }
}

fn markdown_under(root: &Path, owner: Owner) -> Vec<PathBuf> {
    let mut files = Vec::new();
    walk(root, owner, |path| {
        files.extend(is_markdown(path).then(|| path.to_owned()));
        !is_markdown(path)
    });
    files
}

pub fn list(cwd: &Path, env: &Env) -> Vec<InstructionFile> {
    let standing = standing::of(cwd, env).into_iter().map(standing::Instructions::describe);
    standing.chain(library::all(cwd, env).iter().map(library::Entry::describe)).collect()
}
