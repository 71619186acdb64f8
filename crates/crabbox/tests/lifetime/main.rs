//! End-to-end tests of what a box does by itself: ending an expired lease, and measuring a command.
#![cfg(target_os = "linux")]

mod expiry;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod usage;
mod watchdog;
