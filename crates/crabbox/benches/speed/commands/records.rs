//! Reading what earlier runs did.

use crabbox_records::{Limits, Recorder, Run, Secrets};

use super::{compare, crabbox};
use crate::race::{printing, timed};
use crate::site::Site;
use crate::{bulk, trees};

const EVENTS: [&str; 4] = ["run.started", "sync.finished", "command.started", "command.finished"];

fn runs(site: &Site) -> usize {
    site.by_size(100, Limits::default().runs as usize)
}

/// The large history is as long as one gets.
pub fn fill(site: &Site) {
    let folder = site.bed.home().path().join(".config/crabbox/state/records");
    for number in 0..runs(site) {
        let run = Run {
            id: format!("run_{:012x}", (number as u32).wrapping_mul(0x9e37_79b1)),
            lease_id: format!("cbx_{:012x}", number / 1000),
            slug: "swift-crab".into(),
            repo_path: "/home/user/projects/app".into(),
            command: vec!["cargo".into(), "test".into()],
            started_at: jiff::Timestamp::now(),
            ..Run::default()
        };
        let mut recorder = Recorder::new(Some(folder.clone()), run, Secrets::default());
        for kind in EVENTS {
            recorder.event(kind, "command", "");
        }
        recorder.run.end(0);
        recorder.finish().expect("record the run");
    }
}

/// Git's history has as many commits as ours has runs.
pub fn all(site: &Site) {
    let repository = site.checkout.at(trees::history(runs(site)));
    let log = |args: &[&str]| timed(repository.command("git", &[&["log", "--oneline", "-n50"], args].concat())).0;
    let newest = || printing(site.checkout.crabbox_command(&["history"]), "run_", 50);
    compare(site, site.runs, ("`history`", &newest), ("`git log`", &|| log(&[])));
    let oldest = || printing(site.checkout.crabbox_command(&["history", "--lease", "cbx_000000000000"]), "run_", 1);
    compare(
        site,
        site.few_runs(),
        ("`history`, filtered", &oldest),
        ("`git log --author`", &|| log(&["--author=ada"])),
    );

    let (lines, home) = (site.by_size(20, 100_000), site.bed.box_home());
    home.write("output", bulk::build_log(50 * lines));
    timed(site.checkout.crabbox_command(&["run", "--", "sh", "-c", "cat ~/output"]));
    let logs = || printing(site.checkout.crabbox_command(&["logs"]), "\n", lines);
    let cat = || printing(home.command("cat", &["output"]), "\n", lines);
    compare(site, site.runs, ("`logs`", &logs), ("`cat`", &cat));
    let tail = || printing(site.checkout.crabbox_command(&["logs", "--tail", "10"]), "test", 9);
    compare(site, site.runs, ("`logs --tail`", &tail), ("`tail`", &|| timed(home.command("tail", &["output"])).0));
    compare(site, site.runs, ("`events`", &|| crabbox(site, "events", "command.finished")), ("`cat`", &cat));
}
