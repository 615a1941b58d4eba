//! The files that a sandboxed command sees. Whatever is not listed does not exist for it.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::scan::{self, Kind};
use super::{Grants, Store, toolchains};
use crate::instructions::library;
use crate::protocol::{Code, Env, Error, Pattern, Result, create_private_dir};
use crate::workspace::{place, secret};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Read,
    Write,
    /// The user's packages, with this project's changes to them kept in the given folder.
    Layered(PathBuf),
    /// The given folder stands in for this one.
    Replaced(PathBuf),
    /// Empty and writable, and lost when the command ends.
    Transient,
    /// Empty and read-only, but for the entries below it.
    Sealed,
    /// Like `Sealed` for a folder; a placeholder for anything else.
    Hidden,
    Link(PathBuf),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct View {
    /// By real path, so that a folder comes before all that it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    pub network: bool,
    /// The user and network namespaces to join.
    pub loopback: Option<[PathBuf; 2]>,
    pub scratch: PathBuf,
    pub placeholder: PathBuf,
}

impl View {
    pub(super) fn new(folder: &Path, grants: &Grants, store: &Store, env: &Env) -> Result<Self> {
        let home = env.get("HOME").map(Path::new).filter(|home| home.is_absolute() && home.parent().is_some());
        let mut view = Self { network: grants.network, scratch: store.scratch.clone(), ..Self::default() };
        view.show_system(store, home)?;
        let home = home.and_then(|home| home.canonicalize().ok());
        view.show_toolchains(folder, store, env, home.as_deref())?;

        view.show_skills(folder, env)?;
        let read_files = view.show_readable(folder, &grants.readable, store, home.as_deref())?;

        let repository = Repository::around(folder, env);
        let mut granted = grants.write_paths.clone();
        let changes_git = granted.iter().any(|path| *path == folder.join(".git") || repository.git.contains(path));
        // A placeholder with text in it could be committed in place of a secret file.
        view.placeholder = store.scratch.join(if changes_git { "unreadable" } else { "placeholder" });
        if changes_git {
            granted.extend(repository.git.iter().cloned());
        }
        let outside: Vec<&Path> =
            granted.iter().map(PathBuf::as_path).filter(|path| !path.starts_with(folder)).collect();
        for path in &outside {
            check_grant(path, store)?;
        }
        check_grant_is_narrow(folder)?;

        view.show_tree(&repository.top, Entry::Read);
        for path in outside.iter().copied().chain([folder]) {
            view.show_tree(path, Entry::Write);
        }
        view.entries.extend(repository.git.iter().map(|path| (path.clone(), Entry::Read)));
        let searched = outside.iter().copied().filter(|path| !repository.git.iter().any(|git| git == path));
        searched.chain([repository.top.as_path()]).try_for_each(|root| view.guard(root))?;
        for path in read_files {
            if !view.is_real(path) {
                view.entries.insert(path.clone(), Entry::Read);
            }
        }
        for path in granted.iter().filter(|path| {
            path.exists() && !store.private.iter().any(|own| path.starts_with(own) && !folder.starts_with(own))
        }) {
            view.entries.insert(path.clone(), Entry::Write);
        }
        view.protect_git(&repository, changes_git, &granted);
        for path in store.private.iter().cloned().chain(view.listening_sockets()) {
            view.hide(&path);
        }
        grants.denials.iter().for_each(|pattern| view.deny(pattern));
        // A write beside the folder should fail, not vanish.
        if let Some(parent) = repository.top.parent()
            && matches!(view.cover(parent), Some(Entry::Transient | Entry::Replaced(_)))
        {
            view.entries.entry(parent.into()).or_insert(Entry::Sealed);
        }
        Ok(view)
    }

    /// Shows the folders that rules allow to be read. The files are returned, to be shown once secrets are hidden.
    fn show_readable<'a>(
        &mut self,
        folder: &Path,
        allowed: &'a [PathBuf],
        store: &Store,
        home: Option<&Path>,
    ) -> Result<Vec<&'a PathBuf>> {
        // A rule names a real path. One that now leads elsewhere may have been bent by a command.
        let readable = allowed.iter().filter(|path| {
            path.canonicalize().is_ok_and(|real| real == **path)
                && (path.starts_with(folder) || check_grant(path, store).is_ok())
        });
        let (read_files, read_folders): (Vec<_>, Vec<_>) = readable.partition(|path| path.is_file());
        for path in read_folders {
            let is_apart = !path.starts_with(folder) && !is_broad(path, folder, home);
            if is_apart && path.is_dir() && !secret::is_secret(path) {
                self.show_without_secrets(path)?;
            }
        }
        Ok(read_files)
    }

    /// Hides the secrets under `root`, and makes what runs later read-only.
    fn guard(&mut self, root: &Path) -> Result<()> {
        for found in scan::find(root)? {
            match found.kind {
                Kind::Secret => self.hide(&found.path),
                Kind::RunsLater => self.protect(&found.path),
            }
        }
        Ok(())
    }

    /// Keeps read-only what tells Git which programs to run, unless it was granted by name.
    fn protect_git(&mut self, repository: &Repository, changes_git: bool, granted: &[PathBuf]) {
        let marker = repository.top.join(".git");
        if marker.is_file() {
            self.protect(&marker);
        }
        for path in repository
            .git
            .iter()
            .flat_map(|git| if changes_git { with_submodules(git) } else { vec![git.clone()] })
            .flat_map(|git| ["hooks", "config", "config.worktree", "commondir", "gitdir"].map(|name| git.join(name)))
        {
            if !granted.contains(&path) {
                self.protect(&path);
            }
        }
    }

    fn show_system(&mut self, store: &Store, home: Option<&Path>) -> Result<()> {
        for path in toolchains::SYSTEM.iter().chain([&toolchains::RESOLVER]) {
            self.show(Path::new(path), Entry::Read);
        }
        let host_keys =
            entries_of(Path::new("/etc/ssh")).filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b"_key"));
        for path in toolchains::SYSTEM_SECRETS.map(PathBuf::from).into_iter().chain(host_keys) {
            self.hide(&path);
        }
        create_private_dir(&store.tmp)?;
        self.entries.insert("/tmp".into(), Entry::Replaced(store.tmp.clone()));
        self.entries.insert("/var/tmp".into(), Entry::Link("/tmp".into()));
        if let Some(home) = home.and_then(|home| self.show(home, Entry::Transient)) {
            for name in toolchains::FRESH_CACHES {
                let cache = store.caches.join(name);
                create_private_dir(&cache)?;
                self.entries.insert(home.join(name), Entry::Replaced(cache));
            }
        }
        Ok(())
    }

    fn show_toolchains(&mut self, folder: &Path, store: &Store, env: &Env, home: Option<&Path>) -> Result<()> {
        // An earlier command could have made a path in the folder lead anywhere.
        let is_toolchain = |path: &PathBuf| {
            let Ok(real) = path.canonicalize() else {
                return false;
            };
            path.is_absolute()
                && !is_broad(&real, folder, home)
                && !path.ancestors().any(|above| above.canonicalize().is_ok_and(|above| above == folder))
        };
        let mut roots = Vec::new();
        for (name, path) in toolchains::package_stores(env, home).filter(|(_, path)| is_toolchain(path)) {
            let changes = store.caches.join(name);
            create_private_dir(&changes)?;
            roots.extend(self.show(&path, Entry::Layered(changes)));
        }
        for path in toolchains::roots(env, home).into_iter().filter(is_toolchain) {
            roots.extend(self.show(&path, Entry::Read));
        }
        for path in toolchains::searched(env).filter(is_toolchain) {
            self.show(&path, Entry::Read);
        }
        for path in roots.iter().flat_map(|root| entries_of(root)).filter(|path| secret::is_secret_entry(path, false)) {
            self.hide(&path);
        }
        Ok(())
    }

    fn show_skills(&mut self, folder: &Path, env: &Env) -> Result<()> {
        for skill in library::skills(folder, env)
            .into_iter()
            .filter(|skill| !skill.folder.starts_with(folder) && !folder.starts_with(&skill.folder))
        {
            self.show_without_secrets(&skill.folder)?;
        }
        Ok(())
    }

    fn show_without_secrets(&mut self, root: &Path) -> Result<()> {
        self.show(root, Entry::Read);
        for found in scan::find(root)? {
            if found.kind == Kind::Secret {
                self.hide(&found.path);
            }
        }
        Ok(())
    }

    /// Adds a path with the links that lead to it. Returns its real path, unless it is missing or was
    /// visible already.
    fn show(&mut self, path: &Path, entry: Entry) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        for link in path.ancestors().filter(|above| real != path && above.is_symlink()) {
            let at = link.parent()?.canonicalize().ok()?.join(link.file_name()?);
            if !self.is_real(&at) {
                self.entries.insert(at, Entry::Link(link.canonicalize().ok()?));
            }
        }
        if entry == Entry::Read && self.is_real(&real) {
            return None;
        }
        self.entries.insert(real.clone(), entry);
        Some(real)
    }

    fn show_tree(&mut self, root: &Path, entry: Entry) {
        self.entries.retain(|path, entry| !path.starts_with(root) || *entry == Entry::Hidden);
        self.entries.insert(root.into(), entry);
    }

    fn hide(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize()
            && self.is_real(&real)
        {
            self.entries.insert(real, Entry::Hidden);
        }
    }

    fn protect(&mut self, path: &Path) {
        if let Ok(real) = path.canonicalize()
            && self.cover(&real) == Some(&Entry::Write)
        {
            self.entries.insert(real, Entry::Read);
        }
    }

    fn deny(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Read { path } => {
                self.entries.retain(|below, _| !below.starts_with(path) || below == path);
                self.hide(path);
            }
            Pattern::Edit { path } => {
                let below =
                    self.entries.iter_mut().filter(|(below, entry)| below.starts_with(path) && **entry == Entry::Write);
                below.for_each(|(_, entry)| *entry = Entry::Read);
                self.protect(path);
            }
            _ => {}
        }
    }

    fn cover(&self, path: &Path) -> Option<&Entry> {
        path.ancestors().find_map(|above| self.entries.get(above))
    }

    /// Whether the command would find there what the user finds.
    pub(super) fn is_real(&self, path: &Path) -> bool {
        matches!(self.cover(path), Some(Entry::Read | Entry::Write | Entry::Layered(_)))
    }

    /// A read-only mount does not stop a connection to a socket in it.
    fn listening_sockets(&self) -> Vec<PathBuf> {
        let table = std::fs::read("/proc/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let paths = table.lines().filter_map(|line| Some(Path::new(&line[line.find(" /")? + 1..])));
        let is_socket = |path: &Path| path.metadata().is_ok_and(|file| file.file_type().is_socket());
        paths.filter(|path| self.is_real(path) && is_socket(path)).map(PathBuf::from).collect()
    }
}

/// Whether showing it would bring in the home folder, the project's neighbours or the shared `/tmp`.
fn is_broad(real: &Path, folder: &Path, home: Option<&Path>) -> bool {
    [home.unwrap_or(folder), folder, Path::new("/tmp")].iter().any(|own| own.starts_with(real))
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn check_grant(path: &Path, store: &Store) -> Result<()> {
    if store.private.iter().any(|own| path.starts_with(own)) {
        let message = format!("{} is Salaam's own, and no sandbox may write to it", path.display());
        return Err(Error::new(Code::Denied, message, "Leave it out of write_paths."));
    }
    check_grant_is_narrow(path)
}

fn check_grant_is_narrow(path: &Path) -> Result<()> {
    if path.parent().is_none() || path.starts_with("/proc") || path.starts_with("/dev") {
        let message = format!("A sandbox cannot make {} writable", path.display());
        return Err(Error::new(Code::Denied, message, "Name a narrower path, or ask for unsandboxed."));
    }
    Ok(())
}

/// The work tree that holds a folder, and Git's own folders for it.
struct Repository {
    /// The folder itself, if it is in no repository.
    top: PathBuf,
    git: Vec<PathBuf>,
}

impl Repository {
    fn around(folder: &Path, env: &Env) -> Self {
        let top = place::top_of(folder, env);
        let marker = top.join(".git");
        let git = match marker.symlink_metadata() {
            Ok(file) if file.is_dir() => vec![marker],
            Ok(file) if file.is_file() => linked_folders(top, &marker).unwrap_or_default(),
            _ => Vec::new(),
        };
        Self { top: top.into(), git }
    }
}

/// A Git folder, and those of its submodules, which have hooks and a config each.
fn with_submodules(git: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (vec![git.to_owned()], vec![git.join("modules")]);
    while let Some(folder) = pending.pop() {
        if folder.is_symlink() {
            continue;
        }
        if folder.join("HEAD").is_file() {
            pending.push(folder.join("modules"));
            found.push(folder);
        } else {
            pending.extend(entries_of(&folder));
        }
    }
    found
}

/// Where a `.git` file leads. A command could have written it, so the other side has to agree.
fn linked_folders(top: &Path, marker: &Path) -> Option<Vec<PathBuf>> {
    let own = top.join(std::fs::read_to_string(marker).ok()?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    if top.ancestors().any(|above| own.starts_with(above.join(".git/modules"))) {
        return Some(vec![own]);
    }
    let back = own.join(std::fs::read_to_string(own.join("gitdir")).ok()?.trim()).canonicalize().ok()?;
    let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    (back == marker && common.join("HEAD").is_file()).then(|| vec![common.into(), own.clone()])
}
