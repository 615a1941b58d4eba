//! `/mcp`: whether the folder's MCP servers answer, and trusting those of its `.mcp.json`.

use std::path::PathBuf;

use salaam::protocol::{Code, InspectProjectMcp, ListMcp, McpStatus, ProjectMcp, TrustProjectMcp};

use super::app::App;
use super::cx::Cx;
use super::overlay::wrap;
use super::question::Confirm;
use crate::text;

/// What the dialog takes of the screen's height, and the width of its text.
const CHROME_ROWS: usize = 6;
const COLUMNS: u16 = 64;

impl App {
    pub(super) fn open_mcp(&mut self) {
        let Some(cwd) = self.pane().folder().map(PathBuf::from) else {
            return;
        };
        self.cx.after(
            self.cx.client.call(InspectProjectMcp { cwd: cwd.clone() }),
            |app, project| match project {
                Ok(project) if !project.trusted && !project.servers.is_empty() => {
                    app.offer_trust(cwd, project)
                }
                Err(error) if error.code != Code::NotFound => app.fail(&error),
                project => show(&app.cx, cwd, project.is_ok_and(|project| project.trusted)),
            },
        );
    }

    fn offer_trust(&mut self, cwd: PathBuf, project: ProjectMcp) {
        let body = format!(
            "{}\n\nThese start with no sandbox, in every session in this folder.",
            text::clean(&project.describe())
        );
        let (columns, rows) = crossterm::terminal::size().unwrap_or_default();
        // A yes must cover only what was shown.
        if wrap(&body, COLUMNS.min(columns.saturating_sub(4))).len() + CHROME_ROWS > rows.into() {
            let body = format!(
                "It is too long to show here. `{} mcp trust` shows all of it, and asks.",
                self.cx.client.invocation()
            );
            return self.cx.push(Confirm::new(".mcp.json is not trusted", body));
        }
        self.cx
            .push(Confirm::new("Trust this folder's .mcp.json?", body).choice(
                't',
                "trust",
                move |cx| {
                    let trusted = cx.client.call(TrustProjectMcp {
                        cwd: cwd.clone(),
                        digest: Some(project.digest),
                    });
                    cx.task(trusted, |app, _| show(&app.cx, cwd, true));
                },
            ));
    }
}

fn show(cx: &Cx, cwd: PathBuf, is_trusted: bool) {
    cx.notice("Checking the MCP servers…");
    cx.task(
        cx.client.call(ListMcp { cwd: cwd.clone() }),
        move |app, servers| {
            let line = |server: &McpStatus| match &server.error {
                Some(error) => format!("✗ {}", text::line(&error.message)),
                None => format!(
                    "✓ {}: {} tools, from the {}",
                    text::line(&server.name),
                    server.tools.len(),
                    server.source
                ),
            };
            let body = servers
                .iter()
                .map(line)
                .reduce(|all, next| format!("{all}\n{next}"));
            let mut dialog = Confirm::new(
                "MCP servers",
                body.unwrap_or("There are none. `salaam mcp add` adds one.".into()),
            );
            if is_trusted {
                dialog = dialog.choice('R', "stop trusting .mcp.json", move |cx| {
                    cx.task(
                        cx.client.call(TrustProjectMcp { cwd, digest: None }),
                        |app, _| app.notice(".mcp.json is no longer trusted"),
                    );
                });
            }
            app.notice = None;
            app.cx.push(dialog);
        },
    );
}
