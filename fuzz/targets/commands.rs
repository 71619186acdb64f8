//! Any text, as a step's output and in its `GITHUB_` files, is taken or fails the step.
#![no_main]

#[path = "../../crates/crabbox-actions/tests/parrot/mod.rs"]
#[allow(dead_code, reason = "another target evaluates")]
mod parrot;

const WORKFLOW: &str = "jobs: {hydrate: {steps: [{id: a, run: a}, {run: '${{ toJSON(steps) }}'}]}}";

libfuzzer_sys::fuzz_target!(|output: &str| drop(parrot::hydrate(WORKFLOW, output)));
