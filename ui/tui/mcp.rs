//! `/mcp`: whether the folder's MCP servers answer, and trusting those of its `.mcp.json`.

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use salaam::protocol::{Code, InspectProjectMcp, ListMcp, McpStatus, ProjectMcp, Result, TrustProjectMcp};

use super::app::App;
use super::cx::Cx;
use super::input::Input;
use super::overlay::{Flow, Overlay, wrap};
use super::question::Confirm;
use crate::text;

const TITLE: &str = "MCP servers";
/// What the dialog takes of the screen's height, and the width of its text.
const CHROME_ROWS: usize = 6;
const COLUMNS: u16 = 64;

/// It opens at once and is filled in later, so that a slow server's answer takes no keys from the draft.
struct Servers {
    cwd: PathBuf,
    screen: Rect,
    dialog: Confirm,
}

impl App {
    pub(super) fn open_mcp(&self) {
        if let Some(cwd) = self.pane().folder() {
            open(&self.cx, cwd.into());
        }
    }
}

fn open(cx: &Cx, cwd: PathBuf) {
    let (columns, rows) = crossterm::terminal::size().unwrap_or_default();
    cx.push(Servers { cwd, screen: Rect::new(0, 0, columns, rows), dialog: Confirm::new(TITLE, "Checking…") });
}

impl Servers {
    fn inspected(&mut self, project: Result<ProjectMcp>, cx: &mut Cx) -> Flow {
        match project {
            Ok(project) if !project.trusted && !project.servers.is_empty() => {
                self.dialog = self.offer_trust(project, cx)
            }
            Err(error) if error.code != Code::NotFound => {
                cx.fail(&error);
                return Flow::Close;
            }
            project => {
                let is_trusted = project.is_ok_and(|project| project.trusted);
                cx.require(cx.client.call(ListMcp { cwd: self.cwd.clone() }), move |this: &mut Self, servers, _| {
                    this.dialog = this.report(&servers, is_trusted)
                });
            }
        }
        Flow::Stay
    }

    fn offer_trust(&self, project: ProjectMcp, cx: &Cx) -> Confirm {
        let body = format!(
            "{}\n\nThese start with no sandbox, in every session in this folder.",
            text::clean(&project.describe())
        );
        // A yes must cover only what was shown.
        if wrap(&body, COLUMNS.min(self.screen.width.saturating_sub(4))).len() + CHROME_ROWS > self.screen.height.into()
        {
            let body = format!(
                "It is too long to show here. `{} mcp trust` shows all of it, and asks.",
                cx.client.invocation()
            );
            return Confirm::new(".mcp.json is not trusted", body);
        }
        let cwd = self.cwd.clone();
        Confirm::new("Trust this folder's .mcp.json?", body).choice('t', "trust", move |cx| {
            let trusted = cx.client.call(TrustProjectMcp { cwd: cwd.clone(), digest: Some(project.digest) });
            cx.task(trusted, |app, _| open(&app.cx, cwd));
        })
    }

    fn report(&self, servers: &[McpStatus], is_trusted: bool) -> Confirm {
        let line = |server: &McpStatus| match &server.error {
            Some(error) => format!("✗ {}", text::line(&error.message)),
            None => format!(
                "✓ {}: {}, from the {}",
                text::line(&server.name),
                text::counted(server.tools.len(), "tool"),
                server.source
            ),
        };
        let body = servers.iter().map(line).reduce(|all, next| format!("{all}\n{next}"));
        let (dialog, cwd) = (
            Confirm::new(TITLE, body.unwrap_or("There are none. `salaam mcp add` adds one.".into())),
            self.cwd.clone(),
        );
        if !is_trusted {
            return dialog;
        }
        dialog.choice('r', "revoke trust in .mcp.json", move |cx| {
            cx.task(cx.client.call(TrustProjectMcp { cwd, digest: None }), |app, _| {
                app.notice(".mcp.json is no longer trusted")
            });
        })
    }
}

impl Overlay for Servers {
    fn opened(&mut self, cx: &mut Cx) {
        cx.spawn(cx.client.call(InspectProjectMcp { cwd: self.cwd.clone() }), Self::inspected);
    }

    fn draw(&mut self, screen: Rect, buf: &mut Buffer, cx: &Cx) -> Option<Position> {
        self.dialog.draw(screen, buf, cx)
    }

    fn input(&mut self, input: &Input, cx: &mut Cx) -> Flow {
        self.dialog.input(input, cx)
    }
}
