//! The sandbox of a command. The service works out a [`View`] of the files; the command's supervisor
//! enforces it, with namespaces on Linux and Seatbelt on macOS.

#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
mod planted;
#[cfg(target_os = "linux")]
mod quiet;
mod scan;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod toolchains;
mod view;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

#[cfg(target_os = "linux")]
pub use self::namespaces::enter;
use self::planted::Vacancies;
#[cfg(not(target_os = "linux"))]
pub use self::seatbelt::enter;
pub use self::view::View;
use super::command::{Command, End};
use crate::journal::Tx;
use crate::operation::rule;
use crate::protocol::{
    Code, Digest, Env, Error, Pattern, Result, Session, StateDir, Verdict, config_dir, create_private_dir,
};

const PLACEHOLDER: &str = "# Salaam's sandbox hides this secret file.\n";
/// All that `git stash` says of a read-only `.git`.
const STASH_REFUSED: &str = "could not write index";
const NETWORK_ERRORS: [&str; 10] = [
    "could not connect",
    "couldn't connect",
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "failed to lookup address",
    "eai_again",
    "enotfound",
    "enetunreach",
];
/// Variables that lead out of the sandbox, to places that are not there.
const DEAD_ENDS: [&str; 6] =
    ["SALAAM_STATE", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY"];

/// What a command may do beyond the default.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub network: bool,
    /// Resolved paths.
    pub write_paths: Vec<PathBuf>,
    /// The user's deny rules. Those for paths win over any grant.
    pub denials: Vec<Pattern>,
    /// What the user's rules allow to be read.
    pub readable: Vec<PathBuf>,
}

impl Grants {
    /// What the user's saved rules give every command of a session, and take from it.
    pub fn by_rules(tx: &Tx, session: &Session) -> Result<Self> {
        let allowed = rule::patterns(tx, session, Verdict::Allow)?.into_iter();
        let readable = allowed.filter_map(|pattern| match pattern {
            Pattern::Read { path } => Some(path),
            _ => None,
        });
        Ok(Self {
            denials: rule::patterns(tx, session, Verdict::Deny)?,
            readable: readable.collect(),
            ..Self::default()
        })
    }
}

/// The user and network namespaces that a folder's running commands share, so that one can reach the
/// server that another started.
struct Loopback([File; 2]);

static LOOPBACKS: Mutex<BTreeMap<PathBuf, Weak<Loopback>>> = Mutex::new(BTreeMap::new());

/// The service's side of one command's sandbox.
pub struct Sandbox {
    folder: PathBuf,
    network: bool,
    loopback: Option<Arc<Loopback>>,
    vacancies: Vacancies,
}

/// The sandbox's own files for one folder, all under the state folder.
struct Store {
    /// Emptied by each new service.
    scratch: PathBuf,
    tmp: PathBuf,
    caches: PathBuf,
    /// Salaam's state and config.
    private: Vec<PathBuf>,
}

/// Whether this machine allows a sandbox. It is tried once in a service's life.
pub async fn available(state: &StateDir) -> Result<()> {
    static PROBE: tokio::sync::OnceCell<Result<()>> = tokio::sync::OnceCell::const_new();
    let probe = async || {
        let folder = state.join("sandbox/probe");
        create_private_dir(&folder)?;
        let command = Command {
            text: "true".into(),
            folder,
            env: Env::default(),
            state: state.clone(),
            timeout: Duration::from_secs(30),
            sandbox: Some(Grants::default()),
        };
        let cause = match command.run(drop, std::future::pending()).await {
            Ok(finished) if finished.end == End::Exited(0) => return Ok(()),
            Ok(finished) => finished.report().text,
            Err(error) => error.message,
        };
        let remedy = if cfg!(target_os = "linux") {
            "It needs Linux 5.12 and unprivileged user namespaces: see the sysctls user.max_user_namespaces and \
             kernel.apparmor_restrict_unprivileged_userns, or the container's security profile. Then run `salaam service stop`."
        } else {
            "It needs /usr/bin/sandbox-exec, and a service that is not itself in a sandbox."
        };
        Err(Error::new(Code::Denied, format!("No sandbox is available here ({cause})"), remedy))
    };
    PROBE.get_or_init(probe).await.clone()
}

impl Sandbox {
    /// Also takes from `env` what the command must not see. Blocks on the disk.
    pub fn prepare(folder: &Path, state: &StateDir, grants: Grants, env: &mut Env) -> Result<(Self, View)> {
        let store = Store::open(state, folder, env)?;
        let mut view = View::new(folder, &grants, &store, env)?;
        let shared = LOOPBACKS.lock().get(folder).and_then(Weak::upgrade);
        let loopback = shared.filter(|_| !grants.network);
        let path_of = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into();
        view.loopback = loopback.as_ref().map(|shared| shared.0.each_ref().map(path_of));

        *env = env.without_secrets();
        env.0.retain(|name, _| {
            !DEAD_ENDS.contains(&name.as_str()) && (grants.network || !name.to_ascii_uppercase().ends_with("_PROXY"))
        });
        let tmp = if cfg!(target_os = "linux") { Path::new("/tmp") } else { &store.tmp };
        env.0.insert("TMPDIR".into(), tmp.display().to_string());
        env.0.insert("GIT_OPTIONAL_LOCKS".into(), "0".into());
        store.redirect_caches(folder, &grants, env);
        let vacancies = Vacancies::of(folder, &grants.write_paths);
        Ok((Self { folder: folder.into(), network: grants.network, loopback, vacancies }, view))
    }

    /// Offers the namespaces of the supervisor `pid` to later commands.
    pub fn started(&mut self, pid: u32) {
        let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
        if self.loopback.is_none()
            && !self.network
            && let (Ok(user), Ok(net)) = (open("user"), open("net"))
        {
            let loopback = self.loopback.insert(Arc::new(Loopback([user, net])));
            let mut all = LOOPBACKS.lock();
            all.retain(|_, loopback| loopback.strong_count() > 0);
            all.insert(self.folder.clone(), Arc::downgrade(loopback));
        }
    }

    /// Names each denial that the end of the output shows, with the grant that lifts it.
    pub fn close(self, output: &str) -> Vec<String> {
        let mut notes = self.vacancies.set_aside();
        let output = output.to_lowercase();
        let refused = |line: &&str| {
            line.contains("read-only file system")
                || line.contains("resource busy")
                || line.contains(STASH_REFUSED)
                || cfg!(target_os = "macos") && line.contains("not permitted")
        };
        if let Some(line) = output.lines().find(refused) {
            notes.push(if line.contains(".git/") || line.contains(STASH_REFUSED) {
                r#".git is read-only. To change the repository, run this again with write_paths: [".git"]"#.into()
            } else {
                "only the folder and /tmp are writable, without .git, secret files and what the user denies. Ask for another path with write_paths".into()
            });
        }
        if !self.network && NETWORK_ERRORS.iter().any(|error| output.contains(error)) {
            notes.push("there is no outside network. Run this again with network: true".into());
        }
        if output.contains(PLACEHOLDER.trim().to_lowercase().as_str()) {
            notes.push(
                "a secret file is hidden, unless `salaam rules allow --read FILE` names it. If the command needs it, name it in write_paths".into(),
            );
        }
        notes
    }
}

impl Store {
    /// Sends build output and caches that would go where nothing can be written to the folder's own caches.
    fn redirect_caches(&self, folder: &Path, grants: &Grants, env: &mut Env) {
        let caches = match env.get("HOME") {
            _ if !cfg!(target_os = "linux") => self.caches.clone(),
            Some(home) => Path::new(home).join(".cache"),
            None => "/tmp".into(),
        };
        let is_writable = |path: &Path| {
            path.is_relative()
                || path.starts_with(folder)
                || grants.write_paths.iter().any(|above| path.starts_with(above))
        };
        for name in toolchains::CACHE_VARIABLES {
            let is_stranded = match env.get(name) {
                Some(path) => !is_writable(Path::new(path)),
                // Only Linux can put another folder in the place of the usual one.
                None => !cfg!(target_os = "linux") && toolchains::MOVED_WITHOUT_MOUNTS.contains(&name),
            };
            if is_stranded {
                env.0.insert(name.into(), caches.join(name).display().to_string());
            }
        }
    }

    fn open(state: &StateDir, folder: &Path, env: &Env) -> Result<Self> {
        static EMPTIED: Mutex<bool> = Mutex::new(false);
        let state = state.path().canonicalize().map_err(Error::at(state.path()))?;
        let key = &Digest::of(folder.as_os_str().as_encoded_bytes()).0[..16];
        let scratch = state.join("sandbox/scratch");
        let mut emptied = EMPTIED.lock();
        if !*emptied || !scratch.exists() {
            std::fs::remove_dir_all(&scratch).ok();
            create_private_dir(&scratch.join("root"))?;
            for (name, text, mode) in [("placeholder", PLACEHOLDER, 0o444), ("unreadable", "", 0)] {
                let path = scratch.join(name);
                std::fs::remove_file(&path).ok();
                std::fs::write(&path, text).map_err(Error::at(&path))?;
                std::fs::set_permissions(&path, PermissionsExt::from_mode(mode))?;
            }
            *emptied = true;
        }
        drop(emptied);
        let config = config_dir(env).ok().and_then(|path| path.canonicalize().ok());
        Ok(Self {
            tmp: scratch.join(key),
            caches: state.join("sandbox/caches").join(key),
            private: [state].into_iter().chain(config).collect(),
            scratch,
        })
    }
}
