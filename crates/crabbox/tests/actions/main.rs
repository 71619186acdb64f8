//! End-to-end tests of hydration.
#![cfg(target_os = "linux")]

mod caching;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod github;
mod keys;
mod projects;
mod refusals;
mod settings;
mod steps;
mod tools;
mod uses;

use crabbox_testbed::{Checkout, Outcome, Testbed};

use crate::fixture::Mode;

const WORKFLOW: &str = ".github/workflows/ci.yml";
/// Counts hydrations in a file outside the workspace.
const COUNT: &str = "echo >>~/hydrations";

/// A workflow whose one job runs whole. Its first step is on line 6.
fn workflow(steps: &str) -> String {
    let steps = String::from_iter(steps.trim().lines().map(|line| format!("      {line}\n")));
    format!("on: push\njobs:\n  hydrate:\n    runs-on: ubuntu-latest\n    steps:\n{steps}")
}

/// Gives a checkout these steps, approved.
fn set_steps(app: &Checkout, steps: &str) {
    app.write(".crabbox.yaml", "actions: {workflow: ci.yml}\n");
    app.write(WORKFLOW, workflow(steps));
    app.sh("crabbox trust");
}

fn with_steps(mode: Mode, steps: &str) -> (Testbed, Checkout) {
    let (bed, app) = mode.app();
    set_steps(&app, steps);
    (bed, app)
}

#[track_caller]
fn hydrate(app: &Checkout, flags: &[&str]) -> Outcome {
    app.crabbox(&[&["actions", "hydrate"], flags].concat())
}

fn hydrations(bed: &Testbed) -> usize {
    std::fs::read(bed.box_home().path().join("hydrations")).map_or(0, |lines| lines.len())
}
