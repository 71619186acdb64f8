//! Calls that must be stopped, and the budget that is suggested.

use serde_json::{Value, json};

use crate::harness::*;

const ENDLESS_QUERY: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

#[test]
fn an_endless_loop_stops_at_the_cpu_limit_even_when_it_is_lifted() {
    let case = with(steps(json!(["spin"])), "expected_error", json!("stopped"));
    let report = Sandbox::probe("").bench(&[case], &[]).json(2);
    assert_stopped(&report, 0, "cpu limit of its budget: 100000 µs");
    assert!(number(&sample(&report, 0)["own"]["cpu"]) >= 100_000);
    assert_eq!(report["cases"][0]["fuel"], json!([null, null]));
    let lifted = &report["cases"][0]["lifted"];
    assert_says(&lifted["samples"][0]["error"], "cpu limit of its budget: 5000000 µs");
    assert_eq!(lifted["needs"], json!({}));
}

#[test]
fn an_endless_query_stops_at_whichever_limit_comes_first() {
    let query = |limits| steps(json!([{ "limit": limits }, { "try": { "sql": ENDLESS_QUERY } }]));
    let report = Sandbox::probe("").bench(&[query(json!({ "read": 500 })), query(json!({ "cpu": 3000 }))], &[]).json(2);
    assert_stopped(&report, 0, "read limit of its budget: 500 rows");
    assert!(number(&sample(&report, 0)["own"]["read"]) < 2500);
    assert_stopped(&report, 1, "cpu limit of its budget: 3000 µs");
}

#[test]
fn refused_memory_is_named_and_is_not_the_peak() {
    let refused = json!({ "grow_to": 3000 });
    let cases = [json!(["hog"]), json!([refused, "spin"]), json!([refused, "trap"]), json!([refused])].map(steps);
    let sandbox = Sandbox::probe("[tools.run]\nbudget = { memory = 16 }");
    let report = sandbox.bench(&cases, &["--runs", "1"]).json(2);
    for case in 0..cases.len() {
        assert_stopped(&report, case, "memory limit of its budget: 16 MiB");
        assert!(number(&sample(&report, case)["own"]["memory"]) <= 16 * MIB);
    }
}

#[test]
fn waiting_stops_at_the_time_limit_and_is_not_cpu() {
    let fixture = json!([{ "method": "GET", "url": "https://example.com/", "status": 200, "delay_ms": u64::MAX }]);
    let cases = [
        steps(json!([{ "sleep": 3_600_000 }])),
        with(steps(json!([{ "try": { "fetch": { "url": "https://example.com/" } } }])), "http", fixture),
        steps(json!([{ "sleep": 40_000 }, { "try": child(json!([{ "sleep": 40_000 }])) }])),
    ];
    let report = Sandbox::probe("").bench(&cases, &[]).json(2);
    for case in 0..cases.len() {
        assert_stopped(&report, case, "time limit of 60 s");
        let sample = sample(&report, case);
        assert_eq!(waited(sample), 60_000_000);
    }
    assert_eq!(sample(&report, 2)["chain"]["runs"], 2);
}

#[test]
fn a_trap_is_never_an_expected_error_and_no_caller_can_swallow_it() {
    let cases = [
        with(steps(json!([{ "compute": 1_000_000 }, "trap"])), "expected_error", json!("unreachable")),
        with(steps(json!([{ "log": "so far" }, { "panic": "out of shells" }])), "expected_error", json!("shells")),
        steps(json!([{ "try": child(json!([{ "panic": "in the child" }])) }])),
    ];
    let report = Sandbox::probe("").bench(&cases, &[]).json(2);
    assert_stopped(&report, 0, "trap in `run`: wasm trap: wasm `unreachable`");
    assert_stopped(&report, 1, ": out of shells");
    assert_says(&sample(&report, 1)["error"], "panicked at probe/src/lib.rs");
    assert_eq!(report["cases"][1]["log"], "run: so far\n");
    assert_stopped(&report, 2, "trap in `child`");
}

#[test]
fn an_error_passes_only_when_it_is_the_expected_one() {
    let fail = || steps(json!([{ "fail": "input too large" }]));
    let expecting = |case, error| with(case, "expected_error", json!(error));
    let sandbox = Sandbox::probe("");
    let report = sandbox.bench(&[expecting(fail(), "too large")], &[]).json(0);
    assert_eq!(sample(&report, 0)["error"], "input too large");

    let cases =
        [fail(), expecting(fail(), "too small"), expecting(steps(json!([])), "too large"), json!({ "args": {} })];
    let report = sandbox.bench(&cases, &[]).json(2);
    let causes = ["input too large", "input too large", "but the call succeeded", "missing field `steps`"];
    for (case, cause) in causes.into_iter().enumerate() {
        assert_says(&sample(&report, case)["error"], cause);
        assert_eq!([&sample(&report, case)["matched"], &sample(&report, case)["complete"]], [false, true]);
    }
    assert_eq!(report["recommended"], Value::Null);
}

#[test]
fn an_overrun_is_measured_again_with_the_budget_lifted_and_still_fails() {
    let sandbox = Sandbox::probe("[tools.child]\nbudget = { read = 100 }");
    sandbox.seed(3000);
    let scan = child(json!([{ "sql": "SELECT max(label) FROM items" }]));
    let report = sandbox.bench(&[with(steps(json!([scan])), "seed", json!(["rows.sql"]))], &["--write-budget"]).json(2);
    assert_stopped(&report, 0, "`child` was stopped at the read limit");
    let need = &report["cases"][0]["lifted"]["needs"]["child"];
    assert_eq!([&need["max"]["read"], &need["budget"]["read"]], [3000, 4500]);
    assert!(!sandbox.read("crab.toml").contains("tools.run"));
}

#[test]
fn a_suggestion_above_a_ceiling_is_reported_unclipped() {
    let report = Sandbox::probe("").bench(&[steps(json!([{ "grow_to": 1600 }]))], &[]).json(2);
    assert_eq!([&report["recommended"]["memory"], &report["ceilings"]["memory"]], [150, 128]);
    assert_eq!((&report["exceeds"], &report["passed"]), (&json!(["memory"]), &json!(false)));
    assert_eq!(sample(&report, 0)["complete"], true);
}

#[test]
fn the_suggestion_is_repeated_and_can_be_written_with_comments_kept() {
    let sandbox = Sandbox::probe("# The entry.\n[tools.run]\nbudget = { memory = 100 } # generous\n");
    let before = sandbox.read("crab.toml");
    let case = steps(json!([{ "grow_to": 32 }, { "sleep": 10_000 }]));
    let report = sandbox.bench(&[case], &["--write-budget"]).json(0);
    let cost = |value: &Value| value["cost_usd_per_million"].as_f64().unwrap();
    // Ten seconds of 100 MiB and then of 3 MiB, and a run; the rest is a little CPU.
    assert!((12.15..13.0).contains(&cost(&report)) && (0.0..1.5).contains(&cost(&report["repeat"])), "{report}");

    let budget = format!("{{ memory = 3, cpu = {}, read = 1, written = 1 }}", report["recommended"]["cpu"]);
    assert_eq!(sandbox.read("crab.toml"), before.replace("{ memory = 100 }", &budget));
    let again: Value = serde_json::from_str(&sandbox.run(&BENCH).stdout).unwrap();
    assert_eq!(again["declared"], report["recommended"]);
}

#[test]
fn calls_know_their_caller_and_stay_within_four_levels_of_one_service() {
    let sandbox = Sandbox::probe("");
    assert_eq!(sandbox.call(json!(["caller", child(json!(["caller"]))])), json!([["local", null], [["local", "run"]]]));
    let nested = |children| (0..children).fold(json!([]), |steps, _| json!([{ "try": child(steps) }]));
    assert_eq!(sandbox.call(nested(3)), json!([[[[]]]]));
    assert_says(&sandbox.call(nested(4)), "a chain is at most 4 deep");

    let call = |tool| sandbox.call(json!([{ "try": { "call": { "tool": tool, "args": {} } } }]));
    assert_eq!(call("probe/nothing"), json!([null]));
    assert_says(&call("billing/charge"), "service `billing` is unreachable");
    assert_says(&call("chlid"), "no tool `chlid`; the service has: child, nothing, run");
}
