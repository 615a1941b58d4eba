//! Retrying every failed session, after showing which they are.

use futures::future::join_all;
use salaam::protocol::{Error, Session};

use crate::text;
use crate::tui::app::App;
use crate::tui::cx::Cx;
use crate::tui::mark;
use crate::tui::question::Confirm;

const NAMED: usize = 8;

impl App {
    pub(in crate::tui) fn retry_failed(&mut self) {
        let client = self.cx.client.clone();
        self.cx.task(async move { client.failed_sessions().await }, |app, failed| {
            if failed.is_empty() {
                return app.notice("No session's latest turn failed");
            }
            let named = failed
                .iter()
                .take(NAMED)
                .map(|session| format!("{} ({})", text::fit(mark::name(session), 52), mark::age(session.updated_at)));
            let more = (failed.len() > NAMED).then(|| format!("and {} more", failed.len() - NAMED));
            let body = named.chain(more).collect::<Vec<_>>().join("\n");
            app.cx.push(
                Confirm::new("Try again in these sessions?", body)
                    .choice('y', "retry all", move |cx| retry(&failed, cx)),
            );
        });
    }
}

fn retry(failed: &[Session], cx: &Cx) {
    cx.after(join_all(failed.iter().map(|session| cx.client.retry(session, false))), |app, outcomes| {
        let retried = format!("Retrying {} of {}", outcomes.iter().flatten().count(), outcomes.len());
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) => app.fail(&Error { message: format!("{retried}. {}", error.message), ..error }),
            None => app.notice(retried),
        }
    });
}
