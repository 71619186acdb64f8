//! Which synced paths the box itself may have changed.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use crabbox_tree::{Coverage, Index, RelPath, Root, Watcher, subtree, sweep, sys};
use crabbox_wire::MAX_PATHS;

/// Events are left to pile up for this long, so that a build does not wake the agent for each write.
const BATCHING: Duration = Duration::from_millis(5);
/// Fewer suspects than this are checked faster than a round trip.
const BACKLOG: usize = 64;

pub struct Monitor {
    watcher: Watcher,
    /// Named by events, and not yet looked into. A folder stands for everything in it.
    reported: BTreeSet<RelPath>,
    /// Synced paths that may not be as the index says. Their folders are watched.
    suspects: BTreeSet<RelPath>,
    /// Names that events gave, and that no sync has placed.
    new: BTreeSet<RelPath>,
    must_sweep: bool,
}

impl Monitor {
    pub fn new(root: &Root) -> Self {
        Self {
            watcher: Watcher::new(root.path()),
            reported: BTreeSet::new(),
            suspects: BTreeSet::new(),
            new: BTreeSet::new(),
            must_sweep: true,
        }
    }

    pub fn doubt_everything(&mut self) {
        self.must_sweep = true;
    }

    /// Finds the writes that raise no event, as far as it gets before `must_stop` holds.
    pub fn sweep(&mut self, root: &Root, index: &Index, must_stop: impl Fn() -> bool + Sync) {
        // Otherwise every look is a sweep already.
        if self.watcher.is_whole() {
            self.reported.extend(changed(root, index, must_stop));
        }
    }

    pub fn suspect(&mut self, paths: impl IntoIterator<Item = RelPath>) {
        self.reported.extend(paths);
    }

    /// Clears every suspect but these.
    pub fn keep_suspecting(&mut self, paths: impl Iterator<Item = RelPath>) {
        self.suspects = paths.collect();
    }

    pub fn take_new(&mut self) -> BTreeSet<RelPath> {
        std::mem::take(&mut self.new)
    }

    pub fn has_backlog(&self) -> bool {
        self.reported.len() >= BACKLOG
    }

    pub fn take_advice(&mut self) -> Option<&'static str> {
        self.watcher.take_advice()
    }

    /// Does now what the next [`suspects`](Self::suspects) would. Without events, that must look again anyway.
    pub fn look_ahead(&mut self, root: &Root, index: &mut Index) {
        if self.watcher.is_whole() {
            self.suspects(root, index);
        }
    }

    /// Every path that may have changed up to this moment.
    pub fn suspects(&mut self, root: &Root, index: &mut Index) -> &BTreeSet<RelPath> {
        self.drain(index);
        let reported = std::mem::take(&mut self.reported);
        if std::mem::take(&mut self.must_sweep) || reported.len() > index.entries().len() / 4 + BACKLOG {
            self.watch_folders(root, index.entries().keys());
            self.suspects.extend(changed(root, index, || false));
        } else {
            let named: Vec<_> =
                reported.iter().flat_map(|top| subtree(index.entries(), top)).map(|(path, _)| path).collect();
            self.watch_folders(root, named.iter().copied());
            self.suspects.extend(named.into_iter().cloned());
        }
        &self.suspects
    }

    pub fn follow_until(&mut self, index: &mut Index, other: BorrowedFd, timeout: Option<Duration>) -> bool {
        let (events, deadline) = (self.watcher.readiness(), timeout.map(|timeout| Instant::now() + timeout));
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match sys::readable([Some(other), events.as_ref().map(AsFd::as_fd)], left) {
                [false, true] if left != Some(Duration::ZERO) => self.drain(index),
                [ready, _] => return ready,
            }
            sys::readable([Some(other)], Some(BATCHING));
        }
    }

    fn drain(&mut self, index: &mut Index) {
        let coverage = self.watcher.drain(|event| {
            if event.written {
                index.distrust(&event.path);
            }
            if subtree(index.entries(), &event.path).next().is_some() {
                self.reported.insert(event.path);
            } else if self.new.len() < MAX_PATHS {
                self.new.insert(event.path);
            }
        });
        self.must_sweep |= coverage == Coverage::Lost;
    }

    fn watch_folders<'a>(&self, root: &Root, paths: impl Iterator<Item = &'a RelPath>) {
        if !self.watcher.is_whole() {
            return;
        }
        let mut cursor = root.cursor();
        for folder in &folders_of(paths) {
            // A folder that cannot be entered makes its files suspects, and is watched once they are restored.
            if let Ok(Some(handle)) = cursor.enter(folder.as_bytes()) {
                self.watcher.watch(folder, handle);
            }
        }
    }
}

fn changed(root: &Root, index: &Index, must_stop: impl Fn() -> bool + Sync) -> Vec<RelPath> {
    sweep(root, index.entries().iter().map(|(path, entry)| (path, &entry.stat)), must_stop)
}

/// The root, and every folder above these paths.
pub fn folders_of<'a>(paths: impl Iterator<Item = &'a RelPath>) -> BTreeSet<RelPath> {
    let (mut folders, mut previous) = (BTreeSet::from([RelPath::root()]), &b""[..]);
    for path in paths {
        if path.split().0 != previous {
            previous = path.split().0;
            path.ancestors().find(|folder| !folders.insert(folder.clone()));
        }
    }
    folders
}
