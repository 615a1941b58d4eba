//! Asks before files are put back, and shows what will happen to each.

use salaam::client::Client;
use salaam::protocol::{
    AttemptId, ChangeScope, ChangeStatus, FileChange, PreviewUndo, ReadChanges, Result, SessionId, Undo, Undone,
};

use crate::tui::app::App;
use crate::tui::cx::Cx;
use crate::tui::question::Confirm;
use crate::{review, text};

const LISTED: usize = 8;

/// An undo, bound to the preview that describes it.
pub struct Offer {
    pub undo: Undo,
    files: Vec<FileChange>,
}

impl Offer {
    pub async fn of(client: &Client, session: SessionId, scope: ChangeScope, path: Option<String>) -> Result<Self> {
        let undo = Undo { session: session.to_string(), scope, path, shown: None };
        let Undone { files, version } = client.call(PreviewUndo(undo.clone())).await?;
        Ok(Self { undo: Undo { shown: Some(version), ..undo }, files })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn restores_any(&self) -> bool {
        !self.files.iter().all(is_skipped)
    }

    /// One line a file, those that are skipped first.
    pub fn words(&self) -> String {
        let (skipped, restored): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| is_skipped(file));
        let line = |file: &&FileChange| {
            let verb = match file.status {
                ChangeStatus::Added => "delete",
                ChangeStatus::Modified => "revert",
                ChangeStatus::Deleted => "restore",
                ChangeStatus::Skipped => "skip",
            };
            format!("{verb:8} {}", review::file(file))
        };
        let mut lines: Vec<_> = skipped.iter().chain(&restored).take(LISTED).map(line).collect();
        lines.extend((self.files.len() > LISTED).then(|| format!("and {} more", self.files.len() - LISTED)));
        lines.join("\n")
    }

    fn ask(self, title: &str, about: &str, verb: &str, cx: &Cx) {
        let question = Confirm::new(title, format!("{about}\n\n{}", self.words()));
        cx.push(match self.restores_any() {
            true => question.choice('y', verb, |cx| cx.task(cx.client.command(self.undo), report)),
            false => question,
        });
    }
}

fn is_skipped(file: &FileChange) -> bool {
    file.status == ChangeStatus::Skipped
}

pub fn report(app: &mut App, Undone { files, .. }: Undone) {
    let (skipped, restored): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_skipped(file));
    let mut words = format!("Put back {}", review::files(restored.len()));
    if !skipped.is_empty() {
        words += &format!("; skipped {}", skipped.into_iter().map(review::file).collect::<Vec<_>>().join(", "));
    }
    app.notice(words);
}

pub fn file(session: SessionId, scope: ChangeScope, file: &FileChange, cx: &Cx) {
    let about = match (&scope, &file.reason) {
        (_, Some(reason)) => {
            format!("Take care, this file is not as the work left it ({reason}). All that the diff shows is reversed.")
        }
        (ChangeScope::Session, None) => "It goes back to how this session found it.".into(),
        _ => "It goes back to how this turn found it.".into(),
    };
    let (client, path) = (cx.client.clone(), Some(file.path.clone()));
    cx.task(async move { Offer::of(&client, session, scope, path).await }, move |app, offer| {
        offer.ask("Revert this file?", &format!("{about} U takes the revert back."), "revert", &app.cx)
    });
}

/// With no turn given, the latest that still has something to undo.
pub fn turn(session: SessionId, turn: Option<AttemptId>, cx: &Cx) {
    let client = cx.client.clone();
    let found = async move {
        let read = ReadChanges { session: session.to_string(), scope: ChangeScope::LastAttempt, unless: None };
        let writers = client.call(read).await?.writers;
        let mut blocked = None;
        for writer in writers.into_iter().rev().filter(|writer| turn.is_none_or(|turn| turn == writer.attempt)) {
            let offer = Offer::of(&client, session, ChangeScope::Attempt(writer.attempt.to_string()), None).await?;
            if offer.restores_any() {
                return Ok(Some((writer.text, offer)));
            }
            blocked = blocked.or((!offer.is_empty()).then_some((writer.text, offer)));
        }
        Ok(blocked)
    };
    cx.task(found, |app, found| match found {
        Some((instruction, offer)) => {
            let title =
                if offer.restores_any() { "Undo this turn's changes?" } else { "Nothing of this turn can be undone" };
            offer.ask(title, &format!("› {}", text::fit(&instruction, 120)), "undo", &app.cx)
        }
        None => app.notice("There are no changes to undo"),
    });
}

pub fn redo(session: SessionId, cx: &Cx) {
    let client = cx.client.clone();
    cx.task(async move { Offer::of(&client, session, ChangeScope::LastUndo, None).await }, |app, offer| {
        match offer.is_empty() {
            true => app.notice("There is no undo to take back"),
            false => offer.ask(
                "Take the last undo back?",
                "These files become what they were before it.",
                "take it back",
                &app.cx,
            ),
        }
    });
}
