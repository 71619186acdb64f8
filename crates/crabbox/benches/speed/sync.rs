//! What planning, syncing and waiting cost on a tree.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use crabbox_testbed::{HOST, Process, Role};
use serde_json::Value;

use crate::race::{race, timed};
use crate::report::{mebibytes, times};
use crate::site::{DISTANT, Site};
use crate::trees::Tree;

const DIRTY_FILES: usize = 500;
const IGNORED_FILES: usize = 10_000;
/// Long enough for the work that follows a burst of runs to end.
const SETTLING: Duration = Duration::from_secs(8);
/// The goal for memory was set for the large tree, and grows with a larger one.
const MIB_FOR_EACH_FILE: f64 = 60.0 / 78_331.0;
const IDLE: Duration = Duration::from_secs(10);

pub fn plan(site: &Site) {
    let plan = || {
        let (time, printed) = timed(site.checkout.crabbox_command(&["sync-plan", "--json"]));
        let plan: Value = serde_json::from_slice(&printed).expect("the plan is JSON");
        assert_eq!(plan["candidate"]["files"], site.files, "the plan and Git list different files");
        time
    };
    let [ours, git] = race(site.scan_runs(), || site.end_keeper(), [&plan, &|| site.git_status()]);
    site.row("`sync-plan`, no keeper", (site.tree != Tree::Small).then_some(1.5)).print_times(
        &ours,
        "`git status`",
        &git,
    );
}

pub fn warm(site: &Site) {
    warm_runs(site, "loopback", Duration::ZERO, 1.5);
}

pub fn distant(site: &Site) {
    warm_runs(site, "50 ms", DISTANT, 0.6);
}

fn warm_runs(site: &Site, link: &str, round_trip: Duration, target: f64) {
    site.rsync_and_ssh();
    site.warm_up();
    site.bed.link().set_round_trip(round_trip);
    let (crabbox, ssh) = (|| site.leased_run(), || site.bare_ssh());
    let measure = |state: &str, before: &dyn Fn(), with_rsync: bool| {
        let case = format!("warm run, {state}, {link}");
        let mut row = site.row(&case, Some(target));
        let [ours, bare] = race(site.runs, before, [&crabbox, &ssh]);
        if with_rsync {
            let [rsync] = race(site.few_runs(), before, [&|| site.rsync_and_ssh()]);
            row.also = format!("rsync + ssh {}", times(&rsync));
        }
        row.print_times(&ours, "bare ssh", &bare);
    };
    measure("unchanged", &|| {}, false);
    measure("one edit", &|| site.edit(), site.tree != Tree::Vast);

    // A small tree makes up the number with untracked files.
    let spread = site.sources.iter().step_by((site.sources.len() / DIRTY_FILES).max(1)).cloned();
    spread.chain((0..).map(|n| format!("untracked-{n}"))).take(DIRTY_FILES).for_each(|path| site.append_to(&path));
    crabbox();
    measure("one edit among 500 dirty files", &|| site.edit(), false);
    timed(
        site.checkout.command("sh", &["-ec", "git checkout -q .; git clean -qf; echo '*.built' >>.git/info/exclude"]),
    );

    let build = |files| {
        write_ignored_files(site, files);
        site.edit();
    };
    measure("one edit after 10,000 ignored files on the box", &|| build(IGNORED_FILES), false);
    build(0);
    site.bed.link().set_round_trip(Duration::ZERO);
}

/// Replaces the last call's files. They go beside the sources, as a build's objects do, so the agent hears of each.
fn write_ignored_files(site: &Site, files: usize) {
    let folders = site.sources.iter().map(|path| path.rsplit_once('/').map_or(".", |(folder, _)| folder));
    let folders: Vec<_> = folders.collect::<BTreeSet<_>>().into_iter().take(100).collect();
    let each = files.div_ceil(folders.len());
    let script = format!("for d; do (cd \"$d\"; rm -f *.built; for n in $(seq {each}); do echo >$n.built; done); done");
    timed(
        site.checkout
            .crabbox_command(&[&["run", "--id", HOST, "--", "sh", "-ec", &script, "sh"], &folders[..]].concat()),
    );
}

/// crabbox connects afresh, while rsync finds its connection open.
pub fn restart(site: &Site) {
    site.rsync_and_ssh();
    site.warm_up();
    let [ours, rsync] = race(site.scan_runs(), || site.end_keeper(), [&|| site.leased_run(), &|| site.rsync_and_ssh()]);
    site.large_row("first run after the keeper has gone", 0.7).print_times(&ours, "rsync + ssh", &rsync);
}

pub fn scan(site: &Site) {
    site.warm_up();
    let scanning = site.checkout.with_env("CRABBOX_SYNC_WATCH", "0");
    let crabbox = || site.run(&scanning, &["--id", HOST]);
    crabbox();
    let [ours, git] = race(site.scan_runs(), || site.edit(), [&crabbox, &|| site.git_status()]);
    site.large_row("warm run, one edit, client scans", 0.5).print_times(&ours, "`git status`", &git);
}

/// The box is `local`, so that one user namespace, with a limit of its own, holds both the keeper and the agent.
pub fn blind(site: &Site) {
    const FIRST: &str = "echo 100 >/proc/sys/user/max_inotify_watches; crabbox run --provider local true";
    site.end_keeper();
    timed(site.checkout.command("unshare", &["--map-current-user", "--keep-caps", "sh", "-ec", FIRST]));
    site.settle();
    let crabbox = || site.run(&site.checkout, &["--provider", "local"]);
    let [ours, git] = race(site.scan_runs(), || site.edit(), [&crabbox, &|| site.git_status()]);
    site.row("warm run, one edit, both sides out of watches", None).print_times(&ours, "`git status`", &git);
    site.end_keeper();
}

pub fn idle(site: &Site) {
    site.warm_up();
    sleep(SETTLING);
    let sides = [("keeper", Role::Keeper), ("agent", Role::Agent)].map(|(name, role)| {
        let processes = site.bed.processes(role);
        assert!(!processes.is_empty(), "no {name} is running");
        (name, cpu_ms(&processes), processes)
    });
    sleep(IDLE);
    for (name, cpu_before, processes) in sides {
        let resident = processes.iter().map(|process| mebibytes(process, "VmRSS")).sum();
        let (case, goal) =
            (format!("idle {name}, resident"), (site.files as f64 * MIB_FOR_EACH_FILE).round().max(60.0));
        let mut row = site.row(&case, Some(goal));
        row.also = format!("peak {:.0} MiB", processes.iter().map(|process| mebibytes(process, "VmHWM")).sum::<f64>());
        row.print_amount(resident, "MiB");
        site.row(&format!("idle {name}, CPU in {IDLE:?}"), Some(0.0))
            .print_amount(cpu_ms(&processes) - cpu_before, "ms");
    }
}

/// User and system time, which the kernel reports in hundredths of a second.
fn cpu_ms(processes: &[Process]) -> f64 {
    processes.iter().map(Process::cpu_ticks).sum::<u64>() as f64 * 10.0
}
