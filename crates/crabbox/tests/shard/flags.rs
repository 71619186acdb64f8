//! What is refused, and what is settled before any box is leased.

use serde_json::json;

use crate::fixture::{self, Mode};
use crate::{column, shards};

#[test]
fn flags_that_do_not_fit_are_refused_by_name() {
    let (_bed, app) = Mode::Local.app();
    for flag in ["--from", "--workdir", "--clear"] {
        shards(&app, 2, &[flag, "x"], "true").fails(2, &[flag, "checkpoint"]);
    }
    for flag in ["--id", "--timing-json", "--timing-record", "--pull", "--forward", "--label", "--no-sync", "--pool"] {
        shards(&app, 2, &[flag], "true").fails(2, &[flag, "shard"]);
    }
    app.crabbox(&["shard", "--help"]).succeeds().omits("--pull").omits("--id ");
    app.crabbox(&["shard", "--", "true"]).fails(2, &["--count"]);
    app.crabbox(&["shard", "--count", "2"]).fails(2, &["no command"]);
    shards(&app, 2, &["--provider", "local", "--static-user", "me"], "true").fails(2, &["--static-user"]);
}

#[test]
fn the_count_is_limited() {
    let (_bed, app) = Mode::Local.app();
    for count in ["0", "-1", "many", "257"] {
        app.crabbox(&["shard", "--count", count, "true"]).fails(2, &["--count"]);
    }
    app.write(".crabbox.yaml", "shard:\n  maxCount: 2\n");
    shards(&app, 3, &[], "true").fails(2, &["shard.maxCount"]);
    shards(&app, 2, &[], "true").succeeds();
}

#[test]
fn a_tree_past_the_guardrail_is_refused_once() {
    let (_bed, app) = Mode::Local.app();
    let app = app.with_env("CRABBOX_SYNC_FAIL_FILES", "2");
    shards(&app, 2, &[], "true").fails(6, &["too large"]);
    shards(&app, 2, &["--force-sync-large"], "true").succeeds();
}

#[test]
fn a_dry_run_only_shows_the_commands() {
    let (bed, app) = Mode::Local.app();
    let words = ["shard", "--count", "2", "--dry-run", "make", "PART={{index}}"];
    app.crabbox(&words).succeeds().prints("[1/2] make PART=1\n[2/2] make PART=2\n").says("provider=local");
    let outcome = app.crabbox(&[&words[..4], &["--json"], &words[4..]].concat()).succeeds();
    assert_eq!(column(&outcome.json(), "command"), json!([["make", "PART=1"], ["make", "PART=2"]]));
    assert!(!bed.work_root().exists());
    assert_eq!(fixture::json(&app, &["history"]), json!([]));
}
