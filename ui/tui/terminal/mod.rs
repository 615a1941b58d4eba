//! The terminal: its modes, what it sends and what it is sent. Every way out restores it.

mod decode;
mod paint;

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Style;
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use decode::Decoder;
pub use decode::Report;
use paint::Painter;

/// Saved title, alternate screen, no wrapping, bracketed paste, mouse, focus, and both ways to tell modified keys apart.
const ENTER: &str =
    "\x1b[22;0t\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1000h\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b[>1u\x1b[>4;2m";
const LEAVE: &str = "\x1b[>4m\x1b[<u\x1b[?1004l\x1b[?1006l\x1b[?1002l\x1b[?1000l\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h\x1b[?1049l\x1b[23;0t";
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";
/// Bounds the memory of a size that no real window has.
const MAX_SIDE: u16 = 1000;

/// Global because the panic hook needs it.
static ENTERED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    /// What the next frame shows. It keeps its content, so that a frame can redraw a part.
    pub buffer: Buffer,
    size: Size,
    painter: Painter,
    stdin: AsyncFd<BorrowedFd<'static>>,
    decoder: Decoder,
    title: String,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        // SAFETY: standard input stays open, as the same file, for the life of the process.
        let stdin = unsafe { AsyncFd::register_with_interest(rustix::stdio::stdin(), Interest::READABLE) }?;
        let mut terminal = Self {
            buffer: Buffer::default(),
            size: Size::ZERO,
            painter: Painter::default(),
            stdin,
            decoder: Decoder::default(),
            title: String::new(),
        };
        let (report, drawing) = (std::panic::take_hook(), std::thread::current().id());
        std::panic::set_hook(Box::new(move |panic| {
            let fatal = std::thread::current().id() == drawing;
            if fatal {
                restore();
            }
            report(panic);
            if fatal {
                std::process::exit(101);
            }
        }));
        terminal.enter()?;
        write(ASK_BACKGROUND);
        Ok(terminal)
    }

    pub fn enter(&mut self) -> io::Result<()> {
        crossterm::terminal::enable_raw_mode()?;
        if !ENTERED.swap(true, Ordering::Relaxed) {
            write(ENTER);
        }
        self.title.clear();
        self.reset();
        Ok(())
    }

    /// Hands the terminal to another program. Nothing is read or drawn until [`Self::enter`].
    pub fn leave(&mut self) {
        restore();
    }

    pub fn is_entered(&self) -> bool {
        ENTERED.load(Ordering::Relaxed)
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Reads the size again and forgets what is on the screen.
    pub fn reset(&mut self) {
        let size = rustix::termios::tcgetwinsize(rustix::stdio::stdout())
            .ok()
            .filter(|size| size.ws_col > 0 && size.ws_row > 0);
        let (width, height) = size.map_or((80, 24), |size| (size.ws_col.min(MAX_SIDE), size.ws_row.min(MAX_SIDE)));
        self.size = Size::new(width, height);
        self.buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.painter = Painter::default();
    }

    /// Shows what changed in `rows`, in one write. `base` colours the cells that have no colour.
    pub fn show(&mut self, rows: Range<u16>, cursor: Option<Position>, base: Style) {
        write(self.painter.frame(&self.buffer, rows, cursor, base));
    }

    pub fn set_title(&mut self, title: String) {
        if title != self.title {
            write(&format!("\x1b]2;{}\x07", crate::text::fit(&title, 80)));
            self.title = title;
        }
    }

    /// A desktop notification where the terminal has them, and the bell, which tmux passes on.
    pub fn notify(&mut self, text: &str) {
        if self.is_entered() {
            write(&format!("\x1b]9;Salaam: {}\x07\x07", crate::text::fit(text, 120)));
        }
    }

    /// What the terminal sent next, or `None` once it has hung up. Cancel safe.
    pub async fn reports(&mut self) -> Option<Vec<Report>> {
        loop {
            let readable = match self.decoder.patience() {
                Some(patience) => tokio::time::timeout(patience, self.stdin.readable()).await.ok(),
                None => Some(self.stdin.readable().await),
            };
            if let Some(readable) = readable {
                readable.ok()?.clear_ready();
            }
            // Read even after a timeout: it may have been this process that paused, not the terminal.
            let idle = !self.read_waiting()? && self.decoder.is_overdue();
            let reports = self.decoder.reports(idle);
            if !reports.is_empty() {
                return Some(reports);
            }
        }
    }

    /// Whether anything was read. It polls, since making the descriptor non-blocking would affect the shell too.
    fn read_waiting(&mut self) -> Option<bool> {
        let stdin = rustix::stdio::stdin();
        let (mut bytes, mut any) = ([0; 4096], false);
        while rustix::io::retry_on_intr(|| {
            rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()))
        })
        .ok()?
            > 0
        {
            let count =
                rustix::io::retry_on_intr(|| rustix::io::read(stdin, &mut bytes)).ok().filter(|&count| count > 0)?;
            self.decoder.push(&bytes[..count]);
            any = true;
        }
        Some(any)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if ENTERED.swap(false, Ordering::Relaxed) {
        write(LEAVE);
        // An answer or a mouse report that is still unread would land at the shell's prompt.
        let _ = rustix::termios::tcflush(rustix::stdio::stdin(), rustix::termios::QueueSelector::IFlush);
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

/// A terminal that refuses output has hung up, which the reading side reports.
fn write(text: &str) {
    let stdout = rustix::stdio::stdout();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(stdout, rest) {
            Ok(count) => rest = &rest[count..],
            Err(rustix::io::Errno::INTR) => {}
            Err(rustix::io::Errno::AGAIN) => {
                let _ = rustix::event::poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None);
            }
            Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Runs itself again on a pseudo-terminal, where it panics.
    #[tokio::test]
    async fn a_panic_restores_the_terminal_before_it_is_reported() {
        const CHILD: &str = "PANIC_ON_THIS_TERMINAL";
        if std::env::var_os(CHILD).is_some() {
            let _terminal = Terminal::open().unwrap();
            panic!("on purpose");
        }
        let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_restores_the_terminal", "--nocapture"]);
        command.env(CHILD, "1");
        let pty = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut written = Vec::new();
        // Linux ends a pseudo-terminal's output with an error.
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut written);
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        let written = String::from_utf8_lossy(&written);
        let (entered, left) = written.split_once(LEAVE).unwrap();
        // Only a terminal that has left raw mode adds the carriage return.
        assert!(entered.contains(ENTER) && left.contains("on purpose\r\n"), "{written:?}");
    }
}
