//! The external agents that a route can name: the presets, and those in the config.

use std::collections::BTreeMap;
use std::path::Path;

use crate::protocol::{AgentConfig, Code, Config, Env, Error, Result, Route, RouteOptions};

struct Preset {
    name: &'static str,
    command: &'static [&'static str],
    /// The npm packages that bring the command.
    packages: &'static str,
    /// The program in which a user signs in.
    sign_in: &'static str,
}

const PRESETS: [Preset; 5] = [
    Preset {
        name: "claude",
        command: &["claude-agent-acp"],
        packages: "@agentclientprotocol/claude-agent-acp",
        sign_in: "claude",
    },
    Preset {
        name: "codex",
        command: &["codex-acp"],
        packages: "@agentclientprotocol/codex-acp",
        sign_in: "codex login",
    },
    Preset { name: "gemini", command: &["gemini", "--acp"], packages: "@google/gemini-cli", sign_in: "gemini" },
    Preset { name: "opencode", command: &["opencode", "acp"], packages: "opencode-ai", sign_in: "opencode auth login" },
    Preset { name: "pi", command: &["pi-acp"], packages: "pi-acp @earendil-works/pi-coding-agent", sign_in: "pi" },
];

fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name))
}

/// The agent's own spelling of its name, and how to start it. Fails if its program is not installed.
pub fn find(typed: &str, config: &Config, env: &Env) -> Result<(String, AgentConfig)> {
    let own = config.agents.get_key_value(typed);
    let own = own.or_else(|| config.agents.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed)));
    let preset = preset(typed);
    let (name, mut agent) = match (own, preset) {
        (Some((name, agent)), _) => (name.clone(), agent.clone()),
        (None, Some(preset)) => (preset.name.into(), AgentConfig::default()),
        (None, None) => return Err(unknown(typed, config)),
    };
    let preset = preset.filter(|_| agent.command.is_empty());
    agent.command.extend(preset.iter().flat_map(|preset| preset.command).map(|word| word.to_string()));
    let correct = format!("Give [agents.{name}] in config.toml a `command`, such as [\"my-agent\", \"--acp\"].");
    let Some(program) = agent.command.first_mut() else {
        return Err(Error::new(Code::InvalidConfig, format!("The agent {name} has no command"), correct));
    };
    *program = env.expand_home(program).display().to_string();
    let path = agent.env.get("PATH").map(String::as_str).or(env.get("PATH"));
    // A relative path depends on the session's folder, and shows its fault when it is started.
    let is_installed = Path::new(program).is_relative() && program.contains('/')
        || std::env::split_paths(path.unwrap_or_default()).any(|folder| folder.join(&*program).is_file());
    if !is_installed {
        let hint = preset.map_or_else(
            || format!("Install it, or correct `command` under [agents.{name}] in config.toml."),
            |preset| format!("Install it with `npm install -g {}`.", preset.packages),
        );
        let message = format!("The agent {name} needs the program `{program}`, which was not found");
        return Err(Error::new(Code::NotFound, message, hint));
    }
    Ok((name, agent))
}

fn unknown(typed: &str, config: &Config) -> Error {
    let presets = PRESETS.iter().map(|preset| preset.name);
    let names: std::collections::BTreeSet<_> = presets.chain(config.agents.keys().map(String::as_str)).collect();
    let names = Vec::from_iter(names).join(", ");
    Error::new(
        Code::NotFound,
        format!("There is no agent {typed:?}"),
        format!("The agents are {names}. Add another as [agents.NAME] in config.toml."),
    )
}

pub(super) fn route(typed: &str, options: &RouteOptions, env: &Env, config: &Config) -> Result<Route> {
    let (name, _) = find(typed, config, env)?;
    if options.base_url.is_some() || options.max_output_tokens.is_some() {
        return Err(Error::new(
            Code::InvalidInput,
            format!("{name} makes its own model requests, so --base-url and --max-output-tokens do not apply"),
            "Leave them out, and use the agent's own settings.",
        ));
    }
    Ok(Route {
        provider: Route::agent_provider(&name),
        model: options.model.clone().unwrap_or_else(|| Route::AGENTS_MODEL.into()),
        effort: options.effort.clone().filter(|effort| effort != super::route::DEFAULT_EFFORT),
        max_output_tokens: None,
        base_url: None,
        settings: BTreeMap::new(),
    })
}

/// What to do when the agent says that it has no credential.
pub fn sign_in(name: &str) -> String {
    let how = preset(name).map_or("its own program".into(), |preset| format!("`{}`", preset.sign_in));
    format!("Sign in with {how} on the service's machine, then try again.")
}
