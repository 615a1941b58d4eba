//! `config.toml`, and the one way that a TOML file written by a user is read.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Code, Env, Error, Result, RouteOptions, config_dir, create_private_dir, replace_file};

const FILE: &str = "config.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub effort: Option<String>,
    pub max_output_tokens: Option<u32>,
    /// For a model that the catalog lacks.
    pub context_window: Option<u64>,
    pub requests_per_attempt: Option<std::num::NonZeroU32>,
    /// How many times a request that was turned away as too busy is followed by another.
    pub retries: u8,
    pub stream_timeout_seconds: Option<std::num::NonZeroU32>,
    pub approval_timeout_seconds: Option<std::num::NonZeroU32>,
    pub mcp: std::collections::BTreeMap<String, super::McpServer>,
    pub providers: std::collections::BTreeMap<String, super::ProviderConfig>,
    pub agents: std::collections::BTreeMap<String, AgentConfig>,
    pub theme: Option<String>,
    pub keymap: Option<String>,
    /// A program and its arguments, run for news while nobody is attached.
    pub notify: Vec<String>,
}

/// An external agent. Under a preset's name, `command` may be left out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub command: Vec<String>,
    pub env: std::collections::BTreeMap<String, String>,
}

impl Config {
    /// Reads the config of the user whose environment this is; no file means the defaults.
    pub fn load(env: &Env) -> Result<Self> {
        Self::read(&config_dir(env)?)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        parse_toml(&read_settings(&path)?.unwrap_or_default(), &path)
    }

    /// The variables that providers take their keys from. A mistake in the file must not make those public, so then
    /// every word counts that follows `key_variable` on its line.
    pub(super) fn key_variables(env: &Env) -> Vec<String> {
        if let Ok(config) = Self::load(env) {
            return config.providers.into_values().filter_map(|provider| provider.key_variable).collect();
        }
        let text = config_dir(env).and_then(|folder| read_settings(&folder.join(FILE))).ok().flatten();
        let values = text.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once("key_variable"));
        let words = values.flat_map(|(_, rest)| rest.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.map(String::from).collect()
    }

    /// Changes the text of a valid file, keeping its mode, its line endings and any link into the user's dotfiles.
    /// Returns the file.
    pub fn rewrite(env: &Env, change: impl FnOnce(&str) -> Result<String>) -> Result<PathBuf> {
        let folder = config_dir(env)?;
        let named = folder.join(FILE);
        let path = named.canonicalize().unwrap_or(named.clone());
        let old = read_settings(&path)?.unwrap_or_default();
        parse_toml::<Self>(&old, &path)?;
        let mut new = change(old.trim_start_matches('\u{feff}'))?;
        if old.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
            new = new.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        let original = path.metadata();
        create_private_dir(&folder)?;
        replace_file(&path, new.as_bytes())?;
        if let Ok(original) = original {
            std::fs::set_permissions(&path, original.permissions()).map_err(Error::at(&path))?;
        }
        Ok(named)
    }

    /// Adds a route above all that the file holds, and returns the file. `None` if this config names a route already.
    pub fn save_default(&self, route: &RouteOptions, env: &Env) -> Result<Option<PathBuf>> {
        if self.provider.is_some() || self.model.is_some() || self.base_url.is_some() {
            return Ok(None);
        }
        let lines = toml::to_string(route).map_err(Error::internal)?;
        Self::rewrite(env, |old| Ok(lines + old)).map(Some)
    }
}

/// The text of a config, theme or keymap. `None` if there is no such file.
pub fn read_settings(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::new(
            Code::InvalidConfig,
            format!("{}: {cause}", path.display()),
            "Save it as readable UTF-8 text.",
        )),
    }
}

/// An error names `path` and the line.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    toml::from_str(text).map_err(|cause: toml::de::Error| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        let line = before.matches('\n').count() + 1;
        let note = lookalike_note(text, line);
        let message = format!("{}, line {line}: {}{note}", path.display(), cause.message());
        Error::new(Code::InvalidConfig, message, "Correct that line and try again.")
    })
}

/// Names a character that comes along with text from a web page, and looks like one that a parser wants.
pub fn lookalike_note(text: &str, line: usize) -> &'static str {
    match text.lines().nth(line.saturating_sub(1)).unwrap_or("") {
        line if line.contains('\u{a0}') => "; the line has a no-break space",
        line if line.contains(['“', '”', '‘', '’']) => "; the line has curly quotes",
        _ => "",
    }
}
