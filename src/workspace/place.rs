//! Where a path that a model or a user wrote really leads, and whether that is a reason to ask.

use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::secret;
use crate::protocol::{Code, Concern, Env, Error, Result};

const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Absolute, with every link resolved. It need not exist.
    pub real: PathBuf,
    /// `real`, relative to the folder if it is inside.
    pub shown: String,
    pub outside: bool,
    pub secret: bool,
    pub runs_later: bool,
}

impl Place {
    pub fn resolve(folder: &Path, given: &str, env: &Env) -> Result<Self> {
        if given.len() > MAX_PATH_BYTES || given.contains('\0') {
            return Err(Error::new(
                Code::InvalidInput,
                "That is not a path",
                format!("A path has at most {MAX_PATH_BYTES} bytes and no NUL."),
            ));
        }
        let folder = folder.canonicalize().map_err(|cause| {
            Error::new(
                Code::NotFound,
                format!("The session's folder {} cannot be opened: {cause}", folder.display()),
                "The user has to restore the folder, or give the session another.",
            )
        })?;
        let written = env.expand_home(given);
        let mut real = folder.clone();
        let mut links = 0;
        follow(&mut real, &written, &mut links)?;
        let inside = real.strip_prefix(&folder).ok();
        let near = inside.unwrap_or(&real);
        // A link named `.env` or `.envrc` lends its meaning to whatever it points at.
        let named = written.strip_prefix(&folder).unwrap_or(&written);
        let linked = |judge: fn(&Path) -> bool| links > 0 && judge(named);
        Ok(Self {
            shown: if near.as_os_str().is_empty() { ".".into() } else { near.display().to_string() },
            outside: inside.is_none(),
            secret: secret::is_secret(&real) || linked(secret::is_secret),
            runs_later: secret::runs_later(near) || linked(secret::runs_later),
            real,
        })
    }

    /// The gravest reason to ask before reading it.
    pub fn read_concern(&self) -> Option<Concern> {
        self.secret.then_some(Concern::Secret).or(self.outside.then_some(Concern::Outside))
    }

    pub fn write_concern(&self) -> Option<Concern> {
        (self.runs_later && !self.secret).then_some(Concern::RunsLater).or(self.read_concern())
    }
}

/// The top of the repository that holds a folder, or else the folder. One that holds the home folder or `/tmp` is no project.
pub fn top_of<'a>(folder: &'a Path, env: &Env) -> &'a Path {
    let home = env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok()).unwrap_or("/".into());
    let mut projects =
        folder.ancestors().take_while(|above| !home.starts_with(above) && !Path::new("/tmp").starts_with(above));
    projects.find(|above| above.join(".git").exists()).unwrap_or(folder)
}

/// Opens a resolved path to read it. It follows no link that has appeared since, and never waits for a pipe.
pub fn open(real: &Path) -> std::io::Result<std::fs::File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(rustix::fs::CWD, real, flags, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS) {
        // Old kernels and some containers lack the call.
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {}
        opened => return Ok(opened?.into()),
    }
    Ok(rustix::fs::open(real, flags, Mode::empty())?.into())
}

/// Unlike `canonicalize`, this goes on past a missing part and through a dangling link.
fn follow(real: &mut PathBuf, path: &Path, links: &mut usize) -> Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(part),
            Component::Normal(name) => {
                real.push(name);
                let Ok(target) = real.read_link() else {
                    continue;
                };
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Error::new(
                        Code::InvalidInput,
                        format!("{} is part of a loop of symbolic links", real.display()),
                        "Use the path of a real file.",
                    ));
                }
                real.pop();
                follow(real, &target, links)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("project");
        std::fs::create_dir(&folder).unwrap();
        for (target, link) in [("../new.txt", "dangling"), (".env", "notes"), ("setup.sh", ".envrc"), ("loop", "loop")]
        {
            symlink(target, folder.join(link)).unwrap();
        }
        let resolve = |given| Place::resolve(&folder, given, &Env::default());

        assert_eq!(resolve("a/../b/./c.txt").unwrap().shown, "b/c.txt");
        assert_eq!(resolve("").unwrap().shown, ".");
        assert!(!resolve("../project/x").unwrap().outside);
        assert!(resolve("../project-2/x").unwrap().outside);
        assert!(resolve("missing/../dangling").unwrap().outside);
        assert!(resolve("notes").unwrap().secret);
        assert!(resolve(".envrc").unwrap().runs_later);
        assert_eq!(resolve("loop").unwrap_err().code, Code::InvalidInput);
    }
}
