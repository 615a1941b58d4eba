//! The screen that waits for a sign-in. It has no frame, so that a terminal can select the address whole.

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use salaam::protocol::{Code, Result};
use salaam::provider::credential::sign_in::{Consent, SignIn};
use tokio::sync::oneshot;

use super::setup::Setup;
use crate::text;
use crate::tui::action::Nav;
use crate::tui::cx::Cx;
use crate::tui::field::Field;
use crate::tui::input::Input;
use crate::tui::overlay::{Flow, Overlay, key_hints, line, wrap};
use crate::tui::theme::Scope;

pub fn begin(setup: Setup, cx: &Cx) {
    let (provider, env, config) = (setup.provider.clone(), cx.env.clone(), setup.config.clone());
    cx.task(async move { SignIn::begin(provider, env, &config).await }, |app, sign_in| {
        let field = Field::new("http://127.0.0.1…");
        app.cx.push(Waiting { setup, sign_in: Rc::new(sign_in), field, pasted: None, remark: String::new() })
    });
}

struct Waiting {
    setup: Setup,
    sign_in: Rc<SignIn>,
    field: Field,
    /// Dropping it ends the wait, and frees the port.
    pasted: Option<oneshot::Sender<Result<Consent>>>,
    remark: String,
}

impl Overlay for Waiting {
    fn opened(&mut self, cx: &mut Cx) {
        let (sender, pasted) = oneshot::channel();
        let sign_in = self.sign_in.clone();
        self.pasted = Some(sender);
        sign_in.open_browser();
        let outcome = async move {
            let consent = tokio::select! {
                consent = sign_in.consent() => consent?,
                consent = pasted => consent.map_err(salaam::protocol::Error::internal)??,
            };
            sign_in.complete(consent).await
        };
        cx.spawn(outcome, |this: &mut Self, outcome, cx| {
            match outcome {
                Ok(_) => this.setup.clone().credential_saved(cx),
                Err(error) => cx.fail(&error),
            }
            Flow::Close
        });
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        let styled = |text: &str, scope| {
            let rows = wrap(text, screen.width).into_iter();
            rows.map(move |row| Line::from(Span::styled(row, cx.theme[scope]))).chain([Line::default()])
        };
        let then = match &self.sign_in.user_code {
            Some(code) => format!("Enter the code {code} there."),
            None => "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.".into(),
        };
        let address: Vec<char> = text::line(&self.sign_in.url).chars().collect();
        let address = address
            .chunks(screen.width.max(1).into())
            .map(|row| Line::from(Span::styled(String::from_iter(row), cx.theme[Scope::Accent])));
        let mut rows: Vec<_> =
            styled(&format!("Sign in to {}: open this address in a browser", self.setup.provider.name), Scope::Title)
                .collect();
        rows.extend(address.chain([Line::default()]));
        rows.extend(styled(&then, Scope::Text));
        let field = (rows.len() as u16).min(screen.height.saturating_sub(3));
        Clear.render(screen, buf);
        (0..field).zip(rows).for_each(|(row, text)| line(buf, screen, row, text));
        line(buf, screen, field + 1, Span::styled(&self.remark, cx.theme[Scope::Warning]));
        let keys = [(cx.keymap.nav_hint(Nav::Next), "copy the address"), (cx.keymap.nav_hint(Nav::Close), "cancel")];
        line(buf, screen, field + 2, key_hints(&keys, &cx.theme));
        let area = Rect { y: screen.y + field, height: screen.height - field, ..screen };
        self.sign_in.user_code.is_none().then(|| self.field.draw(area, buf, &cx.theme))
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        match cx.nav(input) {
            Some(Nav::Close) => return Flow::Close,
            Some(Nav::Next) => {
                self.remark =
                    crate::clipboard::copy(&self.sign_in.url).map_or_else(|error| error.message, |()| "Copied".into());
            }
            Some(Nav::Accept) if !self.field.text().is_empty() => match self.sign_in.pasted(self.field.text()) {
                Err(error) if error.code == Code::InvalidInput => {
                    self.remark = error.message;
                    self.field = Field::new(self.field.placeholder);
                }
                consent => drop(self.pasted.take().map(|sender| sender.send(consent))),
            },
            _ => drop(self.field.input(input)),
        }
        Flow::Stay
    }
}
