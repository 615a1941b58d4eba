//! What the offline provider says in `salaam demo`. Only the words are scripted: the tools really run.

use super::request::{Part, Request, Role};
use crate::protocol::Access;

/// The offline model that follows these scenes.
pub const MODEL: &str = "tour";

pub struct Scene {
    pub name: &'static str,
    pub access: Access,
    pub instruction: &'static str,
    /// One for each request of the turn.
    replies: &'static [Line],
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub text: &'static str,
    /// A tool and its arguments.
    pub call: Option<(&'static str, &'static str)>,
}

const fn say(text: &'static str) -> Line {
    Line { text, call: None }
}

const fn call(text: &'static str, tool: &'static str, arguments: &'static str) -> Line {
    Line { text, call: Some((tool, arguments)) }
}

pub const FILES: [(&str, &str); 2] = [
    ("README.md", "# Shop\n\nA pretend project for `salaam demo`.\n"),
    (
        "src/retry.rs",
        "use std::time::Duration;

/// How long to wait before try `n`.
pub fn pause(n: u32) -> Duration {
    let ms = 50;
    Duration::from_millis(ms)
}
",
    ),
];

const TOUR: &str = "Each pane is a live **session**. Outside this demo, its work goes on when the terminal closes.

| Key | Try it |
|---|---|
| `Ctrl+O` | approve the release |
| `Ctrl+X o` | go to the next pane |
| `Ctrl+G` | see a pane's changes |
| `Ctrl+K` | list every action |
| `@` | mention a file |

To begin for real:

```sh
cd my-project && salaam
```";

pub const SCENES: [Scene; 3] = [
    Scene { name: "tour", access: Access::Read, instruction: "Show me around", replies: &[say(TOUR)] },
    Scene {
        name: "retry backoff",
        access: Access::Auto,
        instruction: "Make retries back off",
        replies: &[
            call("", "read", r#"{"path":"src/retry.rs"}"#),
            call(
                "",
                "edit",
                r#"{"path":"src/retry.rs","old_string":"let ms = 50;","new_string":"let ms = 50 << n.min(6);"}"#,
            ),
            say("The pause now doubles, up to 3.2 s."),
        ],
    },
    Scene {
        name: "release",
        access: Access::Read,
        instruction: "Release to staging",
        replies: &[
            call("This cannot be undone, so I ask.", "salaam_effect", r#"{"target":"staging"}"#),
            say("Released, with a receipt. After a crash it is looked up, and never sent twice."),
        ],
    },
];

const REFUSED: Line = say("That did not go through, so I stop here.");

/// The next line of the scene that the latest instruction began, if it began one.
pub(super) fn next_line(request: &Request) -> Option<Line> {
    if request.route.model != MODEL {
        return None;
    }
    let (mut replies, mut failed) = (0, false);
    for message in request.messages.iter().rev() {
        match (message.role, message.parts.last()?) {
            (Role::Assistant, _) => replies += 1,
            (_, Part::Result { is_error, .. }) => failed |= is_error,
            (_, last) => {
                let scene = SCENES.iter().find(|scene| *last == Part::Text(scene.instruction))?;
                return if failed { Some(REFUSED) } else { scene.replies.get(replies).copied() };
            }
        }
    }
    None
}
