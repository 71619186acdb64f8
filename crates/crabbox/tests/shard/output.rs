//! What each shard is told, what it prints, and what is kept of it.

use serde_json::json;

use crate::fixture::{self, Mode, tests, until_file};
use crate::{column, shards, sorted, spawn_shards};

tests!([local, ssh]: shards_run_side_by_side_and_know_who_they_are, lines_stay_whole);

fn shards_run_side_by_side_and_know_who_they_are(mode: Mode) {
    let (_bed, app) = mode.app();
    let meet = format!("touch ~/up{{{{index}}}}; {}; {}; {}", until_file("up1"), until_file("up2"), until_file("up3"));
    let script = r#"test "{{lease}} {{slug}}" = "$CRABBOX_LEASE_ID $CRABBOX_SLUG"
        cat; echo "{{index}} of {{ total }} {{.ID}} {{other}} $(cat a.txt)"; printf 'aside {{index}}' >&2"#;
    let outcome = shards(&app, 3, &[], &format!("set -e; {meet}\n{script}")).succeeds().says("[2/3] aside 2\n");
    let expected = [1, 2, 3].map(|index| format!("[{index}/3] {index} of 3 {{{{.ID}}}} {{{{other}}}} one"));
    assert_eq!(sorted(&outcome), expected);
    outcome.says("shard summary count=3 passed=3 failed=0 canceled=0");
}

fn lines_stay_whole(mode: Mode) {
    let (_bed, app) = mode.app();
    app.write("talk", "yes $(printf %09000d 0 | tr 0 $1) | head -200; yes $1$1 | head -5000 >&2");
    let merged = app.sh("crabbox shard -q --count 3 -- sh talk {{index}} 2>&1");
    for index in 1..=3 {
        for (length, times) in [(9000, 200), (2, 5000)] {
            let expected = format!("[{index}/3] {}", index.to_string().repeat(length));
            assert_eq!(merged.lines().filter(|line| *line == expected).count(), times);
        }
    }
    assert_eq!(merged.lines().count(), 3 * 5200);
}

#[test]
fn a_line_that_never_ends_is_not_held_back() {
    let (bed, app) = Mode::Local.app();
    let running = spawn_shards(&app, 1, &["-q"], &format!("printf %0200000d 0; {}", until_file("go")));
    running.await_repeats("[1/1] 0", 3);
    bed.home().write("go", "");
    assert_eq!(running.finish().succeeds().stdout.matches('0').count(), 200_000);
}

#[test]
fn each_shard_is_a_run_in_the_history() {
    let (_bed, app) = Mode::Local.app();
    let outcome = shards(&app, 2, &["--json"], "echo part {{index}}; exit $(({{index}} * 3 - 3))").exits(3);
    let (report, history) = (outcome.json(), fixture::json(&app, &["history"]));
    outcome.says("[1/2] part 1\n");
    assert_eq!((&report["count"], &report["exitCode"]), (&json!(2), &json!(3)));
    assert_eq!(column(&report, "exitCode"), json!([0, 3]));
    assert_eq!(history.as_array().unwrap().len(), 2);
    for shard in report["shards"].as_array().unwrap() {
        let (index, id) = (&shard["index"], shard["runId"].as_str().unwrap());
        let run = history.as_array().unwrap().iter().find(|run| run["id"] == id).unwrap();
        assert_eq!(run["label"], format!("shard {index}/2"));
        assert_eq!((&run["leaseID"], &run["exitCode"]), (&shard["leaseId"], &shard["exitCode"]));
        assert!(run["command"][2].as_str().unwrap().starts_with(&format!("echo part {index};")));
        app.crabbox(&["logs", id]).prints(&format!("part {index}\n"));
    }
}

#[test]
fn a_preset_is_filled_too() {
    let (_bed, app) = Mode::Local.app();
    let preset =
        "command: echo $(({{index}} - 1)) $PART {{kind}}\n    shell: true\n    env: {PART: '{{index}}/{{total}}'}";
    app.write(".crabbox.yaml", format!("presets:\n  unit:\n    {preset}\n"));
    app.crabbox(&["trust"]).succeeds();
    let outcome = app.crabbox(&["shard", "--count=2", "--preset=unit", "--preset-var", "kind=a b"]).succeeds();
    assert_eq!(sorted(&outcome), ["[1/2] 0 1/2 a b", "[2/2] 1 2/2 a b"]);
}
