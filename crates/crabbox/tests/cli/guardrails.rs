//! Limits on the size of a sync.

use serde_json::json;

use crate::fixture::{Mode, json};

#[test]
fn the_plan_reports_each_threshold_that_is_reached() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "put a b c");
    let reason = |status, metric, n| json!([{"status": status, "metric": metric, "actual": n, "limit": n}]);
    let cases = [
        ("WARN_FILES", "4", "ok", json!(null)),
        ("FAIL_FILES", "0", "ok", json!(null)),
        ("WARN_FILES", "3", "warning", reason("warning", "files", 3)),
        ("WARN_BYTES", "6", "warning", reason("warning", "bytes", 6)),
        ("FAIL_FILES", "3", "failed", reason("failed", "files", 3)),
        ("FAIL_BYTES", "6", "failed", reason("failed", "bytes", 6)),
    ];
    for (name, limit, status, reasons) in cases {
        let plan = json(&app.with_env(&format!("CRABBOX_SYNC_{name}"), limit), &["sync-plan"]);
        let guardrail = &plan["guardrail"];
        assert_eq!(guardrail["scope"], "candidate");
        assert_eq!((&guardrail["status"], &guardrail["reasons"]), (&json!(status), &reasons), "{name}={limit}");
    }
}

#[test]
fn a_large_sync_fails_before_any_lease_and_names_the_top_folders() {
    let (bed, app) = Mode::Ssh.app();
    let app = app.with_env("CRABBOX_SYNC_FAIL_FILES", "10");
    (0..10).for_each(|n| app.write(format!("vendored/{n}"), ""));
    app.run(&["--keep"], "echo started").fails(6, &[]).says("vendored").prints("");
    assert_eq!(bed.link().take_traffic().connections, 0);
    app.crabbox(&["list"]).succeeds().omits("lease=");

    app.run(&["--force-sync-large"], "ls vendored | wc -l").succeeds().prints("10\n");
    assert_eq!(app.with_env("CRABBOX_SYNC_ALLOW_LARGE", "yes").output("echo started"), "started\n");
}

#[test]
fn a_small_dirty_delta_passes_in_a_large_tree() {
    let (_bed, app) = Mode::Local.app();
    let app = app.with_env("CRABBOX_SYNC_FAIL_FILES", "3");
    app.write("a.txt", "two");
    assert_eq!(json(&app, &["sync-plan"])["guardrail"]["scope"], "dirty_delta");
    assert_eq!(app.output("cat a.txt"), "two");
}

#[test]
fn a_large_tree_warns_only_until_the_box_holds_it() {
    let (_bed, app) = Mode::Local.app();
    let app = app.with_env("CRABBOX_SYNC_WARN_FILES", "3");
    app.run(&[], "true").succeeds().says("warning").says("src");
    app.run(&[], "true").succeeds().omits("warning");
}
