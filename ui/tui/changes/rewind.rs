//! Going back to an earlier instruction: a fork that ends before it, and the files as they were then.

use salaam::protocol::{Attempt, AttemptState, ChangeScope, Fork, SessionId, Undo};

use super::undo::{self, Offer};
use crate::text;
use crate::tui::cx::Cx;
use crate::tui::panes::Place;
use crate::tui::picker::{Item, Picker};
use crate::tui::question::Confirm;

pub fn open(session: SessionId, cx: &Cx) {
    let client = cx.client.clone();
    cx.task(async move { client.inspect(session.to_string()).await }, |app, session| {
        let ran = session.attempts.into_iter().flatten().filter(|attempt| attempt.state != AttemptState::Queued);
        let item = |(attempt, number): (Attempt, usize)| {
            let label = text::fit(&attempt.text, 200);
            Item::new(attempt, label).aside(format!("turn {number}"))
        };
        let mut items: Vec<_> = ran.zip(1..).map(item).collect();
        items.reverse();
        app.cx.push(Picker::new("Rewind to before which instruction?", items, offer_files));
    });
}

fn offer_files(attempt: Attempt, cx: &mut Cx) {
    let (client, session, since) = (cx.client.clone(), attempt.session_id, ChangeScope::Since(attempt.id.to_string()));
    cx.task(async move { Offer::of(&client, session, since, None).await }, |app, offer| {
        if !offer.restores_any() {
            return rewind(attempt, None, &app.cx);
        }
        let body = format!(
            "A new session goes on from there, and this one keeps its history. These files have changed since:\n\n{}",
            offer.words()
        );
        let same = attempt.clone();
        let question = Confirm::new("Restore the files too?", body)
            .choice('y', "restore them", |cx| rewind(attempt, Some(offer.undo), cx))
            .choice('n', "leave them", |cx| rewind(same, None, cx));
        app.cx.push(question);
    });
}

/// The instruction that was left out becomes the fork's draft.
fn rewind(attempt: Attempt, restore: Option<Undo>, cx: &Cx) {
    let client = cx.client.clone();
    let fork =
        Fork { session: attempt.session_id.to_string(), before: Some(attempt.id.to_string()), ..Fork::default() };
    let forked = async move {
        let undone = match restore {
            Some(undo) => Some(client.command(undo).await?),
            None => None,
        };
        Ok((client.command(fork).await?, undone))
    };
    cx.task(forked, move |app, (fork, undone)| {
        app.overlays.clear();
        app.open(fork, Place::Here, false);
        app.edit_draft(|composer| composer.set_text(&attempt.text));
        undone.into_iter().for_each(|undone| undo::report(app, undone));
    });
}

pub fn fork(session: SessionId, name: &str, cx: &Cx) {
    let name = Some(name.to_owned()).filter(|name| !name.is_empty());
    let forked = cx.client.command(Fork { session: session.to_string(), name, ..Fork::default() });
    cx.task(forked, |app, fork| app.open(fork, Place::Here, false));
}
