//! What a tool's SQL may do, and which writes last.

use serde_json::{Value, json};

use crate::harness::*;

fn sql(text: &str) -> Value {
    json!({ "sql": text })
}

fn insert(label: &str) -> Value {
    sql(&format!("INSERT INTO items (label) VALUES ('{label}')"))
}

fn labels() -> Value {
    sql("SELECT label AS value FROM items")
}

#[test]
fn repetitions_share_a_database_and_cases_do_not() {
    // The long one is also timed again on plain code, which must not insert twice.
    let cases = [0, 3_000_000].map(|rounds| steps(json!([insert("a"), labels(), { "compute": rounds }])));
    let report = Sandbox::probe("").bench(&cases, &["--runs", "3"]).json(0);
    for case in 0..2 {
        assert_eq!(each(&report, case, "/own/read"), json!([1, 2, 3]));
        assert_eq!(each(&report, case, "/own/written"), json!([1, 1, 1]));
        assert_eq!(report["cases"][case]["statements"][0]["executions"], 3);
    }
}

#[test]
fn a_failed_or_stopped_call_leaves_no_writes() {
    let first = || sql("INSERT INTO items VALUES (1, 'would collide in the second run')");
    let cases = [
        steps(json!([first(), { "fail": "no" }])),
        steps(json!([child(json!([first()])), { "fail": "no" }])),
        steps(json!([first(), { "panic": "no" }])),
        steps(json!([first(), { "limit": { "written": 2 } }, sql("INSERT INTO items VALUES (2, ''), (3, '')")])),
    ];
    let report = Sandbox::probe("").bench(&cases, &[]).json(2);
    for case in 0..cases.len() {
        let errors = each(&report, case, "/error");
        assert_eq!(errors[0], errors[1]);
    }
    assert_stopped(&report, 3, "written limit of its budget: 2 rows");
}

#[test]
fn a_failed_child_takes_back_only_its_own_writes() {
    let failing = child(json!([insert("lost"), child(json!([insert("lost too")])), { "fail": "no" }]));
    let result =
        Sandbox::probe("").call(json!([insert("a"), { "try": failing }, child(json!([insert("b")])), labels()]));
    assert_eq!((&result[1], &result[3]), (&json!("no"), &json!(["a", "b"])));
}

#[test]
fn sql_cannot_leave_its_sandbox() {
    let refused = [
        ("ATTACH 'other.db' AS other", "attach a database"),
        ("ATTACH 'other' || '.db' AS other", "attach a database"),
        ("VACUUM INTO 'other.db'", "within a transaction"),
        ("/* hidden */ commit", "manage transactions"),
        ("BEGIN", "manage transactions"),
        ("RELEASE call", "manage transactions"),
        ("PRAGMA foreign_keys = OFF", "pragmas"),
        ("SELECT load_extension('other')", "native code"),
        ("INSERT INTO items DEFAULT VALUES; SELECT 1", "one statement"),
        ("SELECT 1\0; SELECT 2", "NUL"),
        (" -- nothing", "no statement"),
        ("SELECT zeroblob(1000000000)", "too big"),
        ("SELECT ?", "Wrong number of parameters"),
    ];
    let sandbox = Sandbox::probe("");
    let attempts = refused.iter().map(|(text, _)| json!({ "try": sql(text) }));
    let result = sandbox.call(attempts.chain([sql("SELECT count(*) AS value FROM items; -- fine")]).collect());
    for (position, (_, cause)) in refused.iter().enumerate() {
        assert_says(&result[position], cause);
    }
    assert_eq!(result[refused.len()], json!([0]));
    assert!(!sandbox.path().join("other.db").exists());
}

#[test]
fn a_statement_that_ends_the_transaction_ends_the_call() {
    let collide = json!({ "try": sql("INSERT OR ROLLBACK INTO items VALUES (1, 'b')") });
    let report = Sandbox::probe("").bench(&[steps(json!([insert("a"), collide, insert("c")]))], &[]).json(2);
    assert_stopped(&report, 0, "rolled the whole transaction back: UNIQUE constraint failed");
}

#[test]
fn deferred_constraints_and_full_text_search_work() {
    let sandbox = Sandbox::probe("");
    let schema = "CREATE TABLE tags (item REFERENCES items DEFERRABLE INITIALLY DEFERRED);
                  CREATE VIRTUAL TABLE pages USING fts5(body);";
    sandbox.write("migrations/002_more.SQL", format!("\u{feff}{}", schema.replace('\n', "\r\n")));
    sandbox.write("migrations/._002_more.sql", [0, 5, 22, 7, 255]);
    let search = [sql("INSERT INTO pages VALUES ('shore crab')"), sql("SELECT body AS value FROM pages('crab')")];
    assert_eq!(sandbox.call(json!(search))[1], json!(["shore crab"]));
    let orphan = steps(json!([sql("INSERT INTO tags VALUES (9)")]));
    sandbox.bench(&[with(orphan, "expected_error", json!("cannot be committed: FOREIGN KEY"))], &[]).exits(0);
}

#[test]
fn seeds_and_setup_are_not_measured_and_an_empty_table_is_pointed_out() {
    let sandbox = Sandbox::probe("[tools.run]\nbudget = { written = 0 }");
    sandbox.seed(20_000);
    let setup = json!([{ "tool": "run", "args": { "steps": [sql("DELETE FROM items WHERE id > 40")] } }]);
    let filled = with(with(steps(json!([labels()])), "seed", json!(["rows.sql"])), "setup", setup);
    let report = sandbox.bench(&[filled, steps(json!([labels()]))], &[]).json(0);
    assert_eq!([&sample(&report, 0)["chain"]["read"], &sample(&report, 0)["chain"]["written"]], [40, 0]);
    assert_eq!(
        [&report["cases"][0]["empty_tables"], &report["cases"][1]["empty_tables"]],
        [&json!([]), &json!(["items"])]
    );
    assert_says(&report["notes"], "the scanned table `items` was empty");
}

#[test]
fn a_failing_migration_seed_or_setup_call_is_a_setup_error() {
    let sandbox = Sandbox::probe("");
    let case = |key, value| [with(steps(json!([])), key, value)];
    let setup = |tool| case("setup", json!([{ "tool": tool, "args": { "steps": [{ "fail": "no stock" }] } }]));
    sandbox.bench(&setup("run"), &[]).refuses("cases.jsonl:1: setup call 1 to `run` failed: no stock");
    sandbox.bench(&setup("rnu"), &[]).refuses("cases.jsonl:1: in `setup`: `probe` has no tool `rnu`");

    let seeded = case("seed", json!(["rows.sql"]));
    sandbox.write("rows.sql", "INSERT INTO items VALUES (1, 'é');\n\n-- again\nINSERT INTO items VALUES (1, 'b');\n");
    sandbox.bench(&seeded, &[]).refuses("rows.sql: the statement at line 4 fails: UNIQUE constraint");
    sandbox.write("rows.sql", "BEGIN; INSERT INTO items DEFAULT VALUES;");
    sandbox.bench(&seeded, &[]).refuses("leaves a transaction open");
    sandbox.write("migrations/002_typo.sql", "CREATE TABEL t (a);");
    sandbox.bench(&seeded, &[]).refuses("002_typo.sql: the statement at line 1 fails: near \"TABEL\"");
}

#[test]
fn sorts_and_temporary_tables_have_limits() {
    let sandbox = Sandbox::probe("[tools.run]\nbudget = { cpu = 55000000 }");
    // Past both limits, and no further, so that a regression fills nothing.
    let rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)";
    for (statement, limit) in [
        (format!("{rows} SELECT zeroblob(8000000) AS b FROM n ORDER BY -i"), "SQL may take 2 GiB"),
        (format!("CREATE TEMP TABLE t AS {rows} SELECT zeroblob(8000000) FROM n"), "may have 1 GiB"),
    ] {
        let run = sandbox.run(&["call", ".", "run", &json!({ "steps": [sql(&statement)] }).to_string()]).exits(2);
        assert!(run.stderr.contains(limit), "{}", run.stderr);
    }
}
