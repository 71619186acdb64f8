//! End-to-end tests of what a box does by itself: ending an expired lease, and measuring a command.
#![cfg(target_os = "linux")]

mod expiry;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod usage;
mod watchdog;

use crabbox_testbed::Checkout;

/// Returns the lease's id.
#[track_caller]
fn warmup(app: &Checkout, flags: &[&str]) -> String {
    let printed = app.crabbox(&[&["warmup"], flags].concat()).succeeds().stdout;
    printed.split(' ').nth(1).expect("the id is the second word").into()
}
