//! Choosing a model or an effort. A route is bound for life, so in a session that has begun, a choice forks it.

mod retry;
mod setup;
mod sign_in;

use salaam::protocol::{Config, Fork, NewSession, OFFLINE, PreviewSession, Route, RouteOptions, Session, SessionId};
use salaam::provider::catalog::{self, Model};
use salaam::provider::registry::{self, Provider};
use salaam::provider::{credential, route};

use super::action::Action;
use super::app::App;
use super::bars::Fact;
use super::cx::Cx;
use super::mark;
use super::panes::Place;
use super::picker::{Item, Picker};
use super::question::Prompt;
use super::theme::Scope;

const CURRENT: (&str, Scope) = ("●", Scope::Accent);
const OTHER: (&str, Scope) = (" ", Scope::Text);

const CONTEXT_WARNING_PERCENT: u64 = 80;

/// What the status line says of a session's model, context and cost, and what a click on each does.
pub fn facts(session: &Session) -> Vec<Fact> {
    let Route { provider, model, effort, .. } = &session.route;
    let mut facts = Vec::new();
    let agent = session.route.agent();
    if let Some(agent) = agent {
        facts.extend([(agent.into(), Scope::Muted, None), ("no sandbox".into(), Scope::Warning, None)]);
    }
    if agent.is_none() || model != Route::AGENTS_MODEL {
        facts.push((if provider == OFFLINE { provider } else { model }.clone(), Scope::Muted, Some(Action::Model)));
    }
    facts.extend(effort.clone().map(|effort| (effort, Scope::Muted, Some(Action::Effort))));
    let percent = session.context_window.and_then(|window| (session.context_tokens * 100).checked_div(window));
    let context = match percent {
        _ if session.context_tokens == 0 => None,
        Some(percent @ CONTEXT_WARNING_PERCENT..) => Some((format!("▲ context {percent}%"), Scope::Warning)),
        Some(percent) => Some((format!("context {percent}%"), Scope::Muted)),
        None => {
            (provider != OFFLINE).then(|| (format!("context {}", mark::tokens(session.context_tokens)), Scope::Muted))
        }
    };
    facts.extend(context.map(|(text, scope)| (text, scope, Some(Action::Context))));
    facts.extend(match (mark::cost(session), session.unpriced) {
        _ if !salaam::provider::limits(&session.route).caps_output => {
            Some(("cannot cap output".into(), Scope::Warning, None))
        }
        (Some(cost), 0) => Some((cost, Scope::Muted, None)),
        (Some(cost), _) => Some((cost + " + unknown", Scope::Muted, None)),
        (None, 1..) if provider != OFFLINE => Some(("cost unknown".into(), Scope::Muted, None)),
        (None, _) => None,
    });
    facts
}

enum Choice {
    Model { provider: String, model: String },
    Typed,
    Provider,
}

impl Choice {
    fn item(provider: &str, model: &str) -> Item<Self> {
        let aside = catalog::find(provider, model).as_ref().map(figures).unwrap_or_default();
        Item::new(Self::Model { provider: provider.into(), model: model.into() }, model)
            .detail(provider)
            .aside(aside)
            .mark(OTHER)
    }

    fn typed() -> Item<Self> {
        Item::new(Self::Typed, "Another model…").detail("type its name").mark(OTHER)
    }
}

/// Its context, and dollars for a million tokens in and out.
fn figures(model: &Model) -> String {
    let price = model.price().map(|price| format!("${:.2} / ${:.2}", price.input, price.output));
    format!("{}  {:>16}", mark::tokens(model.context), price.unwrap_or_default())
}

/// The provider's models in the catalog, the suggested one first.
fn listed(provider: &Provider) -> Vec<String> {
    let others = catalog::models(&provider.id).map(|model| model.id).filter(|id| Some(*id) != provider.suggested_model);
    provider.suggested_model.into_iter().chain(others).map(String::from).collect()
}

fn ask_model_name(cx: &Cx, named: impl FnOnce(&mut App, String) + 'static) {
    let prompt = Prompt::new("Which model?", |name, cx| cx.later(|app| named(app, name)));
    cx.push(prompt.about(
        "The name that the provider knows it by. A model that the catalog lacks works too, at an unknown price.",
    ));
}

impl App {
    /// The focused pane's route, unless there is no model to change yet.
    fn route_to_change(&mut self) -> Option<Route> {
        let route = self.session().map(|session| session.route.clone()).filter(|route| route.provider != OFFLINE);
        if route.is_none() {
            self.perform(Action::Provider);
        }
        route
    }

    fn picker_title(&self, what: &str) -> String {
        match self.pane().stored() {
            Some(_) => format!("Fork this session to another {what}"),
            None => format!("Choose the {what}"),
        }
    }

    pub(super) fn choose_model(&mut self, named: &str) {
        let Some(route) = self.route_to_change() else { return };
        let pane = self.layout.focused();
        if !named.is_empty() {
            return self.take_route(pane, route::with_model(&route, &route.provider, named), |_| {});
        }
        let is_local = self.cx.client.host().is_none();
        let unlisted = catalog::models(&route.provider).next().is_none();
        let ask = route.base_url.clone().filter(|_| unlisted && is_local);
        let env = self.cx.env.clone();
        let served = async move { catalog::served(&ask?, &env).await.ok() };
        self.cx.after(served, move |app, served| app.list_models(pane, route, served.unwrap_or_default()));
    }

    fn list_models(&mut self, pane: SessionId, route: Route, served: Vec<String>) {
        let config = Config::load(&self.cx.env).unwrap_or_default();
        // Another machine's credentials cannot be seen from here.
        let usable = |provider: &Provider| {
            self.cx.client.host().is_none() && credential::source(provider, &self.cx.env).is_some()
        };
        let (own, others): (Vec<_>, Vec<_>) =
            registry::all(&config).partition(|provider| provider.id == route.provider);
        let siblings = own.iter().flat_map(listed).chain(served).filter(|model| *model != route.model);
        let mut items = vec![Choice::item(&route.provider, &route.model).mark(CURRENT)];
        items.extend(siblings.map(|model| Choice::item(&route.provider, &model)));
        for provider in others.into_iter().filter(usable) {
            items.extend(listed(&provider).iter().map(|model| Choice::item(&provider.id, model)));
        }
        items.extend([Choice::typed(), Item::new(Choice::Provider, "Another provider…").mark(OTHER)]);
        self.cx.push(Picker::new(self.picker_title("model"), items, move |choice, cx| match choice {
            Choice::Model { provider, model } if provider == route.provider && model == route.model => {}
            Choice::Model { provider, model } => {
                cx.later(move |app| app.take_route(pane, route::with_model(&route, &provider, &model), |_| {}))
            }
            Choice::Typed => ask_model_name(cx, move |app, model| {
                app.take_route(pane, route::with_model(&route, &route.provider, &model), |_| {})
            }),
            Choice::Provider => cx.perform(Action::Provider),
        }));
    }

    pub(super) fn choose_effort(&mut self, named: &str) {
        let Some(route) = self.route_to_change() else { return };
        let (pane, options) = (self.layout.focused(), route::options_of(&route));
        let current = options.effort.clone().unwrap_or_default();
        let efforts = route::efforts(&route.provider, &route.model);
        let items = [route::DEFAULT_EFFORT]
            .iter()
            .chain(&efforts)
            .map(|&effort| Item::new(effort, effort).mark(if effort == current { CURRENT } else { OTHER }));
        let items = items.collect();
        let take = move |app: &mut App, effort: &str| {
            if effort != current {
                app.take_route(pane, RouteOptions { effort: Some(effort.into()), ..options }, |_| {});
            }
        };
        if !named.is_empty() {
            take(self, named);
        } else if efforts.is_empty() {
            self.notice(format!("{} has no effort setting", route.model));
        } else {
            self.cx.push(Picker::new(self.picker_title("effort"), items, |effort, cx| {
                cx.later(move |app| take(app, effort))
            }));
        }
    }

    /// Gives a pane that route, and runs `then` if the service accepts it.
    fn take_route(&mut self, id: SessionId, route: RouteOptions, then: impl FnOnce(&mut App) + 'static) {
        let Some(pane) = self.panes.get(&id) else { return };
        if let Some(create) = pane.create.clone().filter(|_| pane.sending.is_empty()) {
            let preview = self.cx.client.call(PreviewSession(NewSession { route: route.clone(), ..create }));
            return self.cx.task(preview, move |app, session| {
                let Some(pane) = app.panes.get_mut(&id) else { return };
                match &mut pane.create {
                    Some(create) if pane.sending.is_empty() => {
                        create.route = route;
                        pane.describe(Session { id, ..session }, &app.cx);
                        then(app);
                    }
                    _ => app.take_route(id, route, then),
                }
            });
        }
        let left = if pane.is_busy() { "the original goes on with its turn" } else { "the original is kept" };
        let fork = Fork { session: id.to_string(), route: Some(route), ..Fork::default() };
        self.cx.task(self.cx.client.command(fork), move |app, fork| {
            let draft = app.layout.focus(id).then(|| app.pane_mut().composer.take());
            let model = fork.route.model.clone();
            app.open(fork, Place::Here, false);
            if let Some(draft) = draft {
                app.pane_mut().composer.restore(draft);
            }
            app.notice(format!("Forked to {model}; {left}"));
            then(app);
        });
    }
}
