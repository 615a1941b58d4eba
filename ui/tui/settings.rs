//! Chooses the theme and the keymap, and reads them again when a file is saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use salaam::protocol::{Code, Config, Env, Error, config_dir};
use tokio::sync::Notify;

use super::app::{App, Dirty};
use super::keymap::{Keymap, KeymapFile};
use super::picker::{Item, Picker};
use super::preset::{self, Preset};
use super::theme::{Depth, Theme, ThemeFile};

/// An editor's save is several file events.
const SETTLE: Duration = Duration::from_millis(40);

pub struct Settings {
    folder: Option<PathBuf>,
    depth: Depth,
    light_background: bool,
    /// Chosen on the screen, for this run.
    theme: Option<String>,
    keymap: Option<String>,
}

impl Settings {
    pub fn new(env: &Env) -> Self {
        let light_background =
            env.get("COLORFGBG").is_some_and(|colours| colours.ends_with(";15") || colours.ends_with(";7"));
        Self { folder: config_dir(env).ok(), depth: Depth::of(env), light_background, theme: None, keymap: None }
    }

    /// A file that is wrong is reported, and the default takes its place.
    pub fn load(&self) -> (Theme, Keymap, Option<Error>) {
        let folder = self.folder.as_deref();
        let mut problem = None;
        let config = folder
            .and_then(|folder| Config::read(folder).map_err(|error| problem = Some(error)).ok())
            .unwrap_or_default();
        let theme = |named, folder| Theme::load(self.depth.theme(named, self.light_background), folder, self.depth);
        let theme = theme(self.theme.as_deref().or(config.theme.as_deref()), folder).unwrap_or_else(|error| {
            problem = Some(error);
            theme(None, None).unwrap_or_default()
        });
        let keymap = Keymap::load(self.keymap.as_deref().or(config.keymap.as_deref()).unwrap_or("default"), folder);
        let keymap = keymap.map_err(|error| problem = Some(error)).unwrap_or_default();
        (theme, keymap, problem)
    }

    fn chosen(&mut self, kind: &str) -> &mut Option<String> {
        if kind == ThemeFile::KIND { &mut self.theme } else { &mut self.keymap }
    }
}

fn folders(config: &Path) -> [PathBuf; 3] {
    [config.into(), preset::folder::<ThemeFile>(config), preset::folder::<KeymapFile>(config)]
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// Watches each folder of settings, or else the one in which it would appear, and wherever its links lead.
fn watch(watcher: &mut impl Watcher, config: &Path) {
    for folder in folders(config) {
        let files = folder.read_dir().into_iter().flatten().flatten();
        let links = files.map(|file| file.path()).filter(|path| is_toml(path) && path.is_symlink());
        let targets = links.filter_map(|link| Some(link.canonicalize().ok()?.parent()?.to_owned()));
        let nearest = folder.ancestors().find(|path| path.is_dir()).map(Path::to_owned);
        for folder in nearest.into_iter().chain(targets) {
            let _ = watcher.watch(&folder, RecursiveMode::NonRecursive);
        }
    }
}

impl App {
    fn reload_settings(&mut self) {
        let problem;
        (self.cx.theme, self.cx.keymap, problem) = self.settings.load();
        self.error = problem.or(self.error.take().filter(|error| error.code != Code::InvalidConfig));
        self.panes.values_mut().for_each(|pane| pane.follow_keymap(&self.cx.keymap));
        self.dirty = Dirty::Everything;
    }

    pub(super) fn suit_background(&mut self, light: bool) {
        if std::mem::replace(&mut self.settings.light_background, light) != light {
            self.cx.theme = self.settings.load().0;
            self.dirty = Dirty::Everything;
        }
    }

    pub(super) fn watch_settings(&self) {
        let Some(folder) = self.settings.folder.clone() else { return };
        let (saved, jobs) = (Arc::new(Notify::new()), self.cx.jobs.clone());
        let (signal, own) = (saved.clone(), folders(&folder));
        let on_event = move |event: notify::Result<notify::Event>| {
            let is_settings = |path: &PathBuf| is_toml(path) || own.iter().any(|folder| folder.starts_with(path));
            if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(is_settings)) {
                signal.notify_one();
            }
        };
        // Without a watcher, files are still read at each start.
        let Ok(mut watcher) = notify::recommended_watcher(on_event) else { return };
        watch(&mut watcher, &folder);
        tokio::task::spawn_local(async move {
            loop {
                saved.notified().await;
                tokio::time::sleep(SETTLE).await;
                watch(&mut watcher, &folder);
                let _ = jobs.send(Box::new(App::reload_settings));
            }
        });
    }

    /// Shows a theme without choosing it. `None` goes back to the chosen one.
    fn try_theme(&mut self, name: Option<String>) {
        let chosen = self.settings.theme.clone();
        self.settings.theme = name.or(chosen.clone());
        self.cx.theme = self.settings.load().0;
        self.settings.theme = chosen;
    }

    pub(super) fn choose_theme(&mut self, name: &str) {
        self.choose::<ThemeFile>(name);
    }

    pub(super) fn choose_keymap(&mut self, name: &str) {
        self.choose::<KeymapFile>(name);
    }

    fn choose<P: Preset + 'static>(&mut self, name: &str) {
        if name.is_empty() {
            let names = preset::names::<P>(self.settings.folder.as_deref());
            let items = names.into_iter().map(|name| Item::new(name.clone(), name)).collect();
            let picker = Picker::new(format!("Choose a {}", P::KIND), items, |name: String, cx| {
                cx.later(move |app| app.choose::<P>(&name))
            });
            return self.cx.push(picker.previewing(|name, cx| {
                let name = name.filter(|_| P::KIND == ThemeFile::KIND).cloned();
                cx.later(|app| app.try_theme(name))
            }));
        }
        if let Err(error) = preset::layers::<P>(name, self.settings.folder.as_deref()) {
            return self.fail(&error);
        }
        *self.settings.chosen(P::KIND) = Some(name.into());
        self.reload_settings();
        self.notice(format!("To keep it, put {} = \"{name}\" in config.toml", P::KIND));
    }
}
