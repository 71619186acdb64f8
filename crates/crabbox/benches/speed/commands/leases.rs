//! Looking after leases, workspaces and caches.

use crabbox_testbed::HOST;

use super::{Rival, compare, crabbox, ssh};
use crate::race::{printing, timed};
use crate::site::{MIRROR, Site};

/// Leases besides the one on the box.
pub fn fill(site: &Site) {
    for _ in 0..site.by_size(0, 200) {
        crabbox(site, "warmup --provider local", "");
    }
}

pub fn all(site: &Site) {
    let stop = || {
        let time = crabbox(site, &format!("stop {HOST}"), "");
        crabbox(site, "warmup", "");
        time
    };
    let cases: [(&str, Rival); 3] = [
        ("`status`", &|| crabbox(site, &format!("status {HOST}"), "ready=true")),
        ("`warmup`", &|| crabbox(site, "warmup", "")),
        ("`stop`", &stop),
    ];
    for case in cases {
        compare(site, site.runs, case, ("bare ssh", &|| site.bare_ssh()));
    }

    let (runs, root) = (site.by_size(site.runs, site.few_runs()), site.bed.work_root().display().to_string());
    let doctor = || crabbox(site, "doctor", "ok ");
    compare(site, runs, ("`doctor`", &doctor), ("`git status` + ssh", &|| site.git_status() + site.bare_ssh()));

    let du = || ssh(site, &format!("du -s {root}/*"));
    let list = || printing(site.checkout.crabbox_command(&["list", "--host", HOST]), "  workspace ", 1);
    compare(site, runs, ("`list`", &list), ("ssh `du`", &du));
    compare(
        site,
        runs,
        ("`cleanup`, with nothing to remove", &|| crabbox(site, "cleanup --host box", "")),
        ("ssh `du`", &du),
    );

    site.rsync_and_ssh();
    site.leased_run();
    let inspect = || crabbox(site, &format!("inspect {HOST}"), "in_sync=true");
    let rsync = || timed(site.rsync(&site.checkout, &["--dry-run", "--delete", "./", &format!("{HOST}:{MIRROR}")])).0;
    compare(site, runs, ("`inspect`", &inspect), ("`rsync --dry-run`", &rsync));

    let (cache, folders) = (format!("{root}/.crabbox-cache/npm"), site.by_size(1, 200));
    let fill = || {
        ssh(
            site,
            &format!("for d in $(seq -f {cache}/%g {folders}); do mkdir -p $d; cd $d; seq 100 | xargs touch; done"),
        )
    };
    fill();
    let (stats, du) = (|| crabbox(site, "cache stats", "npm"), || ssh(site, &format!("du -s {cache}")));
    compare(site, runs, ("`cache stats`", &stats), ("ssh `du`", &du));
    let filled = |empty: Rival| {
        fill();
        empty()
    };
    let purge = || filled(&|| crabbox(site, "cache purge --kind npm --force", "purged npm"));
    compare(site, runs, ("`cache purge`", &purge), ("ssh `rm`", &|| filled(&|| ssh(site, &format!("rm -r {cache}")))));
}
