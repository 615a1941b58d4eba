//! The disk as the kernel sees it: flushes under `strace`, and a small file system that fills up.

use std::collections::HashMap;
use std::process::Command;

use crate::support::*;

/// The system calls of a traced run, each as one line, in the order that they ended.
fn calls(trace: &str) -> Vec<String> {
    let (mut begun, mut calls) = (HashMap::new(), Vec::new());
    for (thread, call) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let call = call.trim_start();
        match call.strip_suffix("<unfinished ...>") {
            // What is sent may be read as soon as the call begins.
            Some(start) if start.starts_with("sendto") => calls.push(start.into()),
            Some(start) => drop(begun.insert(thread, start)),
            None if call.starts_with("<...") => calls.extend(begun.remove(thread).map(Into::into)),
            None => calls.push(call.into()),
        }
    }
    calls
}

fn traced(home: &Home, log: &str, args: &[&str]) -> Running {
    let only = "trace=fsync,fdatasync,pwrite64,write,sendto,rename,renameat,renameat2";
    let options = ["-f", "-y", "-s", "5000", "-e", only, "-o", log, SALAAM];
    Running::start(home.program("strace", &[&options, args].concat()))
}

/// Asserts that `marker` was written to a file, and that file flushed, before it was first sent.
#[track_caller]
fn assert_flushed_before_sent(calls: &[String], file: &str, marker: &str) -> usize {
    let is = |call: &str, name: &str, part: &str| call.contains(name) && call.contains(part);
    let sent = calls.iter().position(|call| is(call, "sendto(", marker));
    let before = &calls[..sent.unwrap_or_else(|| panic!("{marker} was never sent"))];
    let written = |call: &String| is(call, "pwrite64(", file) && call.contains(marker);
    let written = before.iter().position(written);
    let written = written.unwrap_or_else(|| panic!("{marker} was sent before it was written"));
    let flushed = before[written..].iter().any(|call| is(call, "sync(", file));
    assert!(flushed, "{marker} was sent before it was flushed");
    written
}

#[test]
fn every_acknowledgment_follows_its_flush() {
    let home = Home::new();
    let service = traced(&home, "../service.trace", &["service", "start", "--foreground"]);
    wait_until("the service", || home.run(&["service", "status"]).code == 0);
    let session = home.session(&["--name", "marker-created"]);
    let artifact = home.json(&["artifacts", "put", &session, "--text", "bytes"]);
    home.json(&["session", "rename", &session, "marker-renamed"]);
    let texts: Vec<_> = (0..6).map(|n| format!("marker-submitted-{n}")).collect();
    let submit = |(n, text): (usize, &String)| {
        let submit = ["session", "submit", &session, "--text", text];
        traced(&home, &format!("../client-{n}.trace"), &submit)
    };
    for client in texts.iter().enumerate().map(submit).collect::<Vec<_>>() {
        client.finish().json();
    }
    home.wait_turn(&session);
    home.json(&["service", "stop"]);
    service.finish();

    let of_service = calls(&home.read("../service.trace"));
    let in_journal = |marker| assert_flushed_before_sent(&of_service, "journal.db-wal", marker);
    in_journal("marker-created");
    in_journal("marker-renamed");
    for (n, text) in texts.iter().enumerate() {
        in_journal(text);
        let of_client = calls(&home.read(format!("../client-{n}.trace")));
        assert_flushed_before_sent(&of_client, "/outbox/", text);
    }
    let named = in_journal(text(&artifact["sha256"]));
    let steps = of_service[..named].iter().filter(|call| call.contains("/artifacts"));
    let steps: Vec<_> = steps.map(|call| &call[..5]).collect();
    assert!(steps.ends_with(&["write", "fsync", "renam", "fsync"]), "{steps:?}");
}

/// A home whose state folder is a file system of 4 MB, which only commands run through this can see.
struct SmallDisk {
    home: Home,
    holder: Running,
}

impl SmallDisk {
    fn new() -> Self {
        let home = Home::new();
        std::fs::create_dir_all(home.state()).unwrap();
        let mount = r#"mount -t tmpfs -o size=4m,mode=700 small "$0" && echo mounted && exec cat"#;
        let state = home.state();
        let hold = ["-rm", "sh", "-c", mount, state.to_str().unwrap()];
        let holder = Running::start(home.program("unshare", &hold));
        holder.stdout_has("mounted");
        Self { home, holder }
    }

    fn inside(&self, line: &[&str]) -> Command {
        let holder = self.holder.pid().to_string();
        let enter = ["-t", &holder, "-U", "-m", "-w", "--preserve-credentials"];
        self.home.program("nsenter", &[&enter, line].concat())
    }

    fn salaam(&self, args: &[&str]) -> Output {
        Running::start(self.inside(&[&[SALAAM], args].concat())).finish()
    }

    fn shell(&self, script: &str) {
        let script = format!("cd ~/.local/state/salaam && {script}");
        let output = Running::start(self.inside(&["sh", "-c", &script])).finish();
        assert_eq!(output.code, 0, "{output:#?}");
    }

    fn fill(&self) {
        self.shell("! cat /dev/zero >> filler");
    }

    fn states(&self, session: &str) -> Value {
        let session = self.salaam(&["session", "inspect", session]).json();
        let attempts = items(&session["attempts"]).iter();
        attempts.map(|it| it["state"].clone()).collect()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = self.inside(&[SALAAM, "service", "stop"]).output();
    }
}

#[test]
fn a_full_disk_refuses_new_input_and_keeps_the_draft() {
    let disk = SmallDisk::new();
    let line = [SALAAM, "--provider", "offline", "--name", "work"];
    let mut terminal = Terminal::start(&disk.inside(&line), 200, 30);
    terminal.enter("while there is room");
    terminal.wait_for("Offline reply: while there is room");
    wait_until("its end", || disk.states("work") == json!(["completed"]));
    disk.fill();

    let error = disk.salaam(&["session", "create"]).error();
    assert_eq!(error["code"], "storage");
    assert!(text(&error["message"]).contains("full"), "{error}");
    terminal.enter("precious words");
    terminal.wait_screen("the refusal beside the draft", |screen| {
        screen.contains("No space left") && screen.contains("precious words")
    });
    assert_eq!(disk.states("work"), json!(["completed"]));

    disk.shell("rm filler");
    terminal.send("\r");
    terminal.wait_for("Offline reply: precious words");
}

#[test]
fn a_reply_that_meets_a_full_disk_is_kept_once_there_is_room_and_not_asked_for_again() {
    let gate = Gate::new();
    let last = Gate::new();
    let reply = Reply::text("early").wait(&gate).and_text(" and");
    let mock = Mock::start([reply.wait(&last).and_text(" late")]);
    let mut disk = SmallDisk::new();
    disk.home.set_anthropic(&mock);
    let mut run = Running::start(disk.inside(&[SALAAM, "run", "work"]));
    run.close_input();
    run.stdout_has("early");
    disk.fill();
    gate.open();
    run.stdout_has("and");
    // Nothing shows that a checkpoint was refused; this is twice the time until one is tried.
    std::thread::sleep(std::time::Duration::from_millis(500));
    last.open();
    run.stdout_has("and late");
    wait_until("the worker to be let go", || {
        let session = disk.salaam(&["session", "inspect", "work"]).json();
        !session["worker"].is_object() || !is_alive(pid_of(&session["worker"]))
    });

    disk.shell("rm filler");
    assert_eq!(run.finish().error()["code"], "storage");
    let session = disk.salaam(&["session", "inspect", "work"]).json();
    assert_eq!(session["attempts"][0]["reply"], "early and late");
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_read_only_disk_is_named_and_loses_nothing() {
    let disk = SmallDisk::new();
    assert_eq!(disk.salaam(&["run", "work"]).code, 0);
    disk.salaam(&["service", "stop"]).json();
    disk.shell("mount -o remount,bind,ro .");

    let error = disk.salaam(&["run", "--continue", "more"]).error();
    assert_eq!(error["code"], "storage");
    assert!(text(&error["message"]).contains("Read-only"), "{error}");
    assert!(disk.salaam(&["doctor"]).stdout.contains("Read-only"));

    disk.shell("mount -o remount,bind,rw .");
    assert_eq!(disk.states("work"), json!(["completed"]));
}
