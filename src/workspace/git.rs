//! Runs Git in a user's repository, without the hooks, filters and other programs that it names.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::RelPath;
use crate::protocol::{Code, Committed, Env, Error, Result};

/// The settings through which a repository could start a program.
const PROGRAMS: &str =
    r"^(filter\..+\.(clean|smudge|process)|hook\..+\.command|merge\..+\.driver|gpg\..*(program|command))$";

const MAX_TRACKED_BUT_IGNORED: usize = 5000;

pub fn is_in_repository(folder: &Path) -> bool {
    folder.ancestors().any(|above| above.join(".git").exists())
}

/// Up to a limit, as nothing watches these and so every snapshot looks at each.
pub fn tracked_but_ignored(folder: &Path) -> Vec<RelPath> {
    let list = || {
        let git = Git::open(folder, &Env::current()).ok()?;
        let listed = git.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"], b"").ok()?;
        let inside = |name| RelPath::inside(folder, &git.top.join(OsStr::from_bytes(name)));
        Some(fields(&listed).filter_map(inside).take(MAX_TRACKED_BUT_IGNORED).collect())
    };
    is_in_repository(folder).then(list).flatten().unwrap_or_default()
}

pub struct Git {
    /// The top of the checkout.
    pub top: PathBuf,
    env: Env,
    overrides: Vec<(String, &'static str)>,
    /// The names of the repository's own filters, which are turned off.
    filters: Vec<String>,
}

impl Git {
    pub fn open(folder: &Path, env: &Env) -> Result<Self> {
        let fixed = [
            ("core.hooksPath", "/dev/null"),
            ("core.fsmonitor", "false"),
            ("maintenance.auto", "false"),
            ("submodule.recurse", "false"),
            ("protocol.allow", "never"),
        ];
        let mut git = Self {
            top: folder.into(),
            env: env.clone(),
            overrides: fixed.map(|(key, value)| (key.into(), value)).into(),
            filters: Vec::new(),
        };
        let top = git.output(&["rev-parse", "--show-toplevel"], b"")?;
        if !top.status.success() {
            let message = format!("{} is not in a Git repository", folder.display());
            return Err(Error::new(Code::InvalidState, message, "Run `git init` there, and make a first commit."));
        }
        git.top = OsStr::from_bytes(top.stdout.strip_suffix(b"\n").unwrap_or(&top.stdout)).into();
        git.disarm()?;
        Ok(git)
    }

    /// The user's own settings stay: Git LFS and commit signing are usually among them.
    fn disarm(&mut self) -> Result<()> {
        let list = ["config", "-z", "--show-scope", "--name-only", "--get-regexp", PROGRAMS];
        let found = self.output(&list, b"")?.stdout;
        let fields: Vec<_> = fields(&found).map(String::from_utf8_lossy).collect();
        for [scope, key] in fields.as_chunks().0 {
            if scope == "global" || scope == "system" {
                continue;
            }
            match key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.')) {
                Some((name, _)) => {
                    self.overrides.push((key.to_string(), ""));
                    self.overrides.push((format!("filter.{name}.required"), "false"));
                    self.filters.push(name.into());
                }
                // A hook that is left out passes; a signature or a merge that cannot be made fails.
                None if key.starts_with("hook.") => self.overrides.push((key.to_string(), "true")),
                None => self.overrides.push((key.to_string(), "false")),
            }
        }
        Ok(())
    }

    pub fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut git = Command::new("git");
        git.current_dir(&self.top).args(arguments).stdin(stdin).process_group(0);
        git.env_clear().envs(self.env.0.iter().filter(|(name, _)| is_passed_on(name)));
        git.env("GIT_LITERAL_PATHSPECS", "1").env("GIT_TERMINAL_PROMPT", "0");
        git.env("GIT_CONFIG_COUNT", self.overrides.len().to_string());
        for (index, (key, value)) in self.overrides.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.output().map_err(|cause| {
            let message = format!("Git did not start in {}: {cause}", self.top.display());
            Error::new(
                Code::InvalidState,
                message,
                "Check that the folder exists and that Git 2.38 or newer is on PATH.",
            )
        })
    }

    pub fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(arguments, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = if output.stderr.is_empty() { output.stdout } else { output.stderr };
        let message = format!("Git refused: {}", String::from_utf8_lossy(&said).trim());
        let hint = format!("Settle that in {}, then try again.", self.top.display());
        Err(Error::new(Code::InvalidState, message, hint))
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments, b"")?).trim().into())
    }

    /// The files that differ from the last commit, relative to the top.
    pub fn pending(&self) -> Result<Vec<RelPath>> {
        self.status(&["--untracked-files=all"])
    }

    pub fn status(&self, flags: &[&str]) -> Result<Vec<RelPath>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"];
        let listed = self.run(&[&status, flags].concat(), b"")?;
        let paths = fields(&listed).filter_map(|line| line.get(3..));
        Ok(paths.map(|path| RelPath(path.into())).collect())
    }

    /// Commits these files alone; whatever else is staged stays staged.
    pub fn commit(&self, files: &[RelPath], message: &str) -> Result<Committed> {
        if message.trim().is_empty() {
            return Err(Error::new(
                Code::InvalidInput,
                "The commit message is empty",
                "Say in a line what the changes do.",
            ));
        }
        let list = joined(files.iter());
        self.refuse_filtered(&list)?;
        self.run(&["var", "GIT_COMMITTER_IDENT"], b"")?;
        // Git commits only names that it knows. All else in the index must outlast a commit that fails.
        let index = self.run(&["ls-files", "-z"], b"")?;
        let known: HashSet<_> = fields(&index).collect();
        let new = joined(files.iter().filter(|file| !known.contains(&file.0[..])));
        self.run(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &new)?;
        let commit = ["commit", "--quiet", "--only", "-m", message, "--pathspec-from-file=-", "--pathspec-file-nul"];
        if let Err(refusal) = self.run(&commit, &list) {
            self.run(&["update-index", "--force-remove", "-z", "--stdin"], &new)?;
            return Err(refusal);
        }
        self.head(files.len())
    }

    /// Without its filter, a file that the repository keeps encrypted would be committed in the clear.
    pub fn refuse_filtered(&self, list: &[u8]) -> Result<()> {
        if self.filters.is_empty() {
            return Ok(());
        }
        let attributes = self.run(&["check-attr", "-z", "--stdin", "filter"], list)?;
        let fields: Vec<_> = fields(&attributes).map(String::from_utf8_lossy).collect();
        let is_off = |[_, _, filter]: &&[_; 3]| self.filters.iter().any(|name| name == filter);
        match fields.as_chunks().0.iter().find(is_off) {
            Some([file, _, filter]) => Err(Error::new(
                Code::Denied,
                format!("{file} needs this repository's `{filter}` filter, which Salaam does not run"),
                format!("Do this one with Git yourself, in {}.", self.top.display()),
            )),
            None => Ok(()),
        }
    }

    pub fn head(&self, files: usize) -> Result<Committed> {
        Ok(Committed {
            commit: self.text(&["rev-parse", "--short", "HEAD"])?,
            branch: self.text(&["rev-parse", "--abbrev-ref", "HEAD"])?,
            files,
            left_in: Vec::new(),
        })
    }
}

/// Other `GIT_` variables could point Git at another repository or index.
fn is_passed_on(name: &str) -> bool {
    let kept = ["GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
    !name.starts_with("GIT_") || kept.iter().any(|prefix| name.starts_with(prefix))
}

fn joined<'a>(files: impl Iterator<Item = &'a RelPath>) -> Vec<u8> {
    files.flat_map(|file| [&file.0[..], b"\0"].concat()).collect()
}

pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// Commits those of a folder's `files` that Git does not ignore and has not got yet.
pub fn commit(folder: &Path, env: &Env, files: &[RelPath], message: &str) -> Result<Committed> {
    let git = Git::open(folder, env)?;
    let from_top = |file: &RelPath| RelPath::inside(&git.top, &folder.join(file.as_path()));
    let files: HashSet<_> = files.iter().filter_map(from_top).collect();
    let mut pending = git.pending()?;
    pending.retain(|file| files.contains(file));
    let is_nested = |above: &RelPath| !above.is_root() && git.top.join(above.as_path()).join(".git").exists();
    let nested: BTreeSet<_> = files.iter().filter_map(|file| file.ancestors().find(is_nested)).collect();
    let left_in: Vec<_> = nested.iter().map(RelPath::to_string).collect();
    if pending.is_empty() {
        let hint = match left_in.first() {
            Some(nested) => format!("{nested} is a repository of its own: commit there with Git."),
            None => "These changes are committed already, or Git ignores the files.".into(),
        };
        return Err(Error::new(Code::InvalidState, "There is nothing to commit", hint));
    }
    Ok(Committed { left_in, ..git.commit(&pending, message)? })
}
