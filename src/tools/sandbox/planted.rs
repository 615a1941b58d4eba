//! A mount protects only what exists. This disarms a file that would run later, such as `.envrc`, when a
//! command has created it at the top of the folder.

use std::path::{Path, PathBuf};

use crate::workspace::secret::RUN_LATER;

/// What `git init`, an identity and a first remote put in a repository's config. None of it names a program.
const PLAIN_SECTIONS: [&str; 5] = ["core", "user", "extensions", "remote", "branch"];
const PLAIN_KEYS: [&str; 13] = [
    "repositoryformatversion",
    "filemode",
    "bare",
    "logallrefupdates",
    "ignorecase",
    "precomposeunicode",
    "symlinks",
    "objectformat",
    "refstorage",
    "name",
    "email",
    "fetch",
    "merge",
];
/// Any other address could be a repository in the folder, whose hooks a push would run.
const REMOTE_ADDRESSES: [&str; 3] = ["https://", "ssh://", "git@"];

/// The names that nothing held when the command began, or only a link, with that link's target.
pub struct Vacancies(Vec<(PathBuf, Option<PathBuf>)>);

impl Vacancies {
    pub fn of(folder: &Path, granted: &[PathBuf]) -> Self {
        let paths = RUN_LATER.iter().map(|name| folder.join(name));
        let open = paths.filter(|path| !granted.contains(path) && (path.is_symlink() || !path.exists()));
        Self(open.map(|path| (path.clone(), path.read_link().ok())).collect())
    }

    /// Renames and never deletes, as the user may have made the file meanwhile.
    pub fn set_aside(self) -> Vec<String> {
        let planted = self.0.into_iter().filter(|(path, link)| {
            path.symlink_metadata().is_ok()
                && (link.is_none() || path.read_link().ok() != *link)
                && !is_plain_repository(path)
        });
        let notes = planted.filter_map(|(path, _)| {
            let name = path.file_name()?.display();
            let free = (1..).map(|number| format!("{name}.held-{number}")).find(|held| path.with_file_name(held).symlink_metadata().is_err())?;
            Some(match std::fs::rename(&path, path.with_file_name(&free)) {
                Ok(()) => format!("{name} runs later outside the sandbox, so the new one was renamed to {free}. To create it, name it in write_paths"),
                Err(cause) => format!("{name} is new and runs later outside the sandbox, but renaming it failed ({cause}). Tell the user"),
            })
        });
        notes.collect()
    }
}

/// Whether this is a `.git` folder that makes Git run nothing.
fn is_plain_repository(path: &Path) -> bool {
    let config = path.join("config");
    let mut hooks = path.join("hooks").read_dir().into_iter().flatten().flatten();
    path.ends_with(".git")
        && !path.is_symlink()
        && !path.join("commondir").exists()
        && config.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() < 4096)
        && std::fs::read_to_string(config).is_ok_and(|config| config.lines().all(is_plain_setting))
        && hooks.all(|hook| hook.path().extension().is_some_and(|end| end == "sample"))
}

fn is_plain_setting(line: &str) -> bool {
    let line = line.trim();
    if let Some(header) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return !header.contains(['[', ']']) && PLAIN_SECTIONS.contains(&header.split(' ').next().unwrap_or_default());
    }
    match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some(("url", address)) => {
            REMOTE_ADDRESSES.iter().any(|start| address.starts_with(start)) && address.contains(':')
        }
        Some(("remote", name)) => name.chars().all(char::is_alphanumeric),
        Some((key, _)) => PLAIN_KEYS.contains(&key),
        None => line.is_empty(),
    }
}
