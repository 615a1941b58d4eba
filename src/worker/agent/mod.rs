//! An external agent in the worker's place: the client's side of the Agent Client Protocol.
//!
//! This speaks and translates. As with our own worker, the service decides and records.

mod call;
mod link;
mod prompt;

use std::path::Path;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::call::AgentCall;
pub use self::link::{Heard, Link, Permission};
pub use self::prompt::Briefing;
use crate::protocol::{Code, Error, Result, Route, Stop, Tokens, VERSION};

/// An agent's own session, open on a link.
pub struct Conversation {
    pub id: acp::SessionId,
    /// Whether the agent has the session's earlier turns.
    pub remembers: bool,
    abilities: acp::AgentCapabilities,
}

/// What the answers to `session/new`, `load` and `resume` have in common.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Opened {
    config_options: Option<Vec<serde_json::Value>>,
}

impl Conversation {
    /// Goes back to the agent's `earlier` session if it can, and else begins one.
    pub async fn open(link: &mut Link, folder: &Path, route: &Route, earlier: Option<String>) -> Result<Self> {
        let hello = acp::InitializeRequest::new(ProtocolVersion::V1)
            .client_info(acp::Implementation::new("salaam", VERSION).title("Salaam"));
        let hello: acp::InitializeResponse = link.call("initialize", hello).await?;
        if hello.protocol_version != ProtocolVersion::V1 {
            return Err(Error::new(
                Code::VersionMismatch,
                format!("{} speaks version {} of the Agent Client Protocol", link.name, hello.protocol_version),
                "Salaam speaks version 1. Use a release of the agent that does too.",
            ));
        }
        let abilities = hello.agent_capabilities;
        let back = match earlier.clone() {
            Some(id) if abilities.session_capabilities.resume.is_some() => {
                Some(link.call::<Option<Opened>>("session/resume", acp::ResumeSessionRequest::new(id, folder)).await)
            }
            Some(id) if abilities.load_session => {
                Some(link.call("session/load", acp::LoadSessionRequest::new(id, folder)).await)
            }
            _ => None,
        };
        let (id, remembers, settings) = match back.zip(earlier) {
            Some((Ok(opened), id)) => {
                let settings = opened.unwrap_or_default().config_options.into_iter().flatten();
                (id.into(), true, settings.filter_map(|setting| serde_json::from_value(setting).ok()).collect())
            }
            Some((Err(error), _)) if error.code != Code::ProviderError => return Err(error),
            _ => {
                let new: acp::NewSessionResponse =
                    link.call("session/new", acp::NewSessionRequest::new(folder)).await?;
                (new.session_id, false, new.config_options.unwrap_or_default())
            }
        };
        let conversation = Self { id, remembers, abilities };
        let mut settings = settings;
        let model = Some(&route.model).filter(|model| *model != Route::AGENTS_MODEL);
        for (flag, category, wanted) in [
            ("--model", acp::SessionConfigOptionCategory::Model, model),
            ("--effort", acp::SessionConfigOptionCategory::ThoughtLevel, route.effort.as_ref()),
        ] {
            let Some(wanted) = wanted else { continue };
            let (setting, value) = choose(&link.name, flag, &settings, &category, wanted)?;
            let set = acp::SetSessionConfigOptionRequest::new(conversation.id.clone(), setting, value);
            let set: acp::SetSessionConfigOptionResponse = link.call("session/set_config_option", set).await?;
            settings = set.config_options;
        }
        Ok(conversation)
    }

    /// Whether another process of the agent could go on with it.
    pub fn can_reopen(&self) -> bool {
        self.abilities.load_session || self.abilities.session_capabilities.resume.is_some()
    }

    pub fn cancel(&self, link: &Link) {
        link.notify("session/cancel", acp::CancelNotification::new(self.id.clone()));
    }
}

/// The agent's setting of this category, and its value that `wanted` names.
fn choose(
    agent: &str,
    flag: &str,
    settings: &[acp::SessionConfigOption],
    category: &acp::SessionConfigOptionCategory,
    wanted: &str,
) -> Result<(acp::SessionConfigId, acp::SessionConfigValueId)> {
    const LISTED: usize = 30;
    let mut choices = Vec::new();
    for setting in settings.iter().filter(|setting| setting.category.as_ref() == Some(category)) {
        let acp::SessionConfigKind::Select(select) = &setting.kind else {
            continue;
        };
        let options = match &select.options {
            acp::SessionConfigSelectOptions::Ungrouped(options) => options.iter().collect(),
            acp::SessionConfigSelectOptions::Grouped(groups) => {
                groups.iter().flat_map(|group| &group.options).collect()
            }
            _ => Vec::new(),
        };
        choices.extend(options.into_iter().map(|option| (&setting.id, &option.value)));
    }
    if let Some(&(setting, value)) = choices.iter().find(|(_, value)| value.0.eq_ignore_ascii_case(wanted)) {
        return Ok((setting.clone(), value.clone()));
    }
    choices.sort_by_key(|(_, value)| !value.0.contains(wanted));
    let names: Vec<_> = choices.iter().take(LISTED).map(|(_, value)| &*value.0).collect();
    let hint = match choices.len() {
        0 => format!("It offers no choice. Start a session without {flag}."),
        1..=LISTED => format!("Start a session with one of {}.", names.join(", ")),
        count => format!("Start a session with one of its {count}, such as {}.", names.join(", ")),
    };
    Err(Error::new(Code::InvalidInput, format!("{agent} does not take {flag} {wanted}"), hint))
}

/// The answer to a prompt. Its `usage` is a draft part of the protocol, which agents already send.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    stop_reason: Lenient<acp::StopReason>,
    usage: Option<Lenient<Counts>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    Known(T),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    input_tokens: u32,
    output_tokens: u32,
    cached_read_tokens: Option<u32>,
    cached_write_tokens: Option<u32>,
}

impl Ending {
    /// An error if the agent stopped short of an answer.
    pub fn stop(&self, agent: &str) -> Result<Stop> {
        let short = |code, how| Err(Error::new(code, format!("{agent} {how}"), "Send another instruction to go on."));
        match self.stop_reason {
            Lenient::Known(acp::StopReason::MaxTokens) => Ok(Stop::OutputLimit),
            Lenient::Known(acp::StopReason::Refusal) => Ok(Stop::Refused),
            Lenient::Known(acp::StopReason::Cancelled) => short(Code::Cancelled, "stopped its turn"),
            Lenient::Known(acp::StopReason::MaxTurnRequests) => {
                short(Code::BudgetExhausted, "reached its own limit of model requests")
            }
            _ => Ok(Stop::Finished),
        }
    }

    pub fn tokens(&self) -> Option<Tokens> {
        let Some(Lenient::Known(counts)) = &self.usage else {
            return None;
        };
        Some(Tokens {
            input: counts.input_tokens.into(),
            output: counts.output_tokens.into(),
            cache_read: counts.cached_read_tokens.unwrap_or(0).into(),
            cache_write: counts.cached_write_tokens.unwrap_or(0).into(),
        })
    }
}

/// Content as the transcript shows it.
pub fn words(content: &acp::ContentBlock) -> &str {
    match content {
        acp::ContentBlock::Text(text) => &text.text,
        acp::ContentBlock::ResourceLink(link) => &link.uri,
        acp::ContentBlock::Resource(embedded) => match &embedded.resource {
            acp::EmbeddedResourceResource::TextResourceContents(resource) => &resource.text,
            _ => "[binary content]",
        },
        acp::ContentBlock::Image(_) => "[image]",
        _ => "[binary content]",
    }
}
