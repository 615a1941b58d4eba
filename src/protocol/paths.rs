//! Where Salaam keeps its files. The client and the service meet in the state folder.

use std::fs::{DirBuilder, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{Code, Env, Error, Result};

/// The longest socket path that every supported system takes.
const MAX_SOCKET_PATH: usize = 103;
const SOCKET: &str = "service.sock";

fn xdg_dir(env: &Env, variable: &str, under_home: &str) -> Result<PathBuf> {
    let base = env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || env.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let base = base.or_else(|| Some(home()?.join(under_home)));
    let unknown = || Error::new(Code::InvalidConfig, "The home folder is unknown", format!("Set HOME or {variable}."));
    Ok(base.ok_or_else(unknown)?.join("salaam"))
}

/// The folder of `config.toml`, credentials, keymaps and themes.
pub fn config_dir(env: &Env) -> Result<PathBuf> {
    xdg_dir(env, "XDG_CONFIG_HOME", ".config")
}

/// Creates a folder, and any above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::at(path))
}

/// Writes a file that only this user can read. After a crash it holds the old bytes or all of the new.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    replace().map_err(Error::at(path))
}

#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// The folder given by `--state` or `SALAAM_STATE`, or the default. Creates nothing.
    pub fn locate(given: Option<PathBuf>, env: &Env) -> Result<Self> {
        let path = match given.or_else(|| env.get("SALAAM_STATE").map(PathBuf::from)) {
            Some(path) => std::path::absolute(&path).map_err(Error::at(&path))?,
            None => xdg_dir(env, "XDG_STATE_HOME", ".local/state")?,
        };
        let state = Self(path);
        if state.0.exists() {
            state.check_owner()?;
        }
        Ok(state)
    }

    /// Creates the folder if need be, and makes it private.
    pub fn create(&self) -> Result<()> {
        create_private_dir(&self.0)?;
        if self.check_owner()?.mode() & 0o077 != 0 {
            std::fs::set_permissions(&self.0, Permissions::from_mode(0o700)).map_err(Error::at(&self.0))?;
        }
        Ok(())
    }

    fn check_owner(&self) -> Result<std::fs::Metadata> {
        let metadata = self.0.metadata().map_err(Error::at(&self.0))?;
        let problem = if !metadata.is_dir() {
            "is not a folder"
        } else if metadata.uid() != rustix::process::geteuid().as_raw() {
            "belongs to another user"
        } else if metadata.mode() & 0o1000 != 0 {
            "is shared between users"
        } else {
            return Ok(metadata);
        };
        let message = format!("The state folder {} {problem}", self.0.display());
        Err(Error::new(Code::Denied, message, "Choose a folder of your own with --state DIR or SALAAM_STATE."))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.join(SOCKET)
    }

    /// Locked for as long as a service lives.
    pub fn lock(&self) -> PathBuf {
        self.join("service.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.join("service.log")
    }

    pub fn open_log(&self) -> Result<File> {
        let mut options = File::options();
        let opened = options.create(true).append(true).mode(0o600).open(self.log());
        opened.map_err(Error::at(&self.log()))
    }

    /// The [`ServiceOptions`](super::ServiceOptions) of the last `service start`, as JSON.
    pub fn saved_options(&self) -> PathBuf {
        self.join("service.json")
    }

    /// Binds or connects through a path to the socket that is short enough for the kernel.
    pub fn with_socket<T>(&self, open: impl FnOnce(&Path) -> std::io::Result<T>) -> std::io::Result<T> {
        let socket = self.socket();
        if socket.as_os_str().len() <= MAX_SOCKET_PATH {
            open(&socket)
        } else if cfg!(target_os = "linux") {
            let folder = File::open(&self.0)?;
            open(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())))
        } else {
            let holder = tempfile::tempdir_in("/tmp")?;
            let link = holder.path().join("state");
            std::os::unix::fs::symlink(&self.0, &link)?;
            open(&link.join(SOCKET))
        }
    }
}

/// The image that this process runs, which on Linux outlives an upgrade of the file.
pub fn own_image() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
