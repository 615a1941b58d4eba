//! Runs each scenario once for every fault point that it passes, and kills the process that is there.

use std::cell::Cell;

use salaam::protocol::*;

use super::world::{Work, World};
use crate::support::{json, text, wait_for, wait_until};

/// Each kind is counted by itself, as the points of different processes pass in no fixed order.
const KINDS: [&str; 7] = ["commit", "outbox", "request", "operation", "artifact", "check", "occurrence"];
const ALWAYS: [&str; 2] = ["commit before", "commit after"];
const SENDING: [&str; 4] = ["outbox before", "outbox after", "request before", "request after"];
const OPERATING: [&str; 2] = ["operation before", "operation after"];

/// `prepare` runs unharmed, and its result goes to `scenario`. The count goes up until a run meets no kill.
fn at_every_point(
    world: World,
    expected: &[&[&str]],
    prepare: impl Fn(&World) -> String,
    scenario: impl Fn(&World, &str),
) {
    let mut hit = Vec::new();
    for kind in KINDS {
        for nth in 1.. {
            let prepared = prepare(&world);
            world.faults.kill_at(nth, kind);
            scenario(&world, &prepared);
            let Some(point) = world.faults.disarm() else { break };
            hit.push(point);
        }
    }
    println!("{} kills", hit.len());
    assert_eq!(world.audit(), [""; 0]);
    for point in ALWAYS.iter().chain(expected.concat().iter()) {
        assert!(hit.iter().any(|name| name == point), "no kill at {point:?}, only at {hit:?}");
    }
}

fn doing(work: Work, service_flags: &[&str], expected: &[&[&str]]) {
    at_every_point(World::new(service_flags), expected, World::session, |world, session| {
        let sent = world.instruct(session, work, &[]);
        world.settle(session);
        assert!(sent.accepted.is_some());
        if world.faults.hit().is_none() && matches!(work, Work::Edit | Work::Command | Work::Effect) {
            assert_eq!(world.marks(&sent.token), 1, "with no kill, the work is done");
        }
    });
}

#[test]
fn an_instruction_and_one_queued_behind_it_survive_every_point() {
    at_every_point(World::new(&[]), &[&SENDING], World::session, |world, session| {
        world.instruct(session, Work::Say, &[]);
        world.instruct(session, Work::Say, &[]);
        world.settle(session);
    });
}

#[test]
fn an_edit_survives_every_point() {
    doing(Work::Edit, &[], &[&SENDING, &OPERATING]);
}

#[test]
fn a_command_survives_every_point() {
    doing(Work::Command, &[], &[&SENDING, &OPERATING]);
}

#[test]
fn a_denial_survives_every_point() {
    doing(Work::Denied, &[], &[&SENDING]);
}

#[test]
fn an_effect_survives_every_point() {
    doing(Work::Effect, &[], &[&SENDING, &OPERATING]);
}

#[test]
fn an_opaque_effect_survives_every_point() {
    doing(Work::Effect, &["--effect-opaque"], &[&SENDING, &OPERATING]);
}

#[test]
fn children_survive_every_point() {
    doing(Work::Children, &[], &[&SENDING, &["artifact after"]]);
}

#[test]
fn a_compaction_survives_every_point() {
    let prepare = |world: &World| {
        let session = world.session();
        world.instruct(&session, Work::Say, &[]);
        world.instruct(&session, Work::Say, &[]);
        world.settle(&session);
        session
    };
    at_every_point(World::new(&[]), &[], prepare, |world, session| {
        let started = world.insist(&["session", "compact", session]).unwrap();
        let inspect = InspectCompaction { compaction: text(&started["id"]).into(), wait: false };
        wait_until("the compaction", || world.ask(inspect.clone()).state == CompactionState::Completed);
        let events = world.ask(ReadEvents { session: session.into(), after: None, before: None, limit: 100 }).events;
        assert_eq!(events.iter().filter(|event| matches!(event.kind, EventKind::Compacted { .. })).count(), 1);
    });
}

/// Starts a plan or a schedule whose check passes once the token's file is marked.
fn checked(world: &World, command: &[&str], work: Work, token: &str) -> String {
    let check = json!({"key": "marked", "command": format!("grep -q + {token}")});
    let spec = json!({"objective": format!("{work} {token}"), "access": "ask", "acceptance": [check], "limits": {"verification_runs": 2}});
    let file = world.home.write("../plan.json", spec.to_string()).display().to_string();
    let route = world.route();
    let route: Vec<_> = route.iter().map(String::as_str).collect();
    text(&world.insist(&[command, &[&file], &route].concat()).unwrap()["id"]).into()
}

fn settled(world: &World, plan: &str) -> Plan {
    let inspect = InspectPlan { plan: plan.into() };
    world.settle(&world.ask(inspect.clone()).session_id.to_string());
    world.ask(inspect)
}

#[test]
fn a_plan_survives_every_point_and_succeeds_only_if_its_work_was_done() {
    let prepare = |world: &World| {
        world.home.json(&["service", "start"]);
        world.token(Work::Command)
    };
    let expected: [&[&str]; 3] = [&["request before", "request after"], &OPERATING, &["check opened"]];
    at_every_point(World::new(&[]), &expected, prepare, |world, token| {
        let plan = settled(world, &checked(world, &["plans", "run"], Work::Command, token));
        match (world.marks(token), plan.state) {
            (1, PlanState::Succeeded) => assert!(world.approved.lock().unwrap().contains(token)),
            (0, PlanState::Failed) => assert!(world.faults.hit().is_some()),
            (marks, _) => panic!("{marks} marks, and {plan:#?}"),
        }
    });
}

#[test]
fn a_due_time_survives_every_point_and_runs_at_most_once() {
    let hours = Cell::new(0);
    let prepare = |world: &World| {
        let token = world.token(Work::Say);
        world.home.write(&token, "+");
        let create = ["schedules", "create", "--every", "1h", "--missed", "catch-up", "--plan"];
        checked(world, &create, Work::Say, &token)
    };
    at_every_point(World::new(&[]), &[&["occurrence claimed", "check opened"]], prepare, |world, id| {
        hours.set(hours.get() + 1);
        world.faults.shift_clock(hours.get() * 3600);
        // Any change to a schedule has the service look at the clock.
        world.insist(&["schedules", "resume", id]).unwrap();
        let runs = || world.ask(InspectSchedule { schedule: id.into(), runs: 10 }).runs;
        let run =
            wait_for("the due time to be recorded", || runs().pop().filter(|run| run.state != RunState::Starting));
        match run.plan_id {
            Some(plan) => assert_eq!(settled(world, &plan.to_string()).state, PlanState::Succeeded),
            None => assert!(run.state == RunState::Skipped && world.faults.hit().is_some()),
        }
        assert_eq!(runs().len(), 1);
        world.insist(&["schedules", "delete", id]).unwrap();
    });
}
