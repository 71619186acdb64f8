//! Fixtures, live requests, and recording one as the other.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::server::Server;

fn fetch(url: &str) -> Value {
    json!({ "fetch": { "url": url } })
}

#[test]
fn an_unarranged_request_fails_whatever_the_tool_does_and_opens_no_connection() {
    let server = Server::serving("real");
    let (asked, near) = (format!("{}/guide/", server.url), format!("{}/guide", server.url));
    let fixtures = json!([
        { "method": "GET", "url": "https://example.com/other", "status": 200 },
        { "method": "get", "url": near, "status": 200 },
    ]);
    let cases = [
        steps(json!([{ "try": fetch(&asked) }])),
        with(steps(json!([fetch(&asked)])), "expected_error", json!("fixture")),
        steps(json!([{ "try": child(json!([fetch(&asked)])) }])),
        steps(json!([fetch(&near)])),
    ];
    let report = Sandbox::probe("").bench(&cases.map(|case| with(case, "http", fixtures.clone())), &[]).json(2);
    for case in 0..3 {
        let message = format!("unarranged HTTP request: GET {asked}; the nearest fixture is GET {near}");
        assert_eq!(
            (&sample(&report, case)["error"], &sample(&report, case)["matched"]),
            (&json!(message), &json!(false))
        );
    }
    assert_eq!((&sample(&report, 3)["matched"], &report["recommended"]), (&json!(true), &Value::Null));
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn fixtures_for_one_request_are_served_in_order_in_every_run() {
    let url = "https://example.com/";
    let fixtures = [6.2, 100.0].map(|delay| json!({ "method": "GET", "url": url, "status": 200.0, "delay_ms": delay }));
    let case = with(steps(json!([fetch(url), fetch(url), fetch(url)])), "http", json!(fixtures));
    let report = Sandbox::probe("").bench(&[case], &[]).json(0);
    for sample in report["cases"][0]["samples"].as_array().unwrap() {
        assert_eq!(waited(sample), 207_000);
    }
}

#[test]
fn concurrent_requests_wait_together() {
    let fixture = |(path, delay): (&str, u32)| json!({ "method": "GET", "url": format!("https://example.com{path}"), "status": 200, "delay_ms": delay });
    let fixtures = [("/a", 300), ("/b", 500), ("/c", 100)].map(fixture);
    let case = with(steps(json!([{ "fetch_together": ["/a", "/b", "/c"] }])), "http", json!(fixtures));
    assert_eq!(waited(sample(&Sandbox::probe("").bench(&[case], &[]).json(0), 0)), 500_000);
}

#[test]
fn wasi_shows_nothing_of_the_host_and_prints_to_the_log() {
    let called = Sandbox::probe("").run(&["call", ".", "run", r#"{"steps":["look_around"]}"#, "--json"]).json(0);
    let nothing = json!({ "environment": [], "arguments": [], "directories": 0, "tcp": false, "udp": false });
    assert_eq!((&called["result"][0], &called["log"]), (&nothing, &json!("looking around\n")));
}

#[test]
fn a_service_needs_permission_to_fetch_and_a_declared_database() {
    let (sandbox, server) = (Sandbox::probe(""), Server::serving("real"));
    sandbox.write("crab.toml", "component = 'probe.wasm'");
    let report = sandbox.bench(&[steps(json!([fetch(&server.url)]))], &["--live-http"]).json(2);
    assert_says(&sample(&report, 0)["error"], "add `[http] fetch = true`");
    assert_eq!(server.requests(), [""; 0]);
    assert_says(&sandbox.call(json!([{ "try": { "sql": "SELECT 1" } }])), "this service has no database");
}

#[test]
fn live_requests_are_sent_once_a_repetition_and_never_by_an_extra_pass() {
    let server = Server::start(|_| {
        std::thread::sleep(Duration::from_millis(150));
        ("302 Found\r\nlocation: /elsewhere".into(), "moved".into())
    });
    let sandbox = Sandbox::probe("");
    let setup = json!([{ "tool": "run", "args": { "steps": [fetch(&server.url)] } }]);
    let case = with(steps(json!([fetch(&server.url), { "compute": 3_000_000 }])), "setup", setup);
    let report = sandbox.bench(&[case], &["--live-http", "--runs", "3", "--profile"]).json(0);
    assert_eq!((server.requests().len(), &report["http"]), (1 + 3, &json!("live")));
    assert!(waited(sample(&report, 0)) >= 150_000);
    assert!(report["cases"][0]["fuel"][2].is_object() && report["repeat"].is_object());

    let args = json!({ "steps": [fetch(&server.url)] }).to_string();
    assert_eq!(sandbox.run(&["call", ".", "run", &args, "--live-http"]).json(0), json!([[302, "moved"]]));
    assert_says(&sandbox.run(&["call", ".", "run", &args, "--json"]).json(2)["error"], "unarranged");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn the_lifted_pass_sends_no_request_that_the_stopped_call_did_not() {
    let server = Server::serving("real");
    let case = steps(json!([{ "grow_to": 3000 }, fetch(&server.url)]));
    let report = Sandbox::probe("").bench(&[case], &["--live-http"]).json(2);
    assert_says(&report["cases"][0]["lifted"]["samples"][0]["error"], "the stopped call never sent");
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn a_recording_replays_without_the_upstream_and_holds_no_credentials() {
    let server = Server::start(|request| {
        std::thread::sleep(Duration::from_millis(30));
        let head = "200 OK\r\nset-cookie: id=secret-cookie; Path=/\r\nx-api-key: secret-header\r\nx-kept: yes";
        let body = json!({ "echo": request, "access_token": "secret-issued", "padding": "x".repeat(300) });
        (head.into(), body.to_string())
    });
    let sandbox = Sandbox::probe("");
    sandbox.seed(3);
    let url = format!("{}/page?api_key=secret-query&page=2", server.url);
    let request = json!({ "fetch": { "url": url, "headers": [["Authorization", "Bearer secret-bearer"]] } });
    let case = with(steps(json!([request, { "sql": "SELECT * FROM items" }])), "seed", json!(["rows.sql"]));
    sandbox.bench(&[case], &["--live-http", "--record", "out/fixtures.jsonl"]).exits(0);
    assert!(server.requests()[0].contains("secret-query") && server.requests()[0].contains("secret-bearer"));

    let mut recorded: Value = serde_json::from_str(&sandbox.read("out/fixtures.jsonl")).unwrap();
    let fixture = recorded["http"][0].clone();
    let body = sandbox.read(&format!("out/{}", fixture["body_file"].as_str().unwrap()));
    assert!(!format!("{recorded}{body}").contains("secret"), "{recorded}{body}");
    assert!(body.contains("/page?api_key=REDACTED&page=2"));
    assert_eq!(fixture["headers"], json!({ "content-length": body.len().to_string(), "x-kept": "yes" }));
    assert!(number(&fixture["delay_ms"]) >= 30);

    // A key that is in the tool's code, and so could not be replaced, still matches.
    let as_recorded = recorded.to_string();
    (recorded["name"], recorded["args"]["steps"][0]) = (json!("own key"), fetch(&url));
    sandbox.write("out/fixtures.jsonl", format!("{as_recorded}\n{recorded}"));
    let report = sandbox.run(&["bench", ".", "run", "--cases", "out/fixtures.jsonl"]).json(0);
    assert_eq!((&sample(&report, 1)["own"]["read"], server.requests().len()), (&json!(3), 2));
}

#[test]
fn a_failed_live_request_is_the_tools_error_and_is_named_in_the_recording_report() {
    let server = Server::start(|_| ("nonsense".into(), String::new()));
    let sandbox = Sandbox::probe("");
    let report = sandbox.bench(&[steps(json!([fetch(&server.url)]))], &["--live-http", "--record"]).json(2);
    assert_says(&sample(&report, 0)["error"], "the request failed");
    assert_says(&report["notes"], "has no fixture for GET");
    assert_eq!(report["written"]["fixtures"], "cases.recorded.jsonl");
    sandbox.run(&[&BENCH[..], &["--live-http", "--record", "./cases.jsonl"]].concat()).refuses("is an input");
}
