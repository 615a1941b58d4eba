//! A program on a pseudo-terminal, seen through a terminal emulator.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use memchr::memmem;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::poll;

const BEGIN_FRAME: &[u8] = b"\x1b[?2026h";
const END_FRAME: &[u8] = b"\x1b[?2026l";

/// Answers to the queries that every real terminal answers: its kind and the cursor's place.
#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        last: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, last) {
            (None, _, 'c') => self.0.extend(b"\x1b[?62c"),
            (None, [[6]], 'n') => self.0.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes()),
            _ => {}
        }
    }
}

struct Emulator {
    parser: vt100::Parser<Answers>,
    raw: Vec<u8>,
    /// How much of `raw` is on the screen.
    shown: usize,
    /// When the latest output was read.
    read_at: Instant,
    watch: Option<Watch>,
}

/// A condition on the screen, and where to send the time of the output that met it.
type Watch = (Box<dyn Fn(&str) -> bool + Send>, mpsc::Sender<Instant>);

impl Emulator {
    /// Holds back a frame until it is whole, as a real terminal does, so that no test sees half of one.
    fn show_whole_frames(&mut self) {
        let from = self.shown.saturating_sub(BEGIN_FRAME.len());
        let begun = memmem::rfind(&self.raw[from..], BEGIN_FRAME).map(|at| from + at);
        let open = begun.filter(|at| memmem::find(&self.raw[*at..], END_FRAME).is_none());
        self.show(open.unwrap_or(self.raw.len()).max(self.shown));
    }

    fn show(&mut self, end: usize) {
        self.parser.process(&self.raw[self.shown..end]);
        self.shown = end;
        self.look();
    }

    fn look(&mut self) {
        if let Some((_, met)) = self.watch.take_if(|(holds, _)| holds(&self.parser.screen().contents())) {
            let _ = met.send(self.read_at);
        }
    }
}

/// Dropping it kills the program.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    emulator: Arc<Mutex<Emulator>>,
    reader: JoinHandle<()>,
    started: Instant,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    /// The program gets only the variables that were set on `command`.
    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
            builder.env(name, value);
        }
        builder.cwd(command.get_current_dir().expect("a working folder"));

        let pty = native_pty_system().openpty(size(columns, rows)).unwrap();
        let started = Instant::now();
        let child = pty.slave.spawn_command(builder).unwrap();
        let keyboard = Arc::new(Mutex::new(pty.master.take_writer().unwrap()));
        let parser = vt100::Parser::new_with_callbacks(cells(rows), cells(columns), 0, Answers::default());
        let emulator =
            Arc::new(Mutex::new(Emulator { parser, raw: Vec::new(), shown: 0, read_at: started, watch: None }));
        let mut output = pty.master.try_clone_reader().unwrap();
        let (shared, replies) = (emulator.clone(), keyboard.clone());
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(size @ 1..) = output.read(&mut chunk) {
                let now = Instant::now();
                let mut emulator = shared.lock().unwrap();
                emulator.read_at = now;
                emulator.raw.extend_from_slice(&chunk[..size]);
                emulator.show_whole_frames();
                let answers = std::mem::take(&mut emulator.parser.callbacks_mut().0);
                drop(emulator);
                if !answers.is_empty() {
                    let _ = replies.lock().unwrap().write_all(&answers);
                }
            }
            let mut emulator = shared.lock().unwrap();
            let all = emulator.raw.len();
            emulator.show(all);
        });
        Self { child, master: pty.master, keyboard, emulator, reader, started }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Writes the bytes in one burst, as a paste would.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.keyboard.lock().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    /// Presses Enter only once the text shows, so that the two cannot pass for one paste.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        // Until the program has taken the terminal, the kernel would echo the text in its place.
        super::wait_until("the program to draw", || !self.raw().is_empty());
        let before = self.screen().matches(line).count();
        self.send(line);
        self.wait_screen(line, |screen| screen.matches(line).count() > before);
        std::thread::sleep(std::time::Duration::from_millis(50));
        self.send("\r");
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.emulator.lock().unwrap().parser.screen_mut().set_size(cells(rows), cells(columns));
        self.master.resize(size(columns, rows)).unwrap();
    }

    /// For cells, colours, the cursor and modes.
    pub fn with_screen<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        let screen = self.emulator.lock().unwrap().parser.screen().clone();
        look(&screen)
    }

    /// The visible text, one line a row.
    pub fn screen(&self) -> String {
        let emulator = self.emulator.lock().unwrap();
        let screen = emulator.parser.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    /// All that the program wrote, control sequences included.
    pub fn raw(&self) -> String {
        let emulator = self.emulator.lock().unwrap();
        String::from_utf8_lossy(&emulator.raw[..emulator.shown]).into_owned()
    }

    /// Returns the screen that met the condition.
    #[track_caller]
    pub fn wait_screen(&self, what: &str, mut holds: impl FnMut(&str) -> bool) -> String {
        let last_chance = || {
            let ended = self.reader.is_finished();
            let screen = self.screen();
            let held = holds(&screen);
            (held || ended).then(|| held.then_some(screen))
        };
        let Some(screen) = poll(last_chance).flatten() else {
            panic!("gave up waiting for {what} on:\n{}", self.screen())
        };
        screen
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_screen(&format!("{text:?}"), |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_gone(&self, text: &str) -> String {
        self.wait_screen(&format!("the end of {text:?}"), |screen| !screen.contains(text))
    }

    /// For benchmarks: from sending `keys` to reading the output after which the screen meets the condition.
    pub fn time(&mut self, keys: impl AsRef<[u8]>, holds: impl Fn(&str) -> bool + Send + 'static) -> Duration {
        self.time_after(|terminal| terminal.send(keys), holds)
    }

    pub fn time_after(
        &mut self,
        act: impl FnOnce(&mut Self),
        holds: impl Fn(&str) -> bool + Send + 'static,
    ) -> Duration {
        let (met, when) = mpsc::channel();
        self.emulator.lock().unwrap().watch = Some((Box::new(holds), met));
        let start = Instant::now();
        act(self);
        when.recv_timeout(Duration::from_secs(60)).unwrap_or_else(|_| panic!("gave up on:\n{}", self.screen())) - start
    }

    pub fn time_from_start(&mut self, holds: impl Fn(&str) -> bool + Send + 'static) -> Duration {
        let before = self.started.elapsed();
        before + self.time_after(|terminal| terminal.emulator.lock().unwrap().look(), holds)
    }

    /// The exit status, once all output has reached the screen.
    #[track_caller]
    pub fn wait_exit(&mut self) -> u32 {
        let status = poll(|| self.child.try_wait().unwrap().filter(|_| self.reader.is_finished()));
        let Some(status) = status else { panic!("the program did not exit:\n{}", self.screen()) };
        status.exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            super::signal(self.pid(), super::Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
