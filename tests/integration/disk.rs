//! The state folder is damaged, deleted, swept or backed up: a clear error, and nothing overwritten.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn put(home: &Home, session: &str, content: &str) -> Value {
    home.json(&["artifacts", "put", session, "--text", content])
}

fn file_of(home: &Home, artifact: &Value) -> PathBuf {
    let artifacts = home.state().join("artifacts");
    artifacts.join(text(&artifact["sha256"]))
}

/// A home with one finished turn, its service stopped, and the path of its journal.
fn at_rest() -> (Home, PathBuf) {
    let home = Home::new();
    home.turn(&home.session(&[]), "worth keeping");
    home.json(&["service", "stop"]);
    let journal = home.state().join("journal.db");
    (home, journal)
}

#[test]
fn a_damaged_newer_or_foreign_journal_is_refused_and_left_as_it_is() {
    let (home, journal) = at_rest();
    let whole = fs::read(&journal).unwrap();
    let with_format = |format: u32| [&whole[..60], &format.to_be_bytes(), &whole[64..]].concat();
    for (bytes, code, cause) in [
        (b"not a database".repeat(400), "storage", "damaged"),
        (whole[..whole.len() / 2].to_vec(), "storage", "damaged"),
        (with_format(0), "storage", "another program"),
        (with_format(9000), "version_mismatch", "format 9000"),
    ] {
        fs::write(&journal, &bytes).unwrap();
        let error = home.error(&["run", "hello"]);
        assert_eq!(error["code"], code, "{error}");
        assert!(text(&error["message"]).contains(cause), "{error}");
        assert!(text(&error["hint"]).contains("--state"), "{error}");
        assert!(fs::read(&journal).unwrap() == bytes, "{cause}");
    }
    fs::write(&journal, whole).unwrap();
    assert_eq!(home.json(&["session", "list"])[0]["name"], "worth keeping");
}

#[test]
fn a_damaged_page_is_reported_by_what_reads_it_and_found_by_the_doctor() {
    let (home, journal) = at_rest();
    let mut bytes = fs::read(&journal).unwrap();
    let is_event = |page: &&mut [u8]| memchr::memmem::find(page, b"Offline reply").is_some();
    let page = bytes.chunks_mut(4096).find(is_event).unwrap();
    page.fill(0xAA);
    fs::write(&journal, &bytes).unwrap();

    let error = home.error(&["session", "events", "worth keeping"]);
    assert!(text(&error["message"]).contains("damaged"), "{error}");
    let error = home.error(&["doctor"]);
    assert!(text(&error["message"]).contains("journal"), "{error}");
}

#[test]
fn a_missing_artifact_is_named_and_its_session_goes_on() {
    let mock = Mock::start([Reply::text("seen"), Reply::text("still here")]);
    let home = Home::new();
    let session = home.session_on(&mock, &[]);
    let artifact = put(&home, &session, "evidence");
    let image = home.write("shot.png", picture::png(8, 8));
    let image = image.to_str().unwrap();
    home.json(&["session", "submit", &session, "--text", "look", "--image", image, "--wait"]);
    home.json(&["service", "stop"]);
    fs::remove_dir_all(home.state().join("artifacts")).unwrap();

    let error = home.error(&["artifacts", "get", text(&artifact["id"])]);
    assert_eq!(error["code"], "not_found");
    assert!(text(&error["message"]).contains(text(&artifact["sha256"])));
    assert_eq!(home.turn(&session, "and now")["reply"], "still here");
}

#[test]
fn a_deleted_socket_comes_back_and_the_work_goes_on() {
    let gate = Gate::new();
    let mock = Mock::start([Reply::text("before").wait(&gate).and_text(" and after")]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic"]);
    let service = home.json(&["service", "status"])["pid"].clone();
    home.submit(&session, "go");
    mock.wait_for(1);

    let socket = home.state().join("service.sock");
    fs::remove_file(&socket).unwrap();
    assert_eq!(home.json(&["service", "status"])["pid"], service);
    fs::remove_file(&socket).unwrap();
    gate.open();
    assert_eq!(home.wait_turn(&session)["reply"], "before and after");
}

#[test]
fn a_service_whose_folder_was_deleted_acknowledges_nothing_and_leaves_its_successor_alone() {
    let home = Home::new();
    let session = home.session(&[]);
    let orphan = pid_of(&home.json(&["service", "status"]));
    let mut rpc = Rpc::to(&home);
    fs::remove_dir_all(home.state()).unwrap();

    let submit = salaam::protocol::Submit { session, text: "into the void".into(), ..Default::default() };
    assert!(rpc.command(submit).is_err());
    let fresh = home.session(&[]);
    let successor = home.json(&["service", "status"])["pid"].clone();
    wait_until("the orphan to stop", || !is_alive(orphan));
    assert_eq!(home.turn(&fresh, "hello")["state"], "completed");
    assert_eq!(home.json(&["service", "status"])["pid"], successor);
}

#[test]
fn deleting_any_one_file_of_a_running_service_but_the_journal_loses_nothing() {
    let home = Home::new();
    let session = home.session(&[]);
    for (turn, name) in ["service.lock", "journal.db-wal", "service.log"].iter().enumerate() {
        home.turn(&session, "before");
        fs::remove_file(home.state().join(name)).unwrap();
        assert_eq!(home.turn(&session, "after")["state"], "completed", "{name}");
        home.kill_service();
        let attempts = home.inspect(&session)["attempts"].clone();
        assert_eq!(items(&attempts).len(), 2 * (turn + 1), "{name}");
    }
}

#[test]
fn deleting_a_session_frees_what_only_it_had() {
    let home = Home::new();
    let [kept, doomed] = ["kept", "doomed"].map(|name| {
        let folder = home.write(format!("{name}/notes.txt"), format!("{name} draft\n"));
        let folder = folder.parent().unwrap().to_str().unwrap();
        let session = home.session(&["--access", "full", "--cwd", folder]);
        let command = format!("echo {name} final > notes.txt");
        home.tool(&session, "shell", json!({ "command": command }));
        session
    });
    home.turn(&doomed, &"a private remark ".repeat(20_000));
    let own = file_of(&home, &put(&home, &doomed, "its own"));
    let shared = put(&home, &kept, "shared");
    put(&home, &doomed, "shared");
    // Small objects are stored as they are.
    let holds = |folder: &Path, words: &str| {
        let has = |bytes: Vec<u8>| memchr::memmem::find(&bytes, words.as_bytes()).is_some();
        files_under(folder).iter().flat_map(fs::read).any(has)
    };
    assert!(own.exists() && holds(&home.state().join("snapshots"), "doomed draft"));

    home.json(&["session", "delete", &doomed]);
    wait_until("its files and words to go", || {
        !own.exists() && !holds(&home.state(), "doomed draft") && !holds(&home.state(), "a private remark")
    });
    assert!(file_of(&home, &shared).exists());
    home.tool(&kept, "shell", json!({"command": "echo later > notes.txt"}));
    home.json(&["session", "undo", &kept]);
    assert_eq!(home.read("kept/notes.txt"), "kept final\n");
    assert_eq!(home.json(&["session", "changes", &kept])[0]["removed"], 1);
}

#[test]
fn no_word_of_a_deleted_session_stays_in_the_journal_or_its_index() {
    let home = Home::new();
    let (kept, doomed) = (home.session(&[]), home.session(&[]));
    home.turn(&kept, "walrus");
    // In capitals, so that the lower-case word can only be the index's.
    home.turn(&doomed, "QUETZALCOATLUS");
    let holds = |word: &str| {
        let has = |bytes: Vec<u8>| memchr::memmem::find(&bytes, word.as_bytes()).is_some();
        files_under(&home.state()).iter().flat_map(fs::read).any(has)
    };
    wait_until("the index to have it", || holds("etzalcoatlus"));
    home.json(&["session", "delete", &doomed]);
    wait_until("its words to go", || !holds("etzalcoatlus") && !holds("QUETZALCOATLUS"));
    let search = salaam::protocol::SearchSessions { query: "walrus".into(), limit: 5 };
    assert_eq!(Rpc::to(&home).call(search).unwrap().said.len(), 1);
}

#[test]
fn a_sweep_that_a_crash_cut_short_is_finished_by_the_next_service() {
    let home = Home::new();
    let (busy, doomed) = (home.session(&[]), home.session(&[]));
    home.submit(&busy, "[slow] 600");
    let recent = file_of(&home, &put(&home, &doomed, "stored while work runs"));
    home.json(&["session", "delete", &doomed]);
    home.kill_service();
    assert!(recent.exists());

    home.json(&["service", "start"]);
    wait_until("the artifact to go", || !recent.exists());
}

#[test]
fn a_backup_made_mid_reply_opens_whole_and_repeats_nothing() {
    let gate = Gate::new();
    let edit = json!({"path": "new.txt", "content": "written\n"});
    let mock = Mock::start([Reply::tool("write", edit), Reply::text("half").wait(&gate).and_text(" and whole")]);
    let home = Home::with_anthropic(&mock);
    let session = home.session(&["--provider", "anthropic", "--access", "auto"]);
    let artifact = put(&home, &session, "evidence");
    home.submit(&session, "go");
    mock.wait_for(2);

    let backup = home.json(&["backup", "../copy"]);
    assert_eq!(home.error(&["backup", "../copy"])["code"], "invalid_input");
    assert_eq!(home.error(&["backup", "no/such"])["code"], "invalid_input");
    gate.open();
    assert_eq!(home.wait_turn(&session)["reply"], "half and whole");

    home.json(&["service", "stop"]);
    fs::remove_dir_all(home.state()).unwrap();
    fs::rename(text(&backup["path"]), home.state()).unwrap();
    assert_eq!(home.inspect(&session)["attempts"][0]["state"], "interrupted");
    let bytes = home.run(&["artifacts", "get", text(&artifact["id"])]);
    assert_eq!(bytes.stdout, "evidence");
    assert_eq!(home.json(&["session", "changes", &session])[0]["added"], 1);
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn the_log_is_bounded_and_keeps_what_came_last() {
    let home = Home::new();
    home.json(&["service", "start"]);
    let log = home.write(home.state().join("service.log"), "a line\n".repeat(200_000));
    wait_until("the log to be trimmed", || log.metadata().unwrap().len() == 0);
    assert!(home.read(log.with_added_extension("1")).ends_with("a line\n"));
}
