//! Provider setup, one small dialog a step: provider, endpoint, credential, model.

use salaam::client::start;
use salaam::protocol::{Code, Config, Error, OFFLINE, Result, RouteOptions, SessionId};
use salaam::provider::credential::{self, SourceKind, sign_in};
use salaam::provider::registry::{self, AZURE, CODEX, COPILOT, Provider};
use salaam::provider::{catalog, route};

use super::{Choice, OTHER, ask_model_name, listed};
use crate::tui::app::App;
use crate::tui::cx::Cx;
use crate::tui::picker::{Item, Picker};
use crate::tui::question::{Confirm, Prompt};
use crate::tui::theme::Scope;

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// Nothing was set up, so what the user chooses becomes the default.
    FirstRoute,
    Route,
    /// For the route that the pane has.
    Credential,
}

#[derive(Clone)]
pub(super) struct Setup {
    goal: Goal,
    pane: SessionId,
    pub provider: Provider,
    base_url: Option<String>,
    pub config: Config,
}

impl App {
    /// Whether a new session would be offline only for want of a credential. It does not wait for the service.
    pub(in crate::tui) fn lacks_provider(&self, flags: &RouteOptions) -> bool {
        let lacks = || -> Result<bool> {
            let config = Config::load(&self.cx.env)?;
            let options = flags.clone().or(&start::saved_options(&self.cx.state)?.route);
            let unnamed = options.provider.is_none() && config.provider.is_none();
            Ok(unnamed && route::resolve(&options, &self.cx.env, &config, true)?.provider == OFFLINE)
        };
        self.cx.client.host().is_none() && lacks().unwrap_or(false)
    }

    pub(in crate::tui) fn choose_provider(&mut self, named: &str) {
        let config = match Config::load(&self.cx.env) {
            Ok(config) => config,
            Err(error) => return self.fail(&error),
        };
        let first = self.pane().create.as_ref().is_some_and(|create| self.lacks_provider(&create.route));
        let (goal, pane) = (if first { Goal::FirstRoute } else { Goal::Route }, self.layout.focused());
        let mut providers: Vec<_> = registry::all(&config).collect();
        let found = registry::find(named, &config);
        let begin =
            move |provider, cx: &mut Cx| Setup { goal, pane, provider, base_url: None, config }.ask_endpoint(cx);
        if !named.is_empty() {
            return match found {
                Ok(provider) => begin(provider, &mut self.cx),
                Err(error) => self.fail(&error),
            };
        }
        // Offline and the local servers must be in sight, however many hosted providers there are.
        let popular = providers.iter().position(|provider| provider.id == COPILOT).unwrap_or(0);
        providers[popular + 1..].sort_by_key(|provider| (provider.id != OFFLINE, provider.needs_key));
        let item = |provider: Provider| {
            let ready = self.cx.client.host().is_none() && credential::source(&provider, &self.cx.env).is_some();
            let needs = match (provider.needs_key, sign_in::is_offered(&provider)) {
                _ if ready => "has a credential",
                _ if provider.id == CODEX => "sign in",
                _ if provider.id == COPILOT => "token",
                (true, true) => "key or sign in",
                (true, false) => "key",
                (false, _) => "no key",
            };
            let (name, id) = (provider.name.to_string(), provider.id.to_string());
            Item::new(provider, name).detail(id).aside(needs).mark(if ready { ("✓", Scope::Success) } else { OTHER })
        };
        let title = if first { "Choose a provider to begin".into() } else { self.picker_title("provider") };
        self.cx.push(Picker::new(title, providers.into_iter().map(item).collect(), begin));
    }

    /// Replaces the credential of the focused session's provider. Its next request uses it.
    pub(in crate::tui) fn log_in(&mut self) {
        let Some(route) = self.route_to_change() else { return };
        let setup = Config::load(&self.cx.env).and_then(|config| {
            let provider = registry::find(&route.provider, &config)?;
            Ok(Setup {
                goal: Goal::Credential,
                pane: self.layout.focused(),
                provider,
                base_url: route.base_url,
                config,
            })
        });
        match setup {
            Ok(setup) => setup.ask_credential(&mut self.cx),
            Err(error) => self.fail(&error),
        }
    }
}

impl Setup {
    fn ask_endpoint(mut self, cx: &mut Cx) {
        if self.provider.id == OFFLINE {
            return cx.later(|app| self.finish(app, OFFLINE.into()));
        }
        let known = route::base_url(&self.provider, None, &cx.env, &self.config);
        let example = match known {
            _ if !self.provider.needs_key => "For most servers it ends in /v1, such as http://127.0.0.1:8080/v1.",
            Err(_) if self.provider.id == AZURE => "Such as https://NAME.openai.azure.com.",
            Err(error) if cx.client.host().is_none() => return cx.fail(&error),
            _ => return self.ask_credential(cx),
        };
        let usual = known.unwrap_or_default();
        let initial = usual.clone();
        let prompt = Prompt::new(format!("{}: its address", self.provider.name), move |url, cx| {
            self.base_url = Some(url).filter(|url| *url != usual);
            match route::base_url(&self.provider, self.base_url.as_deref(), &cx.env, &self.config) {
                Ok(_) => self.ask_credential(cx),
                Err(error) => cx.fail(&error),
            }
        });
        cx.push(prompt.about(example).text(initial));
    }

    fn ask_credential(self, cx: &mut Cx) {
        let replacing = self.goal == Goal::Credential;
        let status = credential::status(&self.provider, &cx.env);
        let id = &self.provider.id;
        if cx.client.host().is_some() {
            let hint = format!("Run `{} auth login {id}` in another terminal.", cx.client.invocation());
            return match replacing {
                true => cx.fail(&Error::new(Code::InvalidState, "Credentials are kept on the other machine", hint)),
                false => self.ask_model(cx),
            };
        }
        if replacing && status.source == SourceKind::Environment {
            let message = format!("{} is set, and wins over a saved credential", status.location.unwrap_or_default());
            return cx.fail(&Error::new(Code::InvalidState, message, "Detach, correct or unset it, and attach again."));
        }
        let usable = status.source != SourceKind::None && status.problem.is_none();
        if !replacing && (usable || !self.provider.needs_key) {
            self.ask_model(cx)
        } else if sign_in::is_usual(&self.provider, &self.config) {
            super::sign_in::begin(self, cx)
        } else if sign_in::is_offered(&self.provider) && *id != COPILOT {
            let other = self.clone();
            let question = Confirm::new(
                self.provider.name.to_string(),
                "Paste an API key, or sign in with a browser on any machine?",
            );
            cx.push(
                question
                    .choice('k', "key", |cx| self.ask_key(cx, None))
                    .choice('s', "sign in", |cx| super::sign_in::begin(other, cx)),
            );
        } else {
            self.ask_key(cx, None)
        }
    }

    /// `problem` is what was wrong with the last answer.
    fn ask_key(self, cx: &mut Cx, problem: Option<String>) {
        let origin = match credential::key_origin(&self.provider, self.base_url.as_deref(), &cx.env, &self.config) {
            Ok(origin) => origin,
            Err(error) => return cx.fail(&error),
        };
        let what =
            if self.provider.id == COPILOT { "a GitHub token, such as `gh auth token` prints" } else { "your API key" };
        let about = problem.unwrap_or_else(|| {
            format!("Paste {what}. It is saved in a file that only you can read, and sent only to {origin}.")
        });
        let prompt =
            Prompt::new(format!("{}: the key", self.provider.name), move |key, cx| {
                match credential::save_key(&self.provider, &key, self.base_url.as_deref(), &cx.env, &self.config) {
                    Ok(_) => self.credential_saved(cx),
                    Err(error) => self.ask_key(cx, Some(crate::text::explain(&error))),
                }
            });
        cx.push(prompt.about(about).hidden());
    }

    pub(super) fn credential_saved(self, cx: &mut Cx) {
        match self.goal {
            Goal::Credential => cx.notice(format!("Saved; the next request to {} uses it", self.provider.name)),
            Goal::FirstRoute | Goal::Route => self.ask_model(cx),
        }
    }

    fn ask_model(self, cx: &mut Cx) {
        let known = listed(&self.provider);
        let ask = known.is_empty() && cx.client.host().is_none();
        let (url, env) =
            (route::base_url(&self.provider, self.base_url.as_deref(), &cx.env, &self.config), cx.env.clone());
        let models = async move { if ask { catalog::served(&url?, &env).await } else { Ok(known) } };
        cx.task(models, |app, models| {
            if models.is_empty() {
                return ask_model_name(&app.cx, |app, model| self.finish(app, model));
            }
            let items =
                models.iter().map(|model| Choice::item(&self.provider.id, model)).chain([Choice::typed()]).collect();
            app.cx.push(Picker::new(app.picker_title("model"), items, |choice, cx| match choice {
                Choice::Model { model, .. } => cx.later(|app| self.finish(app, model)),
                Choice::Typed | Choice::Provider => ask_model_name(cx, |app, model| self.finish(app, model)),
            }));
        });
    }

    fn finish(self, app: &mut App, model: String) {
        let route = RouteOptions {
            provider: Some(self.provider.id.to_string()),
            model: Some(model),
            base_url: self.base_url.clone(),
            ..RouteOptions::default()
        };
        app.take_route(self.pane, route.clone(), move |app| {
            if self.goal != Goal::FirstRoute || self.provider.id == OFFLINE {
                return;
            }
            let resolved = |options| route::resolve(options, &app.cx.env, &self.config, true).ok();
            if resolved(&route) == resolved(&RouteOptions::default()) {
                return;
            }
            match self.config.save_default(&route, &app.cx.env) {
                Ok(Some(file)) => app.notice(format!("Saved as the default in {}", app.cx.folder(&file))),
                Ok(None) => {}
                Err(error) => app.fail(&error),
            }
        });
    }
}
