//! Runs that bring something back. The peer runs the same script in rsync's copy, and then fetches what it wrote.

use crabbox_testbed::{HOST, noise};

use super::{compare, crabbox, ssh};
use crate::race::{printing, timed};
use crate::site::{MIRROR, Site};

pub fn all(site: &Site) {
    let (files, bytes, tests) = (site.by_size(10, 1000), site.by_size(1 << 10, 64 << 20), site.by_size(10, 20_000));
    let (runs, back) = (site.by_size(site.runs, site.few_runs()), site.bed.root().path().join("back"));
    let there = |script: &str| ssh(site, &format!("cd {MIRROR}; {script}"));
    let run = |flags: &[&str], script: &str| {
        timed(site.checkout.crabbox_command(&[&["run"], flags, &["--", "sh", "-c", script]].concat())).0
    };
    let scp = |name: &str| timed(site.scp(&[&format!("{HOST}:{MIRROR}/{name}"), &back.to_string_lossy()])).0;
    site.checkout.sh("echo /out >>.git/info/exclude");
    site.bed.box_home().write("program", noise(0, bytes));
    site.bed.box_home().write("junit.xml", report(tests));

    let build = "mkdir -p out; cp ~/program out";
    let download = || {
        let time = run(&["--download", "out/program=out/program"], build);
        site.checkout.sh("cmp out/program ../box/program; rm out/program");
        time
    };
    compare(site, runs, ("`run --download`", &download), ("ssh + scp", &|| there(build) + scp("out/program")));

    let write = format!("for n in $(seq {files}); do echo $n >out/$n.log; done");
    let artifacts = || run(&["--require-artifact", "out/*.log"], &write);
    let tar = || there(&format!("{write}; tar cz out/*.log"));
    compare(site, runs, ("`run --artifact-glob`", &artifacts), ("ssh `tar`", &tar));

    let test = "cp ~/junit.xml out";
    let reading = |flags: &[&str]| {
        let time = run(flags, test);
        crabbox(site, "results", &format!("tests={tests} "));
        time
    };
    let (named, found) = (|| reading(&["--junit", "out/junit.xml"]), || reading(&["--results-auto"]));
    compare(site, runs, ("`run --junit`", &named), ("ssh + scp", &|| there(test) + scp("out/junit.xml")));
    let find = || there(&format!("{test}; find . -name '*.xml' -newer ~/junit.xml -exec cat {{}} +"));
    compare(site, runs, ("`run --results-auto`", &found), ("ssh `find`", &find));
    let cat = || printing(site.bed.box_home().command("cat", &["junit.xml"]), "<testcase", tests);
    compare(site, site.runs, ("`results`", &|| crabbox(site, "results", "failed:")), ("`cat`", &cat));

    let changed = site.sources.iter().step_by(site.sources.len() / files).take(files);
    site.bed.box_home().write("changed", changed.map(|path| format!("{path}\n")).collect::<String>());
    let format = "while read -r path; do echo $$ >>\"$path\"; done <~/changed";
    let pull = || {
        // Neither is timed while it takes up what the other brought back.
        site.leased_run();
        let time = run(&["--pull"], format);
        let last = site.bed.box_home().sh("tail -n 1 changed");
        let printed = timed(site.checkout.crabbox_command(&["run", "--no-sync", "cat", last.trim_end()])).1;
        assert!(printed == timed(site.checkout.command("cat", &[last.trim_end()])).1, "an edit was not pulled");
        time
    };
    let rsync = || {
        site.rsync_and_ssh();
        there(format) + timed(site.rsync(&site.checkout, &[&format!("{HOST}:{MIRROR}/"), "--exclude=/out", "./"])).0
    };
    compare(site, runs, ("`run --pull`", &pull), ("ssh + rsync back", &rsync));

    let checksum = || site.run(&site.checkout, &["--checksum"]);
    let rsync = || timed(site.rsync(&site.checkout, &["--checksum", "./", &format!("{HOST}:{MIRROR}")])).0;
    compare(site, runs, ("`run --checksum`", &checksum), ("`rsync --checksum`", &rsync));
}

/// One test in a hundred fails.
fn report(tests: usize) -> String {
    let case = |number| {
        let failure =
            if number % 100 == 0 { r#"<failure message="expected 1, got 2">at parse.js:10</failure>"# } else { "" };
        format!("<testcase classname=\"parser\" name=\"case {number}\" time=\"0.01\">{failure}</testcase>\n")
    };
    format!("<testsuite name=\"unit\">\n{}</testsuite>\n", (0..tests).map(case).collect::<String>())
}
