//! Moves a supervisor into private Linux namespaces, and takes away the powers that come with them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, WaitOptions, getegid, geteuid};
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets, UnshareFlags};

use super::{View, mounts};

/// Returns in a new process, the first of its PID namespace. The caller's waits for it, and then exits.
pub fn enter(view: &View, shell: &str) -> io::Result<Command> {
    // SAFETY: only marks descriptors. The service may have inherited some that lead outside.
    step(
        "closing descriptors",
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }),
    )?;
    match &view.loopback {
        Some([user, net]) => {
            for namespace in [File::open(user)?, File::open(net)?] {
                step("joining a running command", rustix::thread::move_into_link_name_space(namespace.as_fd(), None))?;
            }
        }
        None => {
            step("creating a user namespace", own_users())?;
            if !view.network {
                step("creating a network namespace", own_network())?;
            }
        }
    }
    step("creating a PID namespace", unshare(UnshareFlags::NEWPID | UnshareFlags::NEWIPC))?;
    let work = view.scratch.join(uuid::Uuid::new_v4().to_string());
    // SAFETY: this process has one thread.
    if checked(unsafe { libc::fork() }.into())? != 0 {
        while matches!(rustix::process::wait(WaitOptions::empty()), Err(rustix::io::Errno::INTR)) {}
        std::fs::remove_dir_all(work).ok();
        std::process::exit(0);
    }
    step("creating a mount namespace", unshare(UnshareFlags::NEWNS))?;
    mounts::build(view, &work)?;
    step("dropping privileges", drop_privileges())?;
    if view.network {
        // Kernels before 6.12 cannot do this.
        shut_out_abstract_sockets().ok();
    }
    Ok(Command::new(shell))
}

pub(super) fn step<T>(what: impl std::fmt::Display, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|cause| {
        let cause = cause.into();
        io::Error::new(cause.kind(), format!("{what}: {cause}"))
    })
}

pub(super) fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table is hazardous, and no caller asks for it.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

fn own_users() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn own_network() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET)?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid `ifreq`, and the kernel reads no further than its end.
    let raised = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    checked(raised.into()).map(drop)
}

fn drop_privileges() -> io::Result<()> {
    // SAFETY: a null name asks for a new, empty keyring. It fails only where there are no keyrings.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, std::ptr::null::<u8>()) };
    // Root would otherwise regain every capability on exec, and could unmount what hides a file.
    rustix::thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    rustix::thread::set_no_new_privs(true)?;
    // Keeps the command from tracing this process or taking its socket, and so from forging its own end.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Abstract sockets (X11, D-Bus) belong to the network namespace, which a `network` grant shares.
fn shut_out_abstract_sockets() -> io::Result<()> {
    const SCOPE_ABSTRACT_UNIX_SOCKET: u64 = 1;
    let ruleset: [u64; 3] = [0, 0, SCOPE_ABSTRACT_UNIX_SOCKET];
    // SAFETY: the array has the layout of `landlock_ruleset_attr`, and the new descriptor is ours alone.
    unsafe {
        let created = checked(libc::syscall(libc::SYS_landlock_create_ruleset, &ruleset, size_of_val(&ruleset), 0))?;
        let ruleset = OwnedFd::from_raw_fd(created as _);
        checked(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)).map(drop)
    }
}
