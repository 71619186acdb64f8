//! Each shard has a workspace of its own, and all have the same tree.

use crabbox_testbed::{Checkout, Testbed, noise, wait_until};
use serde_json::json;

use crate::fixture::{self, MIB, Mode, tests};
use crate::{column, shards, sorted, spawn_shards};

tests!([local, ssh]: each_shard_has_a_workspace_that_lasts, kept_leases_can_be_stopped_one_by_one);

fn each_shard_has_a_workspace_that_lasts(mode: Mode) {
    let (_bed, app) = mode.app();
    app.write("large", noise(1, 6 * MIB));
    shards(&app, 3, &[], "echo {{index}} >mine.log").succeeds();
    app.sh("echo two >a.txt; git rm -q src/lib.rs");
    let outcome = shards(&app, 3, &[], "test $(cat mine.log) = {{index}} && rm mine.log && pwd").succeeds();
    assert_eq!(sorted(&outcome).len(), 3);
    for line in sorted(&outcome) {
        let workspace = app.at(line.split_once(' ').unwrap().1);
        workspace.tree().assert_equals(&app.git_tree());
        assert_eq!(workspace.sh("git status --short"), app.sh("git status --short"));
    }
}

fn kept_leases_can_be_stopped_one_by_one(mode: Mode) {
    let (bed, app) = mode.app();
    let outcome = shards(&app, 2, &["--json", "--keep", "--slug", "part"], "sleep 600 >/dev/null 2>&1 &").succeeds();
    assert_eq!(column(&outcome.json(), "slug"), json!(["part-1", "part-2"]));
    for (slug, left) in [("part-1", 2), ("part-2", 1)] {
        wait_until("the other daemons live", || fixture::sleepers(&bed) == left);
        app.crabbox(&["stop", slug]).succeeds();
    }
    wait_until("the daemons end", || fixture::sleepers(&bed) == 0);
}

/// Lets one ssh connect at once, and keeps the others waiting until `go` is in the client's home.
fn hold_back_all_but_one(bed: &Testbed) {
    bed.root().sh(r#"sed -i '1a mkdir ~/first 2>/dev/null || until [ -e ~/go ]; do sleep 0.02; done' bin/ssh"#);
}

fn await_first_sync(bed: &Testbed) {
    let find = format!("cat {}/*/*/a.txt 2>/dev/null || true", bed.work_root().display());
    wait_until("one box has the tree", || !bed.root().sh(&find).is_empty());
}

fn edit_and_commit(app: &Checkout) {
    app.sh("echo two >a.txt; put new.txt; git add -A; git commit -qm later");
}

/// What the shards print, less the prefix.
#[track_caller]
fn assert_all_see(outcome: crabbox_testbed::Outcome, text: &str) {
    assert_eq!(sorted(&outcome.succeeds()), [1, 2, 3].map(|index| format!("[{index}/3] {text}")));
}

const DESCRIBE: &str = "echo $(cat a.txt) $(ls) $(git log -1 --format=%s) $(git status --short)";

#[test]
fn edits_after_the_scan_reach_no_shard() {
    let (bed, app) = Mode::Ssh.app();
    shards(&app, 3, &[], "true").succeeds();
    hold_back_all_but_one(&bed);
    let running = spawn_shards(&app, 3, &[], DESCRIBE);
    wait_until("the scan is over", || bed.home().path().join("first").exists());
    edit_and_commit(&app);
    bed.home().write("go", "");
    assert_all_see(running.finish(), "one a.txt src base");
}

#[test]
fn a_late_box_gets_the_bytes_that_the_first_was_sent() {
    let (bed, app) = Mode::Ssh.app();
    hold_back_all_but_one(&bed);
    let running = spawn_shards(&app, 3, &[], DESCRIBE);
    await_first_sync(&bed);
    edit_and_commit(&app);
    bed.home().write("go", "");
    assert_all_see(running.finish(), "one a.txt src base");
}

#[test]
fn an_edit_that_overtakes_one_sync_reaches_every_shard() {
    let (bed, app) = Mode::Ssh.app();
    // Without a temporary folder no frame is kept, so the late boxes need the file as it no longer is.
    hold_back_all_but_one(&bed);
    let running = spawn_shards(&app.with_env("TMPDIR", "/nonexistent"), 3, &[], DESCRIBE);
    await_first_sync(&bed);
    edit_and_commit(&app);
    bed.home().write("go", "");
    assert_all_see(running.finish(), "two a.txt new.txt src later");
}

#[test]
fn ctrl_c_while_a_box_is_late_starts_nothing() {
    let (bed, app) = Mode::Ssh.app();
    hold_back_all_but_one(&bed);
    let running = spawn_shards(&app, 3, &[], "touch ~/ran");
    await_first_sync(&bed);
    running.interrupt();
    running.finish().exits(130).says("canceled=3");
    assert!(!bed.box_home().path().join("ran").exists());
}

#[test]
fn each_workspace_is_hydrated_once() {
    let (_bed, app) = Mode::Local.app();
    let workflow = "on: workflow_dispatch\njobs:\n  hydrate:\n    runs-on: ubuntu-latest\n    steps:\n      \
        - run: echo ready >>setup.log\n";
    app.write(".github/workflows/setup.yml", workflow);
    app.write(".crabbox.yaml", "actions:\n  workflow: .github/workflows/setup.yml\n");
    app.crabbox(&["trust"]).succeeds();
    for _ in 0..2 {
        assert_all_see(shards(&app, 3, &[], "cat setup.log"), "ready");
    }
}
