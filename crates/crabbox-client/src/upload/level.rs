//! How hard to compress: as hard as the cores can while they still keep the link busy.

use std::time::Duration;

use crabbox_wire::frame::{self, Level};

const LEVELS: [Level; 5] = [frame::FAST, 3, 5, 7, 9];
/// The buffers on the way take this much at once, whatever the link.
const BUFFERED: usize = 8 << 20;
/// Past this many bytes a second, it is the box's disk that holds a transfer up, and the cores have better uses.
const FAST_LINK: f64 = 20e6;
/// With a box nearby, that is so from a lower rate on.
const FAST_NEARBY: f64 = 6e6;
const PERIOD: Duration = Duration::from_millis(250);

pub struct Throttle {
    step: usize,
    fast_link: f64,
    sent: usize,
    /// Since the buffers were full: bytes and time.
    flowed: (usize, Duration),
    /// In this period: time spent waiting for the compressors, and for the link.
    waited: (Duration, Duration),
}

impl Throttle {
    pub fn new(is_nearby: bool) -> Self {
        let (step, fast_link) = if is_nearby { (0, FAST_NEARBY) } else { (LEVELS.len() - 2, FAST_LINK) };
        Self { step, fast_link, sent: 0, flowed: Default::default(), waited: Default::default() }
    }

    pub fn level(&self) -> Level {
        LEVELS[self.step]
    }

    /// A frame took `starved` to be ready, and then `blocked` to be sent.
    pub fn sent(&mut self, bytes: usize, starved: Duration, blocked: Duration) {
        self.sent += bytes;
        if self.sent < BUFFERED {
            return;
        }
        self.flowed = (self.flowed.0 + bytes, self.flowed.1 + starved + blocked);
        self.waited = (self.waited.0 + starved, self.waited.1 + blocked);
        if self.waited.0 + self.waited.1 >= PERIOD {
            let (starved, blocked) = std::mem::take(&mut self.waited);
            let is_fast = self.flowed.0 as f64 > self.fast_link * self.flowed.1.as_secs_f64();
            if is_fast || starved > blocked * 2 {
                self.step = self.step.saturating_sub(1);
            } else if starved * 8 < blocked {
                self.step = (self.step + 1).min(LEVELS.len() - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level_after(starved_ms: u64, blocked_ms: u64) -> Level {
        let mut throttle = Throttle::new(false);
        (0..1000)
            .for_each(|_| throttle.sent(1 << 20, Duration::from_millis(starved_ms), Duration::from_millis(blocked_ms)));
        throttle.level()
    }

    #[test]
    fn the_level_follows_what_the_transfer_waits_for() {
        assert_eq!(level_after(0, 200), 9, "a slow link");
        assert_eq!(level_after(100, 1), 1, "slow cores");
        assert_eq!(level_after(0, 20), 1, "a fast link to a busy disk");
    }
}
