//! Links the executables at a fixed address on Linux.
//!
//! A position-independent one patches 90,000 pointers at each start, which costs every client, service and worker a
//! millisecond and 1.4 MB of private memory. Stack, heap and shared libraries are still placed at random.
//! A debug build has three times as many pointers, and the tests start it thousands of times.

fn main() {
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|it| it == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
