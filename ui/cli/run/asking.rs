//! How `salaam run` gets an approval answered: on its own terminal, or by printing the commands that do it.

use std::io::{IsTerminal, Write, stderr, stdin};

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use salaam::client::Client;
use salaam::protocol::{Approval, Decide, Envelope, Result, Session, Verdict};
use tokio::sync::mpsc;

use crate::cli::report;
use crate::invocation::input::text_lines;
use crate::review;
use crate::waiting::Waiting;

#[derive(Default)]
pub struct Asking {
    waiting: Waiting,
    /// The approval that the terminal is being asked about.
    asked: Option<Approval>,
    /// Started by the first question, so that a run which has none leaves its input alone.
    answers: Option<mpsc::Receiver<Result<String>>>,
}

/// A background job that read its terminal would be stopped.
fn has_terminal() -> bool {
    stderr().is_terminal() && tcgetpgrp(stdin()).is_ok_and(|group| group == rustix::process::getpgrp())
}

fn prompt(approval: &Approval) {
    let rule = if approval.offer.is_empty() { "" } else { ", a always in this session, A in this folder" };
    let _ = write!(stderr(), "Approve? y yes, n no, or n and a message{rule}: ");
}

impl Asking {
    pub async fn refresh(&mut self, client: &Client, session: &Session) -> Result<()> {
        let new = self.waiting.refresh(client, session).await?;
        if !has_terminal() || self.answers.as_ref().is_some_and(mpsc::Receiver::is_closed) {
            for approval in new {
                let _ = writeln!(
                    stderr(),
                    "{}\n{}",
                    review::approval(&approval),
                    review::commands(&approval, &client.invocation())
                );
            }
            return Ok(());
        }
        if self.asked.take_if(|asked| self.waiting.shown.iter().all(|shown| shown.id != asked.id)).is_some() {
            let _ = writeln!(stderr(), "\nThat approval no longer waits.");
        }
        if let (None, Some(next)) = (&self.asked, self.waiting.shown.first()) {
            // What was typed before the question is not an answer to it.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            let answers = self.answers.get_or_insert_with(text_lines);
            while answers.try_recv().is_ok() {}
            let _ = writeln!(stderr(), "{}", review::approval(next));
            prompt(next);
            self.asked = Some(next.clone());
        }
        Ok(())
    }

    /// The next line that is typed, or `None` once at the end of input. Cancel safe.
    pub async fn line(&mut self) -> Option<String> {
        match &mut self.answers {
            Some(answers) if !answers.is_closed() || self.asked.is_some() => {
                answers.recv().await.map(Result::unwrap_or_default)
            }
            _ => std::future::pending().await,
        }
    }

    pub async fn answer(&mut self, client: &Client, line: Option<String>) {
        let Some(approval) = self.asked.take() else { return };
        let Some(line) = line else {
            let _ = writeln!(stderr(), "\n{}", review::commands(&approval, &client.invocation()));
            return;
        };
        let decision = match line.trim().split_once(' ').unwrap_or((line.trim(), "")) {
            ("y" | "Y" | "yes", "") => review::decision(&approval, 'y'),
            ("n" | "N" | "no", message) => {
                Some(Decide { message: Some(message.into()), ..Decide::on(&approval, Verdict::Deny) })
            }
            (key, "") => key.parse().ok().and_then(|key| review::decision(&approval, key)),
            _ => None,
        };
        let sent = match decision {
            Some(decision) => client
                .send(approval.session_id, Envelope::new(decision))
                .await
                .inspect_err(|error| report(error, false))
                .is_ok(),
            None => false,
        };
        if sent {
            self.waiting.shown.retain(|shown| shown.id != approval.id);
        } else {
            prompt(&approval);
            self.asked = Some(approval);
        }
    }
}
