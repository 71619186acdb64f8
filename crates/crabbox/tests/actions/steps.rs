//! What steps can do, and what they leave for later commands.

use crabbox_testbed::{BoxSpec, Running, wait_until};

use crate::fixture::{Mode, json, sleepers, ssh_bed, tests, timing, until_file, with_app};
use crate::tools::act;
use crate::{COUNT, WORKFLOW, hydrate, hydrations, set_steps, with_steps};

const GREET: &str = r#"
name: greet
description: greets
inputs:
  who: {description: whom}
  greeting: {description: how, default: "hello from ${{ github.job }}"}
outputs:
  line: {description: all of it, value: "${{ steps.inner.outputs.line }}"}
runs:
  using: composite
  steps:
    - id: inner
      shell: sh
      run: |
        echo "line=${{ inputs.greeting }}, ${{ inputs.who }}" >>"$GITHUB_OUTPUT"
        echo "FROM_ACTION=$LEVEL-${GITHUB_ACTION_PATH##*/}-$(cat a.txt)" >>"$GITHUB_ENV"
"#;

const SEMANTICS: &str = "\
22 plain yes job, from the workflow, in src
step step true true hydrate Linux one
false is a true text
and so is 0
a=b 2 skipped 1+2
success failure success
by awk
true true true else then
{é} true true true
HASH []
hello from hydrate, world caller-greet-one []";

tests!([local, ssh]:
    later_commands_get_the_variables_path_and_folder,
    a_failed_step_is_named_and_not_remembered,
    an_interrupt_or_a_timeout_ends_a_steps_processes,
    secrets_are_masked_and_never_stored,
);

#[test]
fn steps_behave_as_githubs_docs_say_and_as_act_does() {
    let (_bed, app) = Mode::Ssh.app();
    app.write(WORKFLOW, include_str!("semantics.yml"));
    app.write(".github/actions/greet/action.yml", GREET);
    let hash = app.sh("sha256sum a.txt src/lib.rs | cut -c-64 | tr a-f A-F | basenc -d --base16 | sha256sum");
    let expected = SEMANTICS.replace("HASH", &hash[..64]);
    let ours = hydrate(&app, &["--workflow", "ci.yml"]).succeeds();
    let marked =
        |text: &str, mark| Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once(mark)?.1))).join("\n");
    let lines = ours.stderr.lines().filter_map(|line| line.strip_prefix("= "));
    assert_eq!(Vec::from_iter(lines).join("\n"), expected, "{ours:?}");

    let theirs = Running::start(act(&app)).finish().succeeds();
    // act's hash depends on whether the host has a node, so that line is left out.
    let unhashed = |text: String| Vec::from_iter(text.lines().filter(|line| line.len() < 64).map(str::to_owned));
    assert_eq!(unhashed(marked(&theirs.stdout, "| = ")), unhashed(expected), "{theirs:?}");
}

fn later_commands_get_the_variables_path_and_folder(mode: Mode) {
    let (bed, app) = mode.app();
    app.write(".crabbox.yaml", "actions: {workflow: ci.yml, until: Test}");
    let workflow = format!(
        r#"
env: {{REGION: eu, CI: never}}
jobs:
  test:
    defaults: {{run: {{working-directory: ./src}}}}
    steps:
      - run: |
          {COUNT}; echo live >&2
          mkdir -p "$RUNNER_TOOL_CACHE/bin" ../build
          printf '#!/bin/sh\necho tool\n' >"$RUNNER_TOOL_CACHE/bin/tool"; chmod +x "$RUNNER_TOOL_CACHE/bin/tool"
          echo "$RUNNER_TOOL_CACHE/bin" >>"$GITHUB_PATH"
          printf 'NOTE<<.\ntwo\nlines\n.\n' >>"$GITHUB_ENV"
          cp ../a.txt ../build/installed; echo edited >../a.txt
        env: {{ONLY_HERE: x}}
      - run: grep edited ../a.txt
      - {{name: Test, run: exit 9}}
"#
    );
    // As an editor on Windows saves it.
    app.write(WORKFLOW, format!("\u{feff}{}", workflow.replace('\n', "\r\n")));
    app.sh("echo dirty >a.txt; crabbox trust");
    let script = r#"echo "${PWD##*/} $REGION $NOTE $(tool) $CI$ONLY_HERE"; cat ../build/installed ../a.txt"#;
    let first = app.with_env("CI", "mine").run(&["--timing-json"], script).succeeds();
    assert!(timing(&first)["hydrateMs"].is_u64() && timing(&first)["syncSkipped"] == false, "{first:?}");
    first
        .prints("src eu two\nlines tool mine\ndirty\ndirty\n")
        .says("\nlive\n")
        .says("workspace=actions")
        .says("reverted a.txt");
    let events = json(&app, &["events"]).to_string();
    assert!(events.contains("actions.hydrate.started") && events.contains("actions.hydrate.finished"), "{events}");

    app.sh("echo again >a.txt");
    let second = app.run(&["--timing-json"], script).succeeds().prints("src eu two\nlines tool never\ndirty\nagain\n");
    assert!(timing(&second)["hydrateMs"].is_null());
    assert_eq!(app.at("src/deep").output("echo ${PWD##*/}"), "deep\n");
    app.run(&["--no-sync"], "tool").succeeds().prints("tool\n");
    assert_eq!(hydrations(&bed), 1);
}

fn a_failed_step_is_named_and_not_remembered(mode: Mode) {
    let steps = format!(
        "- run: {COUNT}; echo HALF=done >>$GITHUB_ENV\n- {{name: Install, run: 'echo why; test -e ~/fixed'}}\n\
         - run: echo passed over\n- {{if: failure(), name: Tidy, run: echo tidied}}"
    );
    let (bed, app) = with_steps(mode, &steps);
    let failed = app.run(&["--timing-json"], "echo ran").fails(7, &["\"Install\"", "ci.yml:7", "exited 1"]);
    assert_eq!(timing(&failed)["blockedStage"], "install");
    failed.prints("").says("\ntidied\n").omits("passed over");
    assert!(json(&app, &["events"]).to_string().contains("actions.hydrate.failed"));
    app.run(&["--quiet"], "true").fails(7, &["Install"]).says("\nwhy\n");
    app.run(&["--no-hydrate"], "echo [$HALF]").succeeds().prints("[]\n");

    bed.box_home().write("fixed", "");
    assert_eq!(app.run(&["--quiet"], "echo $HALF").succeeds().prints("done\n").stderr, "");
    // A later failure undoes what was remembered.
    bed.box_home().sh("rm fixed");
    hydrate(&app, &[]).fails(7, &["Install"]);
    app.run(&[], "true").fails(7, &["Install"]);
    assert_eq!(hydrations(&bed), 5);
}

fn an_interrupt_or_a_timeout_ends_a_steps_processes(mode: Mode) {
    let steps = "- {name: Wait, run: 'sleep 600 & echo asleep; sleep 600', continue-on-error: true}\n- {if: always(), run: echo on >~/on}";
    let (bed, app) = with_steps(mode, steps);
    let running = app.spawn_run(&[], "echo ran");
    running.await_output("asleep");
    running.interrupt();
    running.finish().exits(130).prints("");
    assert!(!bed.box_home().path().join("on").exists());

    let slow = "timeout-minutes: 0.002, run: 'sleep 600 & sleep 600'";
    set_steps(
        &app,
        &format!(
            "- {{id: a, {slow}, continue-on-error: true}}\n- run: echo was ${{{{ steps.a.outcome }}}}\n- {{name: Slow, {slow}}}"
        ),
    );
    app.run(&[], "true").fails(7, &["Slow", "timeout-minutes"]).says("\nwas failure\n");
    wait_until("the steps' processes end", || sleepers(&bed) == 0);
}

fn secrets_are_masked_and_never_stored(mode: Mode) {
    let steps = r#"
- run: |
    echo "length ${#KEY} of ${{ secrets.deploy }} [${{ secrets.UNSET }}]"
    echo "COPY=$KEY" >>"$GITHUB_ENV"
    made=$(echo tuortniartlaer | rev)
    echo "::add-mask::$made"; echo "MADE=$made" >>"$GITHUB_ENV"; echo "made $made"
  env: {KEY: "${{ secrets.DEPLOY }}"}
- run: test "$COPY" = '${{ secrets.DEPLOY }}' && echo "copied $COPY $MADE"; echo KEPT=yes >>"$GITHUB_ENV""#;
    let (bed, app) = with_steps(mode, steps);
    let app = app.with_env("DEPLOY", "open-sesame");
    app.run(&[], "true")
        .fails(2, &["ci.yml:7", "DEPLOY", "--allow-env DEPLOY,UNSET", "--github-runner"])
        .omits("length");
    let ran = app.run(&["--allow-env", "DEPLOY,UNSET"], "echo $KEPT [$COPY$MADE]").succeeds().prints("yes []\n");
    ran.says("length 11 of *** []")
        .says("made ***")
        .says("copied *** ***")
        .says("no COPY, MADE")
        .omits("sesame")
        .omits("trout");
    assert_eq!(bed.root().sh("grep -rlI -D skip -a -e open-sesame -e realtraintrout . || true"), "");
}

#[test]
fn a_step_lives_through_a_lost_link_and_its_daemon_lives_on() {
    let steps = format!(
        "- run: sleep 600 &\n- name: Wait\n  run: {COUNT}; echo begun; {}\n- run: echo A=b >>$GITHUB_ENV",
        until_file("go")
    );
    let (bed, app) = with_steps(Mode::Ssh, &steps);
    let running = app.spawn_run(&["--keep"], "echo $A");
    running.await_output("begun");
    bed.link().cut();
    running.await_output("reconnected");
    bed.box_home().write("go", "");
    running.finish().succeeds().prints("b\n");
    assert_eq!((hydrations(&bed), sleepers(&bed)), (1, 1));
}

#[test]
fn a_box_needs_no_bash_git_or_tar() {
    let (bed, app) = with_app(ssh_bed(BoxSpec { busybox_only: true, ..BoxSpec::default() }));
    let action =
        "printf 'runs: {using: composite, steps: [{shell: sh, run: \"$GITHUB_ACTION_PATH/link\"}]}' >action.yml
        printf '#!/bin/sh\\necho FROM=afar >>$GITHUB_ENV' >tool; chmod +x tool; ln -s tool link; touch empty";
    crate::tools::publish(&bed, "acme/tool", action);
    let cache = "- uses: actions/cache@v4\n  with: {path: build, key: k}";
    set_steps(&app, &format!("- uses: acme/tool@v1\n{cache}\n- run: mkdir -p build; echo -n x >>build/n"));
    assert_eq!(app.output("echo $FROM"), "afar\n");
    app.run(&["--full-resync"], "cat build/n").succeeds().prints("xx");
}
