//! Snapshots of the screens. `INSTA_UPDATE=always` rewrites them.

use super::*;

const REPLY: &str = "The test sleeps for a fixed **50 ms**, which a slow machine misses.\n\n- wait on the channel\n- drop the `sleep`\n\n```rust\nlet reply = receiver.recv()?;\n```\n";

/// Waits for the screen to match its snapshot, since its parts arrive in any order.
#[track_caller]
fn assert_screen(name: &str, terminal: &Terminal) {
    let age = regex::Regex::new(r" \dm\b").unwrap();
    let look = || {
        let screen = terminal.screen().replace(env!("CARGO_PKG_VERSION"), "0.0.0");
        let rows: Vec<_> = screen.lines().map(str::trim_end).collect();
        format!("{name}\n{}", age.replace_all(rows.join("\n").trim_end(), "now"))
    };
    let path = format!("{}/tests/integration/screen/snapshots/{name}.snap", env!("CARGO_MANIFEST_DIR"));
    match std::fs::read_to_string(path) {
        Ok(stored) if std::env::var_os("INSTA_UPDATE").is_none() => {
            _ = poll(|| stored.trim_end().ends_with(&look()).then_some(()))
        }
        _ => std::thread::sleep(std::time::Duration::from_secs(2)),
    }
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, look());
    });
}

#[test]
fn a_new_session_and_its_lists() {
    let home = Home::new();
    let mut terminal = offline(&home, 80, 24);
    assert_screen("welcome", &terminal);
    terminal.send(format!("{CTRL_K}divider"));
    assert_screen("actions", &terminal);
    terminal.send(format!("{ESC}/split"));
    assert_screen("commands", &terminal);
}

#[test]
fn one_session_and_many() {
    let home = Home::new();
    let mock = Mock::with(|_| Reply::text(REPLY));
    home.write("docs/a.md", "");
    home.turn(&home.session(&["--name", "release notes", "--cwd", "docs"]), "Draft the notes");
    let session = home.session_on(&mock, &["--name", "fix flaky retry"]);
    home.turn(&session, "Why does the retry test fail?");
    let mut terminal = attach(&home, &session, 80, 24);
    assert_screen("session", &terminal);

    terminal.send(CTRL_P);
    assert_screen("sessions", &terminal);
    terminal.send("\x16");
    terminal.resize(140, 30);
    say(&mut terminal, "/observe");
    leader(&mut terminal, "h");
    assert_screen("panes", &terminal);
}

#[test]
fn a_full_status_line_keeps_the_key_that_lists_the_actions() {
    let (home, mock) = (Home::new(), Mock::with(|_| Reply::text("Done.")));
    let (url, model) = (format!("{}/v1", mock.url()), "a-model-with-a-name-that-is-very-long");
    let session = home.session(&["--provider", "openai-compatible", "--base-url", &url, "--model", model]);
    home.turn(&session, "Go");
    let terminal = attach(&home, &session, 80, 24);
    terminal.wait_for("read · a-model-with");
    terminal.wait_for("Ctrl+K actions");
}
