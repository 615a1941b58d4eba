//! Knows which folders have not changed, with no system call for each. The kernel queues an event before the change
//! that causes it returns, so an empty queue is proof.

use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// The user's editors draw on the same allowance.
const MAX_WATCHES: usize = 20_000;
/// ext4, XFS, Btrfs, tmpfs, F2FS, ZFS and overlayfs. On others, another machine may make a change that nobody reports.
const LOCAL: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0xf2f5_2010, 0x2fc1_2fc1, 0x794c_7630];

/// Each watch reports one change and ends, so a build cannot flood the queue.
struct Watches {
    queue: OwnedFd,
    quiet: HashSet<i32>,
    /// A new mount changes what a folder holds, with no event.
    mounts: Vec<u8>,
}

static WATCHES: Mutex<Option<Watches>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub struct Watch(i32);

/// Must come before [`Watch::is_quiet`] is believed.
pub fn catch_up() {
    let mut watches = WATCHES.lock();
    let Some(Watches { queue, quiet, mounts }) = &mut *watches else {
        return;
    };
    let now = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mut is_sure = std::mem::replace(mounts, now) == *mounts;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(&*queue, &mut buffer);
    loop {
        match events.next() {
            Ok(event) => {
                is_sure &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                quiet.remove(&event.wd());
            }
            Err(cause) => break is_sure &= cause == Errno::AGAIN,
        }
    }
    if !is_sure {
        for watch in quiet.drain() {
            inotify::remove_watch(&*queue, watch).ok();
        }
    }
}

impl Watch {
    /// Must come before the folder is read.
    pub fn start(folder: &Path) -> Option<Self> {
        let mut watches = WATCHES.lock();
        if watches.is_none() {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            *watches =
                Some(Watches { queue, quiet: HashSet::new(), mounts: std::fs::read("/proc/self/mountinfo").ok()? });
        }
        let watches = watches.as_mut().filter(|watches| watches.quiet.len() < MAX_WATCHES)?;
        rustix::fs::statfs(folder).ok().filter(|system| LOCAL.contains(&(system.f_type as u32)))?;
        let changes = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::ATTRIB
            | WatchFlags::MOVE_SELF
            | WatchFlags::DELETE_SELF;
        let how = WatchFlags::ONESHOT | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let watch = inotify::add_watch(&watches.queue, folder, changes | how).ok()?;
        watches.quiet.insert(watch);
        Some(Self(watch))
    }

    pub fn is_quiet(self) -> bool {
        WATCHES.lock().as_ref().is_some_and(|watches| watches.quiet.contains(&self.0))
    }
}
