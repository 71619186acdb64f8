//! Times recording, and the history at its largest: `cargo bench -p crabbox-records`.
//!
//! With a folder as its argument it leaves the full store there, for timing the real command.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crabbox_records::{Filter, Limits, Recorder, Run, Secrets, Store, Stream};

const EVENTS: [&str; 6] =
    ["run.started", "lease.created", "sync.started", "sync.finished", "command.started", "command.finished"];

fn main() {
    let scratch = tempfile::tempdir().expect("make a scratch folder");
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let folder = given.map_or_else(|| scratch.path().to_owned(), PathBuf::from);

    report("record a run", (0..Limits::default().runs).map(|number| time(|| record(&folder, number))));
    let searches = [
        ("history", Filter::default(), 50),
        ("history, a filter that nothing passes", Filter { lease: Some("absent"), ..Filter::default() }, 0),
    ];
    for (name, filter, expected) in searches {
        let search = || assert_eq!(Store::open(&folder).history(&filter, 50).len(), expected);
        report(name, (0..30).map(|_| time(search)));
    }
    let bytes = std::fs::metadata(folder.join("history.sqlite")).expect("find the database").len();
    println!("the database has {} MiB", bytes >> 20);
}

fn record(folder: &Path, number: u32) {
    let run = Run {
        id: format!("run_{:012x}", number.wrapping_mul(0x9e37_79b1)),
        lease_id: format!("cbx_{:012x}", number / 100),
        slug: "swift-crab".into(),
        repo_path: "/home/user/projects/app".into(),
        command: vec!["cargo".into(), "test".into()],
        started_at: jiff::Timestamp::now(),
        ..Run::default()
    };
    let mut recorder = Recorder::new(Some(folder.into()), run, Secrets::default());
    for kind in EVENTS {
        recorder.event(kind, "command", "");
    }
    recorder.output(Stream::Stdout, b"test result: ok\n");
    recorder.run.end(0);
    recorder.finish().expect("record the run");
}

fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn report(name: &str, samples: impl Iterator<Item = Duration>) {
    let mut samples: Vec<_> = samples.collect();
    samples.sort();
    let (count, mean) = (samples.len(), samples.iter().sum::<Duration>() / samples.len() as u32);
    let (median, high) = (samples[count / 2], samples[count * 99 / 100]);
    println!("{name}: median {median:.2?}, mean {mean:.2?}, 99th percentile {high:.2?}, of {count}");
}
