//! Changes that file events and timestamps could miss.

use std::fs;

use crabbox_testbed::{Checkout, MappedByte, Role, Signal, Testbed, wait_until};

use crate::fixture::{Mode, assert_syncs, tests};

tests!(all: an_edit_just_before_the_run_is_seen, a_write_through_an_outside_hard_link_is_seen, checksum_reads_everything);
tests!([local, ssh]: renamed_folders_stay_watched, an_overflowing_event_queue_loses_nothing);

fn an_edit_just_before_the_run_is_seen(mode: Mode) {
    let (_bed, app) = mode.app();
    for n in 0..8 {
        app.write("a.txt", n.to_string());
        assert_eq!(app.output("cat a.txt"), n.to_string());
    }
}

fn a_write_through_an_outside_hard_link_is_seen(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("ln a.txt ../alias");
    app.sync();
    app.write("../alias", "two\n");
    assert_eq!(app.output("cat a.txt"), "two\n");
}

#[test]
fn a_write_that_raises_no_event_is_found_after_a_pause_on_both_sides() {
    let (_bed, app) = Mode::Ssh.app();
    let workspace = app.sync();
    // Files written just now are read again by the next run, whatever the events say.
    std::thread::sleep(std::time::Duration::from_millis(50));
    app.sync();
    app.sh("ln a.txt ../late; echo two >../late");
    workspace.sh("ln src/lib.rs ../late; echo box >../late");
    wait_until("a scan has followed the runs", || {
        std::thread::sleep(std::time::Duration::from_secs(4));
        app.output("cat a.txt src/lib.rs") == "two\nsrc/lib.rs\n"
    });
}

fn checksum_reads_everything(mode: Mode) {
    let (_bed, app) = mode.app();
    let mapped = [app.path().join("a.txt"), app.sync().path().join("src/lib.rs")].map(|path| MappedByte::of(&path));
    // These writes change nothing, but they use up the one timestamp update.
    mapped[0].set(b'o');
    mapped[1].set(b's');
    app.sync();
    app.sync();
    mapped.iter().for_each(|byte| byte.set(b'X'));
    app.run(&["--checksum"], "cat a.txt src/lib.rs").succeeds().prints("Xne\nsrc/lib.rs\n");
}

fn renamed_folders_stay_watched(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sync();
    let steps = [
        "put top/mid/low/file",
        "echo 1 >top/mid/low/file",
        "mv top moved",
        "echo 2 >moved/mid/low/file",
        "mv moved build; put moved/mid/low/other",
        "echo 3 >build/mid/low/file; echo 3 >moved/mid/low/other",
        "mv moved ../away; mv build moved",
        "echo 4 >moved/mid/low/file; echo 4 >../away/mid/low/other",
        "echo moved >../rules; mv ../rules .gitignore",
        "echo >../rules; mv ../rules .gitignore",
        "echo 5 >moved/mid/low/file",
        "mkdir -p empty/nested",
        "put empty/nested/file",
    ];
    for step in steps {
        println!("{step}");
        app.sh(step);
        assert_syncs(&app);
    }
}

fn an_overflowing_event_queue_loses_nothing(mode: Mode) {
    let (bed, app) = mode.app();
    let workspace = app.sync();
    while_stopped(&bed, Role::Keeper, || flood_then_edit(&app, "client"));
    assert_syncs(&app);
    app.write("client/new/file", "edited after the rescan");
    assert_syncs(&app);

    while_stopped(&bed, Role::Agent, || flood_then_edit(&workspace, "box"));
    workspace.sh("rm -r box");
    assert_syncs(&app);
}

/// Keeps the processes in `role` from draining their events during `action`.
pub fn while_stopped(bed: &Testbed, role: Role, action: impl FnOnce()) {
    let stopped = bed.processes(role);
    assert!(!stopped.is_empty(), "no {role:?} is running");
    for process in &stopped {
        process.signal(Signal::STOP);
        wait_until("it stops", || process.proc_file("status").contains("State:\tT") || !process.is_alive());
    }
    action();
    stopped.iter().for_each(|process| process.signal(Signal::CONT));
}

pub fn flood_then_edit(folder: &Checkout, name: &str) {
    let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    // The kernel merges an event only with the one just before it.
    let files = ["a.txt", ".gitignore"].map(|path| fs::File::options().append(true).open(folder.path().join(path)));
    for mut file in files.iter().flatten().cycle().take(capacity.trim().parse::<usize>().unwrap() + 1) {
        std::io::Write::write_all(&mut file, b"\n").unwrap();
    }
    folder.sh(&format!("echo {name} >src/lib.rs; rm -rf src/deep; put {name}/new/file"));
}

#[test]
fn exhausted_watches_fall_back_to_scanning() {
    for limit in ["echo 2 >max_inotify_watches", "echo 0 >max_inotify_instances"] {
        let (_bed, app) = Mode::Local.app();
        // These limits belong to the new user namespace, not to the machine.
        let script = format!(
            "(cd /proc/sys/user; {limit})
             for n in 1 2 3; do echo $n | tee src/lib.rs >src/deep/mod.rs; crabbox run -- cat src/lib.rs src/deep/mod.rs; done"
        );
        assert_eq!(app.with_env("SCRIPT", script).sh("unshare -r sh -ec \"$SCRIPT\""), "1\n1\n2\n2\n3\n3\n");
    }
}
