//! The full-screen client on a mock, and the ways in which text reaches it.

use super::{Home, Mock, Terminal};

pub const UP: &str = "\x1b[A";
pub const LEFT: &str = "\x1b[D";
pub const PAGE_UP: &str = "\x1b[5~";
/// As the kitty protocol sends it, so that a key right after it cannot be read as Alt.
pub const ESC: &str = "\x1b[27u";

pub fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

/// A new session on the mock, ready for keys.
pub fn open(home: &Home, mock: &Mock, columns: u16, rows: u16) -> Terminal {
    let flags = mock.flags();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let terminal = home.terminal(&flags, columns, rows);
    terminal.wait_for("mock");
    terminal
}

impl Terminal {
    pub fn paste(&mut self, text: &str) {
        self.send(format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Waits for a reply and for the end of its turn: text shows before it is committed.
    #[track_caller]
    pub fn wait_answered(&self, text: &str) -> String {
        self.wait_for(text);
        self.wait_gone("Working")
    }

    /// Whether the modes that the full-screen client sets are off.
    pub fn is_restored(&self) -> bool {
        self.with_screen(|screen| {
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen() || screen.bracketed_paste() || screen.hide_cursor() || has_mouse)
        })
    }

    /// The column and row at which a text begins, on a row of narrow characters.
    #[track_caller]
    pub fn find(&self, text: &str) -> (usize, usize) {
        let screen = self.wait_for(text);
        let place = |(row, line): (usize, &str)| Some((line[..line.find(text)?].chars().count(), row));
        screen.lines().enumerate().find_map(place).unwrap()
    }

    /// With the left button. Both ends at one place make a click.
    pub fn select(&mut self, from: (usize, usize), to: (usize, usize)) {
        let report =
            |button, (column, row): (usize, usize), end| format!("\x1b[<{button};{};{}{end}", column + 1, row + 1);
        let drag = if from == to { String::new() } else { report(32, to, 'M') };
        self.send(report(0, from, 'M') + &drag + &report(0, to, 'm'));
    }

    /// Waits until the program has asked the terminal to copy exactly this (OSC 52).
    #[track_caller]
    pub fn wait_copied(&self, text: &str) {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let request = format!("\x1b]52;c;{}\x1b\\", BASE64_STANDARD.encode(text));
        self.wait_screen(&format!("a copy of {text:?}"), |_| self.raw().contains(&request));
    }
}
