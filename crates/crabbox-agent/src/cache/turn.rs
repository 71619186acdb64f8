//! Set-ups install into folders that a box's workspaces share, and installers take no lock.
//!
//! So a set-up that is new to the box goes alone. Those that repeat it find their tools in place, and go side by side.

use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crabbox_tree::Digest;
use crabbox_wire::Cache;

/// It ends when it is dropped. The locked file holds the key of the last set-up that finished.
pub struct Turn(Option<File>);

impl Turn {
    /// None while another set-up is in the way. A cache that cannot be locked is no reason to wait.
    pub fn take(work_root: &Path, key: Digest) -> Option<Self> {
        let path = super::folder(work_root, Cache::Actions).join("turn");
        let Ok(file) = File::options().read(true).write(true).create(true).truncate(false).open(path) else {
            return Some(Self(None));
        };
        let is_repeat = || {
            let mut last = key.0.map(|_| 0);
            file.read_exact_at(&mut last, 0).is_ok() && last == key.0
        };
        // The same set-up may have finished just before the lock was free.
        let alone = || file.try_lock().and_then(|()| if is_repeat() { file.try_lock_shared() } else { Ok(()) });
        match if is_repeat() { file.try_lock_shared() } else { alone() } {
            Err(TryLockError::WouldBlock) => None,
            _ => Some(Self(Some(file))),
        }
    }

    pub fn finish(self, key: Digest) {
        let _ = self.0.map(|file| file.write_all_at(&key.0, 0));
    }
}
