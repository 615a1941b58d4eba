//! Forking a session, perhaps from an earlier instruction or to another model.

use crate::operation::{rule, seen};
use crate::protocol::{Code, Config, Error, Fork, Result, RouteOptions, Session, SessionId};
use crate::provider::route::{options_of, resolve};
use crate::service::command::Request;
use crate::session::{attempt, fork, store};

/// Leaves room for the suffix within a name's limit.
const KEPT_OF_NAME: usize = 180;

pub async fn fork(request: Request<Fork>) -> Result<Session> {
    let (env, command) = (request.peer.env(), &request.envelope.command);
    let from = request.peer.service.journal.read(|tx| store::find(tx, &command.session))?;
    store::require_parent(&from)?;
    let config = Config::load(env)?;
    let route = match command.route.clone().filter(|options| *options != RouteOptions::default()) {
        Some(options) => resolve(&options.or(&options_of(&from.route)), env, &config, false)?,
        None => from.route,
    };
    let context_window = crate::service::context_window(&route, &config);
    let forked = request.commit(move |cx, command| {
        let from = cx.session(&command.session)?;
        let before =
            command.before.map(|typed| attempt::find_in(cx, from.id, &typed)).transpose()?.map(|before| before.id);
        if let Some(before) = before
            && attempt::started(cx, before)?.is_none()
        {
            let message = format!("The attempt {} never started", before.short());
            return Err(Error::new(Code::InvalidState, message, "Fork from an instruction that ran."));
        }
        let name = command.name.unwrap_or_else(|| unused_name(cx, &from.name));
        let access = from.access.max(options_of(&route).least_access());
        let draft = store::draft(SessionId::random(), &name, from.cwd.clone(), access, route, cx.now)?;
        let to = cx.create(&Session { context_window, ..draft })?;
        rule::copy(cx, from.id, to.id)?;
        if before.is_none() {
            seen::copy(cx, from.id, to.id)?;
        }
        fork::copy(cx, &from, to.id, before)?;
        cx.peer.service.inspect(cx, to.id)
    });
    forked.await
}

/// A name of its own, so that both sessions can still be called by name.
fn unused_name(tx: &crate::journal::Tx, original: &str) -> String {
    let stem = original.rsplit_once(" (fork").map_or(original, |(stem, _)| stem);
    let names = (1..100).map(|count| match count {
        1 => format!("{stem:.KEPT_OF_NAME$} (fork)"),
        _ => format!("{stem:.KEPT_OF_NAME$} (fork {count})"),
    });
    let unused =
        |name: &String| !original.is_empty() && store::find(tx, name).is_err_and(|error| error.code == Code::NotFound);
    { names }.find(unused).unwrap_or_default()
}
