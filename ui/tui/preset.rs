//! Finds a theme or keymap by name, with the files that it inherits from.
//!
//! A user's file lies over the built-in one of the same name, so it needs to hold only what differs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use salaam::protocol::{Code, Error, Result, parse_toml, read_settings};
use serde::de::DeserializeOwned;
use toml::Spanned;

const MAX_INHERITANCE: usize = 8;

/// A TOML table whose values remember where they were written.
pub type Table = BTreeMap<String, Spanned<String>>;

pub trait Preset: DeserializeOwned {
    /// `theme` or `keymap`; the folder's name is its plural.
    const KIND: &str;
    /// Names and texts. The first is what a user's file inherits from unless it says otherwise.
    const BUILT_IN: &[(&str, &str)];

    fn inherits(&self) -> Option<&Spanned<String>>;
}

pub struct Layer<P> {
    pub file: P,
    path: PathBuf,
    text: Cow<'static, str>,
}

impl<P: Preset> Layer<P> {
    fn parse(text: Cow<'static, str>, path: PathBuf) -> Result<Self> {
        Ok(Self { file: parse_toml(&text, &path)?, path, text })
    }

    /// An error that names this file and the line of `value`.
    pub fn error(&self, value: &Spanned<String>, problem: impl std::fmt::Display) -> Error {
        let line = self.text.get(..value.span().start).unwrap_or("").matches('\n').count() + 1;
        let message = format!("{}, line {line}: {problem}", self.path.display());
        Error::new(Code::InvalidConfig, message, "Correct that line; the file is read again when you save it.")
    }
}

pub fn folder<P: Preset>(config: &Path) -> PathBuf {
    config.join(format!("{}s", P::KIND))
}

/// The layers of `name`, the base first.
pub fn layers<P: Preset>(name: &str, config: Option<&Path>) -> Result<Vec<Layer<P>>> {
    let mut layers: Vec<Layer<P>> = Vec::new();
    let mut used = BTreeSet::new();
    let mut next = Some(name.to_owned());
    while let Some(name) = next {
        let built_in = |name: &str| P::BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let own = match config.filter(|_| used.insert(name.clone())) {
            Some(config) => read::<P>(folder::<P>(config).join(format!("{name}.toml")))?,
            None => None,
        };
        let (layer, implied) = match (own, built_in(&name)) {
            (Some(layer), Some(_)) => (layer, Some(name)),
            (Some(layer), None) => (layer, Some(P::BUILT_IN[0].0.to_owned())),
            (None, Some((name, text))) => (Layer::parse(Cow::Borrowed(text), PathBuf::from(name))?, None),
            (None, None) => return Err(unknown(&name, layers.last(), config)),
        };
        next = layer.file.inherits().map(|parent| parent.get_ref().clone()).or(implied);
        if let Some(parent) = layer.file.inherits().filter(|_| layers.len() >= MAX_INHERITANCE) {
            return Err(layer.error(parent, format!("more than {MAX_INHERITANCE} files inherit from each other")));
        }
        layers.push(layer);
    }
    layers.reverse();
    Ok(layers)
}

fn read<P: Preset>(path: PathBuf) -> Result<Option<Layer<P>>> {
    let text = read_settings(&path)?;
    text.map(|text| Layer::parse(text.into(), path)).transpose()
}

fn unknown<P: Preset>(name: &str, heir: Option<&Layer<P>>, config: Option<&Path>) -> Error {
    match heir.and_then(|heir| Some((heir, heir.file.inherits()?))) {
        Some((heir, parent)) => heir.error(parent, format!("there is no {} `{name}` to inherit from", P::KIND)),
        None => Error::new(
            Code::InvalidConfig,
            format!("There is no {} `{name}`", P::KIND),
            format!("Name one of these in config.toml: {}.", names::<P>(config).join(", ")),
        ),
    }
}

/// The built-in names, then the user's.
pub fn names<P: Preset>(config: Option<&Path>) -> Vec<String> {
    let files = config.and_then(|config| folder::<P>(config).read_dir().ok()).into_iter().flatten().flatten();
    let mut own: BTreeSet<String> =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned())).collect();
    own.retain(|name| P::BUILT_IN.iter().all(|(known, _)| known != name));
    P::BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own).collect()
}

/// A table's entries in the order in which they were written.
pub fn in_order(table: &Table) -> Vec<(&String, &Spanned<String>)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(_, value)| value.span().start);
    entries
}
