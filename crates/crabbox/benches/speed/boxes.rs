//! Boxes that are made on demand: how soon one is in use, alone or as one of several shards.

use std::time::{Duration, SystemTime};

use crabbox_testbed::{Checkout, HOST};
use serde_json::json;

use crate::race::{at_once, printing, race, timed};
use crate::report::times;
use crate::site::{DISTANT, Site};

const SHARDS: usize = 8;
const FLEET: usize = 16;
/// Prints the time in nanoseconds, and then proves that the tree and its repository are there.
const START: &str = r#"date +%s%N; test -f "$0" && git rev-parse -q --verify HEAD >/dev/null"#;

/// Each lease gets an empty home of its own behind the site's sshd, so it has no agent and no neighbour to copy from.
fn with_new_boxes(site: &Site) -> Checkout {
    let boxes = site.bed.box_home().path().join("boxes").display().to_string();
    let create = json!(["sh", "-ec", r#"mkdir -p "$0/{{name}}"; date +%s%N >"$0/ready""#, boxes]);
    let connect = json!(["ssh", HOST, format!("HOME={boxes}/{{{{name}}}}")]);
    let settings = [("CREATE", create), ("CONNECT", connect), ("DESTROY", json!(["true"]))];
    let checkout = site.checkout.without_env("CRABBOX_STATIC_HOST").with_env("CRABBOX_PROVIDER", "exec");
    settings.iter().fold(checkout, |it, (name, words)| it.with_env(&format!("CRABBOX_EXEC_{name}"), words.to_string()))
}

fn forget(site: &Site) {
    site.remove("box/boxes");
    site.bed.box_home().sh("mkdir boxes");
    site.forget();
}

/// The times that the lines of this text end in.
fn moments(text: &[u8]) -> Vec<SystemTime> {
    let nanoseconds = |line: &str| line.rsplit(' ').next()?.parse().ok();
    let moment = |line| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds(line).expect("a time is printed"));
    String::from_utf8_lossy(text).lines().map(moment).collect()
}

pub fn fresh(site: &Site) {
    let checkout = with_new_boxes(site);
    let crabbox = || {
        let started = moments(&timed(checkout.crabbox_command(&["run", "sh", "-c", START, &site.sources[0]])).1);
        let ready = moments(site.bed.box_home().sh("cat boxes/ready").as_bytes());
        started[0].duration_since(ready[0]).expect("the box came first")
    };
    let [ours] = race(site.runs, || forget(site), [&crabbox]);
    let mut row = site.row("from a new box accepting connections to the command's start", Some(1000.0));
    row.also = times(&ours);
    row.print_amount(ours.median_ms(), "ms");
}

/// Each box is asked for its workspaces, with no connection open.
pub fn fleet(site: &Site) {
    let checkout = with_new_boxes(site);
    forget(site);
    let slugs: Vec<_> = (0..FLEET).map(|number| format!("box-{number}")).collect();
    for slug in &slugs {
        timed(checkout.crabbox_command(&["run", "--keep", "--slug", slug, "true"]));
    }
    site.bed.link().set_round_trip(DISTANT);
    let crabbox = || printing(checkout.crabbox_command(&["list"]), "  workspace ", FLEET);
    let ssh = || at_once(0..FLEET, |_| timed(checkout.command("ssh", &[HOST, "du -s boxes/*-box-0-*"])));
    let [ours, ssh] = race(site.few_runs(), || site.end_keeper(), [&crabbox, &ssh]);
    site.row("`list` of 16 boxes, 50 ms", None).print_times(&ours, "16 × ssh `du`", &ssh);
    site.bed.link().set_round_trip(Duration::ZERO);
    at_once(&slugs, |slug| timed(checkout.crabbox_command(&["stop", slug])));
    forget(site);
}

/// Until the last command has started, against until the last copy is whole. Each opens a connection of its own.
pub fn shards(site: &Site) {
    let (checkout, count) = (with_new_boxes(site), SHARDS.to_string());
    let crabbox = || {
        let command = checkout.crabbox_command(&["shard", "--count", &count, "sh", "-c", START, &site.sources[0]]);
        let (began, started) = (SystemTime::now(), moments(&timed(command).1));
        assert_eq!(started.len(), SHARDS, "not every shard ran");
        started.iter().max().and_then(|last| last.duration_since(began).ok()).expect("they started afterwards")
    };
    let copy = |index: usize| {
        timed(site.checkout.command("rsync", &["-az", "--exclude=/.git", "./", &format!("{HOST}:boxes/{index}")]))
    };
    let rsync = || at_once(0..SHARDS, copy);
    let [ours, rsync] = race(site.few_runs(), || forget(site), [&crabbox, &rsync]);
    site.row("8 shards start on empty boxes, loopback", Some(0.6)).print_times(&ours, "8 × `rsync -az`", &rsync);
}
