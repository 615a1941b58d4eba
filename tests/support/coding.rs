//! Shorthands for tests that run commands.

use std::path::PathBuf;

use super::{Home, Value, json, text};

impl Home {
    /// Lets this user run the Rust and Python of the real one.
    pub fn with_toolchains(mut self) -> Self {
        for (variable, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            let path = std::env::var_os(variable).map(PathBuf::from);
            self.set_env(variable, path.unwrap_or_else(|| std::env::home_dir().unwrap().join(usual)));
        }
        self
    }

    /// What the model reads after a command that needs no approval.
    #[track_caller]
    pub fn shell(&self, session: &str, command: &str) -> String {
        text(&self.tool(session, "shell", json!({"command": command}))["text"]).into()
    }

    /// Approves a call that must ask, and returns what it asked for and what the model reads.
    #[track_caller]
    pub fn approved(&self, session: &str, tool: &str, arguments: Value) -> (Value, String) {
        self.start_tool(session, tool, arguments);
        let approval = self.approval(session);
        self.decide(&approval, "approve");
        let operation = self.json(&["operations", "inspect", text(&approval["operation_id"])]);
        (operation["action"].clone(), text(&self.tool_result(session)["text"]).into())
    }

    /// Takes the project from a failing test to a passing one in `auto`, and checks that nothing asked.
    #[track_caller]
    pub fn assert_mends(&self, test: &str, failure: &str, path: &str) {
        let session = self.session(&["--access", "auto"]);
        assert_has(&self.shell(&session, test), failure);
        self.tool(&session, "edit", json!({"path": path, "old_string": "a - b", "new_string": "a + b + 0"}));
        assert_has(&self.shell(&session, test), "[exit 0]");
        assert_eq!(self.json(&["approvals", "list", "--all"]), json!([]));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
