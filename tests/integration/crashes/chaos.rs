//! Several clients at work while processes are killed at random, replies are lost and the clock jumps.
//!
//! `CHAOS_KILLS` sets the length and `CHAOS_SEED` the choices. The scheduler still decides what they meet.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use salaam::client::start::SERVICE_ENTRY;

use super::world::{Work, World};
use crate::support::connector::Fault;
use crate::support::{SALAAM, Signal, signal, wait_until};

const CLIENTS: usize = 3;
/// After this many kills, the world is audited and a new one begins.
const ROUND: u64 = 100;
const WORK: [Work; 8] =
    [Work::Say, Work::Cut, Work::Edit, Work::Command, Work::Effect, Work::Denied, Work::Children, Work::Runaway];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn client(world: &World, sessions: &[String], mut rng: Rng, steps: &AtomicUsize, over: &AtomicBool) {
    let mut _terminal = None;
    while !over.load(SeqCst) {
        let session = rng.choice(sessions).unwrap().as_str();
        let takeover: &[&str] = if rng.u8(..4) > 0 { &["--takeover"] } else { &[] };
        match rng.u8(..40) {
            0 => _terminal = Some(world.home.spawn(&[&["attach", session, "--plain"], takeover].concat())),
            1 => drop(world.insist(&[&["session", "cancel", session], takeover].concat())),
            2 => drop(world.insist(&[&["session", "compact", session], takeover].concat())),
            3..8 => drop(world.instruct(session, rng.choice(WORK).unwrap(), takeover)),
            _ if world.nudge(session) => drop(world.instruct(session, rng.choice(WORK).unwrap(), takeover)),
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
        steps.fetch_add(1, SeqCst);
    }
}

fn role(arguments: &[String]) -> Option<&'static str> {
    match (arguments.first()?.as_str(), arguments.get(1)?.as_str()) {
        (_, SERVICE_ENTRY) => Some("service"),
        (_, "__worker") => Some("worker"),
        (SALAAM, _) => Some("client"),
        _ => None,
    }
}

/// Returns the role of the process that it killed, if it killed one.
fn disturb(world: &World, rng: &mut Rng) -> Option<&'static str> {
    let wanted = rng.choice(["service", "worker", "worker", "client", "client"]).unwrap();
    let candidates: Vec<_> =
        world.home.processes().into_iter().filter(|(_, arguments)| role(arguments) == Some(wanted)).collect();
    let (pid, _) = rng.choice(candidates)?;
    match rng.u8(..20) {
        0 => world.faults.shift_clock(rng.i64(-4000..4000)),
        1 => world.connector.fail(rng.choice([Fault::LoseRequest, Fault::LoseReply]).unwrap()),
        2 => {
            signal(pid, Signal::STOP);
            std::thread::sleep(Duration::from_millis(rng.u64(..80)));
            signal(pid, Signal::CONT);
        }
        _ => {
            signal(pid, Signal::KILL);
            return Some(wanted);
        }
    }
    None
}

fn round(seed: u64, kills: u64, tally: &mut BTreeMap<&'static str, usize>) {
    let mut rng = Rng::with_seed(seed);
    let world = World::new(if rng.bool() { &["--effect-opaque"] } else { &[] });
    let sessions: Vec<_> = (0..4).map(|_| world.session()).collect();
    let (steps, over) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS)
            .map(|_| rng.fork())
            .map(|rng| scope.spawn(|| client(&world, &sessions, rng, &steps, &over)))
            .collect();
        let mut left = kills;
        // Kills keep pace with the clients' progress, so that a slow machine gets work done too.
        while left > 0 && !clients.iter().any(|client| client.is_finished()) {
            let next = steps.load(SeqCst) + rng.usize(1..6);
            wait_until("progress", || steps.load(SeqCst) >= next || clients.iter().any(|client| client.is_finished()));
            std::thread::sleep(Duration::from_micros(rng.u64(..5000)));
            if let Some(role) = disturb(&world, &mut rng) {
                *tally.entry(role).or_default() += 1;
                left -= 1;
            }
        }
        over.store(true, SeqCst);
    });
    assert_eq!(world.audit(), [""; 0], "CHAOS_SEED={seed}");
    let sent = world.sent.lock().unwrap();
    *tally.entry("instructions accepted").or_default() += sent.iter().filter(|sent| sent.accepted.is_some()).count();
    *tally.entry("operations done").or_default() += sent.iter().map(|sent| world.marks(&sent.token)).sum::<usize>();
    *tally.entry("requests").or_default() += world.mock.requests().len();
}

#[test]
fn random_kills_break_no_promise() {
    let (kills, seed) = (setting("CHAOS_KILLS", 60), setting("CHAOS_SEED", 1));
    let mut tally = BTreeMap::new();
    for done in (0..kills).step_by(ROUND as usize) {
        round(seed + done / ROUND, ROUND.min(kills - done), &mut tally);
    }
    println!("{kills} kills: {tally:?}");
}
