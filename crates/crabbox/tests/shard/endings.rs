//! The one exit code, test results, and stopping early.

use crabbox_testbed::{Checkout, wait_until};
use serde_json::json;

use crate::fixture::{self, Mode, sleepers, tests, until_file};
use crate::{column, shards, spawn_shards};

tests!([local, ssh]: ctrl_c_ends_every_shard, fail_fast_ends_the_others);

/// `sh report N` writes `out-N.xml`, with one test that passes and one that fails in shard 2.
fn with_report(app: &Checkout) {
    let script = r#"[ $1 = 2 ] && failure='<failure message="off by one"/>'
        cases="<testcase name='ok'/><testcase name='case$1'>$failure</testcase>"
        echo "<testsuite name='s' time='1.5'>$cases</testsuite>" >out-$1.xml"#;
    app.write("report", script);
}

#[test]
fn the_failing_shards_give_the_exit_code() {
    let (_bed, app) = Mode::Local.app();
    for (codes, expected) in [("0 0 0", 0), ("0 9 0", 9), ("4 0 4", 4), ("4 5 0", 1)] {
        shards(&app, 3, &[], &format!("set -- {codes}; exit ${{{{index}}}}")).exits(expected);
    }
}

#[test]
fn reports_are_merged() {
    let (_bed, app) = Mode::Local.app();
    with_report(&app);
    let outcome = shards(&app, 3, &["--json", "--junit", "out-{{index}}.xml"], "sh report {{index}}").succeeds();
    let report = outcome.json();
    let merged = ["tests", "failures", "suites", "timeSeconds"].map(|name| report["merged"][name].clone());
    assert_eq!(json!(merged), json!([6, 1, 3, 4.5]));
    assert_eq!((&report["failed"][0]["name"], &report["failed"][0]["shard"]), (&json!("case2"), &json!(2)));
    assert_eq!(report["shards"][0]["results"]["files"], json!(["out-1.xml"]));
    outcome.says("in shard 2/3 (1 of 2):\n  s case2\n      off by one").says("test results files=3 tests=6 failures=1");
}

#[test]
fn failed_tests_count_only_under_the_flag_and_after_exit_codes() {
    let (_bed, app) = Mode::Local.app();
    with_report(&app);
    let flags = ["--junit", "out-*.xml", "--fail-on-test-failures"];
    shards(&app, 1, &flags, "sh report {{index}}").succeeds();
    shards(&app, 2, &flags, "sh report {{index}}").exits(1);
    shards(&app, 3, &flags, "sh report {{index}}; [ {{index}} != 3 ] || exit 5").exits(5);
}

#[test]
fn a_box_that_cannot_be_reached_is_exit_7() {
    let (_bed, app) = Mode::Local.app();
    let outcome = shards(&app, 2, &["--json", "--host", "nowhere"], "true").exits(7).says("[2/2] error: ");
    assert!(outcome.json()["shards"][0]["error"].as_str().unwrap().contains("nowhere"), "{outcome:?}");
    assert_eq!(fixture::json(&app, &["history", "--state", "failed"]).as_array().unwrap().len(), 2);
}

fn ctrl_c_ends_every_shard(mode: Mode) {
    let (bed, app) = mode.app();
    let running = spawn_shards(&app, 3, &["--json"], "exec sleep 600");
    wait_until("all are running", || sleepers(&bed) == 3);
    running.interrupt();
    assert_eq!(column(&running.finish().exits(130).json(), "canceled"), json!([true, true, true]));
    wait_until("the commands end", || sleepers(&bed) == 0);
    assert_eq!(fixture::json(&app, &["list"]), json!([]));
}

fn fail_fast_ends_the_others(mode: Mode) {
    let (bed, app) = mode.app();
    let script = format!("[ {{{{index}}}} = 2 ] || exec sleep 600; {}; exit 9", until_file("go"));
    let running = spawn_shards(&app, 3, &["--json", "--fail-fast"], &script);
    wait_until("two are running", || bed.all_processes().iter().filter(|it| it.args == ["sleep", "600"]).count() == 2);
    bed.box_home().write("go", "");
    assert_eq!(column(&running.finish().exits(9).json(), "canceled"), json!([true, null, true]));
    wait_until("the commands end", || sleepers(&bed) == 0);
}

#[test]
fn without_fail_fast_the_others_go_on() {
    let (bed, app) = Mode::Local.app();
    let running =
        spawn_shards(&app, 2, &[], &format!("[ {{{{index}}}} = 2 ] || exit 9; {}; echo on", until_file("go")));
    running.await_output("[1/2] failed exit=9");
    bed.home().write("go", "");
    running.finish().exits(9).prints("[2/2] on\n");
}
