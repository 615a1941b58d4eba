use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::protocol::Env;

struct Fixture {
    home: tempfile::TempDir,
    folder: Arc<Folder>,
}

impl Fixture {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("project")).unwrap();
        let folder = Self::open(home.path());
        Self { home, folder }
    }

    fn open(home: &Path) -> Arc<Folder> {
        let state = StateDir::locate(Some(home.join("state")), &Env::default()).unwrap();
        Workspaces::new(&state).folder(&home.join("project"))
    }

    fn at(&self, path: &str) -> PathBuf {
        self.folder.root().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), text).unwrap();
    }

    fn changed_since(&self, baseline: &Baseline) -> Vec<String> {
        let steps = self.folder.conclude(baseline).unwrap();
        steps.iter().map(|step| step.path.to_string()).collect()
    }
}

#[test]
fn a_snapshot_has_the_id_that_git_gives_the_same_files() {
    let fixture = Fixture::new();
    for path in ["a.b", "a/b", "a0", "a-/c d"] {
        fixture.write(path, &path.repeat(3000));
        fs::set_permissions(fixture.at(path), fs::Permissions::from_mode(0o644)).unwrap();
    }
    let snapshot = fixture.folder.snapshot().unwrap();
    let git = |arguments: &[&str]| {
        let mut git = std::process::Command::new("git");
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let output = git.current_dir(fixture.folder.root()).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init", "--object-format=sha256"]);
    git(&["add", "."]);
    assert_eq!(git(&["write-tree"]), format!("{snapshot}\n"));
    let store = fixture.folder.store();
    assert_eq!(store.read(store.read_tree(snapshot).unwrap()[&b"a0"[..]].id).unwrap(), "a0".repeat(3000).as_bytes());
}

#[test]
fn a_snapshot_taken_while_a_sweep_reads_the_journal_outlasts_the_sweep() {
    let fixture = Fixture::new();
    fixture.write("a", "kept");
    fixture.write("b", "gone");
    let store = fixture.folder.store();
    let files = store.read_tree(fixture.folder.snapshot().unwrap()).unwrap();
    fs::remove_file(fixture.at("b")).unwrap();
    store.begin_sweep();
    fixture.folder.snapshot().unwrap();
    store.finish_sweep(|_| false).unwrap();
    assert_eq!(store.read(files[&b"a"[..]].id).unwrap(), b"kept");
    assert!(store.read(files[&b"b"[..]].id).is_err());
}

#[test]
fn ignored_files_and_caches_are_not_listed() {
    let fixture = Fixture::new();
    fixture.write(".gitignore", "*.log\r\n");
    for path in ["a.log", "src/a.rs", "target/CACHEDIR.TAG", "target/a", "node_modules/a"] {
        fixture.write(path, "");
    }
    assert_eq!(*fixture.folder.paths().unwrap(), [".gitignore", "src/", "src/a.rs"]);
}

#[test]
fn the_listing_is_shared_until_a_name_changes() {
    let fixture = Fixture::new();
    fixture.write("a", "1");
    let first = fixture.folder.paths().unwrap();
    fixture.write("a", "2");
    fixture.folder.snapshot().unwrap();
    assert!(Arc::ptr_eq(&first, &fixture.folder.paths().unwrap()));
    fixture.write("b", "");
    fixture.folder.snapshot().unwrap();
    assert_eq!(*fixture.folder.paths().unwrap(), ["a", "b"]);
}

#[test]
fn changing_the_ignore_rules_neither_adds_nor_deletes_a_file() {
    let fixture = Fixture::new();
    fixture.write(".gitignore", "private\n");
    fixture.write("private", "mine");
    fixture.write("public", "ours");
    let origin = || snapshot::origin(&fixture.at("private"), std::time::SystemTime::now(), &Default::default());
    while origin() != snapshot::Origin::Untouched {
        std::thread::yield_now();
    }
    let baseline = fixture.folder.baseline().unwrap();
    fixture.write(".gitignore", "public\n");
    assert_eq!(fixture.changed_since(&baseline), [".gitignore"]);
}

#[test]
fn an_edit_during_a_command_is_not_the_commands() {
    let fixture = Fixture::new();
    let command = fixture.folder.baseline().unwrap();
    let edit = fixture.folder.file_baseline(&fixture.at("edited")).unwrap().unwrap();
    fixture.write("edited", "1");
    assert_eq!(fixture.changed_since(&edit), ["edited"]);
    fixture.write("built", "2");
    assert_eq!(fixture.changed_since(&command), ["built"]);
}

#[test]
fn an_ignored_file_that_a_tool_wrote_stays_in_snapshots() {
    let fixture = Fixture::new();
    fixture.write(".gitignore", "out/\n");
    let edit = fixture.folder.file_baseline(&fixture.at("out/a")).unwrap().unwrap();
    fixture.write("out/a", "1");
    fixture.changed_since(&edit);
    let command = fixture.folder.baseline().unwrap();
    fixture.write("out/a", "2");
    fixture.write("out/b", "2");
    assert_eq!(fixture.changed_since(&command), ["out/a"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_watched_snapshot_equals_one_from_scratch(
        actions in prop::collection::vec((0..8u8, "[ab](/[ab]){0,2}", "[ab](/[ab]){0,1}", any::<bool>()), 1..40),
    ) {
        let fixture = Fixture::new();
        for (round, (action, path, other, look)) in actions.into_iter().enumerate() {
            let file = fixture.at(&path);
            let _ = match action {
                0 | 1 => fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, format!("{round:02}"))),
                2 => fs::remove_file(&file).or_else(|_| fs::remove_dir_all(&file)),
                3 => fs::rename(fixture.at(&other), &file),
                4 => fs::set_permissions(&file, fs::Permissions::from_mode(0o755)),
                5 => std::os::unix::fs::symlink("nowhere", &file),
                6 => fs::write(file.with_file_name(".gitignore"), &other),
                _ => fs::create_dir_all(&file),
            };
            if look {
                let from_scratch = Fixture::open(fixture.home.path()).snapshot().unwrap();
                prop_assert_eq!(fixture.folder.snapshot().unwrap(), from_scratch);
            }
        }
    }
}

#[test]
fn a_large_first_snapshot_equals_one_that_grew() {
    let fixture = Fixture::new();
    for number in 0..600 {
        fixture.write(&format!("{}/{number}", number % 7), &number.to_string());
        if number % 200 == 0 {
            fixture.folder.snapshot().unwrap();
        }
    }
    assert_eq!(Fixture::open(fixture.home.path()).snapshot().unwrap(), fixture.folder.snapshot().unwrap());
}
