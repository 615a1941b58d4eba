//! A terminal's environment, which belongs to the session and not to the service.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Env(pub BTreeMap<String, String>);

const SECRET_PARTS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
const SECRET_WORDS: [&str; 9] = ["KEY", "KEYS", "PASS", "AUTH", "AUTHORIZATION", "PAT", "COOKIE", "DSN", "HEADERS"];

impl Env {
    pub fn current() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(text).collect())
    }

    /// A variable's value; an empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A path that no shell has seen, with the home folder for a leading `~`.
    pub fn expand_home(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.into(),
        }
    }

    /// The part that is held in memory only.
    pub fn only_secrets(&self) -> Self {
        self.split().0
    }

    /// The part that may be stored, or shown to a sandboxed command.
    pub fn without_secrets(&self) -> Self {
        self.split().1
    }

    /// The secrets and the rest. A variable that the config takes a provider's key from is secret, whatever its name.
    pub fn split(&self) -> (Self, Self) {
        let keys = super::Config::key_variables(self);
        let (secret, public) =
            self.0.clone().into_iter().partition(|(name, value)| is_secret(name, value) || keys.contains(name));
        (Self(secret), Self(public))
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| SECRET_WORDS.contains(&word))
        || name.ends_with("_PWD")
        || value.contains('@')
            && url::Url::parse(value).is_ok_and(|url| url.password().is_some() || !url.username().is_empty())
}

/// Shows names only, so that no log or panic can hold a key.
impl std::fmt::Debug for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
