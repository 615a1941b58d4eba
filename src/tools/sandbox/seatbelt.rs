//! Enforces a [`View`] on macOS, as a Seatbelt profile. Nothing can be mounted there, so a hidden file is
//! refused, a layered store is read-only, and there is no private loopback.

use std::io;
use std::process::Command;

use super::view::{Entry, View};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger" "com.apple.system.notification_center"))
(allow file-read* (literal "/"))
(allow file-read* file-write-data file-ioctl (regex #"^/dev/(null|zero|u?random|ptmx|dtracehelper|fd/[0-9]+)$"))
"#;
const NETWORK: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// Paths travel as parameters, so that no file name is ever read as part of the profile.
pub fn enter(view: &View, shell: &str) -> io::Result<Command> {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = format!("{BASE}{}", if view.network { NETWORK } else { "" });
    let mut stand_ins = String::new();
    // The last rule that matches wins, and entries go from broad to narrow.
    for (number, (path, entry)) in view.entries.iter().enumerate() {
        let filter = format!(r#"(subpath (param "P{number}"))"#);
        let mut path = path;
        match entry {
            Entry::Read | Entry::Layered(_) => {
                profile += &format!("(allow file-read* {filter})\n(deny file-write* {filter})\n")
            }
            Entry::Write => profile += &format!("(allow file-read* file-write* {filter})\n"),
            Entry::Hidden => {
                profile += &format!("(deny file-read-data file-write* {filter})\n(deny file-link {filter})\n")
            }
            Entry::Replaced(other) => {
                path = other;
                stand_ins += &format!("(allow file-read* file-write* {filter})\n");
            }
            Entry::Transient | Entry::Sealed | Entry::Link(_) => continue,
        }
        command.arg("-D").arg(format!("P{number}={}", path.display()));
    }
    command.arg("-p").arg(profile + &stand_ins).arg(shell);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_rules_follow_broad_ones_and_no_path_enters_the_profile() {
        let entries = [("/a\")/.git".into(), Entry::Read), ("/a\")".into(), Entry::Write)].into();
        let command = enter(&View { entries, ..View::default() }, "/bin/sh").unwrap();
        let arguments: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        assert_eq!(arguments[..4], ["-D", "P0=/a\")", "-D", "P1=/a\")/.git"]);
        assert!(arguments[5].ends_with("(deny file-write* (subpath (param \"P1\")))\n"));
        assert!(!arguments[5].contains("/a\"") && !arguments[5].contains("network"));
    }
}
