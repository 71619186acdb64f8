//! Where a set-up ends: no test or deploy step is taken for a part of it.

use crabbox_actions::{Choice, Workflow};

fn workflow(top: &str, step: &str) -> Workflow {
    let steps = format!("[{{name: This, {step}}}, {{name: Last, run: npm test}}]");
    Workflow::parse("ci.yml", &format!("{top}\njobs: {{test: {{steps: {steps}}}}}")).unwrap()
}

#[test]
fn the_proposal_stops_at_the_first_step_that_does_the_work() {
    let until = |step: &str| workflow("", step).propose().unwrap().until.unwrap();
    for command in ["npm ci", "make deps", "cargo install nextest", "uv sync --group test", "# test\\nyarn"] {
        assert_eq!(until(&format!("run: \"{command}\"")), "Last", "{command}");
    }
    for command in ["npm run test:ci", "npm run ci", "make ci", "cargo test --features sync", "pip install .; pytest"] {
        assert_eq!(until(&format!("run: \"{command}\"")), "This", "{command}");
    }
    assert_eq!(until("uses: ./.github/actions/setup"), "Last");
    assert_eq!(until("uses: ./.github/actions/deploy"), "This");
}

#[test]
fn a_mention_of_the_markers_folder_does_not_make_a_job_run_whole() {
    let runs_whole = |top, step| workflow(top, step).plan(&Choice::default()).is_ok();
    let contract = "on: {workflow_dispatch: {inputs: {crabbox_id: {}}}}";
    assert!(runs_whole(contract, "run: echo >~/.crabbox/actions/$ID.env"));
    assert!(!runs_whole("on: push", "run: rm -rf ~/.crabbox/actions"));
    assert!(!runs_whole(contract, "run: '# see ~/.crabbox/actions'"));
    assert!(!runs_whole(contract, "uses: ./.crabbox/actions/setup"));
}
