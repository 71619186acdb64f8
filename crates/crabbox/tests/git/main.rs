//! End-to-end tests of real checkouts on real boxes. `scripts/setup/crabbox` and `scripts/setup/cross` install what
//! they need.
#![cfg(target_os = "linux")]

mod answers;
mod checkouts;
mod directory;
mod excluded;
#[path = "../cli/fixture.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the `cli` tests use the rest")]
mod fixture;
mod folding;
mod forge;
mod on_the_box;
mod platforms;
mod pull_requests;
mod seeds;
mod settings;
mod traffic;
