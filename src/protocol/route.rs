//! Routes: which model a session talks to, and where. A route holds no secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const OFFLINE: &str = "offline";
const AGENT_PREFIX: &str = "agent:";

/// Bound to a session for life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub provider: String,
    pub model: String,
    pub effort: Option<String>,
    /// `None` is `auto`: each admission resolves it from the session's access.
    pub max_output_tokens: Option<u32>,
    pub base_url: Option<String>,
    /// Other connection settings: workspace, region, project, deployment.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

impl Route {
    /// The model of a route that leaves the choice to its agent.
    pub const AGENTS_MODEL: &str = "default";

    /// The provider of a route on which an external agent takes the worker's place.
    pub fn agent_provider(name: &str) -> String {
        format!("{AGENT_PREFIX}{name}")
    }

    pub fn agent(&self) -> Option<&str> {
        self.provider.strip_prefix(AGENT_PREFIX)
    }
}

/// What a person must know of a session with an external agent.
pub fn agent_caveat(name: &str) -> String {
    format!(
        "{name} runs its own tools and model, so Salaam's sandbox, access levels and request budgets do not apply. You approve only what it asks about."
    )
}

/// What flags say about a route; the rest is resolved when a session is created.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteOptions {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub effort: Option<String>,
    pub max_output_tokens: Option<u32>,
}

impl RouteOptions {
    pub fn agent(&self) -> Option<&str> {
        self.provider.as_ref()?.strip_prefix(AGENT_PREFIX)
    }

    /// An external agent cannot be kept to reading.
    pub fn least_access(&self) -> super::Access {
        self.agent().map_or(super::Access::Read, |_| super::Access::Ask)
    }

    /// Fills the gaps from `defaults`, unless those are about another provider.
    pub fn or(self, defaults: &Self) -> Self {
        let usual = defaults.provider.as_deref().unwrap_or_default();
        if self.provider.as_ref().is_some_and(|named| !named.eq_ignore_ascii_case(usual)) {
            return self;
        }
        Self {
            provider: defaults.provider.clone(),
            model: self.model.or_else(|| defaults.model.clone()),
            base_url: self.base_url.or_else(|| defaults.base_url.clone()),
            effort: self.effort.or_else(|| defaults.effort.clone()),
            max_output_tokens: self.max_output_tokens.or(defaults.max_output_tokens),
        }
    }
}
