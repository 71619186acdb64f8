//! A sync that cannot finish says why, starts no command, and leaves the next run right.

use std::fs::{self, File};
use std::io::Write;

use crabbox_testbed::{BoxSpec, Fault, Role, noise, wait_until};

use crate::fixture::{MIB, Mode, assert_syncs, ssh_bed, tests, with_app};

tests!([local, ssh, ssh_without_keeper, ssh_scanning]: what_cannot_be_read_is_named);
tests!([local, ssh]: a_file_that_keeps_changing_is_never_recorded_torn, files_placed_before_a_crash_are_still_owned);

fn what_cannot_be_read_is_named(mode: Mode) {
    let (_bed, app) = mode.app();
    // First on a cold sync, then on warm ones. An unreadable folder must not pass for an emptied one.
    for path in ["src/lib.rs", "a.txt", "src/deep"] {
        app.sh(&format!("echo more >>a.txt; chmod a-rx {path}"));
        app.run(&[], "echo started").fails(6, &[path, "permission denied"]).prints("");
        app.sh(&format!("chmod u+rx {path}"));
        assert_syncs(&app);
    }
}

fn a_file_that_keeps_changing_is_never_recorded_torn(mode: Mode) {
    let (_bed, app) = mode.app();
    app.write("growing", noise(1, 4 * MIB));
    let mut file = File::options().append(true).open(app.path().join("growing")).unwrap();
    let mut running = app.spawn_run(&[], "cat growing");
    wait_until("the run ends", || {
        (0..1000).for_each(|_| file.write_all(b"x").unwrap());
        running.has_exited()
    });
    // The read may have fallen between two writes.
    let outcome = running.finish();
    if outcome.code == Some(0) {
        let now = fs::read(app.path().join("growing")).unwrap();
        assert!(outcome.bytes.len() >= 4 * MIB && now.starts_with(&outcome.bytes), "the copy is torn");
    } else {
        outcome.fails(6, &["growing", "chang"]).prints("");
    }
    assert_syncs(&app);
}

#[test]
fn files_that_change_between_listing_and_sending_arrive_whole_or_not_at_all() {
    let (bed, app) = Mode::Ssh.app();
    let workspace = app.sync();
    for (seed, name) in (0..).zip(["grows", "rewritten", "shrinks", "vanishes"]) {
        app.write(format!("bulk/{name}"), noise(seed, 6 * MIB));
    }
    let before = app.git_tree();
    bed.link().fail_after(MIB, Fault::Silence);
    let running = app.spawn_run(&[], "echo started");
    wait_until("the transfer stalls", || !bed.link().is_armed());
    app.sh("cd bulk; echo more >>grows; truncate -s 1M shrinks; rm vanishes");
    app.write("bulk/rewritten", noise(9, 6 * MIB));
    bed.link().restore();

    let outcome = running.finish();
    if outcome.code != Some(0) {
        outcome.fails(6, &["bulk/"]).prints("");
    }
    let after = app.git_tree();
    for (path, node) in workspace.tree().0 {
        assert!([&before, &after].iter().any(|tree| tree.0.get(&path) == Some(&node)), "{path:?} is torn");
    }
    assert_syncs(&app);
}

#[test]
fn a_full_disk_is_named_and_leaves_no_temporary_files() {
    let (bed, app) = with_app(ssh_bed(BoxSpec { work_root_mount: Some("size=64m"), ..BoxSpec::default() }));
    app.sync();
    let in_work_root = |script| bed.on_box(&format!("cd {}; {script}", bed.work_root().display()));
    in_work_root("cat /dev/zero >filler; truncate -s -1M filler");
    app.write("large.bin", noise(1, 8 * MIB));
    app.run(&[], "echo started").fails(6, &["crabbox/work", "space"]).prints("");
    assert_eq!(in_work_root("find [0-9a-f]*/ -type f '(' -size +64k -o -path '*/stage/*' ')'"), "");

    in_work_root("rm filler");
    assert_eq!(app.output("cksum large.bin"), app.sh("cksum large.bin"));
}

#[test]
fn a_folder_that_refuses_writes_is_repaired_or_named() {
    let (_bed, app) = Mode::Ssh.app();
    let workspace = app.sync();
    workspace.sh("chmod a-w src");
    app.write("src/lib.rs", "new");
    let outcome = app.run(&[], "cat src/*.rs");
    drop(match outcome.code {
        Some(0) => outcome.prints("new"),
        _ => outcome.fails(6, &["src", "permission denied"]).prints(""),
    });
    workspace.sh("chmod u+w src");
    assert_syncs(&app);
}

fn files_placed_before_a_crash_are_still_owned(mode: Mode) {
    let (bed, app) = mode.app();
    let workspace = app.sync();
    (0..3000).for_each(|n| app.write(format!("many/{}/{n}", n % 50), n.to_string()));
    let running = app.spawn_run(&[], "cat");
    wait_until("the first file lands", || workspace.path().join("many").exists());
    bed.kill(Role::Agent);
    running.kill();
    app.sh("rm -r many");
    assert_syncs(&app);
}
