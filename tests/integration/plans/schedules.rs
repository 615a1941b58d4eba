//! Each due time runs at most once, never beside another, and is recorded either way.

use jiff::Timestamp;

use super::*;

struct World {
    home: Home,
    faults: Faults,
}

impl World {
    fn at(time: &str) -> Self {
        let home = Home::new();
        let world = Self { faults: Faults::of(&home), home };
        world.set_clock(time);
        world
    }

    /// The service reads the same second, or a later one.
    fn set_clock(&self, time: &str) {
        self.faults.shift_clock(time.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second());
    }

    fn create(&self, spec: &Value, flags: &[&str]) -> String {
        text(&self.home.json(&[&["schedules", "create", "--plan", &save(&self.home, spec)], flags].concat())["id"])
            .into()
    }

    fn cron(&self, expression: &str, flags: &[&str]) -> String {
        self.create(
            &spec("Nightly", "true", json!({})),
            &[&["--cron", expression, "--timezone", "America/New_York"], flags].concat(),
        )
    }

    fn inspect(&self, id: &str) -> Value {
        self.home.json(&["schedules", "inspect", id, "--runs", "1000"])
    }

    /// Lets the running service see a due time come, and returns the schedule once that is recorded.
    fn reach(&self, id: &str, time: &str) -> Value {
        self.set_clock(time);
        // Any change to a schedule has the service look at the clock.
        self.home.json(&["schedules", "resume", id]);
        self.caught_up(id, time)
    }

    fn caught_up(&self, id: &str, time: &str) -> Value {
        let is_past =
            |it: &Value| text(&it["next_at"]) > time && items(&it["runs"]).iter().all(|run| run["state"] != "starting");
        wait_for("the due time to be recorded", || Some(self.inspect(id)).filter(is_past))
    }

    /// Each due time with its state, once no run is under way.
    fn history(&self, id: &str) -> Vec<String> {
        let at_rest = wait_for("the runs to end", || {
            Some(self.inspect(id)).filter(|it| items(&it["runs"]).iter().all(|run| run["state"] != "running"))
        });
        items(&at_rest["runs"])
            .iter()
            .map(|run| format!("{} {}", &text(&run["occurrence"])[5..16], text(&run["state"])))
            .collect()
    }
}

#[test]
fn downtime_over_three_due_times_and_a_clock_change_is_recorded_with_at_most_one_catch_up() {
    let world = World::at("2031-03-07T12:00:00Z");
    let (skipping, catching) = (world.cron("30 2 * * *", &[]), world.cron("30 2 * * *", &["--missed", "catch-up"]));
    world.home.kill_service();
    world.set_clock("2031-03-10T12:00:00Z");
    for (id, last) in [(&skipping, "skipped"), (&catching, "succeeded")] {
        assert_eq!(world.caught_up(id, "2031-03-10T12:00:00Z")["next_at"], "2031-03-11T06:30:00Z");
        assert_eq!(world.history(id), ["03-08T07:30 skipped", "03-09T07:00 skipped", &format!("03-10T06:30 {last}")]);
    }
    world.home.kill_service();
    assert_eq!((world.history(&catching).len(), items(&world.home.json(&["plans", "list"])).len()), (3, 1));
}

#[test]
fn a_time_that_spring_skips_runs_once_when_the_gap_ends() {
    let world = World::at("2031-03-09T00:00:00Z");
    let id = world.cron("30 2 * * *", &[]);
    assert_eq!(world.reach(&id, "2031-03-09T07:00:00Z")["next_at"], "2031-03-10T06:30:00Z");
    assert_eq!(world.history(&id), ["03-09T07:00 succeeded"]);
}

#[test]
fn a_time_that_autumn_repeats_runs_once_and_an_hourly_one_every_hour() {
    let world = World::at("2031-11-02T04:45:00Z");
    let (daily, hourly) = (world.cron("30 1 * * *", &[]), world.cron("30 * * * *", &[]));
    for time in ["2031-11-02T05:30:00Z", "2031-11-02T06:30:00Z"] {
        world.reach(&hourly, time);
        world.history(&hourly);
    }
    assert_eq!(world.history(&hourly), ["11-02T05:30 succeeded", "11-02T06:30 succeeded"]);
    assert_eq!(world.history(&daily), ["11-02T05:30 succeeded"]);
    assert_eq!(world.inspect(&daily)["next_at"], "2031-11-03T06:30:00Z");
}

#[test]
fn a_repeated_time_is_caught_up_once_after_downtime() {
    let world = World::at("2031-11-02T04:45:00Z");
    let id = world.cron("30 1 * * *", &["--missed", "catch-up"]);
    world.home.json(&["service", "stop"]);
    world.set_clock("2031-11-02T06:45:00Z");
    world.caught_up(&id, "2031-11-02T06:45:00Z");
    assert_eq!(world.history(&id), ["11-02T05:30 succeeded"]);
}

#[test]
fn runs_never_overlap_and_an_interrupted_one_holds_the_rest() {
    let world = World::at("2031-06-01T00:10:00Z");
    let (home, id) =
        (&world.home, world.create(&spec("Hourly", HELD, json!({})), &["--cron", "0 * * * *", "--timezone", "UTC"]));
    let plan = json!({"id": world.reach(&id, "2031-06-01T01:00:00Z")["runs"][0]["plan_id"]});
    wait_for_file(home, "begun");
    assert_eq!(world.reach(&id, "2031-06-01T02:00:00Z")["runs"][1]["note"], "the run before it had not ended");
    home.kill_service();
    home.json(&["service", "start"]);
    assert_eq!(world.reach(&id, "2031-06-01T03:00:00Z")["waiting_on"], plan["id"]);
    home.write("go", "");
    plans(home, "cancel", &plan);
    world.reach(&id, "2031-06-01T04:00:00Z");
    assert_eq!(
        world.history(&id),
        ["06-01T01:00 cancelled", "06-01T02:00 skipped", "06-01T03:00 skipped", "06-01T04:00 succeeded"]
    );
}

#[test]
fn a_crash_after_a_claim_never_runs_that_time_again() {
    let world = World::at("2031-06-01T00:10:00Z");
    let id = world.cron("0 * * * *", &["--missed", "catch-up"]);
    world.faults.kill_at(1, "occurrence");
    world.set_clock("2031-06-01T01:00:00Z");
    world.home.run(&["schedules", "resume", &id]);
    wait_until("the crash", || world.faults.hit().is_some());
    assert_eq!(
        (world.history(&id), world.home.json(&["plans", "list"])),
        (vec!["06-01T01:00 skipped".into()], json!([]))
    );
}

#[test]
fn a_pause_owes_nothing_a_clock_set_back_repeats_nothing_and_deleting_keeps_the_plans() {
    let world = World::at("2031-06-01T00:10:00Z");
    let (home, id) = (&world.home, world.cron("0 * * * *", &["--missed", "catch-up", "--name", "hourly"]));
    assert_eq!(home.json(&["schedules", "pause", "hourly"])["next_at"], Value::Null);
    world.set_clock("2031-06-01T05:10:00Z");
    assert_eq!(home.json(&["schedules", "resume", &id])["next_at"], "2031-06-01T06:00:00Z");
    world.reach(&id, "2031-06-01T06:00:00Z");
    assert_eq!(world.history(&id), ["06-01T06:00 succeeded"]);
    world.set_clock("2031-06-01T05:10:00Z");
    home.json(&["schedules", "pause", &id]);
    assert_eq!(home.json(&["schedules", "resume", &id])["next_at"], "2031-06-01T07:00:00Z");
    assert_eq!(home.json(&["schedules", "delete", &id])["state"], "deleted");
    assert_eq!((home.json(&["schedules", "list"]), items(&home.json(&["plans", "list"])).len()), (json!([]), 1));
}

#[test]
fn a_year_of_downtime_takes_a_hundred_rows() {
    let world = World::at("2031-06-01T00:00:00Z");
    let id = world.create(&spec("Often", "true", json!({})), &["--every", "2m"]);
    world.home.json(&["service", "stop"]);
    world.set_clock("2032-06-01T00:01:30Z");
    let schedule = world.caught_up(&id, "2032-06-01T00:01:30Z");
    assert_eq!(items(&schedule["runs"]).len(), 102);
    assert!(text(&schedule["runs"][100]["note"]).contains("each due time before 2032-06-01T00:0"));
}

#[test]
fn each_run_keeps_the_route_limits_and_key_and_can_have_a_worktree() {
    let mock = Mock::start([Reply::tool("write", json!({"path": "done", "content": "x"}))]);
    let mut world = World::at("2031-06-01T00:10:00Z");
    world.home.git(&["init", "-q"]);
    world.home.git(&["commit", "-q", "--allow-empty", "-m", "First"]);
    world.home.json(&["service", "start"]);
    world.home.set_anthropic(&mock);
    let id =
        world.create(&spec("Hourly", DONE, json!({"limits": {"requests": 2}})), &["--cron", "0 * * * *", "--worktree"]);
    std::fs::remove_file(world.home.path().join("plan.json")).unwrap();
    for time in ["2031-06-01T01:00:00Z", "2031-06-01T02:00:00Z", "2031-06-01T03:00:00Z"] {
        world.reach(&id, time);
        world.history(&id);
    }
    assert_eq!(world.history(&id), ["06-01T01:00 succeeded", "06-01T02:00 failed", "06-01T03:00 failed"]);
    let kept = items(&world.home.json(&["plans", "list"]))
        .iter()
        .map(|plan| std::path::Path::new(text(&plan["cwd"])).exists())
        .collect::<Vec<_>>();
    assert_eq!((kept, items(&world.home.json(&["session", "list"])).len()), (vec![true, false, true], 2));
    assert!(mock.requests().len() == 6 && !world.home.project().join("done").exists());
    let key = mock.requests()[0].header("x-api-key").unwrap().to_owned();
    world.home.json(&["service", "stop"]);
    assert!(!String::from_utf8_lossy(&std::fs::read(world.home.state().join("journal.db")).unwrap()).contains(&key));
}

#[test]
fn a_run_that_cannot_start_fails_in_a_session_of_its_own() {
    let world = World::at("2031-06-01T00:10:00Z");
    world.home.write("gone/file", "");
    let id = world.cron("0 * * * *", &["--cwd", "gone"]);
    std::fs::remove_dir_all(world.home.project().join("gone")).unwrap();
    world.reach(&id, "2031-06-01T01:00:00Z");
    let run = &world.reach(&id, "2031-06-01T02:00:00Z")["runs"][1];
    assert!(run["state"] == "failed" && text(&run["note"]).contains("could not start"), "{run}");
    let listed = world.home.json(&["session", "list"]);
    assert_eq!((items(&listed).len(), &listed[0]["id"]), (1, &run["session_id"]));
}

#[test]
fn a_run_that_needs_a_person_is_marked_and_announced() {
    let world = World::at("2031-06-01T00:10:00Z");
    let id = world.create(&spec("Nightly", "false", runs(1)), &["--cron", "0 * * * *", "--timezone", "UTC"]);
    let session = world.home.session(&[]);
    let mut screen = world.home.terminal(&["attach", &session], 170, 30);
    screen.wait_for("offline");
    world.reach(&id, "2031-06-01T01:00:00Z");
    screen.wait_for("◆ Nightly 06-01 01:00");
    wait_until("the notification", || screen.raw().contains("“Nightly 06-01 01:00” has failed\x07"));
    screen.send("\x0e");
    screen.wait_for("The plan failed");
}

#[test]
fn a_run_that_fails_with_nobody_attached_runs_the_notify_command() {
    let world = World::at("2031-06-01T00:10:00Z");
    world.home.config(r#"notify = ["sh", "-c", 'echo "$SALAAM_EVENT" >> told']"#);
    let id = world.create(&spec("Nightly", "false", runs(2)), &["--cron", "0 * * * *"]);
    world.reach(&id, "2031-06-01T01:00:00Z");
    let told = || std::fs::read_to_string(world.home.path().join("told")).ok().filter(|told| !told.is_empty());
    assert_eq!(wait_for("the notice", told), "failed\n");
}

#[test]
fn a_bad_time_is_refused_with_its_cause() {
    let home = Home::new();
    let file = save(&home, &spec("Go", "true", json!({})));
    for (flags, why) in [
        (&["--cron", "61 * * * *"][..], "not a cron expression"),
        (&["--cron", "0 0 30 2 *"], "never comes"),
        (&["--cron", "0 0 * * *", "--timezone", "Mars/Olympus"], "is unknown"),
        (&["--every", "10"], "with a unit"),
        (&["--every", "0s"], "with a unit"),
    ] {
        let output = home.run(&[&["schedules", "create", "--plan", &file], flags].concat());
        assert!(output.code != 0 && output.stderr.contains(why), "{output:#?}");
    }
    assert_eq!(home.json(&["schedules", "list"]), json!([]));
}

#[test]
fn the_installed_unit_starts_the_service_with_its_saved_flags_and_no_key() {
    let home = Home::new().with_env("ANTHROPIC_API_KEY", "sk-secret");
    home.json(&["service", "start", "--provider", "anthropic"]);
    home.json(&["service", "stop"]);
    let unit = home.read(text(&home.json(&["service", "install", "--for", "systemd"])["path"]));
    assert!(!unit.contains("sk-secret") && home.path().join(".config/systemd/user/salaam.service").exists());
    let command = shlex::split(unit.lines().find_map(|line| line.strip_prefix("ExecStart=:")).unwrap()).unwrap();
    let service = Running::start(home.program(&command[0], &words(&command[1..])));
    let health =
        wait_for("the service", || Some(home.run(&["service", "status"])).filter(|output| output.code == 0)).json();
    assert_eq!((pid_of(&health), &health["route"]["provider"]), (service.pid(), &json!("anthropic")));
}
