//! When the next run is due. This has no clock and does no I/O.

use std::time::{Duration, Instant};

use crabbox_tree::TreeId;

/// A file that never stops changing puts a run off by this long at most.
const LONGEST_DELAY: Duration = Duration::from_secs(9);

pub struct Schedule {
    debounce: Duration,
    idle_exit: Duration,
    /// The tree that needs no run. None after a run that could not start, or was cut short.
    done: Option<TreeId>,
    latest: Option<TreeId>,
    /// When the changes that wait for a run began, and when the last one came.
    burst: Option<(Instant, Instant)>,
    last_activity: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    Run(Instant),
    Exit(Instant),
}

impl Schedule {
    pub fn new(debounce: Duration, idle_exit: Duration, now: Instant) -> Self {
        Self { debounce, idle_exit, done: None, latest: None, burst: None, last_activity: now }
    }

    pub fn changed(&mut self, tree: TreeId, now: Instant) {
        (self.latest, self.last_activity) = (Some(tree), now);
        self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
    }

    pub fn started(&mut self) {
        (self.done, self.burst) = (self.latest, None);
    }

    /// The command runs on this tree, or a pull has made it.
    pub fn ran_on(&mut self, tree: TreeId) {
        self.done = Some(tree);
    }

    /// Idle time counts from here.
    pub fn ended(&mut self, now: Instant, is_complete: bool) {
        (self.last_activity, self.done) = (now, self.done.filter(|_| is_complete));
    }

    pub fn due(&self) -> Due {
        match self.burst.filter(|_| self.latest != self.done) {
            Some((first, last)) => Due::Run((last + self.debounce).min(first + LONGEST_DELAY.max(self.debounce))),
            None => Due::Exit(self.last_activity + self.idle_exit),
        }
    }
}

#[cfg(test)]
mod tests {
    use crabbox_tree::{Blob, Digest, Kind, RelPath};

    use super::*;

    const DEBOUNCE: Duration = Duration::from_millis(250);
    const IDLE: Duration = Duration::from_secs(60);

    fn tree(number: u32) -> TreeId {
        TreeId::of(
            &RelPath::root(),
            Some(Blob { kind: Kind::File, size: 4, digest: Digest::of(&number.to_le_bytes()) }),
        )
    }

    fn schedule() -> (Schedule, Instant) {
        let now = Instant::now();
        let mut schedule = Schedule::new(DEBOUNCE, IDLE, now);
        schedule.ran_on(tree(0));
        (schedule, now)
    }

    #[test]
    fn each_change_restarts_the_quiet_period_up_to_a_limit() {
        let (mut schedule, start) = schedule();
        for step in 0..200 {
            let now = start + Duration::from_millis(100) * step;
            schedule.changed(tree(step + 1), now);
            assert_eq!(schedule.due(), Due::Run((now + DEBOUNCE).min(start + LONGEST_DELAY)));
        }
    }

    #[test]
    fn an_edit_that_is_undone_or_pulled_needs_no_run() {
        let (mut schedule, now) = schedule();
        schedule.changed(tree(1), now);
        schedule.changed(tree(0), now);
        assert_eq!(schedule.due(), Due::Exit(now + IDLE));
        schedule.changed(tree(2), now);
        schedule.ran_on(tree(2));
        assert_eq!(schedule.due(), Due::Exit(now + IDLE));
    }

    #[test]
    fn a_run_that_could_not_start_waits_for_the_next_change() {
        let (mut schedule, now) = schedule();
        schedule.changed(tree(1), now);
        schedule.started();
        schedule.ended(now, false);
        assert_eq!(schedule.due(), Due::Exit(now + IDLE));
        schedule.changed(tree(1), now);
        assert_eq!(schedule.due(), Due::Run(now + DEBOUNCE));
    }
}
