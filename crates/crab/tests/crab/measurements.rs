//! Figures with a known answer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn memory_is_the_pages_that_the_guest_grew_to() {
    let cases = [100, 1000].map(|pages| steps(json!([{ "grow_to": pages }])));
    let report = Sandbox::probe("").bench(&cases, &[]).json(0);
    assert_eq!(each(&report, 0, "/own/memory"), json!([100 * 65536, 100 * 65536]));
    assert_eq!(report["statistics"]["max"]["memory"], 1000 * 65536);
    assert_eq!(report["statistics"]["median"]["memory"], 550 * 65536);
    // 62.5 MiB × 1.5 = 93.75
    assert_eq!(report["recommended"]["memory"], 94);
}

#[test]
fn a_lookup_reads_the_whole_table_until_it_has_an_index() {
    let sandbox = Sandbox::probe("");
    sandbox.seed(5000);
    let lookup = steps(json!([{ "sql": "SELECT id FROM items WHERE label = 'item 77'" }]));
    let cases = [with(lookup, "seed", json!(["rows.sql"]))];
    let scan = sandbox.bench(&cases, &[]).json(0);
    assert_eq!(each(&scan, 0, "/own/read"), json!([5000, 5000]));
    assert_eq!((&scan["recommended"]["read"], &scan["recommended"]["written"]), (&json!(7500), &json!(1)));
    let statement = &scan["cases"][0]["statements"][0];
    assert_eq!((&statement["read"], &statement["plan"]), (&json!(10_000), &json!(["SCAN items"])));

    sandbox.write("migrations/002_index.sql", "CREATE UNIQUE INDEX by_label ON items (label);");
    let search = sandbox.bench(&cases, &[]).json(0);
    assert_eq!(each(&search, 0, "/own/read"), json!([1, 1]));
    assert_says(&search["cases"][0]["statements"][0]["plan"], "INDEX by_label");
}

#[test]
fn a_delay_adds_its_reservation_to_the_bill_and_nothing_to_the_cpu() {
    let case = |delay_ms| {
        let fixture = json!({ "method": "GET", "url": "https://example.com/", "status": 200, "delay_ms": delay_ms });
        with(steps(json!([{ "fetch": { "url": "https://example.com/" } }])), "http", json!([fixture]))
    };
    let report = Sandbox::probe("").bench(&[case(0), case(100), case(59_000)], &["--offline"]).json(0);
    for (case, waited, usd_for_waiting) in [(0, 0, 0.0), (1, 100_000, 0.1536), (2, 59_000_000, 90.624)] {
        let sample = sample(&report, case);
        let cpu = number(&sample["own"]["cpu"]);
        assert_eq!(number(&sample["elapsed_us"]) - cpu, waited);
        assert!(cpu < 50_000, "waiting was counted as {cpu} µs of CPU");
        let usd_for_running = 0.15 + (cpu.saturating_sub(100) * 20_000 + cpu * 128 * 12) as f64 / 1e9;
        let billed = sample["cost_usd_per_million"].as_f64().unwrap();
        assert!((billed - usd_for_running - usd_for_waiting).abs() < 1e-9, "{sample}");
        assert_eq!(report["cases"][case]["fuel"], report["cases"][case.max(1)]["fuel"]);
    }
}

#[test]
fn a_parent_is_not_charged_for_its_child_but_the_chain_is() {
    let sandbox = Sandbox::probe("[tools.child]\nbudget = { cpu = 2000000 }");
    let work = json!([{ "compute": 150_000_000 }, { "grow_to": 200 }, { "sql": "INSERT INTO items DEFAULT VALUES" }]);
    let report = sandbox.bench(&[steps(json!([child(work)]))], &["--runs", "1"]).json(0);
    let (own, chain) = (&sample(&report, 0)["own"], &sample(&report, 0)["chain"]);
    assert!(number(&own["cpu"]) * 5 < number(&chain["cpu"]), "{own} {chain}");
    assert_eq!([&own["written"], &chain["written"], &chain["runs"]], [0, 1, 2]);
    assert_eq!(number(&chain["memory"]) - number(&own["memory"]), 200 * 65536);
    assert_eq!(report["recommended"]["cpu"], (number(&own["cpu"]) * 3).div_ceil(2));
    let fuel = &report["cases"][0]["fuel"][0];
    assert!(number(&fuel["own"]) < 1_000_000 && number(&fuel["chain"]) > 150_000_000, "{fuel}");
}

#[test]
fn limit_lowers_the_reservation_from_that_moment() {
    let limit = |memory| json!({ "limit": { "memory": memory } });
    let case = steps(json!([{ "sleep": 1000 }, limit(8), { "sleep": 2000 }, limit(64), { "sleep": 4000 }]));
    let report = Sandbox::probe("").bench(&[case], &[]).json(0);
    let chain = &sample(&report, 0)["chain"];
    let while_running = number(&chain["reserved_mib_us"]) - (128 * 1_000_000 + 8 * 6_000_000);
    assert!((8 * number(&chain["cpu"])..=128 * number(&chain["cpu"])).contains(&while_running), "{chain}");
}

#[test]
fn fuel_rows_and_memory_are_identical_across_runs_and_under_load() {
    let sandbox = Sandbox::probe("");
    sandbox.write("rows.sql", "INSERT INTO items (label) VALUES (hex(randomblob(4))), (datetime('now'));");
    let some_rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT abs(random() % 50)) \
                     INSERT INTO items (label) SELECT random() || strftime('%f', 'now') FROM n";
    let work = json!([
        "now", "random", { "sql": some_rows }, { "sql": "SELECT label AS value FROM items" },
        child(json!(["random", { "compute": 1_000_000 }])),
    ]);
    let cases = [with(steps(work), "seed", json!("rows.sql"))];
    let figures = || {
        let report = sandbox.bench(&cases, &["--runs", "5"]).json(0);
        let exact = ["/chain/read", "/chain/written", "/chain/memory"].map(|figure| each(&report, 0, figure));
        (exact, report["cases"][0]["fuel"].clone())
    };
    let quiet = figures();
    assert_ne!(quiet.0[1][0], quiet.0[1][1], "each run draws its own numbers");
    assert!(quiet.1.as_array().unwrap().iter().all(Value::is_object));

    static DONE: AtomicBool = AtomicBool::new(false);
    for _ in 0..std::thread::available_parallelism().unwrap().get() * 2 {
        std::thread::spawn(|| {
            while !DONE.load(Relaxed) {
                std::hint::spin_loop()
            }
        });
    }
    let loaded = std::panic::catch_unwind(figures);
    DONE.store(true, Relaxed);
    assert_eq!(loaded.unwrap(), quiet);
}

#[test]
fn the_clock_is_seeded_in_the_guest_and_in_sql_and_moves_with_waiting() {
    let sandbox = Sandbox::probe("");
    let record = json!([{ "sleep": 5000 }, { "sql": "INSERT INTO items VALUES (unixepoch('now'), NULL)" }]);
    let check = json!([{ "sql": "INSERT INTO items VALUES (unixepoch('2025-01-01 00:00:05'), NULL)" }]);
    let case = with(steps(check), "setup", json!([{ "tool": "run", "args": { "steps": record } }]));
    sandbox.bench(&[with(case, "expected_error", json!("UNIQUE constraint"))], &[]).exits(0);

    let times = sandbox.call(json!(["now", { "sleep": 30_000 }, "now"]));
    assert!((30_000..=30_001).contains(&(number(&times[2]) - number(&times[0]))), "{times}");
}

#[test]
fn the_profile_shows_functions_sql_and_called_tools_as_text() {
    let sandbox = Sandbox::probe("");
    let work =
        json!([{ "sql": "SELECT '<b>&', length(randomblob(900000))" }, child(json!([{ "compute": 5_000_000 }]))]);
    let report = sandbox.bench(&[steps(work)], &["--profile"]).json(0);
    assert_eq!(report["written"]["profile"], "run.svg");
    let svg = sandbox.read("run.svg");
    for frame in ["<svg", "tool run", "tool child", "probe::take", "SQL SELECT &apos;&lt;b&gt;&amp;"] {
        assert!(svg.contains(frame), "{frame} is missing");
    }
}
