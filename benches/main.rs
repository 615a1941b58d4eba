//! Timings of the real executable. `cargo bench -- NAME` runs the groups whose name holds NAME.

#[path = "../tests/support/mod.rs"]
pub mod support;

pub mod measure;
pub mod seed;

macro_rules! groups {
    ($($name:ident,)*) => { [$((stringify!($name), $name::run as fn()),)*] };
}

mod acp;
mod composer;
mod context;
mod edits;
mod host;
mod limits;
mod load;
mod long_session;
mod many_sessions;
mod multiplexer;
mod tools;

mod soak;

fn main() -> std::process::ExitCode {
    let groups = groups! {
        composer,
        acp,
        context,
        edits,
        host,
        limits,
        load,
        long_session,
        many_sessions,
        tools,
        multiplexer,
    };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
    if names == ["soak"] {
        soak::run();
    }
    for (name, run) in groups {
        if names.is_empty() || names.iter().any(|part| name.contains(*part)) {
            println!("\n{name}");
            run();
        }
    }
    measure::verdict()
}
