//! The keeper only saves time.

use crabbox_testbed::{Role, wait_until};

use crate::fixture::{Mode, assert_syncs, paused_run, tests};

tests!([local, ssh]: racing_commands_start_one_keeper, a_run_outlives_its_keeper, everything_ends_with_the_checkout);
tests!([local_without_keeper, ssh_without_keeper]: nothing_lingers_without_a_keeper);

fn racing_commands_start_one_keeper(mode: Mode) {
    let (bed, app) = mode.app();
    for run in [(); 5].map(|()| app.spawn_run(&[], "cat a.txt")) {
        run.finish().succeeds().prints("one\n");
    }
    wait_until("one keeper is left", || bed.processes(Role::Keeper).len() == 1);
}

fn a_run_outlives_its_keeper(mode: Mode) {
    let (bed, app) = mode.app();
    let running = paused_run(&app, &[], "echo before", "echo after; exit 3");
    assert_eq!(bed.kill(Role::Keeper), 1);
    running.finish().exits(3).prints("before\nafter\n");

    app.sh("echo two >a.txt; rm -r src/deep");
    assert_syncs(&app);
    assert_eq!(bed.processes(Role::Keeper).len(), 1);
}

fn everything_ends_with_the_checkout(mode: Mode) {
    let (bed, app) = mode.app();
    app.sync();
    assert_eq!(bed.processes(Role::Keeper).len(), 1);
    bed.root().sh("rm -rf app");
    wait_until("the keeper and its connections end", || bed.all_processes().is_empty());
}

fn nothing_lingers_without_a_keeper(mode: Mode) {
    let (bed, app) = mode.app();
    assert_syncs(&app);
    wait_until("every process ends", || bed.all_processes().is_empty());
}

#[test]
fn a_run_works_where_the_socket_is_denied() {
    let (bed, app) = Mode::Local.app();
    bed.root().sh("chmod a-w run");
    assert_syncs(&app);
    app.write("a.txt", "two");
    assert_syncs(&app);
}

#[test]
fn a_checkout_replaced_in_place_is_read_afresh() {
    let (bed, app) = Mode::Local.app();
    app.sync();
    bed.root().sh("mv app old");
    assert_syncs(&bed.repo("app", "put other"));
}

#[test]
fn a_warm_run_starts_no_git_or_ssh() {
    let (bed, app) = Mode::Ssh.app();
    bed.root().write_program("bin/git", r#"echo "$*" >>~/calls; PATH=${PATH#*:} exec git "$@""#);
    app.sync();
    app.sync();
    bed.home().write("calls", "");
    bed.link().take_traffic();
    app.write("a.txt", "two");
    assert_eq!(app.output("cat a.txt"), "two");
    assert_eq!(bed.home().sh("cat calls"), "");
    assert_eq!(bed.link().take_traffic().connections, 0);
}

#[test]
fn ignored_folders_use_no_watches() {
    let (bed, app) = Mode::Local.app();
    app.sh("mkdir build node_modules; cd build; mkdir $(seq 200); cd ../node_modules; mkdir $(seq 200)");
    app.sync();
    let keeper = bed.processes(Role::Keeper)[0].pid;
    let watches: usize = app.sh(&format!("grep -sh ^inotify /proc/{keeper}/fdinfo/* | wc -l")).trim().parse().unwrap();
    assert!((1..100).contains(&watches), "{watches} watches");
}
