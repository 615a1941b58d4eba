//! How the executables are linked on Linux.
//!
//! **At a fixed address.** A position-independent one patches 90,000 pointers at each start, which costs every client,
//! service and worker a millisecond and 1.4 MB of private memory. Stack, heap and shared libraries are still placed at
//! random. A debug build has three times as many pointers, and the tests start it thousands of times.
//!
//! **With the code that every session runs in one place.** The kernel maps a file 64 KiB at a time, so code that is
//! scattered brings most of the file into memory. A list that has gone stale only loses some of that gain.

const HOT_CODE: &str = "scripts/hot-code.ld";

fn main() {
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") == "linux" && variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The default linkers read the list. One that a user chose may not: mold and gold refuse it.
        let is_default = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
        if variable("PROFILE") == "release" && is_default {
            println!("cargo::rustc-link-arg-bin=salaam=-T{}/{HOT_CODE}", variable("CARGO_MANIFEST_DIR"));
        }
    }
    println!("cargo::rerun-if-changed={HOT_CODE}");
}
