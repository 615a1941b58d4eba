//! A real X11 clipboard: Xvfb, with xclip at the other end.

use crate::support::screen::*;
use crate::support::*;

/// Ends its server gently, so that the display's socket and lock go too.
struct Display(Running);

impl Drop for Display {
    fn drop(&mut self) {
        signal(self.0.pid(), Signal::TERM);
        poll(|| (!is_alive(self.0.pid())).then_some(()));
    }
}

fn on_a_display() -> (Home, Display) {
    let home = Home::new();
    let server = Running::start(home.program("Xvfb", &["-displayfd", "1", "-nolisten", "tcp", "-noreset"]));
    let display = format!(":{}", server.stdout_has("\n").trim());
    (home.with_env("DISPLAY", display), Display(server))
}

fn read(home: &Home, target: &str) -> String {
    Running::start(home.program("xclip", &["-selection", "clipboard", "-o", "-t", target])).finish().stdout
}

/// The clipboard holds the bytes for as long as the process lasts.
fn offer(home: &Home, target: &str, bytes: impl AsRef<[u8]>) -> Running {
    let mut owner = Running::start(home.program("xclip", &["-selection", "clipboard", "-quiet", "-t", target]));
    owner.send(bytes);
    owner.close_input();
    wait_until("xclip to own the clipboard", || read(home, "TARGETS").contains(target));
    owner
}

#[test]
fn an_image_a_file_and_text_from_the_clipboard_reach_the_provider() {
    let ((home, _display), mock) = (on_a_display(), Mock::start([]));
    let mut terminal = open(&home, &mock, 80, 24);
    let file = format!("file://{}\r\n", home.write("copied.png", picture::png(9, 4)).display());
    for (target, bytes, shown) in [
        ("image/png", picture::noise(2400, 160), "[Image 1]"),
        ("text/uri-list", file.into_bytes(), "[Image 2: copied.png]"),
        ("UTF8_STRING", "and wörds".into(), "and wörds"),
    ] {
        // An image this large comes in pieces. A busy machine may be late with one, and then the user copies again.
        wait_until(shown, || {
            let _owner = offer(&home, target, &bytes);
            terminal.send(ctrl('l'));
            terminal.wait_gone("Copy it again");
            terminal.send(ctrl('v'));
            let is_answered = |screen: &str| screen.contains(shown) || screen.contains("Copy it again");
            terminal.wait_screen(shown, is_answered).contains(shown)
        });
    }
    terminal.send("\r");
    let request = &mock.wait_for(1)[0];
    assert_eq!(picture::sizes(request), [(2000, 133), (9, 4)]);
    assert!(request.last_user_text().ends_with("and wörds"));
}

#[test]
fn a_copied_reply_is_on_the_clipboard() {
    let ((home, _display), mock) = (on_a_display(), Mock::start([Reply::text("**Ünïcode** reply")]));
    let mut terminal = open(&home, &mock, 80, 24);
    terminal.enter("go");
    terminal.wait_answered("code reply");
    terminal.send(ctrl('x') + "y");
    wait_until("the copy", || read(&home, "UTF8_STRING") == "**Ünïcode** reply");
}
