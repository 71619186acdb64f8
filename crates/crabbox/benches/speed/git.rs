//! What it costs to give the box a repository, and to keep it right.

use std::cell::Cell;
use std::time::Duration;

use crate::race::{race, timed};
use crate::site::{DISTANT, Site};
use crate::trees::{self, Tree};

const HUNDRED_MBIT: u64 = 100_000_000 / 8;
const SWITCHED_FILES: usize = 1000;
const LONG_HISTORY: usize = 100_000;

/// Both connect. crabbox also installs its agent and brings Git.
pub fn first(site: &Site) {
    let link = site.bed.link();
    site.bare_ssh();
    let links = [
        ("loopback", Duration::ZERO, None, site.tree == Tree::Large),
        ("50 ms and 100 Mbit/s", DISTANT, Some(HUNDRED_MBIT), site.tree != Tree::Small),
    ];
    for (name, round_trip, rate, has_target) in links {
        link.set_round_trip(round_trip);
        link.set_rate(rate);
        let sent = [Cell::new(0.0), Cell::new(0.0)];
        let crabbox = || first_run(site, &sent[0]);
        let rsync = || metered(site, &sent[1], site.rsync_and_ssh());
        let [ours, rsync] = race(site.few_runs(), || site.forget(), [&crabbox, &rsync]);
        let case = format!("first run on an empty box, {name}");
        let mut row = site.row(&case, has_target.then_some(1.0));
        row.also = format!("sent {:.1} MB, rsync {:.1} MB", sent[0].get(), sent[1].get());
        row.print_times(&ours, "rsync + ssh", &rsync);
    }
    link.set_round_trip(Duration::ZERO);
    link.set_rate(None);
}

/// The same on loopback alone. Both copies stay, so that the scenarios which follow need not make them again.
pub fn arrive(site: &Site) {
    let sent = [Cell::new(0.0), Cell::new(0.0)];
    let rsync = || {
        site.forget();
        metered(site, &sent[1], site.rsync_and_ssh())
    };
    let crabbox = || {
        timed(site.checkout.command("sh", &["-c", "sync"]));
        first_run(site, &sent[0])
    };
    let [rsync, ours] = race(if site.tree == Tree::Vast { 1 } else { site.few_runs() }, || {}, [&rsync, &crabbox]);
    let mut row = site.row("first run on an empty box, loopback", Some(1.0));
    row.also = format!("sent {:.1} MB, rsync {:.1} MB", sent[0].get(), sent[1].get());
    row.print_times(&ours, "rsync + ssh", &rsync);
}

/// The peer is crabbox itself, on a tree of the same shape that has one commit.
pub fn history(runs: usize) {
    let sites = [LONG_HISTORY, 1].map(|commits| Site::with_clone_of(&trees::history(commits), Tree::Small, runs));
    // `git describe` needs every commit back to its tag, so that history has been asked for.
    let tags = [("no tag", "true", Some(1.2)), ("a tag on the first", "git tag v1 $(git rev-list @ | tail -1)", None)];
    for (state, change, target) in tags {
        for site in &sites {
            site.checkout.sh(change);
            site.bed.link().set_round_trip(DISTANT);
            site.bed.link().set_rate(Some(HUNDRED_MBIT));
        }
        let sent = [Cell::new(0.0), Cell::new(0.0)];
        let rivals: [&dyn Fn() -> Duration; 2] =
            [&|| first_run(&sites[0], &sent[0]), &|| first_run(&sites[1], &sent[1])];
        let [long, short] = race(runs.min(3), || sites.iter().for_each(Site::forget), rivals);
        let case = format!("first run, 100,000 commits, {state}, 50 ms and 100 Mbit/s");
        let mut row = sites[0].row(&case, target);
        row.also = format!("sent {:.1} MB, with one commit {:.1} MB", sent[0].get(), sent[1].get());
        row.print_times(&long, "one commit", &short);
    }
}

pub fn commit(site: &Site) {
    site.warm_up();
    site.bed.link().set_round_trip(DISTANT);
    let commit = || {
        site.edit();
        timed(site.checkout.command("git", &["commit", "-qam", "edit"]));
    };
    let crabbox = || checking_head(site, site.leased_run());
    let ssh = || {
        // Keeps the box one commit behind at crabbox's next turn, and not two.
        site.leased_run();
        site.bare_ssh()
    };
    let [ours, bare] = race(site.runs, commit, [&crabbox, &ssh]);
    site.large_row("warm run just after a commit, 50 ms", 1.0).print_times(&ours, "bare ssh", &bare);
    site.bed.link().set_round_trip(Duration::ZERO);
}

/// Each turn goes to a branch whose content the box has never had.
pub fn switch(site: &Site) {
    let runs = site.few_runs();
    let changed = site.sources.iter().step_by((site.sources.len() / SWITCHED_FILES).max(1)).take(SWITCHED_FILES);
    site.checkout.sh("git checkout -qB start");
    for turn in 0..2 * runs {
        changed.clone().for_each(|path| site.append_to(path));
        site.checkout.sh(&format!("git checkout -qB turn-{turn}; git commit -qam turn"));
    }
    site.checkout.sh("git checkout -q start");
    site.rsync_and_ssh();
    site.warm_up();

    site.bed.link().set_round_trip(DISTANT);
    let turn = Cell::new(0);
    let switch = || drop(site.checkout.sh(&format!("git checkout -q turn-{}", turn.replace(turn.get() + 1))));
    let crabbox = || checking_head(site, site.leased_run());
    let [ours, rsync] = race(runs, switch, [&crabbox, &|| site.rsync_and_ssh()]);
    let case = format!("branch switch that changes up to {SWITCHED_FILES} files, 50 ms");
    site.large_row(&case, 0.25).print_times(&ours, "rsync + ssh", &rsync);
    site.bed.link().set_round_trip(Duration::ZERO);
}

pub fn status(site: &Site) {
    const SCRIPT: &str = "start=$(date +%s%N); git status --porcelain; echo $(($(date +%s%N) - start))";
    let measured = |command| {
        let printed = String::from_utf8(timed(command).1).expect("Git quotes what is not text");
        let (status, nanos) = printed.split_at(printed.trim_end().rfind('\n').map_or(0, |at| at + 1));
        (status.to_owned(), Duration::from_nanos(nanos.trim().parse().expect("the script prints its time")))
    };
    let here = || measured(site.checkout.command("sh", &["-ec", SCRIPT]));
    let cases: [(&str, &dyn Fn(), usize); 2] =
        [("a first sync", &|| site.forget(), site.few_runs()), ("one edit", &|| site.edit(), site.runs)];
    site.settle();
    for (after, before, runs) in cases {
        let there = || {
            before();
            let (status, time) = measured(site.checkout.crabbox_command(&["run", "--", "sh", "-ec", SCRIPT]));
            assert_eq!(status, here().0, "the box's status differs");
            time
        };
        let [ours, local] = race(runs, || {}, [&there, &|| here().1]);
        let case = format!("first `git status` on the box after {after}");
        site.large_row(&case, 2.0).print_times(&ours, "local", &local);
    }
}

fn first_run(site: &Site, sent: &Cell<f64>) -> Duration {
    checking_head(site, metered(site, sent, site.run(&site.checkout, &[])))
}

/// Notes the megabytes that have gone up.
fn metered(site: &Site, sent: &Cell<f64>, time: Duration) -> Duration {
    sent.set(site.bed.link().take_traffic().up as f64 / 1e6);
    time
}

/// A time counts only if that run left Git right, so this one does not sync.
fn checking_head(site: &Site, time: Duration) -> Duration {
    const SCRIPT: &str = "git rev-parse HEAD HEAD^{tree}";
    let there = timed(site.checkout.crabbox_command(&["run", "--no-sync", "--", "sh", "-c", SCRIPT])).1;
    assert_eq!(there, site.checkout.sh(SCRIPT).as_bytes(), "the box is at another commit");
    time
}
