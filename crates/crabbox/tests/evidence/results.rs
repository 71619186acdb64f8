//! Test reports, and the digest of a failed run.

use crabbox_testbed::{Checkout, Testbed, wait_until};
use serde_json::json;

use crate::fixture::{Mode, json, tests};
use crate::{column, latest};

const PASSING: &str = "echo '<testsuite><testcase name=\"ok\"/></testsuite>' >";

/// Each runner's report is in `samples`, under a name that nothing looks for.
pub fn with_reports(mode: Mode) -> (Testbed, Checkout) {
    let (bed, app) = mode.app();
    app.with_env("FROM", concat!(env!("CARGO_MANIFEST_DIR"), "/../crabbox-evidence/tests/reports"))
        .sh("cp -r \"$FROM\" samples");
    (bed, app)
}

tests!([local, ssh]: named_reports_are_summed, a_failed_run_ends_with_its_tests_and_the_way_onto_the_box);

fn named_reports_are_summed(mode: Mode) {
    let (_bed, app) = with_reports(mode);
    let flags = ["--junit", "build/jest.xml,./build/*.xml"];
    app.run(&flags, "cp -r samples build")
        .succeeds()
        .says("test results files=4 tests=15 failures=4 errors=2 skipped=3");
    let text = app.sh("crabbox results");
    assert!(text.starts_with("results format=junit files=4 suites=4 tests=15 failures=4 errors=2 skipped=3 time=0."));
    assert!(text.contains("s\nfailed:\n  cart applies a discount\n"), "{text}");
    assert_eq!(
        column(&json(&app, &["results", "--failed-only"]), "kind"),
        "failure failure error failure failure error"
    );
    assert_eq!(json(&app, &["results"]), latest(&app)["results"]);
}

fn a_failed_run_ends_with_its_tests_and_the_way_onto_the_box(mode: Mode) {
    let (_bed, app) = with_reports(mode);
    let outcome = app.at("src").run(&["--junit", "out.log"], "cp ../samples/nextest.xml out.log; exit 100").exits(100);
    let outcome = outcome.says("  shop cart::applies_a_discount\n").says("left: 90").omits("flaky");
    let offered = |label| outcome.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap().to_owned();
    let mut shell = app.spawn_sh(&format!("{}; sh", offered("  box:  ")));
    shell.send("ls out.log\nexit\n");
    assert!(shell.finish().succeeds().stdout.contains("out.log"));
    app.sh(&offered("  logs: "));
}

#[test]
fn auto_takes_only_what_this_command_wrote() {
    let (_bed, app) = with_reports(Mode::Ssh);
    app.write("junit-synced.xml", "<testsuite><testcase/></testsuite>");
    let script = "mkdir -p build/deep node_modules; cp samples/maven.xml build/deep/TEST-a.xml; \
        cp samples/jest.xml junit.xml; cp samples/jest.xml node_modules/junit.xml; echo '<other/>' >results.xml";
    app.run(&["--results-auto"], script).succeeds().omits("warning");
    assert_eq!(json(&app, &["results"])["files"], json!(["build/deep/TEST-a.xml", "junit.xml"]));

    app.with_env("CRABBOX_RESULTS_AUTO", "1").run(&[], "true").succeeds().omits("test results");
    assert_eq!(json(&app, &["results"]), json!(null));
}

#[test]
fn a_report_that_an_earlier_run_left_is_not_passed_off_as_new() {
    let (_bed, app) = Mode::Local.app();
    app.run(&[], &format!("{PASSING} old.log")).succeeds();
    app.run(&["--junit", "old.log"], "exit 2").exits(2).says("did not write old.log").says("files=1");
    app.run(&["--junit", "*.log"], &format!("{PASSING} new.log")).succeeds().omits("warning").says("files=1");
}

#[test]
fn failures_in_a_report_fail_the_run_only_on_request() {
    let (_bed, app) = with_reports(Mode::Local);
    app.write(".crabbox.yaml", "results: {junit: [out.log], failOnFailures: true}");
    let (failing, nested) = ("cp ../samples/pytest.xml ../out.log", app.at("src"));
    nested.run(&["--download", "lib.rs=got"], failing).fails(1, &["2 tests failed"]).says("test_saves");
    assert_eq!((latest(&app)["exitCode"].as_u64(), nested.at("got").path().exists()), (Some(1), false));
    nested.run(&["--fail-on-test-failures=false"], failing).succeeds();
    nested.run(&[], &format!("{failing}; exit 9")).exits(9);
    app.run(&[], &format!("{PASSING} out.log")).succeeds();
}

#[test]
fn a_report_that_is_missing_or_bad_is_a_warning_unless_the_run_depends_on_it() {
    let (_bed, app) = Mode::Local.app();
    let cases =
        [("true", "absent.log"), ("echo '<oops' >a.log", "a.log"), ("head -c 17000000 /dev/zero >b.log", "b.log")];
    for (script, name) in cases {
        app.run(&["-q", "--junit", name], script).succeeds().says("warning").says(name);
        app.run(&["--junit", name, "--fail-on-test-failures"], script).fails(7, &[name]);
    }
    app.run(&["--fail-on-test-failures"], "true").fails(2, &["--junit", "--results-auto"]);
    app.run(&["--junit", "../up.xml"], "true").fails(2, &["inside the workspace"]);
}

#[test]
fn ctrl_c_ends_the_reading_of_reports() {
    let (bed, app) = Mode::Ssh.app();
    // Neither the agent nor the tree is left to travel, so what comes down the link later is a report.
    app.sync();
    let script = "for n in 1 2 3 4; do head -c 16000000 /dev/urandom >junit$n.xml; done";
    bed.link().set_rate(Some(400_000));
    for command in [&["run"][..], &["shard", "--count", "1"]] {
        bed.link().take_traffic();
        let running = app.spawn(&[command, &["--results-auto", "--", "sh", "-c", script]].concat());
        let mut arrived = 0;
        wait_until("a report is on its way", || {
            arrived += bed.link().take_traffic().down;
            arrived > 1_000_000
        });
        running.interrupt();
        running.wait().exits(130).omits("no JUnit report").omits("cannot read the test reports");
        bed.link().cut();
    }
}
