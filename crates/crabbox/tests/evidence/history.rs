//! `history`, `logs` and `events`.

use crabbox_testbed::{Checkout, wait_until};
use serde_json::json;

use crate::fixture::{MIB, Mode, json, paused_run, tests, timing};
use crate::{RECORDS, column, latest};

tests!([local, ssh]: a_run_is_recorded_by_the_time_it_exits, phases_are_timed_and_stay_in_the_output);

fn a_run_is_recorded_by_the_time_it_exits(mode: Mode) {
    let (_bed, app) = mode.app();
    let script = r"printf 'one\n\377\nthree\n'; exit 3";
    let outcome = app.run(&["--label", "it's 100%", "--timing-json"], script).exits(3).says(r#"label="it's 100%""#);
    let (run, timing) = (latest(&app), timing(&outcome));
    assert_eq!([&run["id"], &run["leaseID"], &run["label"]], [&timing["runId"], &timing["leaseId"], &timing["label"]]);
    assert_eq!(json!([run["state"], run["exitCode"], run["logBytes"]]), json!(["failed", 3, 12]));
    assert_eq!(run["command"], json!(["sh", "-c", script]));

    let id = run["id"].as_str().unwrap();
    assert!(app.sh("crabbox history").starts_with(&format!("{id} failed    exit=3 ")));
    assert_eq!(app.crabbox(&["logs", id]).succeeds().bytes, b"one\n\xff\nthree\n");
    app.at("src").crabbox(&["logs", "--tail", "1"]).succeeds().prints("three\n");
    assert_eq!(json(&app, &["logs", "--id", id]), json!({ "run": run, "log": "one\n\u{fffd}\nthree\n" }));
    assert_eq!(
        column(&json(&app, &["events", id]), "type"),
        "run.started leasing.started lease.created sync.started sync.finished command.started stdout command.finished \
         lease.released"
    );
}

fn phases_are_timed_and_stay_in_the_output(mode: Mode) {
    let (_bed, app) = mode.app();
    let mut running =
        app.spawn_run(&["--timing-json"], "echo CRABBOX_PHASE:build; read _; echo CRABBOX_PHASE:test >&2");
    running.await_output("CRABBOX_PHASE:build\n");
    running.send("\n");
    let outcome = running.finish().succeeds().prints("CRABBOX_PHASE:build\n").says(" command_phases=user-command:");
    assert_eq!(column(&timing(&outcome)["commandPhases"], "name"), "user-command build test");
    assert_eq!(column(&json(&app, &["events", "--phase", "test", "--type", "stderr"]), "data"), "CRABBOX_PHASE:test\n");
}

#[test]
fn filters_and_limits_choose_among_runs_and_events() {
    let (bed, app) = Mode::Local.app();
    let other = bed.repo("other", "").with_env("CRABBOX_OWNER", "o'wner").with_env("CRABBOX_ORG", "team");
    app.run(&["--label", "a", "--keep", "--slug", "kept"], "true").succeeds();
    app.run(&["--label", "b"], "false").exits(1);
    other.run(&["--label", "c"], "true").succeeds();
    let cases: [(&[&str], _); 8] = [
        (&[], "c b a"),
        (&["--limit", "2"], "c b"),
        (&["--here"], "b a"),
        (&["--state", "FAILED"], "b"),
        (&["--lease", "kept"], "a"),
        (&["--owner", "o'wner"], "c"),
        (&["--org", "team"], "c"),
        (&["--lease", "' OR 1=1 --"], ""),
    ];
    for (flags, labels) in cases {
        assert_eq!(column(&json(&app, &[&["history"], flags].concat()), "label"), labels, "{flags:?}");
    }
    assert_eq!(column(&json(&app, &["events", "--after", "2", "--limit", "2"]), "type"), "lease.created sync.started");
    app.crabbox(&["logs", "run_000000000000"]).fails(4, &["run_000000000000", "crabbox history"]);
    bed.repo("fresh", "").crabbox(&["events"]).fails(4, &["no recorded run"]);
}

#[test]
fn a_run_shows_while_it_runs_and_after_its_client_is_killed() {
    let (_bed, app) = Mode::Ssh.app();
    let running = paused_run(&app, &[], "", "");
    wait_until("the output is in the log", || app.sh("crabbox logs") == "paused\n");
    assert_eq!(latest(&app)["state"], "running");
    running.kill();
    let run = latest(&app);
    assert_eq!(json!([run["state"], run["phase"], run["exitCode"]]), json!(["failed", "abandoned", null]));
}

#[test]
fn a_run_that_never_started_is_recorded_with_the_cause() {
    let (_bed, app) = Mode::Local.app();
    app.with_env("CRABBOX_SYNC_FAIL_FILES", "1").run(&[], "true").exits(6);
    assert_eq!(latest(&app)["blockedStage"], "sync");
    assert!(column(&json(&app, &["events", "--type", "run.failed"]), "message").contains("files"));
}

#[test]
fn a_long_log_keeps_its_two_ends() {
    let (_bed, app) = Mode::Local.app();
    assert_eq!(app.sh("crabbox run -q -- 'echo first; head -c 40000000 /dev/zero; echo last' | wc -c"), "40000011\n");
    let (run, log) = (latest(&app), app.crabbox(&["logs"]).succeeds().stdout);
    assert_eq!(json!([run["logBytes"], run["logTruncated"]]), json!([40_000_011, true]));
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 10 * MIB);
    assert!(column(&json(&app, &["events", "--type", "output.truncated"]), "message").contains("left out"));
}

#[test]
fn a_damaged_store_warns_once_and_starts_again() {
    let (bed, app) = Mode::Local.app();
    app.sh("crabbox run -- true; crabbox history");
    bed.home().at(RECORDS).write("history.sqlite", crabbox_testbed::noise(1, 8192));
    app.run(&["--label", "after"], "echo ran").succeeds().prints("ran\n");
    let warned = app.crabbox(&["history"]).succeeds().says("damaged");
    assert_eq!((warned.stderr.lines().count(), warned.stdout.contains("after")), (1, true));
    app.crabbox(&["history"]).succeeds().omits("warning");
}

#[test]
fn a_store_that_cannot_be_written_warns_once_and_changes_nothing() {
    let (bed, app) = Mode::Local.app();
    app.sh("crabbox run -- echo");
    bed.home().at(RECORDS).sh("chmod 500 journals logs");
    let outcome = app.run(&["-q", "--emit-proof", "../proof.md"], "echo one; echo two").succeeds().prints("one\ntwo\n");
    assert_eq!(outcome.says("history").stderr.lines().count(), 1);
    assert!(bed.root().sh("cat proof.md").contains("one\ntwo"));
}

#[test]
fn a_full_disk_warns_once_and_changes_nothing() {
    let (bed, app) = Mode::Local.app();
    let script = "mkdir -p \"$R\"; unshare -rm sh -c 'mount -t tmpfs -o size=16k none \"$R\" && \
        crabbox run -q -- \"head -c 100000 /dev/zero; exit 3\" | wc -c; crabbox history --json | grep -c exitCode'";
    let outcome = app.with_env("R", bed.home().at(RECORDS).path()).spawn_sh(script).finish();
    // One warning is the run's, and one is from `history`.
    assert_eq!(outcome.prints("100000\n1\n").says("No space left").stderr.lines().count(), 2);
}

#[test]
fn recording_can_be_turned_off() {
    let (bed, app) = Mode::Local.app();
    app.with_env("CRABBOX_HISTORY", "off").run(&[], "echo; false").exits(1).omits("crabbox logs");
    assert_eq!(json(&app, &["history"]), json!([]));
    assert!(!bed.home().at(RECORDS).path().exists());
}

#[test]
fn a_detached_run_is_settled_by_whoever_learns_its_end() {
    let (_bed, app) = Mode::Ssh.app();
    let outcome = |app: &Checkout| json!([latest(app)["state"], latest(app)["phase"], latest(app)["exitCode"]]);
    let id = app.run(&["--detach"], "exit 3").succeeds().stdout;
    assert_eq!(outcome(&app), json!(["running", "detached", null]));
    app.crabbox(&["logs"]).succeeds().says("crabbox attach");
    app.crabbox(&["attach", id.trim()]).exits(3);
    assert_eq!(outcome(&app), json!(["failed", "failed", 3]));

    app.sh("crabbox cancel --id=$(crabbox run --detach -- sleep 600)");
    assert_eq!(outcome(&app), json!(["failed", "canceled", null]));
}

#[test]
fn watch_records_each_turn_and_outlasts_its_verdicts() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "presets: {test: {command: 'cp a.txt {{out}}'}}");
    app.write("a.txt", "<testsuite><testcase name='adds'><failure/></testcase></testsuite>");
    let flags = "watch --debounce 10ms --preset test --preset-var out=out.log --junit out.log --fail-on-test-failures";
    let watching = app.spawn(&Vec::from_iter(flags.split(' ')));
    watching.await_output("1 test failed");
    app.write("a.txt", "<testsuite><testcase name='adds'/></testsuite>");
    wait_until("the second turn is recorded", || latest(&app)["state"] == "succeeded");
    watching.interrupt();
    watching.wait().succeeds();
    assert!(column(&json(&app, &["history"]), "label").ends_with("watch #2 watch #1"));
    for flag in
        ["--label=x", "--script=x", "--download=a=b", "--emit-proof=x", "--capture-stdout=x", "--lease-output=x"]
    {
        app.crabbox(&["watch", flag, "true"]).fails(2, &["watch does not take"]);
    }
}
