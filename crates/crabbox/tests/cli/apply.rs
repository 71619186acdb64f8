//! What a sync does to the workspace.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crabbox_testbed::Checkout;

use crate::fixture::{Mode, assert_syncs, tests};

tests!(all:
    every_kind_of_change_carries_over,
    changed_files_get_the_boxs_time_and_others_keep_theirs,
    box_edits_are_reverted_kept_aside_and_named,
    a_link_planted_on_the_box_is_not_followed,
);
tests!([local, ssh]:
    build_output_stays_unless_it_is_in_the_way,
    no_sync_leaves_the_workspace_alone,
    sync_only_prints_the_workspace,
    full_resync_wipes_the_workspace,
    a_lost_workspace_is_rebuilt,
    the_workspace_and_state_are_private,
);

fn every_kind_of_change_carries_over(mode: Mode) {
    let (_bed, app) = mode.app();
    assert_syncs(&app);
    let steps = [
        "echo two >a.txt; put new/nested/file Util.rs",
        "chmod +x a.txt",
        "chmod -x a.txt; chmod a-w Util.rs",
        "chmod u+w Util.rs; echo edited >Util.rs; chmod a-w Util.rs",
        "mv Util.rs util.rs; rm new/nested/file",
        "rm -r src; put src",
        "rm src; ln -s new src",
        "ln -sfn a.txt src",
        "rm src; put src/lib.rs; rm a.txt; put a.txt/inside",
        "mv util.rs swap; mv src/lib.rs util.rs; mv swap src/lib.rs",
        "for n in $(seq 250); do echo >src/$n; done; git add -A; git commit -qm many",
        "git checkout -q HEAD~",
        "rm -r ./* .gitignore",
    ];
    for step in steps {
        println!("{step}");
        app.sh(step);
        app.crabbox(&["sync-plan"]).succeeds();
        assert_syncs(&app);
    }
}

fn changed_files_get_the_boxs_time_and_others_keep_theirs(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("echo old >../copy; touch -d 2001-01-01 ../copy a.txt");
    let workspace = app.sync();
    let modified = |path| fs::metadata(workspace.path().join(path)).unwrap().modified().unwrap();
    app.output("touch build");
    let untouched = modified("src/lib.rs");

    app.sh("mv ../copy a.txt; touch src/lib.rs");
    assert_eq!(app.output("cat a.txt"), "old\n");
    assert!(modified("a.txt") >= modified("build"), "a build would not notice the change");
    assert_eq!(modified("src/lib.rs"), untouched);
}

fn box_edits_are_reverted_kept_aside_and_named(mode: Mode) {
    let (_bed, app) = mode.app();
    let workspace = app.sync();
    app.output("echo box >a.txt; rm -r src/deep; chmod +x src/lib.rs");
    assert_eq!(app.output("true"), "");
    workspace.tree().assert_equals(&app.git_tree());

    // This time between runs, with the size and time unchanged.
    workspace.sh("cp -p a.txt ../was; echo BOX >a.txt; touch -r ../was a.txt; rm ../was");
    app.run(&[], "cat a.*").succeeds().prints("one\n").says("a.txt");
    assert_eq!(workspace.sh("cat ../.crabbox/kept/*/a.txt | LC_ALL=C sort"), "BOX\nbox\n");
    app.run(&[], "true").succeeds().omits("a.txt");
}

fn a_link_planted_on_the_box_is_not_followed(mode: Mode) {
    let (bed, app) = mode.app();
    bed.root().sh("put outside/lib.rs outside/deep/mod.rs outside/a.txt");
    let outside = bed.root().at("outside");
    let before = outside.tree();
    app.output(&format!("rm -r src a.txt; ln -s {0} src; ln -s {0}/a.txt a.txt", outside.path().display()));
    app.sh("echo edited | tee a.txt >src/lib.rs; rm src/deep/mod.rs");
    assert_syncs(&app);
    outside.tree().assert_equals(&before);
}

fn build_output_stays_unless_it_is_in_the_way(mode: Mode) {
    let (_bed, app) = mode.app();
    app.output("mkdir -p build folder/sub; touch build/out src/lib.o stray file same folder/sub/x");
    app.sh("rm -r src; put file/inside folder same");
    let found = app.output("find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs; cat same");
    assert_eq!(found, "./.gitignore ./a.txt ./build/out ./file/inside ./folder ./same ./src/lib.o ./stray\nsame\n");
}

fn no_sync_leaves_the_workspace_alone(mode: Mode) {
    let (_bed, app) = mode.app();
    app.output("echo box >src/lib.rs");
    app.write("a.txt", "two\n");
    app.run(&["--no-sync"], "cat a.txt src/lib.rs").succeeds().prints("one\nbox\n");
    assert_syncs(&app);
}

fn sync_only_prints_the_workspace(mode: Mode) {
    let (_bed, app) = mode.app();
    let printed = app.crabbox(&["run", "--sync-only"]).succeeds().stdout;
    let workspace = app.at(printed.strip_prefix("synced ").expect("the documented line").trim_end());
    workspace.tree().assert_equals(&app.git_tree());
    assert_eq!(workspace.path(), app.sync().path());
}

fn full_resync_wipes_the_workspace(mode: Mode) {
    let (_bed, app) = mode.app();
    for flag in ["--full-resync", "--fresh-sync"] {
        app.output("mkdir build; touch build/out stray; chmod a-w build");
        app.run(&[flag], "ls").succeeds().prints("a.txt\nsrc\n");
    }
    assert_syncs(&app);
}

fn a_lost_workspace_is_rebuilt(mode: Mode) {
    let (bed, app) = mode.app();
    let workspace = app.sync();
    for lost in [workspace.path(), &bed.work_root(), &bed.home().path().join(".config")] {
        println!("without {lost:?}");
        bed.root().with_env("LOST", lost).sh("rm -rf \"$LOST\"");
        assert_syncs(&app);
    }
}

fn the_workspace_and_state_are_private(mode: Mode) {
    let (bed, app) = mode.app();
    let before = app.tree();
    let workspace = app.sync();
    app.crabbox(&["warmup"]).succeeds();
    let private: [Checkout; 4] =
        [workspace.at("../.crabbox"), workspace, bed.home().at(".config/crabbox/state"), bed.root().at("run/crabbox")];
    for folder in private {
        assert_eq!(fs::metadata(folder.path()).unwrap().mode() & 0o777, 0o700, "{:?}", folder.path());
    }
    app.tree().assert_equals(&before);
}

#[test]
fn deletions_can_be_turned_off() {
    let (_bed, app) = Mode::Local.app();
    let app = app.with_env("CRABBOX_SYNC_DELETE", "false");
    app.sync();
    app.sh("rm src/lib.rs; echo two >a.txt");
    assert_eq!(app.output("cat a.txt src/lib.rs"), "two\nsrc/lib.rs\n");
}
