//! Choosing the job, its steps and its matrix entry; trust; `init`; jobs of the config.

use crate::fixture::{Mode, tests};
use crate::{WORKFLOW, hydrate, set_steps};

const CI: &str = r#"
on: push
jobs:
  deploy:
    steps:
      - run: echo >~/deployed
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        node: ["20.10", 22]
        include:
          - {node: 22, channel: current}
    steps:
      - uses: actions/checkout@v4
      - name: Install
        id: install
        run: echo "ENTRY=${{ matrix.os }} ${{ matrix.node }} ${{ matrix.channel }}" >>$GITHUB_ENV
      - name: "Unit: all"
        run: npm test
"#;

tests!([local, ssh]: steps_need_trust_that_lapses_when_they_change);

#[test]
fn the_end_of_the_set_up_is_proposed_and_never_guessed() {
    let (bed, app) = Mode::Local.app();
    app.write(WORKFLOW, CI);
    let with = |settings: &str| app.write(".crabbox.yaml", format!("actions: {{workflow: ci.yml, {settings}}}"));
    with("");
    app.run(&[], "true").fails(2, &["several jobs", "actions.job", "deploy, test"]);
    with("job: test");
    let steps = ["ci.yml:16: Run actions/checkout@v4", "ci.yml:17: Install", "actions.until: \"Unit: all\""];
    app.run(&[], "true").fails(2, &steps);
    app.crabbox(&["trust"]).succeeds().says("actions.until");
    with("job: deploy");
    hydrate(&app, &[]).fails(2, &["actions.until"]);
    with("job: test, until: Tests");
    hydrate(&app, &[]).fails(2, &["no such step", "Unit: all"]);
    with("job: test, until: 'unit: ALL', matrix: {nod: 1}");
    hydrate(&app, &[]).fails(2, &["ci.yml:10", "\"nod\""]);
    assert!(!bed.box_home().path().join("deployed").exists());

    let entries = [
        ("[]", "windows-latest 20.10"),
        ("{node: 22}", "windows-latest 22 current"),
        ("[node=24.0]", "windows-latest 24.0"),
    ];
    for (matrix, entry) in entries {
        with(&format!("job: test, until: npm test, matrix: {matrix}"));
        app.sh("crabbox trust");
        assert_eq!(app.output("echo $ENTRY").trim_end(), entry);
    }
    // What flags asked for stands until an input changes.
    hydrate(&app, &["--matrix", "os=mine"]).succeeds();
    assert_eq!(app.output("echo $ENTRY"), "mine 24.0\n");
    hydrate(&app, &["--until", "install"]).succeeds();
    assert_eq!(app.output("echo $ENTRY"), "\n");
}

fn steps_need_trust_that_lapses_when_they_change(mode: Mode) {
    let (_bed, app) = mode.app();
    let action =
        |word: &str| format!("runs: {{using: composite, steps: [{{shell: sh, run: echo A={word} >>$GITHUB_ENV}}]}}");
    app.write("setup/action.yml", action("one"));
    set_steps(&app, "- {name: Prepare, uses: ./setup}");
    app.sh("crabbox trust --revoke");
    let refused = || drop(app.run(&[], "echo ran").fails(2, &["approval", "Prepare", "crabbox trust"]).prints(""));
    refused();
    let listed = app.sh("crabbox trust");
    assert!(listed.contains(r#""uses": "./setup""#) && listed.contains("echo A=one"), "{listed}");
    assert_eq!(app.output("echo $A"), "one\n");

    app.write("setup/action.yml", action("two"));
    refused();
    app.sh(&format!("crabbox trust; sed -i 's/^on: push/env: {{BASH_ENV: x}}/' {WORKFLOW}"));
    refused();
    app.run(&["--no-hydrate"], "echo $A").succeeds().prints("one\n");
    // Other jobs, and comments, are not what was approved.
    app.sh(&format!("crabbox trust; printf '  # note\\n  other: {{steps: []}}\\n' >>{WORKFLOW}"));
    app.sh("git add -A; git commit -qm steps; git worktree add -q ../second");
    assert_eq!(app.at("../second").output("echo $A"), "two\n");
}

#[test]
fn init_proposes_settings_that_work() {
    let (_bed, app) = Mode::Local.app();
    app.write(WORKFLOW, CI);
    app.write(".github/workflows/a-release.yml", "jobs: {release: {steps: [{run: make publish}]}}");
    app.write(".github/workflows/broken.yml", "jobs: [");
    app.crabbox(&["init"]).succeeds().says("workflow: ci.yml").says("until: \"Unit: all\"").says("crabbox trust");
    app.sh("crabbox trust");
    assert_eq!(app.output("echo $ENTRY"), "ubuntu-latest 20.10\n");
}

#[test]
fn a_workflow_written_for_the_marker_runs_whole() {
    let (_bed, app) = Mode::Ssh.app();
    app.sh("crabbox init --workflow");
    let step = r#"      - run: mkdir ~/tools; echo ~/tools >>$GITHUB_PATH; echo "for ${{ inputs.crabbox_id }}""#;
    let text = app.sh("cat .github/workflows/crabbox.yml").replace("      # Add your own set-up steps here.", step);
    let text = text
        .replace("  hydrate:", "  other:")
        .replace("WORKSPACE=$GITHUB_WORKSPACE", "WORKSPACE=$GITHUB_WORKSPACE/src");
    app.write(".github/workflows/crabbox.yml", text.replace("export PATH=", "export SOURCED=yes PATH="));
    hydrate(&app, &["-f", "colour=red"]).succeeds().says("\nfor static_box\n").says("no input \"colour\"");
    assert_eq!(app.output("echo $SOURCED ${PWD##*/}; echo $PATH | grep -c /tools:"), "yes src\n1\n");
}

#[test]
fn a_job_hydrates_if_it_says_so() {
    let (_bed, app) = Mode::Local.app();
    set_steps(&app, "- run: echo BY=ci >>$GITHUB_ENV");
    let inputs = "on: {workflow_dispatch: {inputs: {suite: {default: all}}}}";
    let other = crate::workflow("- run: echo BY=${{ inputs.suite }} >>$GITHUB_ENV").replace("on: push", inputs);
    app.write(".github/workflows/other.yml", other);
    let config = "actions: {workflow: ci.yml}\njobs:\n  bare: {command: 'echo [$BY]', shell: true}\n  \
        own: {command: printenv BY, hydrate: {actions: true}, actions: {workflow: other.yml, fields: [suite=smoke]}}";
    app.write(".crabbox.yaml", config);
    app.crabbox(&["job", "run", "bare"]).succeeds().prints("[]\n");
    app.crabbox(&["job", "run", "bare", "--github-runner"]).fails(2, &["hydrate: {actions: true}"]);
    app.crabbox(&["job", "run", "own"]).fails(2, &["other.yml", "crabbox trust"]);
    app.sh("crabbox trust");
    app.crabbox(&["job", "run", "own"]).succeeds().prints("smoke\n");
    let lines = "crabbox actions hydrate --workflow other.yml --field 'suite=smoke'\ncrabbox run --label 'job own' -- printenv BY\n";
    assert_eq!(app.sh("crabbox job run own --dry-run"), lines);
    assert_eq!(app.output("echo $BY"), "ci\n");
}
