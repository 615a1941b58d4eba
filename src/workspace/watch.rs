//! A folder's one `notify` watcher, reduced to the set of paths that need another look.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};
use tempfile::TempDir;
use tokio::sync::watch;

use super::RelPath;

/// inotify has one watch for each folder, so ignored trees cost nothing, and one ordered queue.
const INOTIFY: bool = cfg!(target_os = "linux");
const MAX_DIRTY: usize = 20_000;
const COOKIE_TIMEOUT: Duration = Duration::from_millis(500);

/// Paths to look at again. Too many collapse into the root, which stands for everything.
#[derive(Default)]
pub struct Dirty(BTreeSet<RelPath>);

impl Dirty {
    pub fn everything() -> Self {
        Self(BTreeSet::from([RelPath::default()]))
    }

    pub fn insert(&mut self, path: RelPath) {
        self.0.insert(path);
        if self.0.len() > MAX_DIRTY {
            *self = Self::everything();
        }
    }

    /// Empties the set, leaving out each path that another one holds.
    pub fn take(&mut self) -> Vec<RelPath> {
        let paths = std::mem::take(&mut self.0);
        let outermost = |path: &&RelPath| !path.ancestors().any(|above| paths.contains(&above));
        paths.iter().filter(outermost).cloned().collect()
    }
}

#[derive(Default)]
struct Heard {
    dirty: Dirty,
    cookie: u64,
}

pub struct Watcher {
    notify: RecommendedWatcher,
    heard: Arc<(Mutex<Heard>, Condvar)>,
    cookies: TempDir,
    last_cookie: u64,
    /// Whether some folder could not be watched, as when the kernel's limit is reached.
    deaf: bool,
}

impl Watcher {
    /// `scratch` is a private folder, outside what is listed.
    pub fn start(root: &Path, scratch: &Path, changed: watch::Sender<()>) -> Option<Self> {
        let cookies = tempfile::tempdir_in(scratch).ok()?;
        let heard = Arc::<(Mutex<Heard>, Condvar)>::default();
        let handler = handler(root.into(), cookies.path().into(), heard.clone(), changed);
        let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let mut notify = RecommendedWatcher::new(handler, config).ok()?;
        if INOTIFY {
            notify.watch(cookies.path(), RecursiveMode::NonRecursive).ok()?;
        } else {
            notify.watch(root, RecursiveMode::Recursive).ok()?;
        }
        Some(Self { notify, heard, cookies, last_cookie: 0, deaf: false })
    }

    /// Must come before the folder is read, so that no change falls between the two.
    pub fn add(&mut self, folder: &Path) {
        if INOTIFY && !self.deaf {
            let failed = self.notify.watch(folder, RecursiveMode::NonRecursive).is_err();
            self.deaf = failed && folder.read_dir().is_ok();
        }
    }

    /// Waits until every change made before this call has been heard, and says whether that is sure.
    pub fn catch_up(&mut self) -> bool {
        if !INOTIFY || self.deaf {
            return false;
        }
        self.last_cookie += 1;
        let cookie = self.cookies.path().join(self.last_cookie.to_string());
        if std::fs::File::create(&cookie).is_err() {
            return false;
        }
        let (heard, arrived) = &*self.heard;
        let behind = |heard: &mut Heard| heard.cookie < self.last_cookie;
        let timed_out = arrived.wait_while_for(&mut heard.lock(), behind, COOKIE_TIMEOUT).timed_out();
        let _ = std::fs::remove_file(cookie);
        !timed_out
    }

    pub fn is_deaf(&self) -> bool {
        self.deaf
    }

    pub fn take(&mut self) -> Vec<RelPath> {
        self.heard.0.lock().dirty.take()
    }
}

fn handler(
    root: PathBuf,
    cookies: PathBuf,
    shared: Arc<(Mutex<Heard>, Condvar)>,
    changed: watch::Sender<()>,
) -> impl notify::EventHandler {
    move |event: notify::Result<notify::Event>| {
        let paths = match event {
            Ok(event) if !event.need_rescan() => event.paths,
            _ => vec![root.clone()],
        };
        let mut heard = shared.0.lock();
        for path in paths {
            if let Ok(name) = path.strip_prefix(&cookies) {
                let cookie = name.to_str().and_then(|name| name.parse().ok());
                heard.cookie = heard.cookie.max(cookie.unwrap_or(0));
                shared.1.notify_all();
            } else if let Some(path) = RelPath::inside(&root, &path) {
                heard.dirty.insert(path);
                changed.send_replace(());
            }
        }
    }
}
