//! Lends the terminal to the user's editor.

use std::path::Path;

use salaam::protocol::{Code, Env, Error, Result};

use super::app::App;

/// Editors that take `+LINE` ahead of a file.
const TAKE_A_LINE: &[&str] = &["emacs", "emacsclient", "hx", "kak", "micro", "nano", "nvim", "vi", "vim"];

/// Runs `$VISUAL` or `$EDITOR` on a file, and blocks. The caller has given the terminal up.
pub fn run(env: &Env, file: &Path, line: Option<usize>) -> Result<()> {
    let editor = env.get("VISUAL").or(env.get("EDITOR")).unwrap_or("vi");
    let program = editor.split_whitespace().next().and_then(|path| path.rsplit('/').next());
    let line = line.filter(|_| program.is_some_and(|name| TAKE_A_LINE.contains(&name)));
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .args(line.map(|line| format!("+{line}")))
        .arg(file)
        .status()?;
    if status.success() {
        return Ok(());
    }
    Err(Error::new(
        Code::InvalidConfig,
        format!("The editor `{editor}` failed ({status})"),
        "Set VISUAL or EDITOR to an editor that waits.",
    ))
}

impl App {
    /// The editor runs beside the loop, so that leases are renewed and replies arrive meanwhile.
    pub fn lend_terminal<T: Send + 'static>(
        &mut self,
        edit: impl FnOnce(&Env) -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut App, T) + 'static,
    ) {
        let env = self.cx.env.clone();
        self.terminal.leave();
        let editing = tokio::task::spawn_blocking(move || edit(&env));
        self.cx.after(async { editing.await? }, |app, edited| {
            app.quitting = app.terminal.enter().is_err();
            match edited {
                Ok(edited) => then(app, edited),
                Err(error) => app.fail(&error),
            }
        });
    }
}
