//! Runs that overlap.

use crate::fixture::{Mode, paused_run, tests};

tests!(all: a_different_tree_waits_its_turn);
tests!([local, ssh]: equal_trees_share_until_one_drifts, a_run_that_pulls_shares_with_nobody, two_checkouts_run_side_by_side);

fn a_different_tree_waits_its_turn(mode: Mode) {
    let (bed, app) = mode.app();
    let first = paused_run(&app, &[], "printf $CRABBOX_RUN_ID >~/holder", "cat a.txt");
    let holder = bed.box_home().sh("cat holder");
    app.write("a.txt", "two\n");
    app.run(&["--wait-timeout", "100ms"], "echo started").fails(7, &[]).says(&holder).prints("");

    let [second, abandoned] = ["cat a.txt", "echo started"].map(|script| app.spawn_run(&[], script));
    abandoned.await_output(&holder);
    abandoned.interrupt();
    abandoned.wait().exits(130).prints("");
    second.await_output(&holder);
    first.finish().succeeds().prints("one\n");
    second.finish().succeeds().prints("two\n").says("crabbox cancel");
}

fn equal_trees_share_until_one_drifts(mode: Mode) {
    let (_bed, app) = mode.app();
    let building = paused_run(&app, &[], "mkdir build; echo built >build/out", "");
    assert_eq!(app.output("cat build/out"), "built\n");
    app.run(&["--full-resync", "--wait-timeout", "100ms"], "true").fails(7, &[]);
    building.finish().succeeds();

    let editing = paused_run(&app, &[], "echo drifted >a.txt", "cat a.txt");
    app.run(&["--wait-timeout", "100ms"], "echo started").fails(7, &[]).prints("");
    editing.finish().succeeds().prints("drifted\n");
}

fn a_run_that_pulls_shares_with_nobody(mode: Mode) {
    let (_bed, app) = mode.app();
    for (first, second) in [("--pull", "--quiet"), ("--quiet", "--pull")] {
        let running = paused_run(&app, &[first], "", "");
        app.run(&[second, "--wait-timeout", "100ms"], "echo started").fails(7, &["in use"]).prints("");
        running.finish().succeeds();
    }
}

fn two_checkouts_run_side_by_side(mode: Mode) {
    let bed = mode.bed();
    let runs = ["left", "right"].map(|side| {
        let app = bed.repo(&format!("{side}/app"), &format!("put {side}"));
        (side, paused_run(&app, &[], "", "ls"))
    });
    for (side, running) in runs {
        running.finish().succeeds().prints(&format!("{side}\n"));
    }
}
