//! Any expression has a value or an error.
#![no_main]

#[path = "../../crates/crabbox-actions/tests/parrot/mod.rs"]
mod parrot;

libfuzzer_sys::fuzz_target!(|expression: &str| drop(parrot::evaluate(expression)));
