//! No byte crosses the link twice.

use crabbox_testbed::{Checkout, Fault, Role, Testbed, noise, wait_until};

use crate::answers::assert_same;
use crate::fixture::{MIB, Mode, assert_syncs};

const SIZE: usize = 16 * MIB;

/// Half of it is one file, and half is 512 small ones.
fn write_data(checkout: &Checkout, seed: u64) {
    let data = noise(seed << 40, SIZE);
    let (large, small) = data.split_at(SIZE / 2);
    checkout.write("data/large", large);
    small.chunks(SIZE / 1024).enumerate().for_each(|(number, part)| checkout.write(format!("data/{number}"), part));
}

/// The box has its agent, and nothing of this project.
fn project() -> (Testbed, Checkout) {
    let bed = Mode::Ssh.bed();
    bed.repo("other", "").sync();
    write_data(&bed.root().at("app"), 1);
    let app = bed.repo("app", "git config core.compression 0");
    (bed, app)
}

#[track_caller]
fn assert_sends_under(bed: &Testbed, checkout: &Checkout, most: usize) {
    bed.link().take_traffic();
    assert_syncs(checkout);
    let traffic = bed.link().take_traffic();
    assert!(((traffic.up + traffic.down) as usize) < most, "{traffic:?} is not under {most} bytes");
}

#[test]
fn a_first_sync_sends_a_file_once_for_the_tree_and_for_git() {
    let (bed, app) = project();
    assert_sends_under(&bed, &app, SIZE * 105 / 100);
    assert_same(&app, &[], "rm -r data; git checkout -q .; cat data/* | cksum");
}

#[test]
fn an_insertion_into_a_large_file() {
    let (bed, app) = Mode::Ssh.app();
    let mut content = noise(1, 64 * MIB);
    app.write("large.bin", &content);
    app.sync();
    for (at, restarts) in [(20 * MIB + 17, false), (0, true)] {
        if restarts {
            bed.kill(Role::Keeper);
        }
        content.splice(at..at, *b"inserted");
        app.write("large.bin", &content);
        assert_sends_under(&bed, &app, content.len() / 100);
    }
}

#[test]
fn a_committed_insertion() {
    let (bed, app) = project();
    app.sync();
    app.sh("{ echo inserted; cat data/large; } >new; mv new data/large; git commit -qam insertion");
    assert_sends_under(&bed, &app, SIZE / 100);
    assert_same(&app, &[], "git cat-file blob HEAD:data/large | cksum");
}

#[test]
fn a_rename_a_copy_and_a_commit() {
    let (bed, app) = project();
    app.sync();
    for change in
        ["mv data moved", "git add -A", "git commit -qm moved", "cp -r moved copy", "git add -A; git commit -qm copy"]
    {
        println!("{change}");
        app.sh(change);
        assert_sends_under(&bed, &app, SIZE / 100);
    }
}

#[test]
fn the_return_to_a_branch() {
    let (bed, app) = project();
    app.sync();
    app.sh("git checkout -qb other");
    write_data(&app, 2);
    app.sh("git commit -qam other");
    app.sync();
    for (branch, restarts) in [("main", false), ("other", false), ("main", true)] {
        println!("{branch}");
        if restarts {
            bed.kill(Role::Keeper);
        }
        app.sh(&format!("git checkout -q {branch}"));
        assert_sends_under(&bed, &app, SIZE / 100);
    }
}

#[test]
fn a_second_worktree() {
    let (bed, app) = project();
    app.sync();
    app.sh("git worktree add -q ../side");
    let side = app.at("../side");
    assert_sends_under(&bed, &side, SIZE / 20);
    // The two must not share what a command can change.
    side.output("echo box >>data/1");
    assert_eq!(app.run(&["--no-sync"], "cksum <data/1").stdout, app.sh("cksum <data/1"));
    app.run(&["--full-resync"], "rm -rf .git data").succeeds();
    assert_same(&side, &[], "rm -r data; git checkout -q .; cat data/* | cksum");
}

#[test]
fn an_interrupted_first_sync_resumes() {
    for layout in ["true", "cat data/* >whole; rm data/*; mv whole data; git add -A; git commit -q --amend -m one"] {
        println!("{layout}");
        let (bed, app) = project();
        app.sh(layout);
        bed.link().fail_after(SIZE * 3 / 4, Fault::Silence);
        let running = app.spawn_run(&[], "echo ran");
        wait_until("three quarters have gone up", || !bed.link().is_armed());
        running.kill();
        bed.kill(Role::Keeper);
        bed.link().cut();
        bed.link().restore();
        assert_sends_under(&bed, &app, SIZE / 2);
    }
}
