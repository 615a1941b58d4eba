//! A user of their own for each test: a home folder, a project in it, and an environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use salaam::protocol::{Cursor, InspectSession, ListApprovals, ListAttempts, Method, ReadEvents};
use tempfile::TempDir;

use super::{Output, Rpc, Running, Terminal, Value, items, kill, pid_of, text, wait_for, wait_until};

pub const SALAAM: &str = env!("CARGO_BIN_EXE_salaam");

/// Dropping it stops its service and removes its files.
pub struct Home {
    path: PathBuf,
    env: BTreeMap<OsString, OsString>,
    _folder: TempDir,
}

impl Default for Home {
    fn default() -> Self {
        Self::new()
    }
}

impl Home {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("salaam-").tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        std::fs::create_dir(path.join("project")).unwrap();
        Self { path: path.clone(), env: BTreeMap::new(), _folder: folder }
            .with_env("HOME", path)
            .with_env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .with_env("TERM", "xterm-256color")
            .with_env("LANG", "C.UTF-8")
            .with_env("TZ", "UTC")
            .with_env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// A user whose Anthropic key and endpoint lead to the mock.
    pub fn with_anthropic(mock: &super::Mock) -> Self {
        let mut home = Self::new();
        home.set_anthropic(mock);
        home
    }

    pub fn set_anthropic(&mut self, mock: &super::Mock) {
        mock.anthropic_env().into_iter().for_each(|(name, value)| self.set_env(name, value));
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.set_env(name, value);
        self
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where commands run.
    pub fn project(&self) -> PathBuf {
        self.path.join("project")
    }

    /// The default state folder.
    pub fn state(&self) -> PathBuf {
        self.path.join(".local/state/salaam")
    }

    /// Writes a file, and the folders above it, relative to the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a program, and returns once it can be run.
    pub fn executable(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(&path).unwrap();
        file.write_all(content.as_ref()).unwrap();
        file.set_permissions(Permissions::from_mode(0o755)).unwrap();
        // A process that another test forked meanwhile has it open for writing, and so busy. It shares the lock too.
        file.lock().unwrap();
        drop(file);
        File::open(&path).unwrap().lock_shared().unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.project().join(path)).unwrap()
    }

    pub fn config(&self, toml: &str) {
        self.write(self.path.join(".config/salaam/config.toml"), toml);
    }

    /// Any program, with this user's environment and in the project.
    pub fn program(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.project());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        let output = Running::start(self.program("git", &[&identity, args].concat())).finish();
        assert_eq!(output.code, 0, "{output:#?}");
        output.stdout
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(SALAAM, args)
    }

    /// Its input stays open until `close_input` or `finish`.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(args))
    }

    pub fn terminal(&self, args: &[&str], columns: u16, rows: u16) -> Terminal {
        Terminal::start(&self.command(args), columns, rows)
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).finish()
    }

    #[track_caller]
    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut running = self.spawn(args);
        running.send(input);
        running.finish()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(args).json()
    }

    #[track_caller]
    pub fn error(&self, args: &[&str]) -> Value {
        self.run(args).error()
    }

    #[track_caller]
    pub fn kill_service(&self) {
        kill(pid_of(&self.json(&["service", "status"])));
    }

    /// Creates a session and returns its ID.
    #[track_caller]
    pub fn session(&self, flags: &[&str]) -> String {
        text(&self.json(&[&["session", "create"], flags].concat())["id"]).into()
    }

    /// Creates a session whose requests go to the mock.
    #[track_caller]
    pub fn session_on(&self, mock: &super::Mock, flags: &[&str]) -> String {
        let route = mock.flags();
        let route = route.iter().map(String::as_str);
        self.session(&route.chain(flags.iter().copied()).collect::<Vec<_>>())
    }

    /// One text field of each of the session's attempts.
    #[track_caller]
    pub fn attempts(&self, session: &str, field: &str) -> Vec<String> {
        let session = self.inspect(session);
        let attempts = items(&session["attempts"]).iter();
        attempts.map(|it| text(&it[field]).into()).collect()
    }

    /// Reads from the socket, as a command for each look would take most of the tests' time.
    /// Where that fails, the caller's command starts the service or shows the error.
    fn look(&self, method: impl Method) -> Option<Value> {
        Rpc::connect(self).ok()?.answer(&method).ok()?.outcome().ok()
    }

    #[track_caller]
    pub fn inspect(&self, session: &str) -> Value {
        let latest = self.inspect_latest(session);
        let is_whole = latest["attempts"][0]["id"].as_str().is_none_or(|first| {
            let earlier = self.look(ListAttempts { session: session.into(), before: first.parse().ok() });
            earlier.is_some_and(|page| items(&page).is_empty())
        });
        if is_whole { latest } else { self.json(&["session", "inspect", session]) }
    }

    /// May lack all attempts but the last.
    #[track_caller]
    fn inspect_latest(&self, session: &str) -> Value {
        match self.look(InspectSession { session: session.into(), attempts: true }) {
            Some(session) => session,
            None => self.json(&["session", "inspect", session]),
        }
    }

    /// Returns the attempt as soon as it is accepted.
    #[track_caller]
    pub fn submit(&self, session: &str, instruction: &str) -> Value {
        self.run_with_input(&["session", "submit", session, "--text", "-"], instruction).json()
    }

    /// Returns the attempt once it has ended, however it did.
    #[track_caller]
    pub fn turn(&self, session: &str, instruction: &str) -> Value {
        self.submit(session, instruction);
        self.wait_turn(session)
    }

    /// Waits for the attempt that was accepted last to end, and for its history to be closed, which may come later.
    #[track_caller]
    pub fn wait_turn(&self, session: &str) -> Value {
        wait_for("the attempt to end", || {
            let session = self.inspect_latest(session);
            let attempt = items(&session["attempts"]).last()?.clone();
            let is_open = session["latest"]["id"] == attempt["id"] && session["state"] == "running";
            (!is_open && !matches!(text(&attempt["state"]), "queued" | "running")).then_some(attempt)
        })
    }

    /// Waits until the attempt that was accepted last has said this.
    #[track_caller]
    pub fn wait_reply(&self, session: &str, part: &str) {
        wait_until(part, || self.attempts(session, "reply").last().is_some_and(|reply| reply.contains(part)));
    }

    #[track_caller]
    pub fn wait_state(&self, session: &str, state: &str) -> Value {
        wait_for(&format!("the session to be {state}"), || {
            Some(self.inspect(session)).filter(|session| session["state"] == state)
        })
    }

    #[track_caller]
    pub fn events(&self, session: &str) -> Vec<Value> {
        let all = ReadEvents { session: session.into(), after: Some(Cursor(0)), before: None, limit: 1000 };
        if let Some(page) = self.look(all).filter(|page| page["more"] == false) {
            return items(&page["events"]).to_vec();
        }
        let output = self.run(&["session", "events", session]);
        assert_eq!(output.code, 0, "{output:#?}");
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn events_of(&self, session: &str, kind: &str) -> Vec<Value> {
        let mut events = self.events(session);
        events.retain(|event| event["type"] == kind);
        events
    }

    /// Has the offline provider call a tool, and returns the attempt.
    #[track_caller]
    pub fn start_tool(&self, session: &str, name: &str, arguments: Value) -> Value {
        self.submit(session, &format!("[tool] {name} {arguments}"))
    }

    /// Waits for the turn to end, and returns the output of its last call.
    #[track_caller]
    pub fn tool_result(&self, session: &str) -> Value {
        let attempt = self.wait_turn(session);
        let is_result = |event: &Value| event["type"] == "tool_result" && event["attempt"] == attempt["id"];
        let Some(event) = self.events(session).into_iter().rfind(is_result) else {
            panic!("no tool result in {attempt:#}")
        };
        event["output"].clone()
    }

    #[track_caller]
    pub fn tool(&self, session: &str, name: &str, arguments: Value) -> Value {
        self.start_tool(session, name, arguments);
        self.tool_result(session)
    }

    /// Waits for a pending approval.
    #[track_caller]
    pub fn approval(&self, session: &str) -> Value {
        wait_for("an approval", || {
            let pending = self.look(ListApprovals { session: Some(session.into()), ..ListApprovals::default() });
            items(&pending.unwrap_or_else(|| self.json(&["approvals", "list", "--session", session]))).first().cloned()
        })
    }

    /// `verb` is `approve` or `deny`.
    #[track_caller]
    pub fn decide(&self, approval: &Value, verb: &str) -> Value {
        self.decide_with(approval, verb, &[]).json()
    }

    #[track_caller]
    pub fn decide_with(&self, approval: &Value, verb: &str, flags: &[&str]) -> Output {
        self.run_on_reviewed(&["approvals", verb], approval, flags)
    }

    /// States how an operation of unknown outcome ended.
    #[track_caller]
    pub fn resolve(&self, operation: &Value, outcome: &str, evidence: &str) -> Output {
        self.run_on_reviewed(&["operations", "resolve"], operation, &["--outcome", outcome, "--evidence", evidence])
    }

    #[track_caller]
    fn run_on_reviewed(&self, command: &[&str], subject: &Value, flags: &[&str]) -> Output {
        let (id, digest, revision) = (text(&subject["id"]), text(&subject["digest"]), subject["revision"].to_string());
        self.run(&[command, &[id, "--digest", digest, "--revision", &revision], flags].concat())
    }
}

/// Every file at any depth, or none if the folder is missing.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let below = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => vec![path],
    };
    entries.flat_map(|entry| below(entry.path())).collect()
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = self.command(&["service", "stop"]).current_dir("/").output();
        if std::thread::panicking()
            && let Ok(log) = std::fs::read_to_string(self.state().join("service.log"))
        {
            eprintln!("service.log:\n{log}");
        }
    }
}
