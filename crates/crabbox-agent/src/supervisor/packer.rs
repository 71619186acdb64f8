//! Makes frames of a command's output, compressed for as long as that pays: while it shrinks, and while the link is
//! slower than the compressor.

use std::time::{Duration, Instant};

use crabbox_wire::{Output, Stream, frame};

/// A shorter chunk says little about whether the next will shrink.
const TELLING: usize = 16 << 10;
/// The link's rate is taken over this long.
const STRETCH: Duration = Duration::from_millis(100);
/// In bytes a second. A link that takes compressed output at the first rate may only be waiting for the compressor,
/// so plain output is tried. That is kept up for as long as it goes at the second.
const PROMISING: f64 = 25e6;
const FAST_ENOUGH: f64 = 150e6;

pub struct Packer {
    /// None where there is no link to spare.
    pace: Option<Pace>,
    shrinking: Backoff,
    /// The memory of a frame that is no longer needed.
    pub spare: Option<Vec<u8>>,
}

impl Packer {
    pub fn new(compresses: bool) -> Self {
        Self { pace: compresses.then(|| Pace::new(Instant::now())), shrinking: Backoff::default(), spare: None }
    }

    pub fn pack(&mut self, stream: Stream, bytes: &[u8]) -> Vec<u8> {
        let spare = self.spare.take_if(|spare| spare.capacity() <= 2 * bytes.len()).unwrap_or_default();
        let mut frame = frame::encode_into(&Output::Data(stream, bytes), spare);
        let Some(pace) = &mut self.pace else { return frame };
        if !pace.is_fast && self.shrinking.is_due() {
            match frame::compress(&frame, frame::FAST).filter(|packed| packed.len() < frame.len() / 8 * 7) {
                Some(packed) => {
                    (self.spare, self.shrinking) = (Some(std::mem::replace(&mut frame, packed)), Backoff::default());
                }
                None if bytes.len() >= TELLING => self.shrinking.fail(),
                None => {}
            }
        }
        pace.count(frame.len(), Instant::now());
        frame
    }
}

/// The spool holds the command to the link's rate, so frames are made as fast as they are sent.
struct Pace {
    is_fast: bool,
    since: Instant,
    bytes: usize,
    trials: Backoff,
}

impl Pace {
    fn new(now: Instant) -> Self {
        Self { is_fast: false, since: now, bytes: 0, trials: Backoff::default() }
    }

    fn count(&mut self, bytes: usize, now: Instant) {
        self.bytes += bytes;
        if now - self.since < STRETCH {
            return;
        }
        let rate =
            std::mem::take(&mut self.bytes) as f64 / (now - std::mem::replace(&mut self.since, now)).as_secs_f64();
        if self.is_fast && rate < FAST_ENOUGH {
            self.is_fast = false;
            self.trials.fail();
        } else if !self.is_fast {
            self.is_fast = rate >= PROMISING && self.trials.is_due();
        }
    }
}

/// Skips twice as many chances after each failure, up to a limit.
#[derive(Default)]
struct Backoff {
    left: u32,
    last: u32,
}

impl Backoff {
    fn fail(&mut self) {
        self.last = (self.last * 2).clamp(1, 64);
        self.left = self.last;
    }

    fn is_due(&mut self) -> bool {
        self.left.checked_sub(1).inspect(|left| self.left = *left).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fast_link_gets_much_plain_output() {
        for (link, plain_stretches) in [(1e6, 0..=0), (100e6, 1..=10), (300e6, 200..=200)] {
            let start = Instant::now();
            let mut pace = Pace::new(start);
            let plain = (1..=200).filter(|&stretch| {
                let rate = if pace.is_fast { link } else { f64::min(link, 70e6) };
                pace.count((rate * STRETCH.as_secs_f64()) as usize, start + STRETCH * stretch);
                pace.is_fast
            });
            assert!(plain_stretches.contains(&plain.count()), "at {link} bytes a second");
        }
    }
}
