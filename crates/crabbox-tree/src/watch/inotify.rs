use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::{Coverage, Event};
use crate::RelPath;
use crate::sys::locked;

const CHANGES: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::DONT_FOLLOW);

/// The `statfs` types on which only this kernel makes changes: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS, bcachefs.
const LOCAL: [u32; 8] =
    [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0x2FC1_2FC1, 0xF2F5_2010, 0xCA45_1A4E];

/// Reports changes in the folders that it is told to watch.
#[derive(Default)]
pub struct Watcher {
    root: PathBuf,
    queue: Option<Arc<OwnedFd>>,
    folders: Mutex<HashMap<i32, RelPath>>,
    /// Some folder could not be watched. A partial watch proves nothing, so this lasts.
    blind: AtomicBool,
    advice: Mutex<Option<&'static str>>,
}

impl Watcher {
    pub fn new(root: &Path) -> Self {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
        let advice = matches!(queue, Err(Errno::MFILE)).then_some("fs.inotify.max_user_instances");
        Self { root: root.to_owned(), queue: queue.ok().map(Arc::new), advice: advice.into(), ..Self::default() }
    }

    /// A watcher that watches nothing, for a process too short-lived to gain by it.
    pub fn off() -> Self {
        Self::default()
    }

    /// Call this before reading the folder, so that no change falls between the two.
    pub fn watch(&self, folder: &RelPath, handle: BorrowedFd) {
        let Some(queue) = self.queue.as_ref().filter(|_| !self.blind.load(Ordering::Relaxed)) else { return };
        if !rustix::fs::fstatfs(handle).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32))) {
            return self.blind.store(true, Ordering::Relaxed);
        }
        match inotify::add_watch(queue, self.root.join(folder.as_path()), CHANGES) {
            Ok(id) => drop(locked(&self.folders).insert(id, folder.clone())),
            // The folder has just gone, which its parent reports.
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(error) => {
                *locked(&self.advice) = (error == Errno::NOSPC).then_some("fs.inotify.max_user_watches");
                self.blind.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Makes [`readiness`](Self::readiness) fire for a folder outside the tree too. Its events are not reported.
    pub fn wake_on(&self, folder: &Path) {
        if let Some(queue) = &self.queue {
            // Without it, work is only done later.
            let _ = inotify::add_watch(queue, folder, WatchFlags::MOVED_TO | WatchFlags::MASK_ADD);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&RelPath) -> bool) {
        let Some(queue) = &self.queue else { return };
        for (id, _) in locked(&self.folders).extract_if(|_, folder| !keep(folder)) {
            // The kernel has dropped the watch already if the folder was removed.
            let _ = inotify::remove_watch(queue, id);
        }
    }

    /// Reports every event so far, without waiting.
    pub fn drain(&mut self, mut report: impl FnMut(Event)) -> Coverage {
        let mut coverage = Coverage::Complete;
        if *self.blind.get_mut() {
            self.retain(|_| false);
            coverage = Coverage::Lost;
        }
        let Some(queue) = &self.queue else { return Coverage::Lost };
        let mut folders = locked(&self.folders);
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let mut events = inotify::Reader::new(queue, &mut buffer);
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return coverage,
                Err(Errno::INTR) => continue,
                Err(_) => return Coverage::Lost,
            };
            let flags = event.events();
            if flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
                coverage = Coverage::Lost;
            } else if flags.contains(ReadFlags::IGNORED) {
                folders.remove(&event.wd());
            } else if let (Some(folder), Some(name)) = (folders.get(&event.wd()), event.file_name()) {
                match folder.join(name.to_bytes()) {
                    Ok(path) => report(Event { path, written: flags.contains(ReadFlags::CLOSE_WRITE) }),
                    Err(_) => coverage = Coverage::Lost,
                }
            }
        }
    }

    /// Whether every folder that was asked for is watched.
    pub fn is_whole(&self) -> bool {
        self.queue.is_some() && !self.blind.load(Ordering::Relaxed)
    }

    /// A descriptor that polls as readable while events wait.
    pub fn readiness(&self) -> Option<Arc<OwnedFd>> {
        self.queue.clone()
    }

    /// The kernel setting that ran out, once.
    pub fn take_advice(&mut self) -> Option<&'static str> {
        locked(&self.advice).take()
    }
}
