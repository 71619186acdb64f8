//! End-to-end tests of what a run leaves behind, and of the ways to set one up.
#![cfg(target_os = "linux")]

mod artifacts;
mod doctor;
mod examples;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod history;
mod presets;
mod project;
mod receipts;
mod results;
mod scripts;
mod secrets;
mod setup;

use crabbox_testbed::Checkout;
use serde_json::Value;

const RECORDS: &str = ".config/crabbox/state/records";

#[track_caller]
fn latest(app: &Checkout) -> Value {
    fixture::json(app, &["history", "--limit", "1"])[0].take()
}

/// One field of each object in a list, separated by spaces.
#[track_caller]
fn column(list: &Value, field: &str) -> String {
    let cells = list.as_array().expect("it is a list").iter().map(|row| row[field].as_str().unwrap_or("-"));
    cells.collect::<Vec<_>>().join(" ")
}
