//! The full-screen client inside a real tmux, with a server of the test's own and no user configuration.

use crate::support::*;

struct Tmux<'a>(&'a Home);

impl Tmux<'_> {
    fn command(&self, args: &[&str]) -> std::process::Command {
        let socket = self.0.path().join("tmux.sock");
        self.0.program("tmux", &[&["-u", "-f", "/dev/null", "-S", socket.to_str().unwrap()], args].concat())
    }

    fn run(&self, args: &[&str]) -> String {
        String::from_utf8(self.command(args).output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn wait_format(&self, format: &str, expected: &str) {
        wait_until(&format!("{format} to be {expected}"), || {
            self.run(&["display-message", "-p", "-t", ":0", format]).trim() == expected
        });
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
fn keys_pastes_the_mouse_the_title_and_the_bell_work_inside_tmux() {
    let home = Home::new().with_env("SHELL", "/bin/sh");
    let tmux = Tmux(&home);
    let script = "\"$0\" --provider offline; read line";
    let mut outer = Terminal::start(&tmux.command(&["new-session", "sh", "-c", script, SALAAM]), 100, 30);
    outer.wait_for("· offline");

    outer.enter("first");
    outer.wait_for("Offline reply: first");
    tmux.wait_format("#{pane_title}", "first · salaam");

    outer.send("\x18v");
    outer.wait_for("┬");
    tmux.run(&["set-buffer", "second\nwith 你好", ";", "paste-buffer", "-p"]);
    outer.wait_for("with 你好");
    outer.send("\r");
    assert_eq!(
        wait_for("the paste", || home.json(&["session", "list"]).get(1).map(|_| home.wait_turn("second")))["text"],
        "second\nwith 你好"
    );

    outer.resize(140, 36);
    outer.wait_for("SESSIONS");
    outer.send("\x1b[<0;50;15M\x1b[<0;50;15m");
    tmux.wait_format("#{pane_title}", "first · salaam");

    tmux.run(&["new-window", "cat"]);
    home.turn(&home.session(&["--name", "elsewhere"]), "hello");
    tmux.wait_format("#{window_bell_flag}", "1");
    tmux.run(&["select-window", "-t", ":0"]);
    outer.wait_for("✓ elsewhere");

    outer.send("\x03");
    outer.wait_for("Detached: first");
    tmux.wait_format("#{alternate_on} #{mouse_any_flag} #{cursor_flag} #{wrap_flag}", "0 0 1 1");
}
