//! The providers, as rows of data on the wire formats: ours, and those in the user's config.

use std::borrow::Cow;

use serde::Serialize;

use crate::protocol::{Code, Config, Error, OFFLINE, ProviderConfig, Result, Wire};

pub const ANTHROPIC: &str = "anthropic";
pub const OPENAI: &str = "openai";
pub const CODEX: &str = "openai-codex";
pub const COMPATIBLE: &str = "openai-compatible";
pub const COPILOT: &str = "github-copilot";
pub const OPENROUTER: &str = "openrouter";
pub const MISTRAL: &str = "mistral";
pub const AZURE: &str = "azure";
pub const BEDROCK: &str = "amazon-bedrock";
pub const VERTEX: &str = "google-vertex";

#[derive(Clone, Debug, Serialize)]
pub struct Provider {
    pub id: Cow<'static, str>,
    pub name: Cow<'static, str>,
    /// `None` for the offline provider.
    pub wire: Option<Wire>,
    /// `None` where the user's settings decide.
    #[serde(skip)]
    pub base_url: Option<Cow<'static, str>>,
    /// The variables that may hold its key, in order of precedence.
    pub key_variables: Cow<'static, [Cow<'static, str>]>,
    pub needs_key: bool,
    /// Used when Salaam picks this provider by its credential, and offered first in setup.
    pub suggested_model: Option<&'static str>,
}

macro_rules! keys {
    ($($name:literal),*) => { &[$(Cow::Borrowed($name)),*] };
}

type Keys = &'static [Cow<'static, str>];

const fn row(
    id: &'static str,
    name: &'static str,
    wire: Option<Wire>,
    url: &'static str,
    keys: Keys,
    needs_key: bool,
    model: &'static str,
) -> Provider {
    Provider {
        id: Cow::Borrowed(id),
        name: Cow::Borrowed(name),
        wire,
        base_url: if url.is_empty() { None } else { Some(Cow::Borrowed(url)) },
        key_variables: Cow::Borrowed(keys),
        needs_key,
        suggested_model: if model.is_empty() { None } else { Some(model) },
    }
}

const fn hosted(
    id: &'static str,
    name: &'static str,
    wire: Wire,
    url: &'static str,
    keys: Keys,
    model: &'static str,
) -> Provider {
    row(id, name, Some(wire), url, keys, true, model)
}

/// A cloud is never picked by its credential, which most likely is there for something else.
const fn cloud(id: &'static str, name: &'static str, wire: Wire, keys: Keys) -> Provider {
    hosted(id, name, wire, "", keys, "")
}

const fn local(id: &'static str, name: &'static str, url: &'static str, keys: Keys) -> Provider {
    row(id, name, Some(Wire::Chat), url, keys, false, "")
}

/// In the order in which a provider is picked by its credential.
#[rustfmt::skip]
static BUILT_IN: &[Provider] = {
    use Wire::*;
    &[
        hosted("anthropic", "Anthropic", Anthropic, "https://api.anthropic.com", keys!["ANTHROPIC_API_KEY"], "claude-sonnet-5-5"),
        hosted("openai", "OpenAI", Responses, "https://api.openai.com/v1", keys!["OPENAI_API_KEY"], "gpt-6.2-sol"),
        hosted("openai-codex", "ChatGPT subscription", Responses, "https://api.openai.com/v1", keys![], "gpt-6.2-sol"),
        hosted("google", "Google Gemini", Gemini, "https://generativelanguage.googleapis.com/v1beta", keys!["GEMINI_API_KEY"], "gemini-3.8-flash"),
        hosted("openrouter", "OpenRouter", Chat, "https://openrouter.ai/api/v1", keys!["OPENROUTER_API_KEY"], "anthropic/claude-sonnet-5.5"),
        hosted("github-copilot", "GitHub Copilot", Chat, "https://api.githubcopilot.com", keys!["COPILOT_GITHUB_TOKEN"], "claude-sonnet-5.5"),
        hosted("xai", "xAI", Responses, "https://api.x.ai/v1", keys!["XAI_API_KEY"], "grok-4.7"),
        hosted("groq", "Groq", Chat, "https://api.groq.com/openai/v1", keys!["GROQ_API_KEY"], "openai/gpt-oss-120b"),
        hosted("mistral", "Mistral", Chat, "https://api.mistral.ai/v1", keys!["MISTRAL_API_KEY"], "mistral-medium-latest"),
        hosted("deepseek", "DeepSeek", Chat, "https://api.deepseek.com", keys!["DEEPSEEK_API_KEY"], "deepseek-v4-pro"),
        hosted("cerebras", "Cerebras", Chat, "https://api.cerebras.ai/v1", keys!["CEREBRAS_API_KEY"], "gpt-oss-120b"),
        hosted("together", "Together AI", Chat, "https://api.together.ai/v1", keys!["TOGETHER_API_KEY"], "moonshotai/Kimi-K3"),
        hosted("fireworks", "Fireworks", Chat, "https://api.fireworks.ai/inference/v1", keys!["FIREWORKS_API_KEY"], "accounts/fireworks/models/kimi-k3"),
        hosted("moonshotai", "Moonshot AI", Chat, "https://api.moonshot.ai/v1", keys!["MOONSHOT_API_KEY"], "kimi-k3"),
        hosted("zai", "Z.AI coding plan", Chat, "https://api.z.ai/api/coding/paas/v4", keys!["ZAI_API_KEY"], "glm-5.4"),
        hosted("minimax", "MiniMax", Anthropic, "https://api.minimax.io/anthropic", keys!["MINIMAX_API_KEY"], "MiniMax-M4"),
        hosted("meta", "Meta", Responses, "https://api.meta.ai/v1", keys!["META_API_KEY"], "muse-spark-1.3"),
        hosted("xiaomi", "Xiaomi MiMo", Chat, "https://api.xiaomimimo.com/v1", keys!["XIAOMI_API_KEY"], "mimo-v2.6-pro"),
        hosted("baseten", "Baseten", Chat, "https://inference.baseten.co/v1", keys!["BASETEN_API_KEY"], "openai/gpt-oss-120b"),
        hosted("vercel-ai-gateway", "Vercel AI Gateway", Anthropic, "https://ai-gateway.vercel.sh", keys!["AI_GATEWAY_API_KEY"], "anthropic/claude-sonnet-5.5"),
        hosted("nvidia", "NVIDIA NIM", Chat, "https://integrate.api.nvidia.com/v1", keys!["NVIDIA_API_KEY"], ""),
        hosted("huggingface", "Hugging Face", Chat, "https://router.huggingface.co/v1", keys!["HF_TOKEN"], ""),
        hosted("ant-ling", "Ant Ling", Chat, "https://api.ant-ling.com/v1", keys!["ANT_LING_API_KEY"], ""),
        hosted("moonshotai-cn", "Moonshot AI (China)", Chat, "https://api.moonshot.cn/v1", keys!["MOONSHOT_CN_API_KEY"], "kimi-k3"),
        hosted("zai-coding-cn", "Z.AI coding plan (China)", Chat, "https://open.bigmodel.cn/api/coding/paas/v4", keys!["ZAI_CODING_CN_API_KEY"], "glm-5.4"),
        hosted("minimax-cn", "MiniMax (China)", Anthropic, "https://api.minimaxi.com/anthropic", keys!["MINIMAX_CN_API_KEY"], "MiniMax-M4"),
        cloud("azure", "Azure OpenAI", Responses, keys!["AZURE_OPENAI_API_KEY"]),
        cloud("amazon-bedrock", "Amazon Bedrock", Bedrock, keys!["AWS_BEARER_TOKEN_BEDROCK"]),
        cloud("google-vertex", "Google Vertex AI", Gemini, keys!["GOOGLE_CLOUD_API_KEY"]),
        local("ollama", "Ollama", "http://127.0.0.1:11434/v1", keys![]),
        local("llama.cpp", "llama.cpp", "http://127.0.0.1:8080/v1", keys!["LLAMA_API_KEY"]),
        local("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1", keys![]),
        local("vllm", "vLLM", "http://127.0.0.1:8000/v1", keys!["VLLM_API_KEY"]),
        local(COMPATIBLE, "Any Chat Completions server", "", keys!["OPENAI_COMPATIBLE_API_KEY"]),
        row(OFFLINE, "Offline (no model)", None, "", keys![], false, ""),
    ]
};

pub(super) fn built_in(id: &str) -> Option<&'static Provider> {
    BUILT_IN.iter().find(|provider| provider.id.eq_ignore_ascii_case(id))
}

impl Provider {
    fn custom(id: &str, own: &ProviderConfig) -> Self {
        Self {
            id: id.to_owned().into(),
            name: id.to_owned().into(),
            wire: Some(Wire::Chat),
            base_url: None,
            key_variables: Cow::Borrowed(&[]),
            needs_key: own.key_variable.is_some(),
            suggested_model: None,
        }
    }

    fn configured(mut self, config: &Config) -> Self {
        if let Some(own) = config.provider(&self.id) {
            self.wire = self.wire.map(|wire| own.wire.unwrap_or(wire));
            self.base_url = own.base_url.clone().map(Cow::from).or(self.base_url);
            if let Some(variable) = &own.key_variable {
                self.key_variables = vec![variable.clone().into()].into();
            }
        }
        self
    }
}

pub fn all(config: &Config) -> impl Iterator<Item = Provider> {
    let added = config.providers.iter().filter(|(id, _)| built_in(id).is_none());
    let added = added.map(|(id, own)| Provider::custom(id, own));
    BUILT_IN.iter().cloned().chain(added).map(|provider| provider.configured(config))
}

pub fn find(id: &str, config: &Config) -> Result<Provider> {
    let found = all(config).find(|provider| provider.id.eq_ignore_ascii_case(id));
    found.ok_or_else(|| {
        let wanted = id.to_lowercase();
        let near = all(config).find(|provider| provider.name.to_lowercase().contains(&wanted));
        let hint = match near.filter(|_| !id.is_empty()) {
            Some(near) => format!("Did you mean {}? `salaam providers list` shows them all.", near.id),
            None => "`salaam providers list` shows them; add your own under [providers.NAME] in config.toml.".into(),
        };
        Error::new(Code::NotFound, format!("There is no provider named {id:?}"), hint)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::catalog;

    #[test]
    fn every_suggested_model_is_in_the_catalog() {
        let lacks = |provider: &&Provider| {
            provider.suggested_model.is_some_and(|model| catalog::find(&provider.id, model).is_none())
        };
        let missing: Vec<_> = BUILT_IN.iter().filter(lacks).map(|provider| &provider.id).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
