//! The gate for CI.

use serde_json::{Value, json};

use crate::harness::*;

fn scan() -> Value {
    with(steps(json!([{ "sql": "SELECT max(label) FROM items" }])), "seed", json!(["rows.sql"]))
}

#[test]
fn growth_past_the_tolerance_fails_and_anything_less_passes() {
    let sandbox = Sandbox::probe("");
    sandbox.seed(1000);
    sandbox.bench(&[scan()], &["--baseline"]).refuses("make one with --save-baseline");
    sandbox.bench(&[scan()], &["--save-baseline"]).exits(0);
    let saved = sandbox.read("baselines/run.json");
    let same = sandbox.bench(&[scan()], &["--baseline", "--tolerance", "0"]).json(0);
    assert_eq!((&same["baseline"]["compared_cases"], &same["baseline"]["differences"]), (&json!(1), &json!([])));

    sandbox.seed(1100);
    sandbox.bench(&[scan()], &["--baseline", "--tolerance", "10%"]).exits(0);
    let grown = sandbox.bench(&[scan()], &["--baseline", "--tolerance", "9.9", "--save-baseline"]).json(2);
    let regression = json!({ "case": "case 1", "figure": "read", "before": 1000, "after": 1100 });
    assert_eq!((&grown["baseline"]["regressions"], &grown["passed"]), (&json!([regression]), &json!(false)));
    assert_eq!(grown["baseline"]["differences"], json!(["case `case 1` changed"]));
    assert_eq!(sandbox.read("baselines/run.json"), saved);
}

#[test]
fn fuel_and_memory_trip_the_gate_even_in_a_child_and_cpu_does_not() {
    let sandbox = Sandbox::probe("");
    let case = |rounds, pages, bytes| {
        let cpu_without_fuel = json!({ "sql": format!("SELECT length(hex(zeroblob({bytes:07})))") });
        [steps(json!([cpu_without_fuel, child(json!([{ "compute": rounds }, { "grow_to": pages }]))]))]
    };
    sandbox.bench(&case(100_000, 100, 1), &["--save-baseline", "gate.json"]).exits(0);
    sandbox.bench(&case(100_000, 100, 5_000_000), &["--baseline", "gate.json"]).exits(0);
    let report = sandbox.bench(&case(200_000, 200, 1), &["--baseline", "gate.json"]).json(2);
    let regressions = &report["baseline"]["regressions"];
    assert_eq!([&regressions[0]["figure"], &regressions[1]["figure"]], ["fuel", "memory"]);
}

/// This text stays as it is: it stands for the files that users have committed.
const VERSION_1: &str = r#"{"version":1,"tool":"run","compiler":"rustc 1.0.0","runs":10,"cases":{
    "case 1":{"digest":"00","fuel":99000000,"read":0,"written":0,"memory":99000000},
    "gone":{"digest":"00","fuel":null,"read":0,"written":0,"memory":0}}}"#;

#[test]
fn a_version_1_baseline_opens_and_every_difference_is_named() {
    let sandbox = Sandbox::probe("");
    let cases = [steps(json!([])), steps(json!([]))];
    let compare_with = |text: &str| {
        sandbox.write("baselines/run.json", text);
        sandbox.bench(&cases, &["--baseline"])
    };
    let comparison = &compare_with(VERSION_1).json(0)["baseline"];
    let differences =
        ["compiler changed from rustc 1.0.0 to rustc ", "from 10 to 2", "`gone` was removed", "`case 2` is new"];
    differences.iter().for_each(|difference| assert_says(&comparison["differences"], difference));
    assert_eq!(comparison["improvements"][0]["figure"], "fuel");

    compare_with(r#"{"version":2}"#).refuses("from a newer crab");
    compare_with(&VERSION_1.replace("\"run\"", "\"child\"")).refuses("the baseline of `child`");
    compare_with("{}").refuses("not a file from --save-baseline");
}

#[test]
fn an_output_replaces_no_input_and_no_other_output() {
    let sandbox = Sandbox::probe("");
    sandbox.seed(1);
    sandbox.write("body", "");
    let fixture = json!({ "method": "GET", "url": "https://example.com/", "status": 200, "body_file": "body" });
    let cases = [with(scan(), "http", json!([fixture]))];
    for input in ["./rows.sql", "absent/../rows.sql", "body", "migrations/001_items.sql", "probe.wasm"] {
        sandbox.bench(&cases, &["--profile", input]).refuses("is an input");
    }
    sandbox.bench(&cases, &["--save-baseline", "new/x", "--profile", "./new/x"]).refuses("two outputs");
}
