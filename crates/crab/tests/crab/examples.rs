//! The example services, built from source.

use serde_json::{Value, json};

use crate::guests::{self, example};
use crate::harness::*;

fn bench_example(name: &str, tool: &str) -> Value {
    let (directory, cases) = (example(name), example(name).join("cases.jsonl"));
    Run::of(Sandbox::new().command(&["bench", "--offline", "--cases"]).args([cases, directory]).arg(tool)).json(0)
}

/// The example as a prebuilt component, whose files a test may change.
fn prebuilt(name: &str, files: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    guests::build(name, sandbox.path());
    for file in files.iter().chain(&["crab.toml", "cases.jsonl"]) {
        sandbox.write(file, std::fs::read(example(name).join(file)).unwrap());
    }
    sandbox.write("crab.toml", format!("component = '{name}.wasm'\n{}", sandbox.read("crab.toml")));
    sandbox
}

#[test]
fn markdown_gives_the_documented_report() {
    let report = bench_example("markdown", "read");
    assert_eq!([&report["service"], &report["tool"], &report["http"]], ["markdown", "read", "fixtures"]);
    assert_eq!(report["declared"], json!({ "cpu": 100_000, "read": 1_000_000, "written": 10_000, "memory": 128 }));
    assert_eq!(report["ceilings"], with(report["declared"].clone(), "written", json!(1_000_000)));
    assert_eq!((&report["exceeds"], &report["passed"]), (&json!([]), &json!(true)));
    assert_eq!(each(&report, 0, "/error"), json!(vec![Value::Null; 10]));
    let built = Run::of(Sandbox::new().command(&["build", "--json"]).arg(example("markdown"))).json(0);
    assert_eq!((&built["digest"], &built["tools"]), (&report["digest"], &json!(["convert", "read"])));
}

#[test]
fn markdown_converts_a_page_and_refuses_an_oversized_one() {
    let sandbox = prebuilt("markdown", &[]);
    let args = json!({ "html": "<h1>Tides</h1><p><b>High</b> at <a href='/t'>noon</a><script>x()</script>" });
    assert_eq!(sandbox.run(&["call", ".", "convert", &args.to_string()]).json(0), "# Tides\n\n**High** at [noon](/t)");

    sandbox.write("large.html", "<p>sand</p>".repeat(30_000));
    let fixture = json!({ "method": "GET", "url": "https://example.com/", "status": 200, "body_file": "large.html" });
    let case = json!({ "args": { "url": "https://example.com/" }, "http": [fixture], "expected_error": "too large" });
    sandbox.write_cases(&[case]);
    assert_says(&sandbox.run(&["bench", ".", "read", "--cases", "cases.jsonl"]).json(0)["notes"], "`delay_ms`");
}

#[test]
fn an_index_cuts_the_rows_and_the_cost_of_notes() {
    let scan = bench_example("notes", "by_author");
    let sandbox = prebuilt("notes", &["migrations/001_notes.sql", "seed.sql", "index.sql"]);
    sandbox.write("migrations/002_index.sql", sandbox.read("index.sql"));
    let search = sandbox.run(&["bench", ".", "by_author", "--cases", "cases.jsonl", "--offline"]).json(0);
    assert_eq!([&sample(&scan, 0)["own"]["read"], &sample(&search, 0)["own"]["read"]], [10_000, 11]);
    let cost = |report: &Value| report["cost_usd_per_million"].as_f64().unwrap();
    assert!(cost(&search) * 10.0 < cost(&scan));

    let notes = sandbox.run(&["call", ".", "by_author", r#"{"author":"author-7"}"#, "--seed", "seed.sql"]).json(0);
    assert_eq!(notes[1], json!({ "id": 1007, "text": "note 1007" }));
}

#[test]
fn an_internal_tool_is_called_by_its_service_and_measured_by_bench_only() {
    assert_eq!(sample(&bench_example("chain", "density"), 0)["chain"]["runs"], 2);
    let sandbox = prebuilt("chain", &[]);
    assert_eq!(sandbox.run(&["call", ".", "density", r#"{"below":100}"#]).json(0), 0.25);
    sandbox.run(&["call", ".", "count_primes", r#"{"below":100}"#]).refuses("is internal");
    sandbox.write_cases(&[json!({ "args": { "below": 100 } })]);
    sandbox.run(&["bench", ".", "count_primes", "--cases", "cases.jsonl"]).exits(0);
}

#[test]
fn a_standard_http_component_is_measured_on_the_same_clock_and_fixtures() {
    let report = bench_example("wasi-http", "handle");
    assert_eq!(waited(sample(&report, 1)), 80_000);
    assert_eq!(report["cases"][1]["fuel"], json!(vec![&report["cases"][1]["fuel"][0]; 10]));

    let sandbox = prebuilt("wasi-http", &[]);
    let args = json!({ "method": "post", "url": "/echo", "body": "é".repeat(20_000) });
    let response = sandbox.run(&["call", ".", "handle", &args.to_string()]).json(0);
    assert_eq!(response, json!({ "status": 200, "headers": {}, "body": args["body"] }));

    let get = |url| json!({ "args": { "url": url } });
    let unarranged = with(get("/relay/example.com/a"), "expected_error", json!("502"));
    sandbox.write_cases(&[get("/wait/3600000"), get("/wait/250"), unarranged, json!({ "args": { "uri": "/" } })]);
    let report = sandbox.run(&["bench", ".", "handle", "--cases", "cases.jsonl"]).json(2);
    assert_stopped(&report, 0, "time limit");
    assert_eq!(waited(sample(&report, 1)), 250_000);
    assert_says(&sample(&report, 2)["error"], "unarranged HTTP request: GET https://example.com/a");
    assert_says(&sample(&report, 3)["error"], "unknown field `uri`");
}
