//! File events. They say where to look, never what is true.
//!
//! Linux queues an inotify event inside the system call that makes the change. So emptying the queue just before a run
//! sees every edit that was made before Enter, with nothing to wait for. Where that does not hold, the watcher says
//! that its coverage is lost, and its owner sweeps.

#[cfg_attr(target_os = "linux", path = "inotify.rs")]
#[cfg_attr(not(target_os = "linux"), path = "blind.rs")]
mod platform;

pub use platform::Watcher;

use crate::RelPath;

pub struct Event {
    pub path: RelPath,
    /// The file was closed after writing. Writes through `mmap` may have left its stat data alone.
    pub written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Coverage {
    /// Every change in a watched folder was reported.
    Complete,
    Lost,
}
