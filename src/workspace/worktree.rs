//! A Git worktree and branch for one session: making it, bringing its work back, and clearing it away.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::git::{Git, fields};
use super::listing::is_cache;
use crate::journal::Tx;
use crate::protocol::{Code, Committed, Env, Error, Result, Worktree, create_private_dir};

const MAX_SLUG: usize = 24;

/// Makes a worktree under `home` at the folder's last commit, and returns it with the same folder inside it.
pub fn create(home: &Path, folder: &Path, name: &str, env: &Env) -> Result<(Worktree, PathBuf)> {
    let git = Git::open(folder, env)?;
    if git.text(&["rev-parse", "--verify", "HEAD"]).is_err() {
        let message = format!("{} has no commit for a worktree to start from", git.top.display());
        return Err(Error::new(Code::InvalidState, message, "Make a first commit, then try again."));
    }
    create_private_dir(home)?;
    let unique = &uuid::Uuid::new_v4().simple().to_string()[..6];
    let project = git.top.file_name().unwrap_or_default().to_string_lossy();
    let worktree = Worktree {
        path: home.canonicalize()?.join(slug(&project) + unique),
        branch: format!("salaam/{}{unique}", slug(name)),
        origin: git.top.clone(),
    };
    let add = ["worktree", "add", "--quiet", "-b", &worktree.branch].map(OsStr::new);
    git.run(&[&add[..], &[worktree.path.as_os_str()]].concat(), b"")?;
    let mut cwd = worktree.path.clone();
    cwd.extend(folder.canonicalize()?.strip_prefix(&git.top).unwrap_or(Path::new("")));
    std::fs::create_dir_all(&cwd).map_err(Error::at(&cwd))?;
    Ok((worktree, cwd))
}

/// The leading words of a name, each followed by a dash.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = String::new();
    for word in words {
        if slug.len() + word.len() > MAX_SLUG {
            break;
        }
        slug += &(word.to_ascii_lowercase() + "-");
    }
    slug
}

/// Commits what is pending, then merges into the origin's branch. A conflict leaves the origin untouched.
pub fn merge(worktree: &Worktree, env: &Env, message: &str) -> Result<Committed> {
    let own = Git::open(&worktree.path, env)?;
    let pending = own.pending()?;
    if !pending.is_empty() {
        own.commit(&pending, message)?;
    }
    let work = own.text(&["rev-parse", "HEAD"])?;
    let origin = Git::open(&worktree.origin, env)?;
    let range = format!("HEAD...{work}");
    let files = origin.run(&["diff", "--name-only", "-z", "--no-renames", &range], b"")?;
    if files.is_empty() {
        let message = format!("{} has no work that {} lacks", worktree.branch, origin.top.display());
        return Err(Error::new(Code::InvalidState, message, "There is nothing to bring back."));
    }
    origin.refuse_filtered(&files)?;
    let trial = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", "HEAD", &work];
    let trial = origin.output(&trial, b"")?;
    if trial.status.code() == Some(1) {
        let conflicts: Vec<_> = fields(&trial.stdout).skip(1).map(String::from_utf8_lossy).collect();
        return Err(Error::new(
            Code::InvalidState,
            format!("Nothing was merged, as both sides changed {}", conflicts.join(", ")),
            format!(
                "The work is committed on its branch. Run `git merge {}` in {} to resolve that.",
                worktree.branch,
                origin.top.display()
            ),
        ));
    }
    let title = format!("Merge branch '{}'", worktree.branch);
    origin.run(&["merge", "--ff", "--no-overwrite-ignore", "--no-autostash", "-m", &title, &work], b"")?;
    origin.head(fields(&files).count())
}

/// Deletes a worktree that holds nothing of its own, and says whether it is gone.
pub fn remove_if_unchanged(worktree: &Worktree, env: &Env) -> Result<bool> {
    if !worktree.path.exists() {
        return Ok(true);
    }
    let own = Git::open(&worktree.path, env)?;
    let mut files = own.status(&["--untracked-files=normal", "--ignored=matching"])?;
    files.retain(|file| !file.is_folder() || !is_cache(&own.top.join(file.as_path())));
    let origin = Git::open(&worktree.origin, env)?;
    let merged = ["merge-base", "--is-ancestor", &own.text(&["rev-parse", "HEAD"])?, "HEAD"];
    if !files.is_empty() || origin.text(&merged).is_err() {
        return Ok(false);
    }
    origin.run(&[OsStr::new("worktree"), OsStr::new("remove"), worktree.path.as_os_str()], b"")?;
    // Git keeps a branch that is not merged, which is as it should be.
    origin.output(&["branch", "--delete", &worktree.branch], b"")?;
    Ok(true)
}

pub fn insert(tx: &Tx, worktree: &Worktree) -> Result<()> {
    let row = (worktree.path.to_string_lossy(), &worktree.branch, worktree.origin.to_string_lossy());
    tx.run("INSERT INTO worktrees (path, branch, origin) VALUES (?, ?, ?)", row)?;
    Ok(())
}

fn worktree(row: &rusqlite::Row) -> rusqlite::Result<Worktree> {
    let path = |column| row.get::<_, String>(column).map(PathBuf::from);
    Ok(Worktree { path: path(0)?, branch: row.get(1)?, origin: path(2)? })
}

/// The worktree that a folder lies in.
pub fn holding(tx: &Tx, folder: &Path) -> Result<Option<Worktree>> {
    let query = "SELECT path, branch, origin FROM worktrees WHERE instr(? || '/', path || '/') = 1";
    tx.optional(query, (folder.to_string_lossy(),), worktree)
}

pub fn all(tx: &Tx) -> Result<Vec<Worktree>> {
    tx.all("SELECT path, branch, origin FROM worktrees", (), worktree)
}

pub fn forget(tx: &Tx, worktree: &Worktree) -> Result<()> {
    tx.run("DELETE FROM worktrees WHERE path = ?", (worktree.path.to_string_lossy(),))?;
    Ok(())
}
