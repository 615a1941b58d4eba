//! `salaam acp` under the official ACP SDK and under `acpx`.

use std::path::PathBuf;

use crate::support::*;

/// The programs that `install-acp` brought.
pub struct Installed {
    folder: PathBuf,
    /// Stands in for every other host, so that update checks reach none.
    elsewhere: Mock,
}

impl Installed {
    pub(crate) fn new() -> Self {
        let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("target/outside/acp");
        assert!(folder.exists(), "`.ci/run` installs the ACP programs in {}", folder.display());
        Self { folder, elsewhere: Mock::with(|_| Reply::status(404, "")) }
    }

    pub fn home(&self) -> Home {
        let (folder, inherited) = (self.folder.display(), std::env::var("PATH").unwrap());
        Home::new()
            .with_env("PATH", format!("{folder}/node/bin:{folder}/node_modules/.bin:{inherited}"))
            .with_env("HTTPS_PROXY", self.elsewhere.url())
            .with_env("NO_PROXY", "127.0.0.1,localhost")
            .with_env("npm_config_registry", self.elsewhere.url())
    }
}

#[test]
fn the_official_sdk_prompts_approves_cancels_and_loads_after_a_kill() {
    let installed = Installed::new();
    let home = installed.home();
    let script = home.write("../editor.mjs", include_str!("../../fixtures/acp/editor.mjs"));
    std::os::unix::fs::symlink(installed.folder.join("node_modules"), home.path().join("node_modules")).unwrap();
    let output = Running::start(home.program("node", &[script.to_str().unwrap(), SALAAM])).finish();
    // The SDK logs a message that breaks the schema, and goes on.
    let complaints: Vec<_> = output.stderr.lines().filter(|line| !line.starts_with("salaam: ")).collect();
    assert!(complaints.is_empty(), "{}", output.stderr);
    let seen = output.json();
    assert_eq!(seen["stops"], json!(["end_turn", "end_turn", "cancelled", "end_turn"]));
    assert_eq!(seen["asked"], json!(["made\n"]));
    assert_eq!(home.read("made.txt"), "made\n");
    let replayed = text(&seen["replayed"]);
    assert!(replayed.starts_with("Offline reply: hello") && replayed.ends_with("Offline reply: again"));
}

fn acpx(home: &Home, args: &[&str]) -> Running {
    let agent = format!("{} acp --access ask", shlex::try_quote(SALAAM).unwrap());
    let common = ["--agent", &agent, "--approve-all", "--ttl", "30"];
    let mut running = Running::start(home.program("acpx", &[&common, args].concat()));
    running.close_input();
    running
}

#[test]
fn acpx_prompts_approves_cancels_and_loads_after_a_kill() {
    let installed = Installed::new();
    let home = installed.home();
    let run = |args: &[&str]| {
        let output = acpx(&home, args).finish();
        assert_eq!(output.code, 0, "{}\n{}", output.stdout, output.stderr);
        output.stdout
    };
    run(&["sessions", "new"]);
    let session = text(&home.json(&["session", "list"])[0]["id"]).to_owned();
    run(&["prompt", r#"[tool] write {"path": "made.txt", "content": "made\n"}"#]);
    assert_eq!(home.read("made.txt"), "made\n");

    let slow = acpx(&home, &["prompt", "[slow] 600"]);
    home.wait_state(&session, "running");
    run(&["cancel"]);
    assert!(slow.finish().stdout.contains("cancelled"));

    let killed = acpx(&home, &["prompt", "[slow] 3"]);
    let adapter = pid_of(&home.wait_state(&session, "running")["controller"]);
    kill(adapter);
    killed.finish();
    assert_eq!(home.wait_turn(&session)["state"], "completed");
    assert!(run(&["prompt", "again"]).contains("Offline reply: again"));
    assert_eq!(items(&home.inspect(&session)["attempts"]).len(), 4);
    run(&["sessions", "close"]);
}
