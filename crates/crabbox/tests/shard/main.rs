//! End-to-end tests of `crabbox shard`.
#![cfg(target_os = "linux")]

mod boxes;
mod endings;
#[allow(dead_code, unused_imports, unused_macros, reason = "the other test programs use the rest")]
#[path = "../cli/fixture.rs"]
mod fixture;
mod flags;
mod output;
mod trees;

use crabbox_testbed::{Checkout, Outcome, Running};
use serde_json::Value;

/// Starts `crabbox shard --count COUNT FLAGS -- sh -c SCRIPT`.
fn spawn_shards(app: &Checkout, count: usize, flags: &[&str], script: &str) -> Running {
    app.spawn(&[&["shard", "--count", &count.to_string()], flags, &["--", "sh", "-c", script]].concat())
}

#[track_caller]
fn shards(app: &Checkout, count: usize, flags: &[&str], script: &str) -> Outcome {
    spawn_shards(app, count, flags, script).finish()
}

/// The lines of stdout, shard by shard.
fn sorted(outcome: &Outcome) -> Vec<&str> {
    let mut lines: Vec<_> = outcome.stdout.lines().collect();
    lines.sort_by_key(|line| line.split_once(' ').map(|(prefix, _)| prefix));
    lines
}

/// One field of each shard in a report.
fn column(report: &Value, field: &str) -> Value {
    crabbox_testbed::json::each(&report["shards"], field)
}
