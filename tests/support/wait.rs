//! Waiting on conditions. The deadline only turns a hang into a failure.

use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);

/// Asks until there is an answer or the deadline passes. A costly probe is asked less often, as it slows what it awaits.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        let asked = Instant::now();
        let found = probe();
        if found.is_some() || start.elapsed() > DEADLINE {
            return found;
        }
        pause = pause.max(asked.elapsed() * 2).min(LONGEST_PAUSE);
        std::thread::sleep(pause);
        pause *= 2;
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else { panic!("gave up waiting for {what}") };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
