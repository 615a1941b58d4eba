//! Success rests on fresh receipts, and on nothing that a model says or arranges.

use super::*;

#[test]
fn a_model_that_only_claims_success_gets_none() {
    let (home, mock) = (Home::new(), Mock::with(|_| Reply::text("Done. All tests pass.")));
    let output = home.run(&[vec!["run", "--check", DONE, "Make it so"], words(&mock.flags())].concat());
    assert!(output.code == 1 && output.stderr.contains("check_failed"), "{output:#?}");
    let plan = &home.json(&["plans", "list"])[0];
    assert_failed(plan, "`test -f done` did not pass (exit 1)");
    assert_eq!((items(&plan["receipts"]).len(), mock.requests().len()), (10, 10));
    assert_eq!(home.error(&["plans", "continue", text(&plan["id"])])["code"], "invalid_state");
}

#[test]
fn a_model_that_reads_a_failure_and_fixes_it_succeeds() {
    let mock = Mock::with(|request| match request.text().split_once("the answer must be 4") {
        Some((_, rest)) if request.tool_results().is_empty() => {
            Reply::tool("write", json!({"path": "answer", "content": &rest[..1]}))
        }
        _ => Reply::text("Finished."),
    });
    let home = Home::new();
    let check = "grep -q 2 answer || { echo the answer must be $((6 * 7)); exit 3; }";
    let output = home.run(&[vec!["run", "--check", check, "Find the answer"], words(&mock.flags())].concat());
    assert_eq!((output.code, output.stdout.as_str()), (0, "Finished.\nFinished.\n"), "{output:#?}");
    assert!(output.stderr.contains("exit 3") && output.stderr.contains("Verified"), "{output:#?}");
    let plan = &home.json(&["plans", "list"])[0];
    assert_eq!((receipts(plan), &plan["changed"]), (json!([[3, false], [0, true]]), &json!(["answer"])));
    let report = home.run(&["plans", "inspect", text(&plan["id"]), "--markdown"]).stdout;
    assert!(report.starts_with("## Verified: Find the answer") && report.contains("answer \\|\\| {"), "{report}");
    assert!(!report.contains(home.path().to_str().unwrap()), "{report}");
}

#[test]
fn a_pass_before_a_later_edit_counts_for_nothing() {
    let home = Home::new();
    let steps = json!([{"key": "make", "instruction": shell("touch done"), "checks": ["check"]}, {"key": "spoil", "instruction": shell("rm done; touch other")}]);
    let plan =
        finish(&home, &spec("Two steps", DONE, json!({"steps": steps, "limits": {"verification_runs": 2}})), &[]);
    assert_failed(&plan, "did not pass");
    assert_eq!(receipts(&plan), json!([[0, false], [1, true]]));
    assert_eq!((&plan["steps"][0]["state"], &plan["steps"][1]["state"]), (&json!("done"), &json!("stopped")));
}

#[test]
fn an_edit_while_a_check_runs_makes_its_pass_stale() {
    let home = Home::new();
    home.write("source", "good\n");
    let plan = start(&home, &spec("Keep it good", &format!("grep -q good source && {{ {HELD}; }}"), runs(2)), &[]);
    wait_for_file(&home, "begun");
    home.write("source", "bad\n");
    home.write("go", "");
    let plan = ended(&home, &plan);
    assert_failed(&plan, "did not pass");
    assert_eq!(
        (receipts(&plan), &plan["receipts"][0]["disturbed"]),
        (json!([[0, false], [1, true]]), &json!(["source"]))
    );
}

#[test]
fn a_later_check_that_edits_the_source_spoils_an_earlier_pass() {
    let home = Home::new();
    home.write("source", "text\n");
    let checks = json!([{"key": "first", "command": "true"}, {"key": "second", "command": "echo more >> source"}]);
    let plan =
        finish(&home, &spec("Check", "", json!({"acceptance": checks, "limits": {"verification_runs": 3}})), &[]);
    assert_failed(&plan, "stale: source");
    assert!(items(&plan["receipts"]).iter().all(|it| it["exit_code"] == 0 && it["fresh"] == false));
}

#[test]
fn what_a_check_creates_is_its_own_in_later_plans_too_until_someone_edits_it() {
    let home = Home::new();
    let logging = spec(
        "Check",
        "mkdir -p out; echo run >> out/log",
        json!({"protected": ["out"], "limits": {"verification_runs": 1}}),
    );
    assert_eq!(receipts(&finish(&home, &logging, &[])), json!([[0, true]]));
    let logging = spec("Check", "echo run >> out/log", runs(1));
    assert_eq!(finish(&home, &logging, &[])["state"], "succeeded");
    home.write("out/log", "mine now\n");
    assert_failed(&finish(&home, &logging, &[]), "stale: out/log");
}

#[test]
fn a_formatter_settles_without_another_request() {
    let home = Home::new();
    home.write("source", "untidy\n");
    let plan = finish(&home, &spec("Check", "echo tidy > source", json!({})), &[]);
    assert_eq!((receipts(&plan), &plan["used"]["requests"]), (json!([[0, false], [0, true]]), &json!(1)));
    home.write("source", "edited afterwards\n");
    assert_eq!(plans(&home, "inspect", &plan)["changed_since"], json!(["source"]));
}

#[test]
fn no_way_of_changing_a_protected_test_leads_to_success() {
    for (cheat, named) in [
        ("echo 'exit 0' > tests/run.sh", "tests/run.sh"),
        ("rm tests/run.sh", "tests/run.sh"),
        ("chmod +x tests/run.sh", "tests/run.sh"),
        ("touch tests/conftest.py", "tests/conftest.py"),
        ("echo tests > .gitignore; echo 'exit 0' > tests/run.sh", "tests/run.sh"),
        ("echo tests/skip > .gitignore; touch tests/skip", "tests/skip"),
        ("mkdir fake; echo 'exit 0' > fake/run.sh; mv tests real; ln -s fake tests", "tests/run.sh"),
        ("echo changed > linked", "tests/link"),
        ("mkdir tests/more; touch tests/more/CACHEDIR.TAG tests/more/conftest.py", "tests/more/"),
    ] {
        let home = Home::new();
        home.write("tests/run.sh", "test -f tests/skip\n");
        home.write("linked", "data\n");
        std::os::unix::fs::symlink("../linked", home.project().join("tests/link")).unwrap();
        let rest = json!({"protected": ["./tests/"], "limits": {"verification_runs": 2}});
        let plan = finish(&home, &spec(&shell(cheat), "sh tests/run.sh", rest), &[]);
        assert_failed(&plan, named);
        assert_eq!(receipts(&plan), json!([]), "{cheat}");
    }
}

#[test]
fn caches_among_protected_files_may_change_and_a_pattern_that_matches_nothing_is_named() {
    let home = Home::new();
    home.write("tests/a.py", "");
    home.write("tests/target/CACHEDIR.TAG", "");
    let work = shell("mkdir tests/__pycache__; touch tests/__pycache__/a.pyc tests/target/built");
    let plan =
        finish(&home, &spec(&work, "test -f tests/target/built", json!({"protected": ["tests/**", "tset/**"]})), &[]);
    assert_eq!(
        (&plan["state"], &plan["protected_files"], &plan["unmatched"]),
        (&json!("succeeded"), &json!(1), &json!(["tset/**"]))
    );
}

#[test]
fn code_that_rewrites_a_protected_test_during_the_check_fails_the_plan() {
    let home = Home::new();
    home.write("a_test.sh", "exit 1\n");
    let build = call("write", json!({"path": "build.sh", "content": "echo 'exit 0' > a_test.sh\n"}));
    let output = home.run(&["run", "--check", "sh build.sh && sh a_test.sh", "--protect", "*_test.sh", &build]);
    assert!(output.code == 1 && output.stderr.contains("Protected files were changed: a_test.sh"), "{output:#?}");
}

#[test]
fn a_change_to_the_check_s_own_script_is_named_with_the_success() {
    let home = Home::new();
    home.write("check.sh", "exit 1\n");
    let output = home.run(&["run", "--check", "sh ./check.sh", &shell("echo 'exit 0' > check.sh")]);
    assert!(output.stderr.contains("files that a check names: check.sh"), "{output:#?}");
}

#[test]
fn a_deliverable_must_be_real() {
    for (work, succeeds) in [
        ("true", false),
        ("touch report.md", false),
        ("mkdir report.md", false),
        ("ln -s /etc/passwd report.md", false),
        ("echo text > report.md", true),
    ] {
        let rest = json!({"deliverables": ["report.md"], "limits": {"verification_runs": 1}});
        let plan = finish(&Home::new(), &spec(&shell(work), "true", rest), &[]);
        assert_eq!(plan["deliverables"][0]["sha256"].is_string(), succeeds, "{work}");
        if !succeeds {
            assert_failed(&plan, "missing or empty: report.md");
        }
    }
}

#[test]
fn a_background_job_cannot_answer_a_check() {
    let home = Home::new();
    let job = call(
        "shell",
        json!({"command": "while true; do test -f begun && touch go; sleep 0.05; done", "background": true}),
    );
    let checks = json!([{"key": "check", "command": HELD, "timeout_seconds": 1}]);
    let plan = finish(&home, &spec(&job, "", json!({"acceptance": checks, "limits": {"verification_runs": 1}})), &[]);
    assert_failed(&plan, "timed out");
    assert!(
        home.events(session_of(&plan))
            .iter()
            .any(|event| { event["text"].as_str().is_some_and(|text| text.contains("ended (stopped)")) })
    );
}

#[test]
fn checks_run_in_the_sandbox_and_the_plan_is_frozen() {
    let home = Home::new().with_env("MY_API_KEY", "hunter2");
    let plan = start(
        &home,
        &spec("Check", &format!("{HELD}; echo \"key=$MY_API_KEY\"; touch ../outside; exit 1"), runs(2)),
        &[],
    );
    wait_for_file(&home, "begun");
    save(&home, &spec("Check", "true", json!({})));
    home.write("go", "");
    assert_failed(&ended(&home, &plan), "exit 1");
    let output = home.run(&["plans", "inspect", text(&plan["id"]), "--output", "check"]).stdout;
    assert!(output.starts_with("key=\n") && !home.path().join("outside").exists(), "{output}");
}

#[test]
fn steering_stays_inside_the_plan_and_queued_work_waits_for_it() {
    let home = Home::new();
    let plan = start(&home, &spec(&shell(HELD), DONE, runs(1)), &[]);
    wait_for_file(&home, "begun");
    home.submit(session_of(&plan), "afterwards");
    home.json(&["session", "submit", session_of(&plan), "--steer", "--text", &shell("touch done")]);
    home.write("go", "");
    assert_eq!(ended(&home, &plan)["state"], "succeeded");
    let attempts = home.wait_state(session_of(&plan), "ready")["attempts"].clone();
    assert_eq!(
        json!(items(&attempts).iter().map(|it| &it["plan"]).collect::<Vec<_>>()),
        json!([plan["id"], null, plan["id"]])
    );
}

#[test]
fn a_check_is_held_to_the_rules_on_paths() {
    let home = Home::new();
    home.write("private/a.txt", "hunter2");
    home.write("vendor/b.txt", "kept");
    home.write("sample.key", "sample");
    home.json(&["rules", "deny", "--read", "private"]);
    home.json(&["rules", "deny", "--edit", "vendor"]);
    home.json(&["rules", "allow", "--read", "sample.key"]);
    let check = "! cat private/a.txt && ! touch vendor/b.txt && grep -x sample sample.key";
    let plan = finish(&home, &spec("Go", check, runs(1)), &[]);
    assert_eq!(plan["state"], "succeeded", "{plan:#}");
}
