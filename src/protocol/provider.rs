//! What a user says about a provider in `config.toml`, under `[providers.NAME]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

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

    pub fn provider(&self, id: &str) -> Option<&ProviderConfig> {
        let found = self.providers.iter().find(|(name, _)| name.eq_ignore_ascii_case(id));
        found.map(|(_, provider)| provider)
    }
}
