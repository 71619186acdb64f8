use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use super::{Coverage, Event};
use crate::RelPath;

/// This platform's events can lag behind an edit, so they prove nothing.
pub struct Watcher;

impl Watcher {
    pub fn new(_root: &Path) -> Self {
        Self
    }

    pub fn off() -> Self {
        Self
    }

    pub fn watch(&self, _folder: &RelPath, _handle: BorrowedFd) {}

    pub fn wake_on(&self, _folder: &Path) {}

    pub fn retain(&mut self, _keep: impl Fn(&RelPath) -> bool) {}

    pub fn drain(&mut self, _report: impl FnMut(Event)) -> Coverage {
        Coverage::Lost
    }

    pub fn is_whole(&self) -> bool {
        false
    }

    pub fn readiness(&self) -> Option<Arc<OwnedFd>> {
        None
    }

    pub fn take_advice(&mut self) -> Option<&'static str> {
        None
    }
}
