//! Model providers: routes, credentials, the catalog, and the wire formats that requests travel in.

pub mod catalog;
pub mod credential;
pub mod registry;
pub mod route;
pub mod tour;

pub(crate) mod agent;
pub(crate) mod exchange;
pub(crate) mod failure;
pub(crate) mod http;
mod offline;
pub(crate) mod reply;
pub(crate) mod request;
pub(crate) mod wire;

pub(crate) use credential::authenticate;

use crate::protocol::{OFFLINE, Route, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelLimits {
    pub context: Option<u64>,
    pub max_output_tokens: Option<u32>,
    /// False on a ChatGPT subscription, which takes no output limit.
    pub caps_output: bool,
}

pub fn limits(route: &Route) -> ModelLimits {
    let model = catalog::of(route);
    ModelLimits {
        context: model.map(|model| model.context),
        max_output_tokens: model.map(|model| model.max_output_tokens),
        caps_output: !route::is_subscription(route),
    }
}

/// In US dollars at the catalog's prices; `None` where it has none.
pub(crate) fn cost(route: &Route, tokens: &Tokens) -> Option<f64> {
    if route.provider == OFFLINE {
        return Some(0.0);
    }
    // A subscription is not billed by the token, so the list price would be a false figure.
    let model = catalog::of(route).filter(|_| !route::is_subscription(route))?;
    model.cost(tokens)
}
