//! Half an hour of turns, tools and clients that come and go. `SOAK_MINUTES` sets another length.

use std::time::{Duration, Instant};

use salaam::protocol::*;

use crate::measure::{own_memory, report};
use crate::seed;
use crate::support::{Home, Rpc, pid_of};

const WORK: [&str; 5] = [
    "hello",
    r#"[tool] read {"path": "notes.txt"}"#,
    r#"[tool] edit {"path": "notes.txt", "old_string": "end", "new_string": "+ end"}"#,
    r#"[tool] shell {"command": "wc notes.txt"}"#,
    r#"[tool] search {"pattern": "end"}"#,
];

pub fn run() {
    let minutes = std::env::var("SOAK_MINUTES").map_or(30, |minutes| minutes.parse().unwrap());
    let home = Home::new();
    home.write("notes.txt", "end\n");
    let create = |rpc: &mut Rpc| {
        let new = NewSession { cwd: home.project(), access: Access::Auto, ..NewSession::default() };
        rpc.command(CreateSession(new)).unwrap().id
    };
    let mut rpc = seed::connect(&home);
    let lasting = create(&mut rpc);
    let service = pid_of(&home.json(&["service", "status"]));
    let mut observer = home.terminal(&["attach", &lasting.to_string(), "--observe"], 120, 40);
    let (start, mut rounds, mut readings) = (Instant::now(), 0, Vec::new());
    for tenth in 1..=10 {
        while start.elapsed() < Duration::from_secs(minutes * 6 * tenth) {
            let mut rpc = Rpc::to(&home);
            let passing = create(&mut rpc);
            rpc.call(Follow { session: passing, after: Cursor::default() }).unwrap();
            for (session, work) in WORK.iter().flat_map(|work| [(lasting, work), (passing, work)]) {
                seed::turn(&mut rpc, session, work);
            }
            seed::compact(&mut rpc, lasting);
            rpc.command(DeleteSession { session: passing.to_string() }).unwrap();
            rounds += 1;
            std::thread::sleep(Duration::from_secs(1));
        }
        let descriptors = std::fs::read_dir(format!("/proc/{service}/fd")).unwrap().count() as f64;
        readings.push([own_memory(service), descriptors, own_memory(observer.pid())]);
        println!(
            "  after {} turns: service MB, descriptors, client MB = {:.1?}",
            rounds * 2 * WORK.len(),
            readings[readings.len() - 1]
        );
    }
    let growth = |figure: usize| readings[9][figure] - readings[2][figure];
    report("growth of the service's memory, once warm", growth(0), "MB", Some(2.0));
    report("growth of its descriptors", growth(1), "", Some(4.0));
    report("growth of an attached client's memory", growth(2), "MB", Some(2.0));
    observer.send("\x04");
    assert_eq!(observer.wait_exit(), 0);
}
