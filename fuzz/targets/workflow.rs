//! Any workflow is planned and run, or refused.
#![no_main]

#[path = "../../crates/crabbox-actions/tests/parrot/mod.rs"]
#[allow(dead_code, reason = "another target evaluates")]
mod parrot;

libfuzzer_sys::fuzz_target!(|workflow: &str| drop(parrot::hydrate(workflow, "")));
