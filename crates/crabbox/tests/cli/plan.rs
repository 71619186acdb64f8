//! What `sync-plan` prints.

use crabbox_testbed::{Checkout, Testbed};
use insta::assert_snapshot;

use crate::fixture::{MIB, Mode, json};

/// One edited, one untracked, two deleted and one protected file, among folders of several depths.
fn project(mode: Mode) -> (Testbed, Checkout) {
    let bed = mode.bed();
    let app = bed.repo("app", "put README gone/a gone/b web/dist/stub.html");
    for (path, len) in [("assets/demo.mp4", 3 * MIB / 2), ("internal/cli/a.go", 2048), ("internal/cli/sub/b.go", 2048)]
    {
        app.write(path, vec![b'x'; len]);
    }
    app.sh("git add -A; git commit -qm more; rm -r gone; echo more >>README; put internal/new.go web/dist/out.js");
    (bed, app)
}

#[test]
fn text_lists_totals_and_hotspots() {
    let (_bed, app) = project(Mode::Local);
    let plan = app.crabbox(&["sync-plan"]).succeeds();
    assert_snapshot!(format!("{}--- stderr\n{}", plan.stdout, plan.stderr));
}

#[test]
fn json_has_the_documented_shape() {
    let (_bed, app) = project(Mode::Local);
    assert_snapshot!(format!("{:#}", json(&app, &["sync-plan", "--limit", "2"])));
}

#[test]
fn the_plan_is_the_same_from_a_subdirectory_and_beside_a_keeper() {
    let (_bed, app) = project(Mode::Local);
    let cold = json(&app.with_env("CRABBOX_NO_KEEPER", "1"), &["sync-plan"]);
    let run = app.run(&[], "true").succeeds();
    assert_eq!(json(&app.at("internal/cli"), &["sync-plan"]), cold);

    let counts = |set: &str| format!("{} files, {}", cold[set]["files"], cold[set]["humanBytes"].as_str().unwrap());
    run.says(&format!("sync candidate: {} dirty_delta={}\n", counts("candidate"), counts("dirtyDelta")));
}

#[test]
fn the_dirty_delta_follows_content_not_timestamps() {
    let (_bed, app) = Mode::Local.app();
    app.sync();
    let steps = [
        ("touch a.txt; put ignored.log", 0),
        ("echo two >a.txt", 1),
        ("git add a.txt", 1),
        ("chmod +x src/lib.rs; put new", 3),
        ("git add -A; git commit -qm next", 0),
        ("git reset -q --soft HEAD~", 3),
        ("git reset -q --hard; git rm -q a.txt", 1),
    ];
    for (step, dirty) in steps {
        app.sh(step);
        assert_eq!(json(&app, &["sync-plan"])["dirtyDelta"]["files"], dirty, "after {step}");
        let run = app.run(&[], "true").succeeds();
        drop(if dirty == 0 { run.omits("dirty_delta") } else { run.says(&format!("dirty_delta={dirty} file")) });
    }
}

#[test]
fn protected_examples_are_bounded() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "for n in 1 2 3 4 5 6 7; do put dist/$n; done");
    let protected = &json(&app, &["sync-plan"])["protectedTrackedFiles"];
    assert_eq!(protected["count"], 7);
    assert_eq!(protected["examples"].as_array().unwrap().len(), 5);
}

#[test]
fn planning_needs_no_network_or_lease() {
    let (bed, app) = project(Mode::Ssh);
    assert_eq!(json(&app, &["sync-plan"])["candidate"]["files"], 6);
    assert_eq!(bed.link().take_traffic().connections, 0);
    app.crabbox(&["list"]).succeeds().omits("lease=");
}

#[test]
fn the_limit_must_be_positive() {
    let (_bed, app) = Mode::Local.app();
    for limit in ["--limit=0", "--limit=-1"] {
        app.crabbox(&["sync-plan", limit]).fails(2, &["limit"]).prints("");
    }
}

#[test]
fn a_closed_pipe_ends_the_plan_quietly() {
    let (_bed, app) = Mode::Local.app();
    (0..1000).for_each(|n| app.write(format!("{n:0200}"), ""));
    let piped = app.spawn_sh("{ crabbox sync-plan --limit 1000; echo $? >../status; } | head -c 4; cat ../status");
    assert_eq!(piped.finish().succeeds().prints("sync0\n").stderr, "");
}
