//! Boxes that are made for the shards: all at once, and none is left behind.

use crabbox_testbed::{Checkout, Cloud, Testbed, wait_until};
use serde_json::json;

use crate::fixture::{self, Mode, USER_CONFIG, sleepers};
use crate::{column, shards, sorted, spawn_shards};

/// Each box is a folder in `~/boxes`. Its home is apart, in `~/homes`, since an agent that is still ending can make that
/// again. `booting` ends the script that makes one.
fn with_boxes(booting: &str) -> (Testbed, Checkout) {
    let (bed, app) = Mode::Local.app();
    let command = |script: &str| json!(["sh", "-ec", script, "{{slug}}"]);
    let exec = json!({
        "create": command(&format!("mkdir ~/boxes/$0 ~/homes/$0; {booting}")),
        "connect": command("HOME=~/homes/$0; exec \"$@\""),
        "destroy": command("mv ~/boxes/$0 ~/gone"),
    });
    bed.home().write(USER_CONFIG, json!({ "provider": "exec", "exec": exec }).to_string());
    bed.home().sh("mkdir boxes homes gone");
    (bed, app)
}

#[track_caller]
fn assert_released(bed: &Testbed, app: &Checkout, count: usize) {
    assert_eq!(bed.home().sh("ls boxes; ls gone | wc -l"), format!("{count}\n"));
    assert_eq!(fixture::json(app, &["list"]), json!([]));
}

#[test]
fn each_shard_gets_a_box_of_its_own() {
    let (bed, app) = with_boxes("until [ $(ls ~/boxes | wc -l) = 3 ]; do sleep 0.02; done");
    let script = "echo $(basename ~) $(cat a.txt); exit $(({{index}} / 3))";
    let outcome = shards(&app, 3, &["--slug", "part"], script).exits(1);
    assert_eq!(sorted(&outcome), ["[1/3] part-1 one", "[2/3] part-2 one", "[3/3] part-3 one"]);
    assert_released(&bed, &app, 3);
}

#[test]
fn a_box_that_is_not_made_holds_up_no_other() {
    let (bed, app) = with_boxes("[ $0 != part-2 ] || { echo sold out >&2; exit 1; }");
    let report = shards(&app, 3, &["--json", "--slug", "part"], "exit 4").exits(7).json();
    assert_eq!(column(&report, "exitCode"), json!([4, 1, 4]));
    assert!(report["shards"][1]["error"].as_str().unwrap().contains("sold out"), "{report}");
    assert_released(&bed, &app, 3);
}

#[test]
fn with_fail_fast_a_box_that_is_not_made_keeps_all_from_starting() {
    let (bed, app) = with_boxes("[ $0 != part-2 ] || { until [ -e ~/boxes/part-1 ]; do sleep 0.02; done; exit 1; }");
    let outcome = shards(&app, 2, &["--json", "--fail-fast", "--slug", "part"], "touch ~/ran").exits(7);
    assert_eq!(column(&outcome.json(), "canceled"), json!([true, null]));
    assert_released(&bed, &app, 2);
    assert!(!bed.home().path().join("homes/part-1/ran").exists());
}

#[test]
fn ctrl_c_releases_boxes_that_are_being_made_and_boxes_that_run() {
    for booting in ["exec sleep 600", "true"] {
        let (bed, app) = with_boxes(booting);
        let running = spawn_shards(&app, 2, &[], "exec sleep 600");
        let sleeping = || bed.all_processes().iter().filter(|process| process.args == ["sleep", "600"]).count();
        wait_until("both have got there", || sleeping() == 2);
        running.interrupt();
        running.finish().exits(130);
        assert_released(&bed, &app, 2);
        wait_until("nothing is left", || sleepers(&bed) == 0);
    }
}

#[test]
fn a_kept_box_can_be_used_again() {
    let (bed, app) = with_boxes("true");
    shards(&app, 2, &["--keep", "--slug", "part"], "echo {{index}} >built.log").succeeds().says("slug=part-2");
    app.run(&["--id", "part-2"], "cat built.log").succeeds().prints("2\n");
    app.sh("crabbox stop part-1; crabbox stop part-2");
    assert_released(&bed, &app, 2);
}

#[test]
fn machines_in_a_cloud_are_made_side_by_side_and_all_deleted() {
    for (provider, start) in [("hetzner", Cloud::hetzner as fn(&_) -> _), ("aws", Cloud::aws)] {
        let mut bed = Mode::Local.bed();
        let cloud = start(&bed);
        cloud.attach(&mut bed);
        let (_bed, app) = fixture::with_app(bed);
        let outcome = shards(&app, 2, &["--provider", provider], "cat a.txt; exit 3").exits(3);
        assert_eq!(sorted(&outcome), ["[1/2] one", "[2/2] one"]);
        assert_eq!(cloud.leftovers(), [""; 0]);
    }
}
