//! `salaam service`: the process that owns the sessions.

mod install;
mod start;
mod status;
mod stop;

commands! {
    /// Start the service, and save these flags for automatic starts
    Start => start,
    /// Show the running service
    Status => status,
    /// Stop the service, which interrupts any running work
    Stop => stop,
    /// Write a systemd or launchd user unit that keeps the service running
    Install => install,
}
