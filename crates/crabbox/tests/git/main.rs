//! End-to-end tests of real checkouts on real boxes. `scripts/setup/crabbox` and `scripts/setup/cross` install what
//! they need.
#![cfg(target_os = "linux")]

#[path = "../cli/fixture.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the `cli` tests use the rest")]
mod fixture;
mod forge;
mod platforms;
mod pull_requests;
