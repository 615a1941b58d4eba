//! Changes, undo and commits in repositories as people really have them.

use super::*;

/// A file's age counts only beyond the grain of the file system's clock.
fn wait_until_old(home: &Home, path: &str) {
    let written = home.project().join(path).metadata().unwrap().modified().unwrap();
    wait_until("the file to age", || written.elapsed().is_ok_and(|age| age > Duration::from_millis(100)));
}

fn full(home: &Home) -> String {
    home.session(&["--access", "full"])
}

#[test]
fn a_file_that_is_renamed_and_then_changed_is_listed_and_undone() {
    let home = repository();
    let session = full(&home);
    wait_until_old(&home, "a.txt");
    shell(&home, &session, "mv a.txt b.txt; echo two >> b.txt");
    assert_eq!(listed(&home, "undo", &session, &[]), ["deleted a.txt +0 -1", "added b.txt +2 -0"]);
    assert_eq!(home.git(&["status", "--short"]), "");
}

#[test]
fn an_ignored_file_that_is_moved_into_view_is_listed_but_never_deleted() {
    let home = repository();
    home.write(".gitignore", "*.log\n");
    home.write("notes.log", "mine\n");
    let session = full(&home);
    wait_until_old(&home, "notes.log");
    shell(&home, &session, "mv notes.log notes.txt");
    assert_eq!(listed(&home, "undo", &session, &[]), ["skipped notes.txt +0 -0"]);
    assert_eq!(home.read("notes.txt"), "mine\n");
}

#[test]
fn a_tracked_file_is_recorded_although_an_ignore_rule_matches_it() {
    let home = repository();
    home.write(".gitignore", "*.txt\n");
    let session = full(&home);
    shell(&home, &session, "echo two > a.txt; echo new > b.txt");
    assert_eq!(listed(&home, "undo", &session, &[]), ["modified a.txt +1 -1"]);
    assert_eq!(home.read("a.txt"), "one\n");
}

#[test]
fn a_commit_that_git_refuses_leaves_the_index_as_it_was() {
    let home = repository();
    home.write("a.txt", "staged by hand\n");
    home.git(&["add", "a.txt"]);
    let (session, index) = (full(&home), home.git(&["ls-files", "--stage"]));
    shell(&home, &session, "echo two > a.txt; echo new > b.txt");
    home.git(&["config", "commit.gpgSign", "true"]);
    home.git(&["config", "gpg.program", "false"]);
    assert_has(text(&home.error(&["session", "commit", &session, "-m", "Work"])["message"]), "Git refused");
    assert_eq!(home.git(&["ls-files", "--stage"]), index);
}

#[test]
fn a_commit_names_the_nested_repository_that_it_leaves_out() {
    let home = repository();
    home.git(&["init", "-q", "vendor"]);
    let session = full(&home);
    shell(&home, &session, "rm a.txt; echo new > b.txt; echo new > vendor/c.txt");
    let commit = ["session", "commit", &session, "-m", "Work"];
    let made = home.json(&commit);
    assert_eq!((&made["files"], &made["left_in"]), (&json!(2), &json!(["vendor"])));
    assert_eq!(home.git(&["status", "--short"]), "?? vendor/\n");
    assert_has(text(&home.error(&commit)["hint"]), "vendor is a repository");
}
