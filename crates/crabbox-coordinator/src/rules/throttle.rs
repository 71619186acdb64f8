//! A limit on how often each caller may ask.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// A caller who has been quiet may use this much of their allowance at once.
const BURST: Duration = Duration::from_secs(4);
/// Past this many, those who owe nothing are forgotten, and then all are.
const MOST_CALLERS: usize = 50_000;

pub struct Throttle<Key> {
    spacing: Duration,
    /// When each caller will have paid for their requests so far.
    paid_at: HashMap<Key, Instant>,
}

impl<Key: Eq + Hash> Throttle<Key> {
    pub fn new(per_second: u64) -> Self {
        Self { spacing: Duration::from_nanos(1_000_000_000 / per_second), paid_at: HashMap::new() }
    }

    pub fn admits(&mut self, caller: Key, now: Instant) -> bool {
        if self.paid_at.len() >= MOST_CALLERS {
            self.paid_at.retain(|_, paid_at| *paid_at > now);
            if self.paid_at.len() > MOST_CALLERS / 2 {
                self.paid_at.clear();
            }
        }
        let paid_at = self.paid_at.entry(caller).or_insert(now);
        let next = now.max(*paid_at) + self.spacing;
        let is_admitted = next <= now + BURST;
        if is_admitted {
            *paid_at = next;
        }
        is_admitted
    }
}
