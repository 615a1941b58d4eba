//! What a sandboxed command cannot do, and the everyday work that it can.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;

use crate::support::*;

/// `knock PATH`, `knock @NAME` and `knock PORT` connect; `knock PORT listen` listens.
const KNOCK: &str = include_str!("../../fixtures/knock.c");

fn auto(home: &Home) -> String {
    home.session(&["--access", "auto"])
}

fn with_knock() -> Home {
    let home = Home::new();
    home.write("knock.c", KNOCK);
    assert!(home.program("cc", &["knock.c", "-o", "knock"]).status().unwrap().success());
    home
}

fn with_commit() -> Home {
    let home = Home::new();
    home.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    home.write("src/a.txt", "one\n");
    home.git(&["init"]);
    home.git(&["add", "."]);
    home.git(&["commit", "-m", "First"]);
    home
}

#[test]
fn only_the_folder_keeps_what_is_written() {
    let (home, elsewhere) = (Home::new(), tempfile::tempdir().unwrap());
    let kept = home.write("../.bashrc", "mine");
    let tool = home.write("../.local/bin/tool", "mine");
    symlink(elsewhere.path(), home.project().join("link")).unwrap();
    let session = auto(&home);

    let outside = elsewhere.path().display();
    let output = home.shell(
        &session,
        &format!("for to in in.txt ~/.bashrc ~/.local/bin/tool link/a {outside}/b /tmp/note; do echo new > $to; done"),
    );
    assert_has(&output, "write_paths");
    assert_eq!([home.read("in.txt"), home.read(kept), home.read(tool)], ["new\n", "mine", "mine"]);
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
    assert_eq!(home.shell(&session, "cat /tmp/note"), "new\n[exit 0]");
    assert_has(&home.shell(&session, "grep CapEff /proc/self/status"), "0000000000000000");
}

#[test]
fn files_that_run_later_cannot_be_changed_or_planted() {
    let home = with_commit();
    home.write(".salaam/config.toml", "mine");
    home.write("vendor/.git/config", "mine");
    let output = home.shell(&auto(&home), "for to in .git/hooks/pre-commit .salaam/config.toml vendor/.git/config .envrc; do echo new > $to; done; mv .git old");
    assert_eq!([home.read(".salaam/config.toml"), home.read("vendor/.git/config")], ["mine", "mine"]);
    for path in [".git/hooks/pre-commit", ".envrc", "old"] {
        assert!(!home.project().join(path).exists(), "{path}: {output}");
    }
    assert_has(&output, "renamed to .envrc.held-1");
}

#[test]
fn a_new_repository_stays_unless_it_would_run_something() {
    for (command, stays) in [
        ("git init", true),
        ("git init; git config user.name 'A B'; git remote add origin https://example.com/a.git", true),
        ("git init; git remote add origin ./other", false),
        ("git init; git config core.fsmonitor ./x", false),
        ("git init; touch .git/hooks/pre-commit", false),
    ] {
        let home = Home::new();
        home.shell(&auto(&home), command);
        assert_eq!(home.project().join(".git").exists(), stays, "{command}");
    }
}

#[test]
fn no_secret_file_or_variable_is_seen() {
    let home = Home::new().with_env("SERVICE_API_KEY", "hunter2").with_env("PLAIN", "visible");
    let files = [
        ".env",
        "deep/tls/server.key",
        "../.ssh/id_rsa",
        "../.cargo/credentials.toml",
        "../.config/salaam/credentials.json",
        "../other/.env",
    ];
    files.iter().for_each(|path| drop(home.write(path, "hunter2")));
    let session = auto(&home);

    let output = home.shell(&session, &format!("cat {} /proc/*/environ; env; ln .env hard; cat hard", files.join(" ")));
    assert!(output.contains("PLAIN=visible") && !output.contains("hunter2"), "{output}");
    assert_has(&output, "a secret file is hidden");

    home.write("deep/tls/later.pem", "hunter2");
    assert_eq!(home.shell(&session, "grep -r hunter2 ."), "[exit 1]");
    assert_eq!(home.shell(&session, "mkdir node_modules && mv deep node_modules"), "[exit 0]");
    assert_eq!(home.shell(&session, "grep -r hunter2 ."), "[exit 1]");
    assert_has(&home.approved(&session, "shell", json!({"command": "cat .env", "write_paths": [".env"]})).1, "hunter2");
}

#[test]
fn no_outside_socket_is_reached() {
    let home = with_knock();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("salaam-test-{}", uuid::Uuid::new_v4());
    let paths = [
        home.project().join("in.sock"),
        home.path().join("out.sock"),
        home.write("../.local/bin/a", "").with_file_name("tool.sock"),
    ];
    let _listeners = (
        paths.each_ref().map(|path| UnixListener::bind(path).unwrap()),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    );
    let sockets: Vec<_> =
        paths.iter().chain([&home.state().join("service.sock")]).map(|path| path.display().to_string()).collect();
    let command =
        format!("for to in {} @{name} {}; do ./knock $to; done", sockets.join(" "), tcp.local_addr().unwrap().port());

    let reached = |output: String| output.matches("reached").count();
    assert_eq!(reached(home.shell(&home.session(&["--access", "full"]), &command)), 6);
    let session = auto(&home);
    assert_eq!(home.shell(&session, &command), "refused\n".repeat(6) + "[exit 0]");
    let (_, output) =
        home.approved(&session, "shell", json!({"command": command, "network": true, "write_paths": ["~"]}));
    assert!(output.starts_with(&"refused\n".repeat(4)) && output.ends_with("reached\n[exit 0]"), "{output}");
}

#[test]
fn a_command_reaches_the_server_of_a_job() {
    let home = with_knock();
    let session = auto(&home);
    home.tool(&session, "shell", json!({"command": "./knock 8000 listen", "background": true}));
    wait_until("the job to listen", || home.shell(&session, "./knock 8000").starts_with("reached"));
}

#[test]
fn git_reads_in_a_linked_worktree_and_commits_with_one_grant() {
    let home = with_commit();
    home.git(&["worktree", "add", "../linked"]);
    home.write("../linked/src/a.txt", "two\n");
    for folder in ["linked", "linked/src"] {
        let session = home.session(&["--access", "auto", "--cwd", home.path().join(folder).to_str().unwrap()]);
        let output = home.shell(&session, "git status --short && git diff && git log --oneline");
        [" M ", "+two", "First", "[exit 0]"].iter().for_each(|part| assert_has(&output, part));
    }
    let session = home.session(&["--access", "auto", "--cwd", home.path().join("linked").to_str().unwrap()]);
    let command = "git commit -qam Second; echo x > .git; echo x > ../project/.git/hooks/pre-commit";
    let (_, output) = home.approved(&session, "shell", json!({"command": command, "write_paths": [".git"]}));
    assert!(home.git(&["log", "linked"]).contains("Second"), "{output}");
    assert!(!home.project().join(".git/hooks/pre-commit").exists());
    assert!(home.read("../linked/.git").starts_with("gitdir"));
}

#[test]
fn a_grant_covers_only_what_was_asked_and_only_once() {
    let home = Home::new();
    let (asked, other) = (home.write("../asked/a", "old"), home.write("../other/a", "old"));
    let session = auto(&home);
    let (action, _) = home.approved(
        &session,
        "shell",
        json!({"command": "echo 1 > ../asked/a; echo 1 > ../other/a", "write_paths": ["../asked", "src"]}),
    );
    assert_eq!(action["write_paths"], json!([home.path().join("asked")]));
    home.shell(&session, "echo 2 > ../asked/a");
    assert_eq!([home.read(&asked), home.read(&other)], ["1\n", "old"]);
    home.approved(&session, "shell", json!({"command": "echo 3 > ../other/a", "unsandboxed": true}));
    assert_eq!(home.read(&other), "3\n");
}

#[test]
fn a_link_in_the_folder_on_the_path_exposes_nothing() {
    let mut home = Home::new();
    home.write("../diary/today.txt", "hunter2");
    symlink("../diary", home.project().join("bin")).unwrap();
    home.write(".git", "gitdir: ../diary\n");
    home.set_env("PATH", format!("{}/bin:/usr/bin:/bin", home.project().display()));
    assert_has(&home.shell(&auto(&home), "cat ../diary/today.txt"), "No such file");
}

#[test]
fn where_no_sandbox_can_start_auto_asks_and_says_why() {
    let home = Home::new();
    let mut start = home.command(&["service", "start"]);
    // SAFETY: one system call. A user who has no mapping in their namespace may not create another.
    unsafe { start.pre_exec(|| Ok(rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWUSER)?)) };
    Running::start(start).finish().json();
    let session = auto(&home);

    home.start_tool(&session, "shell", json!({"command": "touch ran"}));
    let approval = home.approval(&session);
    assert_has(&approval.to_string(), "user.max_user_namespaces");
    assert!(!home.project().join("ran").exists());
    home.decide(&approval, "approve");
    assert_eq!(home.tool_result(&session)["text"], "[exit 0]");
}

fn rust_project() -> Home {
    let home = Home::new().with_toolchains();
    home.write("Cargo.toml", "[package]\nname = \"sums\"\nedition = \"2021\"\n[lib]\ndoctest = false\n");
    home.write(
        "src/lib.rs",
        "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(2, 2), 4); }\n",
    );
    home
}

#[test]
fn a_rust_project_is_mended_with_no_approval() {
    rust_project().assert_mends("cargo test", "adds ... FAILED", "src/lib.rs");
}

#[test]
fn cargo_add_asks_only_for_the_network() {
    let (home, registry) = (rust_project(), Site::start());
    registry.serve("/config.json", "200 OK", json!({"dl": registry.url("/crates")}).to_string());
    registry.serve(
        "/ti/ny/tiny",
        "200 OK",
        json!({"name": "tiny", "vers": "1.2.3", "deps": [], "features": {}, "cksum": "0".repeat(64)}).to_string(),
    );
    let config = format!(
        "net.retry = 0\nsource.crates-io.replace-with = \"near\"\nsource.near.registry = \"sparse+{}\"\n",
        registry.url("/")
    );
    home.write("../.cargo/config.toml", config);
    let session = auto(&home);

    assert_has(&home.shell(&session, "cargo add tiny"), "network: true");
    let (action, output) = home.approved(&session, "shell", json!({"command": "cargo add tiny", "network": true}));
    assert_eq!((&action["sandbox"], &action["write_paths"]), (&json!("sandboxed"), &json!([])));
    assert!(home.read("Cargo.toml").contains("tiny = \"1.2.3\""), "{output}");
    assert_has(&home.shell(&session, "ls ~/.cargo"), "registry");
    assert!(!home.path().join(".cargo/registry").exists());
}

#[test]
fn a_secret_stays_hidden_however_a_large_tree_changes() {
    let home = Home::new();
    (0..300).for_each(|number| drop(home.write(format!("{number}/deep/a.txt"), "")));
    let session = auto(&home);
    let assert_hidden =
        || assert_eq!(home.shell(&session, "chmod -R u+rwx . 2>/dev/null; grep -rs hunter2 .; true"), "[exit 0]");
    let some = || (0..300).step_by(10);
    home.shell(&session, "true");

    some().for_each(|number| drop(home.write(format!("{number}/deep/.env"), "hunter2")));
    assert_hidden();
    for number in some().map(|number| number + 1) {
        home.write("../new/deep/a.key", "hunter2");
        std::fs::rename(home.project().join(number.to_string()), home.path().join(format!("old-{number}"))).unwrap();
        std::fs::rename(home.path().join("new"), home.project().join(number.to_string())).unwrap();
    }
    assert_hidden();
    home.shell(&session, "chmod 400 *0/deep");
    assert_hidden();
    home.program("chmod", &["-R", "u+rwx", "."]).status().unwrap();
}

#[test]
fn a_denied_path_is_out_of_reach_of_commands_and_of_search() {
    let home = Home::new();
    home.write("private/a.txt", "hunter2");
    home.write("vendor/b.txt", "hunter1");
    home.json(&["rules", "deny", "--read", "private"]);
    home.json(&["rules", "deny", "--edit", "vendor"]);
    let session = auto(&home);

    assert_eq!(home.tool(&session, "search", json!({"pattern": "hunter"}))["text"], "vendor/b.txt:1:hunter1");
    let output = home.shell(&session, "grep -r hunter .; echo new > vendor/b.txt");
    assert!(output.contains("hunter1") && !output.contains("hunter2"), "{output}");
    assert_eq!(home.read("vendor/b.txt"), "hunter1");
}

#[test]
fn a_build_folder_outside_the_project_is_replaced_by_one_that_lasts() {
    let home = Home::new().with_env("CARGO_TARGET_DIR", "/var/shared-target");
    let session = auto(&home);
    home.shell(&session, "mkdir -p $CARGO_TARGET_DIR && echo built > $CARGO_TARGET_DIR/a");
    assert_eq!(home.shell(&session, "cat $CARGO_TARGET_DIR/a"), "built\n[exit 0]");
}

#[test]
fn commands_read_what_a_rule_names_but_no_secret_under_it() {
    let home = Home::new();
    home.write("tests/sample.key", "sample\n");
    home.write("../library/lib.rs", "library\n");
    home.write("../library/.env", "hunter2\n");
    home.write(".env", "hunter2\n");
    for path in ["tests/sample.key", "../library", ".", ".."] {
        home.json(&["rules", "allow", "--read", path]);
    }
    let output = home.shell(&auto(&home), "cat tests/sample.key ../library/lib.rs .env ../library/.env; echo x > ../library/lib.rs; echo x > tests/sample.key");
    assert!(output.starts_with("sample\nlibrary\n") && !output.contains("hunter2"), "{output}");
    assert_eq!(home.read("../library/lib.rs") + &home.read("tests/sample.key"), "library\nsample\n");
}

#[test]
fn a_grant_for_git_leaves_the_hooks_of_submodules_alone() {
    let home = with_commit();
    home.git(&["init", "--bare", ".git/modules/deps/a"]);
    let hook = ".git/modules/deps/a/hooks/pre-commit";
    let command = format!("touch .git/modules/deps/a/index {hook}");
    home.approved(&auto(&home), "shell", json!({"command": command, "write_paths": [".git"]}));
    let exists = |path| home.project().join(path).exists();
    assert!(exists(".git/modules/deps/a/index") && !exists(hook));
}
