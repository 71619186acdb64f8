//! Waiting on a condition.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, even on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds, and panics naming `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "gave up waiting until {what}");
}

pub(crate) fn holds_within(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(4));
    }
    true
}
