//! The two kinds of time in a chain of calls: CPU, which is real, and waiting, which is virtual.
//!
//! Waiting is Tokio's paused clock. It jumps to the next timer whenever nothing can run, so a delay costs no wall
//! time, and concurrent requests overlap as they would on a network.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

pub const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// How far a chain has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub cpu: Duration,
    pub waited: Duration,
}

impl Moment {
    pub fn elapsed(self) -> Duration {
        self.cpu + self.waited
    }
}

/// Lives inside the host's runtime, where `Instant` is virtual.
pub struct Clock {
    cpu_at_start: Duration,
    start: Instant,
    unbilled_nanos: AtomicU64,
    guest_readings: AtomicU64,
}

impl Clock {
    pub fn start() -> Self {
        Self { start: Instant::now(), unbilled_nanos: 0.into(), guest_readings: 0.into(), cpu_at_start: thread_cpu() }
    }

    pub fn now(&self) -> Moment {
        let cpu = thread_cpu() - self.cpu_at_start - Duration::from_nanos(self.unbilled_nanos.load(Relaxed));
        // Whole microseconds, so that the parts of a chain add up to it exactly.
        Moment { cpu: Duration::from_micros(micros(cpu)), waited: self.start.elapsed() }
    }

    pub fn deadline(&self) -> Instant {
        self.start + TIME_LIMIT
    }

    /// Does work of the benchmark's own, which is not the guest's CPU.
    pub fn unbilled<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = thread_cpu();
        let result = work();
        self.unbilled_nanos.fetch_add((thread_cpu() - before).as_nanos() as u64, Relaxed);
        result
    }

    /// The time since the start, as the guest sees it. CPU is left out to keep runs identical; each reading takes a
    /// microsecond instead, so that time never stands still.
    pub fn read_for_guest(&self) -> Duration {
        self.start.elapsed() + Duration::from_micros(self.guest_readings.fetch_add(1, Relaxed))
    }
}
