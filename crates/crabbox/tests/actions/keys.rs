//! When a workspace is hydrated, and when it is left alone.

use crabbox_testbed::{Direction, Role, wait_until};

use crate::fixture::{Mode, tests, until_file};
use crate::{COUNT, WORKFLOW, hydrate, hydrations, with_steps};

tests!([local, ssh, ssh_without_keeper]: only_a_change_of_its_inputs_hydrates_again);
tests!([local, ssh]: runs_that_start_together_hydrate_once);

fn only_a_change_of_its_inputs_hydrates_again(mode: Mode) {
    let steps = format!(
        "- run: {COUNT}\n- uses: ./tools/setup\n  with: {{folder: config, tool-version-file: .tool}}\n\
         - run: echo ${{{{ hashFiles('**/*.toml') }}}}"
    );
    let (bed, app) = with_steps(mode, &steps);
    let hashing = "echo ${{ hashFiles(format('{0}/{1}/*.json', github.workspace, inputs.folder)) }}";
    let action =
        format!("inputs: {{folder: {{}}}}\nruns: {{using: composite, steps: [{{shell: sh, run: \"{hashing}\"}}]}}");
    app.write("tools/setup/action.yaml", action);
    app.sh("crabbox trust");
    let changes = [
        ("true", true),
        ("echo two >a.txt; put other/a.json; git add -A; git commit -qm more", false),
        ("put web/pnpm-lock.yaml", true),
        ("touch web/pnpm-lock.yaml; put build/Cargo.lock", false),
        ("echo 2 >>web/pnpm-lock.yaml", true),
        ("rm -r web", true),
        ("put src/deep/a.toml", true),
        ("put config/a.json", true),
        ("put tools/setup/helper.sh", true),
        ("put .tool", true),
        (&format!("echo '# a note' >>{WORKFLOW}"), true),
    ];
    let mut expected = 0;
    for (change, counts) in changes {
        app.sh(change);
        app.output("true");
        expected += usize::from(counts);
        assert_eq!(hydrations(&bed), expected, "after `{change}`");
    }
    bed.kill(Role::Keeper);
    app.output("true");
    app.sh("put go.sum");
    app.run(&["--no-hydrate"], "true").succeeds();
    app.run(&["--no-sync"], "true").succeeds();
    app.sh("crabbox run --sync-only; rm go.sum");
    app.output("true");
    assert_eq!(hydrations(&bed), expected);
    app.run(&["--full-resync"], "true").succeeds();
    assert_eq!(hydrations(&bed), expected + 1);
}

#[test]
fn a_hydrated_run_takes_one_round_trip() {
    let (bed, app) = with_steps(Mode::Ssh, "- run: echo A=b >>$GITHUB_ENV");
    app.sh("put Cargo.lock");
    let said = hydrate(&app, &[]).succeeds().stdout;
    assert!(said.starts_with("actions hydrated local id=static_box slug=box workspace=/"), "{said}");
    assert!(said.contains(" run_id=") && said.contains("\nactions hydrate complete total="), "{said}");
    app.sh("echo two >a.txt");
    bed.link().only(Direction::Up);
    let running = app.spawn_run(&[], "echo $A >~/started");
    wait_until("the command starts with no answer from the box", || bed.box_home().path().join("started").exists());
    bed.link().restore();
    running.finish().succeeds();
    assert_eq!(bed.box_home().sh("cat started"), "b\n");
}

fn runs_that_start_together_hydrate_once(mode: Mode) {
    let steps = format!("- name: One\n  run: {COUNT}; echo begun; {}\n- run: echo A=b >>$GITHUB_ENV", until_file("go"));
    let (bed, app) = with_steps(mode, &steps);
    // Each command ends only once all have started.
    let script = "echo >>~/started; until [ $(wc -l <~/started) = 3 ]; do sleep 0.02; done; echo $A";
    let mut runs = vec![app.spawn_run(&[], script), app.spawn_run(&[], script)];
    wait_until("one of them hydrates", || hydrations(&bed) > 0);
    runs.push(app.spawn_run(&[], script));
    runs[2].await_output("(hydration)");
    bed.box_home().write("go", "");
    runs.into_iter().for_each(|running| drop(running.finish().succeeds().prints("b\n")));
    assert_eq!(hydrations(&bed), 1);
}

#[test]
fn a_lock_file_that_changes_during_a_hydration_counts() {
    let steps = format!("- name: One\n  run: {COUNT}; cp yarn.lock ~/installed; echo begun; {}", until_file("go"));
    let (bed, app) = with_steps(Mode::Ssh, &steps);
    app.write("yarn.lock", "old");
    let running = app.spawn_run(&[], "cat ~/installed yarn.lock");
    running.await_output("begun");
    app.write("yarn.lock", "new");
    bed.box_home().write("go", "");
    running.finish().succeeds().prints("newnew");
    assert_eq!(hydrations(&bed), 2);
}

#[test]
fn watch_and_shard_hydrate_by_themselves() {
    let (bed, app) =
        with_steps(Mode::Local, &format!("- run: test -s uv.lock; {COUNT}; echo LOCK=$(cat uv.lock) >>$GITHUB_ENV"));
    let watching = app.spawn(&["watch", "--", "sh", "-c", "echo saw $LOCK $(cat a.txt)"]);
    watching.await_output("it exited 1");
    app.sh("echo 1 >../lock; mv ../lock uv.lock");
    watching.await_output("saw 1 one");
    app.sh("echo two >../a; mv ../a a.txt");
    watching.await_output("saw 1 two");
    app.sh("echo 2 >../lock; mv ../lock uv.lock");
    watching.await_output("saw 2 two");
    watching.interrupt();
    watching.finish().succeeds();
    assert_eq!(hydrations(&bed), 2);

    app.write("uv.lock", "3");
    let shards = app.crabbox(&["shard", "--count", "2", "--", "sh", "-c", "echo saw $LOCK"]).succeeds();
    assert_eq!(shards.stdout.matches("saw 3").count(), 2, "{shards:?}");
}

#[test]
fn the_scripts_that_steps_call_count() {
    let steps = format!(
        "- run: {COUNT}; sh \"$GITHUB_WORKSPACE/ci/setup.sh\" src\n- run: cd inner; ./prepare\n  working-directory: web\n\
         - run: command -v make || cat a.txt"
    );
    let (bed, app) = with_steps(Mode::Local, &steps);
    app.write("ci/setup.sh", ". \"$(dirname \"$0\")/lib.sh\"\n# other.sh\n");
    app.write("ci/lib.sh", "true\n");
    app.write("web/inner/prepare", "#!/bin/sh\n");
    app.sh("chmod +x web/inner/prepare; put Makefile ci/other.sh");
    let mut expected = 1;
    app.output("true");
    let counting = ["ci/setup.sh", "ci/lib.sh", "web/inner/prepare", "Makefile"];
    for file in counting.into_iter().chain(["a.txt", "src/lib.rs", "ci/other.sh"]) {
        app.sh(&format!("echo true >>{file}"));
        app.output("true");
        expected += usize::from(counting.contains(&file));
        assert_eq!(hydrations(&bed), expected, "after a change to {file}");
    }
}

tests!([local, ssh]: the_first_shard_to_hydrate_has_the_tool_cache_to_itself);

fn the_first_shard_to_hydrate_has_the_tool_cache_to_itself(mode: Mode) {
    // The first installs once it is told to. The others end only if they run side by side.
    let steps = format!(
        "- run: |\n    {COUNT}\n    if mkdir $RUNNER_TOOL_CACHE/tool; then {}; touch $RUNNER_TOOL_CACHE/tool/whole; exit; fi\n    \
         test -e $RUNNER_TOOL_CACHE/tool/whole\n    until [ $(wc -l <~/hydrations) = 3 ]; do sleep 0.02; done",
        until_file("go")
    );
    let (bed, app) = with_steps(mode, &steps);
    let shards = app.spawn(&["shard", "--count", "3", "--", "true"]);
    wait_until("one of them hydrates", || hydrations(&bed) > 0);
    app.run(&["--wait-timeout", "1s"], "true").fails(7, &["still being hydrated"]);
    assert_eq!(hydrations(&bed), 1);
    bed.box_home().write("go", "");
    shards.finish().succeeds();
    assert_eq!(hydrations(&bed), 3);
}
