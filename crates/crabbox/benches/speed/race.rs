//! Timing rivals in turn, so that a noisy moment falls on all of them.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// The times that one rival took, shortest first.
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn median(&self) -> Duration {
        (self.0[(self.0.len() - 1) / 2] + self.0[self.0.len() / 2]) / 2
    }

    pub fn median_ms(&self) -> f64 {
        self.median().as_secs_f64() * 1000.0
    }

    pub fn spread(&self) -> (Duration, Duration) {
        (self.0[0], self.0[self.0.len() - 1])
    }
}

/// A rival does its work, checks the result, and returns the time that the work alone took. `before` precedes each.
pub fn race<const N: usize>(runs: usize, before: impl Fn(), rivals: [&dyn Fn() -> Duration; N]) -> [Samples; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..runs {
        for (rival, times) in rivals.iter().zip(&mut times) {
            before();
            times.push(rival());
        }
    }
    times.map(|mut times| {
        times.sort();
        Samples(times)
    })
}

/// Until the last has ended.
pub fn at_once<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Duration {
    let (began, work) = (Instant::now(), &work);
    thread::scope(|threads| items.into_iter().for_each(|item| drop(threads.spawn(move || work(item)))));
    began.elapsed()
}

/// Times a command that must succeed, and print `text` at least this many times.
pub fn printing(command: Command, text: &str, times: usize) -> Duration {
    let name = format!("{:?}", Vec::from_iter(command.get_args()));
    let (time, printed) = timed(command);
    let printed = String::from_utf8_lossy(&printed);
    assert!(printed.matches(text).take(times).count() == times, "{name} lacks {times} × {text:?}: {printed:.2000}");
    time
}

/// Runs a command that must succeed, and returns its time and stdout.
pub fn timed(mut command: Command) -> (Duration, Vec<u8>) {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().expect("start the command");
    let elapsed = start.elapsed();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    (elapsed, output.stdout)
}
