//! Many worktrees of one repository that run at once on one box, as coding agents do.

use crabbox_testbed::{Checkout, HOST, Role};

use crate::race::{at_once, race, timed};
use crate::report::mebibytes;
use crate::site::{MIRROR, Site, append, name};

const WORKTREES: usize = 16;

/// Each time is until the last of them has ended, and each peer has a connection of its own.
pub fn all(site: &Site) {
    let worktree = |number| {
        site.checkout.sh(&format!("git worktree add -q ../tree-{number}"));
        site.checkout.at(format!("../tree-{number}"))
    };
    let worktrees: Vec<_> = (0..WORKTREES).map(worktree).collect();
    site.settle();
    let crabbox = || at_once(&worktrees, |worktree| site.run(worktree, &[]));
    let copy = |worktree: &Checkout| site.rsync_and_ssh_from(worktree, &format!("{MIRROR}-{}", name(worktree)));
    let [rsync, ours] = race(site.runs.min(2), || site.forget(), [&|| at_once(&worktrees, copy), &crabbox]);
    site.row("16 worktrees at once, first run, loopback", Some(1.0)).print_times(&ours, "16 × rsync + ssh", &rsync);

    let ssh = || at_once(&worktrees, |worktree| timed(site.ssh_from(worktree, &[HOST, "true"])));
    let edit = || worktrees.iter().for_each(|worktree| append(worktree, &site.sources[0]));
    site.settle();
    crabbox();
    ssh();
    let [ours, bare] = race(site.runs, edit, [&crabbox, &ssh]);
    site.row("16 worktrees at once, one edit, loopback", Some(1.5)).print_times(&ours, "16 × bare ssh", &bare);

    // The program's own pages are shared, so they are left out.
    for (side, role) in [("keepers", Role::Keeper), ("agents", Role::Agent)] {
        let private = site.bed.processes(role).iter().map(|process| mebibytes(process, "RssAnon")).sum();
        site.row(&format!("16 worktrees, private memory of all {side}"), None).print_amount(private, "MiB");
    }
    site.forget();
    site.remove("tree-*");
}
