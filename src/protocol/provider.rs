//! What a user says about a provider in `config.toml`, under `[providers.NAME]`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{Env, Error, Result, RouteOptions, config_dir, create_private_dir};

super::states! {
    /// The format in which a provider takes requests.
    Wire { Anthropic, Responses, Chat, Gemini, Bedrock }
}

/// Adds a provider, or changes a built-in one. It holds no secret.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub wire: Option<Wire>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    /// The environment variable that holds the key.
    pub key_variable: Option<String>,
    pub workspace: Option<String>,
    pub region: Option<String>,
    pub project: Option<String>,
    pub location: Option<String>,
    /// Azure's deployment name for each model.
    pub deployments: BTreeMap<String, String>,
    /// The OAuth application to sign in as.
    pub client_id: Option<String>,
    /// The origin of the sign-in server, where it is not the provider's public one.
    pub sign_in_url: Option<String>,
}

impl super::Config {
    /// How long a provider may be silent.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.stream_timeout_seconds.map_or(300, u32::from).into())
    }

    /// Adds a route above all that the file holds, and returns the file. `None` if this config names a route already.
    pub fn save_default(&self, route: &RouteOptions, env: &Env) -> Result<Option<PathBuf>> {
        if self.provider.is_some() || self.model.is_some() || self.base_url.is_some() {
            return Ok(None);
        }
        let folder = config_dir(env)?;
        create_private_dir(&folder)?;
        let named = folder.join("config.toml");
        // It may be a link into the user's dotfiles.
        let path = named.canonicalize().unwrap_or(named.clone());
        let lines = toml::to_string(route).map_err(Error::internal)?;
        let replace = || {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&folder))?;
            file.write_all(lines.as_bytes())?;
            if path.exists() {
                file.write_all(
                    std::fs::read_to_string(&path)?
                        .trim_start_matches('\u{feff}')
                        .as_bytes(),
                )?;
                file.as_file()
                    .set_permissions(path.metadata()?.permissions())?;
            }
            file.as_file().sync_all()?;
            Ok(file.persist(&path).map(drop)?)
        };
        replace().map_err(Error::at(&path))?;
        Ok(Some(named))
    }

    pub fn provider(&self, id: &str) -> Option<&ProviderConfig> {
        let found = self
            .providers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(id));
        found.map(|(_, provider)| provider)
    }
}
