//! Builds a [`View`] as a new root file system. No path is resolved through a link, as a command that is
//! still running could have put one anywhere in the folder.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::namespaces::{checked, step};
use super::view::{Entry, View};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// The kernel lets user 0 write to these without any capability.
const KERNEL_CONTROLS: [&str; 5] = ["sys", "sysrq-trigger", "irq", "bus", "fs"];
const MEMORY: [(&str, &str); 2] = [("mode", "0755"), ("size", "1g")];

struct Root {
    folder: OwnedFd,
    /// Mounts that become read-only once all that goes into them is in place.
    sealed: Vec<OwnedFd>,
}

/// `work` is a path for files that are needed while the command runs.
pub fn build(view: &View, work: &Path) -> io::Result<()> {
    step(
        "making mounts private",
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC),
    )?;
    let mut root = Root { folder: step("mounting the root", create("tmpfs", &MEMORY))?, sealed: Vec::new() };
    step("mounting the root", move_onto(&root.folder, &open(CWD, &view.scratch.join("root"))?))?;
    step("mounting /dev and /proc", root.add_kernel_files())?;
    for (number, (path, entry)) in view.entries.iter().enumerate() {
        match root.add(view, path, entry, &work.join(number.to_string())) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.exists() => {}
            result => step(format_args!("mounting {}", path.display()), result)?,
        }
    }
    for mount in root.sealed.iter().chain([&root.folder]) {
        make_read_only(mount, AtFlags::empty().bits())?;
    }
    rustix::process::fchdir(&root.folder)?;
    step("changing the root", rustix::process::pivot_root(".", "."))?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

impl Root {
    fn add(&mut self, view: &View, path: &Path, entry: &Entry, work: &Path) -> io::Result<()> {
        let mount = match entry {
            Entry::Read => read_only(path)?,
            Entry::Write => copy(&open(CWD, path)?)?,
            Entry::Replaced(other) => copy(&open(CWD, other)?)?,
            Entry::Layered(changes) => layered(path, changes, work).or_else(|_| read_only(path))?,
            Entry::Transient => create("tmpfs", &MEMORY)?,
            Entry::Hidden if !is_folder(&open(CWD, path)?)? => read_only(&view.placeholder)?,
            Entry::Hidden | Entry::Sealed => {
                let mount = create("tmpfs", &MEMORY)?;
                self.sealed.push(mount.try_clone()?);
                mount
            }
            Entry::Link(target) => return self.link(path, target),
        };
        self.attach(&mount, path)
    }

    fn add_kernel_files(&self) -> io::Result<()> {
        let dev = Path::new("/dev");
        for path in DEVICES.map(|name| dev.join(name)).iter().filter(|path| path.exists()) {
            self.attach(&read_only(path)?, path)?;
        }
        for (name, target) in DEVICE_LINKS {
            self.link(&dev.join(name), Path::new(target))?;
        }
        self.attach(&create("tmpfs", &MEMORY)?, &dev.join("shm"))?;
        self.attach(&create("devpts", &[("ptmxmode", "0666")])?, &dev.join("pts"))?;
        let proc = create("proc", &[])?;
        self.attach(&proc, Path::new("/proc"))?;
        for control in KERNEL_CONTROLS.iter().filter_map(|name| open(&proc, Path::new(name)).ok()) {
            let mount = copy(&control)?;
            make_read_only(&mount, 0)?;
            move_onto(&mount, &control)?;
        }
        Ok(())
    }

    fn attach(&self, mount: &OwnedFd, path: &Path) -> io::Result<()> {
        let kind = if is_folder(mount)? { FileType::Directory } else { FileType::RegularFile };
        move_onto(mount, &self.reach(path, kind)?)
    }

    fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        match rustix::fs::symlinkat(target, self.reach(parent, FileType::Directory)?, name) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }

    /// Opens `path` in the new root, creating it and the folders above it if need be.
    fn reach(&self, path: &Path, kind: FileType) -> io::Result<OwnedFd> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return self.folder.try_clone();
        };
        match open(&self.folder, path.strip_prefix("/").unwrap_or(path)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            result => return result,
        }
        let parent = self.reach(parent, FileType::Directory)?;
        let made = match kind {
            FileType::Directory => rustix::fs::mkdirat(&parent, name, Mode::RWXU),
            _ => rustix::fs::mknodat(&parent, name, kind, Mode::RUSR, 0),
        };
        match made {
            Ok(()) | Err(Errno::EXIST) => open(&parent, Path::new(name)),
            Err(cause) => Err(cause.into()),
        }
    }
}

fn open(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(from, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn is_folder(file: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode) == FileType::Directory)
}

fn copy(source: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(mount::open_tree(source, "", flags)?)
}

fn read_only(path: &Path) -> io::Result<OwnedFd> {
    let mount = copy(&open(CWD, path)?)?;
    make_read_only(&mount, libc::AT_RECURSIVE as u32)?;
    Ok(mount)
}

fn make_read_only(mount: &OwnedFd, flags: u32) -> io::Result<()> {
    let attributes: [u64; 4] = [MountAttrFlags::MOUNT_ATTR_RDONLY.bits().into(), 0, 0, 0];
    let flags = flags | AtFlags::EMPTY_PATH.bits();
    // SAFETY: the array has the layout of `mount_attr`. rustix does not wrap this call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &attributes,
            size_of_val(&attributes),
        )
    };
    checked(result).map(drop)
}

fn move_onto(mount: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(mount, "", target, "", flags)?)
}

/// An option with no value is a flag.
fn create(file_system: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = mount::fsopen(file_system, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(name, value) in options {
        match value {
            "" => mount::fsconfig_set_flag(&context, name)?,
            _ => mount::fsconfig_set_string(&context, name, value)?,
        }
    }
    mount::fsconfig_create(&context)?;
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID;
    if file_system == "proc" {
        flags |= MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    }
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

fn layered(packages: &Path, changes: &Path, work: &Path) -> io::Result<OwnedFd> {
    std::fs::create_dir_all(work)?;
    // Options name the folders by descriptor, as a path may be long or hold a comma or a colon.
    let folders = [open(CWD, packages)?, open(CWD, changes)?, open(CWD, work)?];
    let [lower, upper, work] = folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
    // Without `volatile`, the end of each command would flush the whole disk.
    create(
        "overlay",
        &[
            ("lowerdir", &lower),
            ("upperdir", &upper),
            ("workdir", &work),
            ("userxattr", ""),
            ("volatile", ""),
            ("index", "off"),
        ],
    )
}
