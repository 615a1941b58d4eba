//! `fixtures/state`, a state folder of format 1, which every later version must open whole.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::support::*;

const PLAN: &str = r#"objective = '[tool] write {"path": "done", "content": "yes"}'
[[acceptance]]
key = "done"
command = "test -f done"
"#;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/state")
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::write(to, fs::read(from).unwrap()).unwrap();
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(to).unwrap();
    for name in from.read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
        copy(&from.join(&name), &to.join(&name));
    }
}

fn opened() -> Home {
    let home = Home::new();
    copy(&fixture(), &home.state());
    home.json(&["service", "start"]);
    home
}

/// For a line with no spaces inside its arguments.
#[track_caller]
fn ask(home: &Home, line: &str) -> Value {
    home.json(&line.split(' ').collect::<Vec<_>>())
}

/// One field of each item, sorted.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = items(list).iter().map(|item| text(&item[field])).collect();
    values.sort();
    values
}

#[test]
#[ignore = "rewrites the fixture, which is allowed only until its format is released"]
fn write_the_fixture() {
    let home = Home::new().with_env("PATH", "/usr/bin:/bin").with_env("TZ", "UTC");
    assert!(home.path().starts_with("/tmp"), "the folder's path is stored");
    let session = |name, access| home.session(&["--name", name, "--access", access]);

    let edited = session("edited", "ask");
    home.write("a.txt", "one\n");
    home.approved(&edited, "edit", json!({"path": "a.txt", "old_string": "one", "new_string": "two"}));
    home.start_tool(&edited, "write", json!({"path": "b.txt", "content": "x"}));
    home.decide(&home.approval(&edited), "deny");
    home.wait_turn(&edited);
    ask(&home, "rules allow --command ls");

    let compacted = session("compacted", "read");
    home.write("shot.png", picture::png(3, 2));
    home.turn(&compacted, "The code is PELICAN");
    home.turn(&compacted, "See @shot.png");
    let log = ask(&home, "artifacts put compacted --text passed");
    let add = "task update compacted --kind";
    let task = ask(&home, &format!("{add} constraint --text Tabs"));
    ask(&home, &format!("{add} correction --text Spaces --supersedes {}", text(&task["facts"][0]["id"])));
    ask(&home, &format!("{add} evidence --text Tested --artifact {}", text(&log["id"])));
    ask(&home, "session compact compacted --wait");

    home.turn(&session("parent", "read"), "[children] first,second");
    home.tool("parent", "consume_child_result", json!({"child_id": "first"}));
    wait_until("the children", || each(&ask(&home, "session children parent"), "state") == ["completed"; 2]);

    home.turn(&session("archived", "read"), "Long ago");
    ask(&home, "session archive archived");

    home.write("planned/plan.toml", PLAN);
    ask(&home, "plans run planned/plan.toml --cwd planned --name planned --access full --wait");
    let schedule = ask(&home, "schedules create --plan planned/plan.toml --every 1d --name nightly");
    ask(&home, &format!("schedules pause {}", text(&schedule["id"])));

    let queued = session("queued", "read");
    for instruction in ["[slow] 600", "next", "last"] {
        home.submit(&queued, instruction);
    }
    ask(&home, "session cancel queued");

    // These two are at work when the copy is made, as after a crash.
    let waiting = session("waiting", "ask");
    home.start_tool(&waiting, "write", json!({"path": "c.txt", "content": "x"}));
    home.approval(&waiting);
    let begun = home.write("running/begun", "");
    let running = home.session(&["--name", "running", "--access", "full", "--cwd", "running"]);
    home.start_tool(&running, "shell", json!({"command": "rm begun; sleep 600"}));
    wait_until("the command", || !begun.exists());

    ask(&home, "backup ../copy");
    let _ = fs::remove_dir_all(fixture());
    copy(&home.path().join("copy"), &fixture());
}

#[test]
fn the_fixture_ends_up_with_the_tables_of_a_new_journal() {
    let schema = |home: Home| {
        home.session(&[]);
        let journal = rusqlite::Connection::open(home.state().join("journal.db")).unwrap();
        let mut query = journal.prepare("SELECT sql FROM sqlite_schema WHERE sql NOTNULL ORDER BY name").unwrap();
        let rows = query.query_map((), |row| row.get::<_, String>(0)).unwrap();
        rows.map(Result::unwrap).collect::<Vec<_>>()
    };
    assert_eq!(schema(opened()), schema(Home::new()), "a change to the schema needs a migration");
}

#[test]
fn stored_sessions_keep_their_states_queues_and_operations() {
    let home = opened();
    for (name, attempts) in [
        ("edited", &["completed", "completed"][..]),
        ("archived", &["completed"]),
        ("queued", &["cancelled", "queued", "queued"]),
        ("waiting", &["interrupted"]),
        ("running", &["interrupted"]),
    ] {
        assert_eq!(each(&home.inspect(name)["attempts"], "state"), attempts, "{name}");
        assert_eq!(home.events(name)[0]["type"], "session_created");
    }
    assert_eq!(home.inspect("archived")["state"], "archived");
    assert_eq!(home.inspect("running")["state"], "blocked");
    assert_eq!(each(&ask(&home, "approvals list --all"), "state"), ["approved", "denied", "invalidated"]);
    let unknown = ask(&home, "operations list --session running");
    assert_eq!(each(&unknown, "state"), ["outcome_unknown"]);
    assert_eq!(ask(&home, "session usage edited")["requests"], 4);
    let folder = home.inspect("edited")["cwd"].clone();
    assert_has(&ask(&home, "rules list --all").to_string(), text(&folder));

    ask(&home, "session move queued .");
    ask(&home, "session resume queued");
    assert_eq!(home.wait_turn("queued")["reply"], "Offline reply: last");
    assert_eq!(home.inspect("queued")["attempts"][1]["reply"], "Offline reply: next");
}

#[test]
fn stored_facts_images_and_compacted_history_reach_a_model() {
    let (home, mock) = (opened(), Mock::start([Reply::tool("salaam_history", json!({"query": "code"}))]));
    let task = ask(&home, "task inspect compacted");
    assert_eq!(each(&task["facts"], "text"), ["Spaces", "Tested"]);
    assert_eq!(each(&task["superseded"], "text"), ["Tabs"]);
    assert_eq!(home.run(&["artifacts", "get", text(&task["facts"][1]["artifact"])]).stdout, "passed");

    ask(&home, "session move compacted .");
    let fork = ask(&home, &format!("session fork compacted {}", mock.flags().join(" ")));
    home.turn(text(&fork["id"]), "What was it?");
    let [first, second] = &mock.requests()[..] else { panic!("two requests") };
    assert_eq!(picture::sizes(first), [(3, 2)]);
    assert!(first.text().contains("Spaces") && !first.text().contains("PELICAN"));
    assert_has(&second.tool_results()[0], "PELICAN");
}

#[test]
fn stored_children_plans_and_schedules_are_whole() {
    let home = opened();
    let children = ask(&home, "session children parent");
    for (child, (key, acknowledged)) in [0, 1].into_iter().zip([("first", true), ("second", false)]) {
        assert_eq!(children[child]["acknowledged"], acknowledged);
        let result = home.json(&["children", "result", text(&children[child]["id"])]);
        assert_has(text(&result["text"]), key);
    }
    let plan = home.json(&["plans", "inspect", text(&ask(&home, "plans list")[0]["id"])]);
    assert_eq!(plan["state"], "succeeded");
    assert_eq!(plan["receipts"][0]["exit_code"], 0);
    assert_eq!(each(&ask(&home, "schedules list"), "state"), ["paused"]);
}

#[test]
fn a_stored_edit_can_be_undone() {
    let home = opened();
    home.write("a.txt", "two\n");
    ask(&home, "session move edited .");
    assert_eq!(each(&ask(&home, "session changes edited"), "path"), ["a.txt"]);
    ask(&home, "session undo edited --all");
    assert_eq!(home.read("a.txt"), "one\n");
}
