//! Plan files: the starter, the example, and refusals that name a line and a key.

use std::path::Path;

use super::*;

const CHECK: &str = "[[acceptance]]\nkey = \"tests\"\ncommand = \"true\"\n";

#[test]
fn a_bad_plan_is_refused_with_its_line_and_key_before_anything_runs() {
    let home = Home::new();
    let toml = |top: &str, bottom: &str| format!("objective = \"Go\"\n{top}\n{CHECK}{bottom}");
    for (content, expected) in [
        (toml("protect = []", ""), "line 2: `protect`: unknown field"),
        (toml("access = \"full\"", ""), "line 2: `access` cannot be full"),
        (toml("deliverables = [\n\"a\",\n\"../b\"]", ""), "line 4: `deliverables[1]`"),
        (toml("protected = [\"tests/[\"]", ""), "line 2: `protected[0]`"),
        (toml("protected = \"tests\"", ""), "line 2: `protected`: invalid type"),
        (toml("", "protected = [\"tests\"]"), "line 6: `acceptance[0].protected`"),
        (toml("[limits]\nrequests = 0", ""), "line 3: `limits.requests`"),
        (toml("[limits]\ncost_usd = -1", ""), "line 3: `limits.cost_usd`"),
        (toml("[limits]\ntoken_units = \"lots\"", ""), "line 3: `limits.token_units`"),
        (toml("", CHECK), "line 7: `acceptance[1].key` repeats"),
        (toml("", "[[steps]]\nkey = \"a\"\ninstruction = \"Go\"\nchecks = [\"test\"]"), "line 9: `steps[0].checks[0]`"),
        (toml("", "[[steps]]\nkey = \"a\""), "line 6: `steps[0]`: missing field `instruction`"),
        (toml("constraints = [", ""), "plan, line "),
        ("objective = \"Go\"".into(), "plan: `acceptance` has no check"),
        (format!("```toml\n{}```", toml("", "")), "Markdown fence"),
        (String::new(), "plan: `objective` is missing"),
        (
            "{\"objective\": \"Go\",\n\"acceptance\": [\n{\"key\": \"a\",\n\"command\": \" \"}]}".into(),
            "line 4: `acceptance[0].command`",
        ),
        ("{\"objective\": \"Go\",\n\"limits\": {\"requests\": \"3\"}}".into(), "line 2: `limits.requests`"),
    ] {
        home.write("plan", &content);
        let error = home.error(&["plans", "run", "plan"]);
        assert!(error["code"] == "invalid_plan" && text(&error["message"]).contains(expected), "{content}\n{error}");
    }
    assert!(!home.state().exists());
}

#[test]
fn a_file_saved_on_windows_works_like_a_clean_one() {
    let home = Home::new();
    let plan = "\u{feff}objective = 'Go'\r\naccess = 'Read'\r\n\r\n[[acceptance]]\r\nkey = 'a'\r\ncommand = '''\r\ntrue\r\ntrue\r\n'''\r\n";
    for bytes in [plan.as_bytes().to_vec(), plan.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        home.write("plan.toml", bytes);
        assert_eq!(home.json(&["plans", "run", "plan.toml", "--wait"])["access"], "read");
    }
}

#[test]
fn the_starter_runs_once_filled_in_and_states_the_real_defaults() {
    let home = Home::new();
    home.json(&["plans", "init"]);
    assert!(text(&home.error(&["plans", "run", "plan.toml"])["message"]).contains("line 5: `objective`"));
    let filled = home.read("plan.toml").replace("= \"\"", "= \"true\"");
    home.write("plan.toml", &filled);
    assert_eq!(
        (home.error(&["plans", "init"])["code"].clone(), home.read("plan.toml")),
        (json!("invalid_input"), filled.clone())
    );
    let mut defaults = home.json(&["plans", "run", "plan.toml", "--wait"])["limits"].clone();
    let is_key = |line: &&str| line.contains(" = ") || line.starts_with('[');
    let whole: Vec<_> = filled.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line)).collect();
    home.write("plan.toml", whole.join("\n"));
    (defaults["cost_usd"], defaults["output_token_bound"]) = (json!(2.0), json!(8192));
    assert_eq!(home.json(&["plans", "run", "plan.toml"])["limits"], defaults);
}

#[test]
fn the_example_runs_as_the_manual_says() {
    let (home, root) = (Home::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let manual = std::fs::read_to_string(root.join("docs/plans.md")).unwrap();
    let script = manual
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"))
        .find(|block| block.contains("fixtures/plans"))
        .unwrap();
    let path = format!("{}:{}", Path::new(SALAAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = home.program("sh", &["-ec", script]);
    command.current_dir(root).env("PATH", path);
    let plan = Running::start(command).finish().json();
    assert_eq!(
        (receipts(&plan), &plan["changed"]),
        (json!([[0, false], [0, true]]), &json!(["CHANGES.md", "slug.sh"]))
    );

    let fix = Reply::tool(
        "shell",
        json!({"command": "echo 'echo $1 | tr A-Z a-z | tr -s \" \" -' > slug.sh; echo Fixed > CHANGES.md"}),
    );
    let (mock, folder) = (Mock::start([fix]), text(&plan["cwd"]));
    let file = format!("{folder}/plan.toml");
    assert_eq!(
        home.json(&[vec!["plans", "run", &file, "--wait", "--cwd", folder], words(&mock.flags())].concat())["state"],
        "succeeded"
    );
    assert!(
        ["POSIX sh only", "sh tests/run.sh", "CHANGES.md", "tests/**"]
            .iter()
            .all(|term| mock.requests()[0].text().contains(term))
    );
}
