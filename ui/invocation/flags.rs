//! Flags that several commands share.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use salaam::client::Client;
use salaam::protocol::{Access, Code, Envelope, Error, NewSession, RequestId, Result, RouteOptions, SessionId};
use strum::VariantNames;

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct RouteFlags {
    /// Who serves the model; `providers list` names them
    #[arg(long)]
    provider: Option<String>,
    /// The model; `models list PROVIDER` names them
    #[arg(long)]
    model: Option<String>,
    /// The provider's endpoint
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// How hard the model reasons, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The longest reply to one request: 128 or more, or `auto`
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<OutputLimit>,
}

#[derive(Clone, Copy, PartialEq)]
struct OutputLimit(Option<u32>);

impl FromStr for OutputLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(tokens) => Ok(Self(Some(tokens))),
            Err(_) if text.eq_ignore_ascii_case("auto") => Ok(Self(None)),
            Err(_) => Err("give a number of tokens, or `auto`"),
        }
    }
}

impl From<RouteFlags> for RouteOptions {
    fn from(flags: RouteFlags) -> Self {
        Self {
            provider: flags.provider,
            model: flags.model,
            base_url: flags.base_url,
            effort: flags.effort,
            max_output_tokens: flags.max_output_tokens.and_then(|limit| limit.0),
        }
    }
}

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct NewSessionFlags {
    /// The session's folder [default: this one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// The session's name [default: from its first instruction]
    #[arg(long)]
    pub name: Option<String>,
    /// What the session may do in its folder
    #[arg(long, ignore_case = true, value_parser = one_of::<Access>())]
    pub access: Option<Access>,
    /// Work in a new Git worktree, on a branch of its own
    #[arg(long)]
    pub worktree: bool,
    #[command(flatten)]
    pub route: RouteFlags,
    #[command(flatten)]
    pub agent: AgentFlag,
}

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct AgentFlag {
    /// Have another agent do the work: claude, codex, gemini, opencode, pi, or one from the config
    #[arg(long, value_name = "NAME", conflicts_with = "provider")]
    agent: Option<String>,
}

impl AgentFlag {
    pub fn on(self, flags: RouteFlags) -> RouteOptions {
        let mut route = RouteOptions::from(flags);
        route.provider = self.agent.as_deref().map(salaam::protocol::Route::agent_provider).or(route.provider);
        route
    }
}

impl NewSessionFlags {
    /// A route that nothing names is the first provider with a credential.
    pub async fn resolve(self, client: &Client, default_access: Access) -> Result<NewSession> {
        let route = self.agent.on(self.route);
        Ok(NewSession {
            cwd: client.folder(self.cwd.as_deref()).await?,
            name: self.name,
            access: self.access.unwrap_or(default_access.max(route.least_access())),
            route,
            pick_provider: true,
            worktree: self.worktree,
        })
    }

    /// For `--continue`: the folder to look in. The other flags would be ignored, so they are refused.
    pub async fn only_folder(self, client: &Client) -> Result<PathBuf> {
        let folder_alone = Self { cwd: self.cwd.clone(), ..Self::default() };
        if self != folder_alone {
            return Err(Error::new(
                Code::InvalidInput,
                "--continue keeps the session's own name, access and model",
                "Leave out the flags for a new session, or leave out --continue.",
            ));
        }
        client.folder(self.cwd.as_deref()).await
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct CommandFlags {
    /// A UUID that makes the command safe to repeat: the same ID gets the same answer
    #[arg(long, value_name = "UUID")]
    pub request_id: Option<RequestId>,
    /// Take control from a terminal that holds the session
    #[arg(long)]
    pub takeover: bool,
}

impl CommandFlags {
    /// The ID of a session that the command creates. Repeating a request ID must repeat the content, and so this too.
    pub fn new_session(&self) -> SessionId {
        self.request_id.map_or_else(SessionId::random, |request| SessionId(request.0))
    }

    pub fn envelope<C>(&self, command: C) -> Envelope<C> {
        Envelope {
            request_id: self.request_id.unwrap_or_else(RequestId::random),
            takeover: self.takeover,
            ..Envelope::new(command)
        }
    }
}

/// Parses one of the protocol's enums, and lists its values in `--help`.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}
