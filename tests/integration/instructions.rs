//! `AGENTS.md` files, skills and prompt files, where users of other agents keep them.

use std::os::unix::fs::symlink;

use crate::support::*;

/// All that the provider is sent for one instruction.
fn request(home: &Home, extra: &[&str], instruction: &str) -> String {
    let mock = Mock::start([]);
    assert_eq!(home.turn(&home.session_on(&mock, extra), instruction)["state"], "completed");
    mock.requests()[0].text()
}

fn sent(home: &Home, instruction: &str) -> String {
    text(&home.turn(&home.session(&[]), instruction)["text"]).into()
}

#[test]
fn standing_instructions_go_from_the_users_to_the_nearest() {
    let home = Home::new();
    home.git(&["init"]);
    home.write("../.claude/CLAUDE.md", "mark-1 @~/notes.md");
    home.write("../notes.md", "mark-2");
    home.write("../.codex/AGENTS.md", "mark-3");
    home.write("agents.md", "\u{feff}mark-4\r\nSee @docs/style.md, not ` @docs/other.md`.\r\n");
    home.write("docs/style.md", "mark-5 @../agents.md");
    home.write("CLAUDE.local.md", "mark-6");
    home.write("app/AGENTS.override.md", "mark-7");
    home.write(".claude/rules/tests.md", "mark-8");
    for unused in ["CLAUDE.md", "app/AGENTS.md", "docs/other.md", "app/deep/AGENTS.md", "../AGENTS.md"] {
        home.write(unused, "mark-0");
    }
    let request = request(&home, &["--cwd", "app"], "hi");
    let marks: String = request.split("mark-").skip(1).map(|rest| &rest[..1]).collect();
    assert_eq!(marks, "12345678");
}

#[test]
fn a_subfolders_instructions_come_once_and_again_after_compaction() {
    let home = Home::new();
    home.write("api/AGENTS.md", "Use tabs");
    home.write(".claude/rules/rust.md", "---\npaths:\n  - \"**/*.rs\"\n---\nNo unwrap");
    ["api/src/a.rs", "api/b.txt", "top.txt"].iter().for_each(|path| drop(home.write(path, "x")));
    let session = home.session(&[]);
    let read = |path| text(&home.tool(&session, "read", json!({"path": path}))["text"]).to_owned();

    assert_eq!(read("top.txt"), "1\tx\n");
    assert!(read("api/b.txt").ends_with("api/AGENTS.md\n\nUse tabs"));
    let second = read("api/src/a.rs");
    assert!(second.ends_with("No unwrap") && !second.contains("Use tabs"), "{second}");
    home.turn(&session, "next");
    home.json(&["session", "compact", &session, "--wait"]);
    assert_has(&read("api/b.txt"), "Use tabs");
}

#[test]
fn a_projects_files_send_nothing_secret_or_from_outside() {
    let home = Home::new();
    home.git(&["init"]);
    let private = home.write("../private/SKILL.md", "hunter2");
    home.write(".env", "hunter2");
    home.write(".git/token.txt", "hunter2");
    home.write("open.txt", "for all to see");
    let mentions = "@.env @../private/SKILL.md @~/private/SKILL.md @.git/token.txt @AGENTS.md";
    home.write("CLAUDE.md", mentions);
    home.write(".claude/commands/look.md", format!("{mentions} @open.txt $ARGUMENTS"));
    symlink(&private, home.project().join("AGENTS.md")).unwrap();
    symlink(&private, home.project().join(".claude/commands/linked.md")).unwrap();
    symlink(home.path(), home.project().join(".claude/skills")).unwrap();

    let sent = request(&home, &[], "/look");
    assert!(sent.contains("for all to see") && !sent.contains("hunter2"), "{sent}");
    assert_has(text(&home.error(&["run", "/linked"])["message"]), "Unknown command");
    assert_has(&request(&home, &[], "/look @.env"), "hunter2");
}

#[test]
fn a_skill_is_offered_by_name_and_opened_on_demand() {
    let home = Home::new();
    let skill = home.write(
        "../dotfiles/pdf/SKILL.md",
        "---\r\nname: pdf\r\ndescription: >\r\n  Use when: forms\r\n  need filling\r\n---\r\nRun fill.sh",
    );
    let (script, secret) =
        (home.write("../dotfiles/pdf/fill.sh", "echo filled"), home.write("../dotfiles/pdf/.env", "hunter2"));
    home.write("../.claude/skills/deploy/SKILL.md", "---\ndisable-model-invocation: true\n---\nShip $0");
    symlink(skill.parent().unwrap(), home.path().join(".claude/skills/pdf")).unwrap();

    let skill = skill.canonicalize().unwrap();
    let offered = request(&home, &[], "hi");
    assert_has(&offered, &format!("pdf ({}): Use when: forms need filling", skill.display()));
    assert!(!offered.contains("Run fill.sh") && !offered.contains("deploy"));
    assert!(sent(&home, "/deploy prod").ends_with("\n\nShip prod"));
    assert!(sent(&home, "/skill:pdf a.pdf").ends_with("Run fill.sh\n\na.pdf"));

    let session = home.session(&["--access", "auto"]);
    assert_has(text(&home.tool(&session, "read", json!({"path": skill}))["text"]), "Run fill.sh");
    let output =
        home.shell(&session, &format!("sh {0}; cat {1}; echo changed > {0}", script.display(), secret.display()));
    assert!(output.starts_with("filled\n") && !output.contains("hunter2"), "{output}");
    assert_eq!(home.read(script), "echo filled");
    for path in [secret, home.write("../dotfiles/other.txt", "")] {
        assert!(home.approved(&session, "read", json!({"path": path})).0["concern"].is_string());
    }
}

#[test]
fn prompt_files_are_commands_wherever_their_program_keeps_them() {
    let home = Home::new();
    home.write(".claude/commands/git/Fix.md", "---\nargument-hint: [issue] [how]\n---\nFix $0 $1");
    home.write("../.codex/prompts/pr.md", "Title: $TITLE");
    home.write("../.pi/agent/prompts/review.md", "Mine");
    home.write(".pi/prompts/review.md", "Review $1, then ${@:2}");
    home.write("../.config/salaam/prompts/old.md", b"caf\xe9");

    for (typed, expected) in [
        ("/git:fix #12 'with care'", "Fix #12 with care"),
        ("/prompts:pr TITLE=\"a b\"", "Title: a b"),
        ("/review a b c", "Review a, then b c"),
        ("/src/x.rs is broken", "/src/x.rs is broken"),
    ] {
        assert_eq!(sent(&home, typed), expected);
    }
    assert_has(&home.run(&["run", "/review x y"]).stdout, "Offline reply: Review x, then y");
    assert_has(text(&home.error(&["run", "/reveiw"])["message"]), "Unknown command /reveiw");
    assert_has(text(&home.error(&["run", "/old"])["message"]), "not saved as UTF-8");
    let listed = &home.json(&["instructions"])[0];
    assert_eq!((&listed["command"], &listed["argument_hint"]), (&json!("git:fix"), &json!("[issue] [how]")));
}

#[test]
fn both_clients_send_prompt_files_and_refuse_unknown_commands() {
    let home = Home::new();
    home.write(".claude/commands/review.md", "---\ndescription: Look it over\n---\nReview $ARGUMENTS");
    let session = home.session(&[]);
    let plain = home.run_with_input(&["attach", &session, "--plain"], "/review one\n/nope\n");
    assert_has(&plain.stdout, "Offline reply: Review one");
    assert_eq!(plain.code, 1);

    let mut terminal = home.terminal(&["attach", &session], 100, 30);
    terminal.wait_for("Review one");
    terminal.send("/revi");
    terminal.wait_for("Look it over");
    terminal.send("\t");
    terminal.wait_gone("Look it over");
    terminal.enter("two");
    terminal.wait_for("Offline reply: Review two");
    terminal.enter("/nope now");
    assert_has(&terminal.wait_for("Unknown command /nope"), "/nope now");
    assert_eq!(items(&home.inspect(&session)["attempts"]).len(), 2);
}

#[test]
fn a_repository_of_dotfiles_does_not_make_the_home_folder_a_project() {
    let home = Home::new();
    home.git(&["init", ".."]);
    home.write("../diary.md", "hunter2");
    home.write("AGENTS.md", "Be kind. @../diary.md");
    let sent = request(&home, &[], "hi");
    assert!(sent.contains("Be kind") && !sent.contains("hunter2"), "{sent}");
}
