//! Resolves flags, config and environment to a route, and holds a session to the one that it has.

use std::collections::BTreeMap;

use url::Url;

use super::registry::{self, ANTHROPIC, AZURE, BEDROCK, CODEX, COMPATIBLE, COPILOT, OPENAI, Provider, VERTEX};
use super::{catalog, credential};
use crate::protocol::{Code, Config, Env, Error, OFFLINE, ProviderConfig, Result, Route, RouteOptions, Wire};

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// Asks for no particular effort, whatever the config says.
pub const DEFAULT_EFFORT: &str = "default";
const MIN_OUTPUT_TOKENS: u32 = 128;

/// The keys of [`Route::settings`].
pub(super) mod setting {
    pub const WORKSPACE: &str = "workspace";
    pub const REGION: &str = "region";
    pub const PROJECT: &str = "project";
    pub const LOCATION: &str = "location";
    pub const DEPLOYMENT: &str = "deployment";
    /// Present when the config chose the wire format.
    pub const WIRE: &str = "wire";
    /// Present when requests are paid by a ChatGPT subscription.
    pub const SUBSCRIPTION: &str = "subscription";
    /// Present when the endpoint was named outright, so that the environment has no say in it.
    pub const ENDPOINT: &str = "endpoint";
}

/// Where requests go, and with which settings.
#[derive(Debug, Default, PartialEq)]
struct Connection {
    base_url: Option<String>,
    settings: BTreeMap<String, String>,
}

/// With no provider named anywhere, the route is offline, or the first that has a credential.
pub fn resolve(options: &RouteOptions, env: &Env, config: &Config, pick_by_credential: bool) -> Result<Route> {
    let options = options.clone().or(&RouteOptions {
        provider: config.provider.clone(),
        model: config.model.clone(),
        base_url: config.base_url.clone(),
        effort: config.effort.clone(),
        max_output_tokens: config.max_output_tokens,
    });
    if let Some(name) = options.agent() {
        return super::agent::route(name, &options, env, config);
    }
    let provider = match &options.provider {
        Some(id) => registry::find(id, config)?,
        None => unnamed_provider(&options, env, config, pick_by_credential)?,
    };
    let suggested = provider.suggested_model.filter(|_| options.provider.is_none() || provider.id == ANTHROPIC);
    let model = (options.model.as_deref())
        .or_else(|| config.provider(&provider.id)?.model.as_deref())
        .or(suggested)
        .or((provider.id == OFFLINE).then_some(OFFLINE))
        .map(str::trim)
        .filter(|model| !model.is_empty())
        .ok_or_else(|| needs_model(&provider))?;
    if model.len() > 256 || model.contains(char::is_control) {
        return Err(invalid("A model's name is one line of at most 256 bytes", "Check the value of --model."));
    }
    let connection = connection(&provider, model, options.base_url.as_deref(), env, config)?;
    let mut route = Route {
        provider: provider.id.to_string(),
        model: model.into(),
        effort: None,
        max_output_tokens: options.max_output_tokens,
        base_url: connection.base_url,
        settings: connection.settings,
    };
    route.effort = effort(&route, options.effort.as_deref())?;
    check_output_limit(&route)?;
    Ok(route)
}

fn unnamed_provider(options: &RouteOptions, env: &Env, config: &Config, pick: bool) -> Result<Provider> {
    let mut usable = registry::all(config).filter(|provider| {
        let has_model =
            provider.suggested_model.is_some() || config.provider(&provider.id).is_some_and(|own| own.model.is_some());
        pick && has_model && credential::source(provider, env).is_some()
    });
    let picked = match (&options.base_url, &options.model) {
        // A key that happens to be set must not go to an endpoint that was meant for another.
        (Some(_), _) => {
            return Err(invalid(
                "--base-url needs a provider",
                "Add --provider, such as --provider openai-compatible.",
            ));
        }
        (None, Some(model)) => {
            let usable: Vec<_> = usable.collect();
            let listed = usable.iter().find(|provider| catalog::find(&provider.id, model).is_some());
            let unserved = || {
                invalid(
                    format!("No provider was chosen for the model {model:?}"),
                    "Add --provider; `salaam providers list` shows them.",
                )
            };
            Some(listed.or(usable.first()).cloned().ok_or_else(unserved)?)
        }
        (None, None) => usable.next(),
    };
    picked.map_or_else(|| registry::find(OFFLINE, config), Ok)
}

fn needs_model(provider: &Provider) -> Error {
    let id = &provider.id;
    let hint = match catalog::models(id).next() {
        Some(first) => format!(
            "Add --model, such as --model {}; `salaam models list {id}` shows them.",
            provider.suggested_model.unwrap_or(first.id)
        ),
        None => "Add --model with the name that the server knows it by.".into(),
    };
    invalid(format!("The provider {id} needs a model"), hint)
}

/// From least to most. A model that the catalog lacks may take any.
pub fn efforts(provider: &str, model: &str) -> Vec<&'static str> {
    catalog::find(provider, model).map_or(EFFORTS.to_vec(), |model| model.efforts())
}

fn effort(route: &Route, asked: Option<&str>) -> Result<Option<String>> {
    let model = catalog::of(route);
    let Some(asked) = asked.map(str::to_lowercase).filter(|asked| asked != DEFAULT_EFFORT) else {
        let low = route.provider == ANTHROPIC && model.is_some_and(|model| model.adaptive);
        return Ok(low.then(|| "low".into()));
    };
    let known = efforts(&route.provider, &route.model);
    if known.contains(&asked.as_str()) {
        return Ok(Some(asked));
    }
    let hint = match known.as_slice() {
        [] => "Leave out --effort: this model has no such setting.".into(),
        known => format!("Choose one of: {}.", known.join(", ")),
    };
    Err(invalid(format!("{} does not take the effort {asked:?}", route.model), hint))
}

fn check_output_limit(route: &Route) -> Result<()> {
    let Some(asked) = route.max_output_tokens else {
        return Ok(());
    };
    let limits = super::limits(route);
    if !limits.caps_output {
        return Err(invalid(
            "A ChatGPT subscription cannot cap a reply's output tokens",
            "Leave out --max-output-tokens, or use an API key: salaam auth set openai",
        ));
    }
    let hint = match limits.max_output_tokens {
        Some(most) if asked > most || asked < MIN_OUTPUT_TOKENS => {
            format!("Choose from {MIN_OUTPUT_TOKENS} to {most}.")
        }
        None if asked < MIN_OUTPUT_TOKENS => format!("Choose {MIN_OUTPUT_TOKENS} or more."),
        _ => return Ok(()),
    };
    Err(invalid(format!("--max-output-tokens {asked} is out of range for {}", route.model), hint))
}

/// An endpoint that is `given` wins over the environment, which wins over `[providers.NAME]`.
fn connection(provider: &Provider, model: &str, given: Option<&str>, env: &Env, config: &Config) -> Result<Connection> {
    if provider.wire.is_none() {
        return Ok(Connection::default());
    }
    let unconfigured = ProviderConfig::default();
    let own = config.provider(&provider.id).unwrap_or(&unconfigured);
    let mut settings = settings(provider, model, env, own)?;
    if given.is_some() {
        settings.insert(setting::ENDPOINT.into(), "given".into());
    }
    let variables: &[&str] = match &*provider.id {
        ANTHROPIC => &["ANTHROPIC_BASE_URL"],
        OPENAI if settings.contains_key(setting::SUBSCRIPTION) => &[],
        OPENAI | COMPATIBLE => &["OPENAI_BASE_URL"],
        AZURE => &["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL"],
        BEDROCK => &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
        _ => &[],
    };
    let named = given.or_else(|| variables.iter().find_map(|name| env.get(name)));
    let base_url = match (named.or(provider.base_url.as_deref()), &*provider.id) {
        (Some(url), AZURE) => azure_url(&endpoint(url)?),
        (Some(url), _) => endpoint(url)?,
        (None, BEDROCK) => format!("https://bedrock-runtime.{}.amazonaws.com", settings[setting::REGION]),
        (None, VERTEX) => match settings[setting::LOCATION].as_str() {
            "global" => "https://aiplatform.googleapis.com/v1".into(),
            location => format!("https://{location}-aiplatform.googleapis.com/v1"),
        },
        (None, id) => {
            let variable = variables.first().map_or(String::new(), |name| format!(" {name},"));
            return Err(invalid(
                format!("The provider {id} needs an endpoint"),
                format!("Give it with --base-url URL,{variable} or base_url under [providers.{id}] in config.toml."),
            ));
        }
    };
    Ok(Connection { base_url: Some(base_url), settings })
}

fn settings(provider: &Provider, model: &str, env: &Env, own: &ProviderConfig) -> Result<BTreeMap<String, String>> {
    let first = |variables: &[&str], configured: &Option<String>| {
        let value = variables.iter().find_map(|name| env.get(name));
        value.map(str::to_owned).or_else(|| configured.clone())
    };
    let needed = |name: &str, variable: &str| {
        invalid(
            format!("{} needs a {name}", provider.name),
            format!("Set {variable}, or {name} under [providers.{}] in config.toml.", provider.id),
        )
    };
    let mut found = vec![(setting::WIRE, own.wire.map(|wire| wire.to_string()))];
    match &*provider.id {
        ANTHROPIC => found.push((setting::WORKSPACE, first(&["ANTHROPIC_WORKSPACE_ID"], &own.workspace))),
        OPENAI | CODEX if provider.id == CODEX || credential::is_signed_in(provider, env) => {
            found.push((setting::SUBSCRIPTION, Some("chatgpt".into())))
        }
        AZURE => {
            let pairs = env.get("AZURE_OPENAI_DEPLOYMENT_NAME_MAP").unwrap_or_default().split(',');
            let mapped = pairs.filter_map(|pair| pair.split_once('=')).find(|(name, _)| name.trim() == model);
            let deployment = mapped.map(|(_, deployment)| deployment.trim().to_owned());
            found.push((setting::DEPLOYMENT, deployment.or_else(|| own.deployments.get(model).cloned())));
        }
        BEDROCK => {
            let region =
                first(&["AWS_REGION", "AWS_DEFAULT_REGION"], &own.region).or_else(|| credential::aws::region(env));
            found.push((setting::REGION, Some(region.ok_or_else(|| needed("region", "AWS_REGION"))?)));
        }
        VERTEX => {
            let project = first(&["GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"], &own.project);
            found.push((setting::PROJECT, Some(project.ok_or_else(|| needed("project", "GOOGLE_CLOUD_PROJECT"))?)));
            found.push((setting::LOCATION, first(&["GOOGLE_CLOUD_LOCATION"], &own.location).or(Some("global".into()))));
        }
        _ => {}
    }
    let checked = |(name, value): (&str, String)| {
        // These become parts of host names, paths and headers.
        let allowed = if [setting::REGION, setting::LOCATION].contains(&name) { "-" } else { "-_.:" };
        if value.chars().all(|c| c.is_ascii_alphanumeric() || allowed.contains(c)) {
            return Ok((name.to_owned(), value));
        }
        Err(invalid(format!("{value:?} is not a valid {name}"), "Correct it in the environment or in config.toml."))
    };
    found.into_iter().filter_map(|(name, value)| Some((name, value?))).map(checked).collect()
}

/// A route is stored and shown, so its endpoint may not carry a secret. No error repeats the text.
pub(super) fn endpoint(text: &str) -> Result<String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        invalid("The base URL is not an http or https address", "Write it in full, such as http://127.0.0.1:8080/v1.")
    })?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid(
            "A base URL cannot hold a user, a password or a query",
            "Remove that part, and save the key with `salaam auth set PROVIDER`.",
        ));
    }
    Ok(url.as_str().trim_end_matches('/').into())
}

fn azure_url(endpoint: &str) -> String {
    format!("{}/openai/v1", endpoint.trim_end_matches("/v1").trim_end_matches("/openai"))
}

pub(super) fn origin(url: &str) -> String {
    Url::parse(url).map_or_else(|_| String::new(), |url| url.origin().ascii_serialization())
}

/// The endpoint of a route, if it was named outright.
fn given_endpoint(route: &Route) -> Option<&str> {
    route.base_url.as_deref().filter(|_| route.settings.contains_key(setting::ENDPOINT))
}

/// The options that resolve to this route again.
pub fn options_of(route: &Route) -> RouteOptions {
    RouteOptions {
        provider: Some(route.provider.clone()),
        model: Some(route.model.clone()),
        base_url: given_endpoint(route).map(str::to_owned),
        effort: route.effort.clone().or(Some(DEFAULT_EFFORT.into())),
        max_output_tokens: route.max_output_tokens,
    }
}

/// Options for another model, which keep as much of this route as suits it.
pub fn with_model(route: &Route, provider: &str, model: &str) -> RouteOptions {
    let mut options = if provider == route.provider { options_of(route) } else { RouteOptions::default() };
    let known = catalog::find(provider, model);
    if !known.zip(route.effort.as_deref()).is_some_and(|(model, effort)| model.efforts().contains(&effort)) {
        options.effort = Some(DEFAULT_EFFORT.into());
    }
    let most = known.map_or(u32::MAX, |model| model.max_output_tokens);
    RouteOptions {
        provider: Some(provider.into()),
        model: Some(model.into()),
        max_output_tokens: options.max_output_tokens.map(|asked| asked.min(most)),
        ..options
    }
}

/// Where a provider's requests would go, with the endpoint that is `given` or else the usual one.
pub fn base_url(provider: &Provider, given: Option<&str>, env: &Env, config: &Config) -> Result<String> {
    Ok(connection(provider, "", given, env, config)?.base_url.unwrap_or_default())
}

/// Refuses if this environment and config would connect in another way than the route was bound to.
pub(super) fn check_binding(route: &Route, provider: &Provider, env: &Env, config: &Config) -> Result<()> {
    let conflict = |what: String| {
        Error::new(
            Code::RouteConflict,
            format!("This session's connection to {} has changed: {what}", provider.name),
            format!(
                "Restore the setting, or go on with the new one: `salaam session fork SESSION --provider {}`.",
                provider.id
            ),
        )
    };
    let now = connection(provider, &route.model, given_endpoint(route), env, config)
        .map_err(|error| conflict(error.message))?;
    let endpoints = ("endpoint", route.base_url.as_ref(), now.base_url.as_ref());
    let names = route.settings.keys().chain(now.settings.keys());
    let settings = names.map(|name| (name.as_str(), route.settings.get(name), now.settings.get(name)));
    let show = |value: Option<&String>| value.map_or("unset".into(), String::clone);
    match settings.chain([endpoints]).find(|(_, bound, now)| bound != now) {
        Some((name, bound, now)) => Err(conflict(format!("its {name} was {} and is now {}", show(bound), show(now)))),
        None => Ok(()),
    }
}

pub(super) fn is_subscription(route: &Route) -> bool {
    route.settings.contains_key(setting::SUBSCRIPTION)
}

/// `None` for the offline provider.
pub(crate) fn wire(route: &Route) -> Option<Wire> {
    if let Some(wire) = route.settings.get(setting::WIRE) {
        return wire.parse().ok();
    }
    let by_model = catalog::of(route).filter(|_| route.provider == COPILOT).map(|model| model.wire);
    by_model.or(registry::built_in(&route.provider).map_or(Some(Wire::Chat), |provider| provider.wire))
}

/// The name that the provider knows the route's model by.
pub(super) fn wire_model(route: &Route) -> &str {
    route.settings.get(setting::DEPLOYMENT).unwrap_or(&route.model)
}

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message, hint)
}
