//! A warm run on a container and on a pod, beside one over loopback SSH. Both need root.

use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crabbox_testbed::Testbed;
use crabbox_testbed::containers::{Namespace, Podman};

use crate::race::{race, timed};
use crate::site::{Site, binary};
use crate::trees::Tree;

const SLUG: &str = "warm";

pub fn container(source: &Path, runs: usize) {
    warm(source, runs, ("local-container", "a Podman container"), Podman::attach);
}

pub fn pod(source: &Path, runs: usize) {
    warm(source, runs, ("kubernetes", "a pod"), Namespace::attach);
}

fn warm<T>(source: &Path, runs: usize, (provider, name): (&str, &str), attach: fn(&mut Testbed) -> T) {
    let mut bed = Testbed::privileged(binary());
    let runtime = attach(&mut bed);
    let site = Site::on(bed, runs).cloning(source, Tree::Small);
    // Declared after the site, so that it goes first.
    let _runtime = runtime;
    timed(site.checkout.crabbox_command(&["warmup", "--provider", provider, "--slug", SLUG]));
    let run = || site.run(&site.checkout, &["--id", SLUG]);
    run();
    site.settle();
    run();
    with_ssh_peer(source, |over_ssh| {
        let edited = || {
            site.edit();
            run()
        };
        let [ours, ssh] = race(runs, || {}, [&edited, over_ssh]);
        site.row(&format!("warm run on {name}, one edit"), Some(2.0)).print_times(&ours, "crabbox over SSH", &ssh);
    });
    timed(site.checkout.crabbox_command(&["stop", SLUG]));
}

/// The peer has a thread of its own, since its testbed takes away powers that a container runtime needs.
fn with_ssh_peer(source: &Path, measure: impl FnOnce(&dyn Fn() -> Duration)) {
    let ((ask, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|threads| {
        threads.spawn(move || {
            let site = Site::with_clone_of(source, Tree::Small, 1);
            site.warm_up();
            for () in asked {
                site.edit();
                answer.send(site.leased_run()).expect("the time is awaited");
            }
        });
        let run = move || ask.send(()).ok().and_then(|()| answers.recv().ok()).expect("the peer runs");
        // The first call waits until the peer is warm.
        run();
        measure(&run);
    });
}
