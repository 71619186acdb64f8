//! The box ends a lease's processes, with or without a client.
//!
//! A lease starts with long terms, and gets short ones only once its processes are in place.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use crabbox_testbed::{Checkout, Fault, Role, Testbed, wait_until};
use crabbox_wire::LEASES;
use serde_json::json;

use crate::fixture::{Mode, json, paused_run, tests, timing, until_file};

tests!([local, ssh]:
    daemons_end_at_the_idle_timeout_though_a_connection_is_open,
    one_checkouts_command_keeps_a_shared_lease_alive,
    a_detached_command_keeps_the_lease_and_its_record_alive,
    the_ttl_warns_a_command_and_then_ends_it,
    a_one_off_runs_daemon_ends_and_leaves_nothing_behind,
);

/// Leaves a daemon that ignores TERM, and is known by its `number`.
fn start_daemon(checkout: &Checkout, flags: &[&str], number: u32) {
    let script = format!("trap '' TERM; sleep {number} & until grep -q ^sleep /proc/$!/comm; do :; done");
    checkout.run(flags, &script).succeeds();
}

fn is_alive(bed: &Testbed, number: u32) -> bool {
    bed.all_processes().iter().any(|process| process.args == ["sleep", &number.to_string()])
}

fn lease_files(bed: &Testbed) -> Vec<PathBuf> {
    bed.work_root().join(LEASES).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Lets another lease of the same box idle out, which takes longer than an idle timeout of 1 s would.
fn outwait_the_timeout(bed: &Testbed, checkout: &Checkout) {
    start_daemon(&checkout.with_env("CRABBOX_STATIC_ID", "static_other"), &["--idle-timeout", "2s"], 999);
    wait_until("the other lease's daemon ends", || !is_alive(bed, 999));
}

fn daemons_end_at_the_idle_timeout_though_a_connection_is_open(mode: Mode) {
    let (bed, app) = mode.app();
    let id = app.warmup(&[]);
    start_daemon(&app, &["--id", &id], 600);
    outwait_the_timeout(&bed, &app);
    assert!(is_alive(&bed, 600));

    app.run(&["--id", &id, "--idle-timeout", "1s"], "true").succeeds();
    wait_until("the daemon and its supervisor end", || {
        !is_alive(&bed, 600) && bed.processes(Role::Supervisor).is_empty()
    });
    assert!(!bed.processes(Role::Agent).is_empty());
    wait_until("the record expires", || json(&app, &["status", &id])["state"] == "expired");
}

fn one_checkouts_command_keeps_a_shared_lease_alive(mode: Mode) {
    let (bed, app) = mode.app();
    let (other, id) = (bed.repo("other", "put b"), app.warmup(&[]));
    start_daemon(&app, &["--id", &id], 600);
    let running = paused_run(&other, &["--id", &id], "", "echo finished");
    app.run(&["--id", &id, "--idle-timeout", "1s"], "true").succeeds();
    outwait_the_timeout(&bed, &app);
    assert!(is_alive(&bed, 600));
    wait_until("the lease is called active", || json(&app, &["status", &id])["state"] == "active");

    running.finish().succeeds().prints("finished\n");
    wait_until("the daemon ends", || !is_alive(&bed, 600));
}

fn a_detached_command_keeps_the_lease_and_its_record_alive(mode: Mode) {
    let (bed, app) = mode.app();
    let id = app.warmup(&[]);
    start_daemon(&app, &["--id", &id], 600);
    // This run keeps the record alive while the timeout is shortened.
    let running = paused_run(&app, &["--id", &id], "", "");
    app.run(&["--id", &id, "--detach", "--idle-timeout", "1s"], &until_file("go")).succeeds();
    running.finish().succeeds();
    bed.kill(Role::Keeper);
    outwait_the_timeout(&bed, &app);
    assert!(is_alive(&bed, 600));

    // The watchdog script goes by the file's time.
    let file = lease_files(&bed).into_iter().find(|path| path.to_string_lossy().contains(&id)).unwrap();
    let stamp = || file.metadata().unwrap().modified().unwrap();
    let before = stamp();
    wait_until("the command shows as activity", || stamp() > before);
    // The box's answer holds for one idle timeout, which on a slow machine may be over before it is printed.
    wait_until("the lease is called active", || json(&app, &["status", &id])["state"] == "active");

    bed.box_home().write("go", "");
    wait_until("the daemon ends", || !is_alive(&bed, 600));
    wait_until("the record expires", || json(&app, &["status", &id])["state"] == "expired");
    app.run(&["--id", &id], "true").fails(4, &["expired"]);
}

/// Makes the lease older on the box, as if its clock had moved on.
fn age(bed: &Testbed, seconds: u64) {
    let [path] = &lease_files(bed)[..] else { panic!("there is one lease") };
    let line = fs::read_to_string(path).unwrap();
    let began = line.split_whitespace().nth(3).unwrap();
    let line = line.replace(began, &(began.parse::<u64>().unwrap() - seconds * 1000).to_string());
    fs::File::options().write(true).open(path).unwrap().write_all_at(line.as_bytes(), 0).unwrap();
}

fn the_ttl_warns_a_command_and_then_ends_it(mode: Mode) {
    let (bed, app) = mode.app();
    let id = app.warmup(&["--ttl", "1h"]);
    start_daemon(&app, &["--id", &id], 600);
    // It takes the signal well, and has not succeeded for all that.
    let running = paused_run(&app, &["--id", &id, "--timing-json"], "trap 'exit 0' TERM", "");
    let began: u128 =
        fs::read_to_string(&lease_files(&bed)[0]).unwrap().split_whitespace().nth(3).unwrap().parse().unwrap();
    let so_far = (UNIX_EPOCH.elapsed().unwrap().as_millis() - began) as u64 / 1000;
    age(&bed, 3600 - 59 - so_far);
    running.await_output("crabbox: the lease's TTL will end this command in ");
    age(&bed, 60);

    let report = timing(&running.wait().fails(5, &["TTL of 1h", "--ttl"]).omits("remote command exited"));
    assert_eq!(
        json!([report["exitCode"], report["runStatus"], report["errorKind"]]),
        json!([5, "timed-out", "timeout"])
    );
    wait_until("the daemon ends", || !is_alive(&bed, 600));
}

fn a_one_off_runs_daemon_ends_and_leaves_nothing_behind(mode: Mode) {
    let (bed, app) = mode.app();
    start_daemon(&app, &["--idle-timeout", "1s"], 600);
    wait_until("the supervisor ends", || bed.processes(Role::Supervisor).is_empty());
    assert!(!is_alive(&bed, 600));

    let file = lease_files(&bed).remove(0);
    fs::File::open(&file).unwrap().set_modified(UNIX_EPOCH).unwrap();
    app.run(&[], "true").succeeds();
    wait_until("the lease's file goes", || !file.exists());
}

#[test]
fn a_ttl_ends_only_its_own_run_on_a_shared_host() {
    let (bed, app) = Mode::Ssh.app();
    let running = paused_run(&bed.repo("other", "put b"), &[], "", "echo finished");
    app.run(&["--ttl", "1s"], "trap '' TERM; sleep 600").fails(5, &["TTL"]);
    assert!(!is_alive(&bed, 600));
    running.finish().succeeds().prints("finished\n");
}

#[test]
fn attach_tells_that_the_ttl_ended_a_detached_run() {
    let (bed, app) = Mode::Ssh.app();
    let run = app.run(&["--detach", "--ttl", "1h"], "sleep 600").succeeds().stdout;
    age(&bed, 3600);
    wait_until("the supervisor ends", || bed.processes(Role::Supervisor).is_empty());
    app.crabbox(&["attach", run.trim()]).exits(5).says("the lease's TTL is over");
}

#[test]
fn a_ttl_that_is_given_later_ends_a_run_whose_client_is_out_of_reach() {
    let (bed, app) = Mode::Ssh.app();
    let id = app.warmup(&[]);
    let running = paused_run(&app, &["--id", &id], "", "");
    app.warmup(&["--ttl", "1s"]);
    bed.link().fail(Fault::Outage);
    wait_until("the supervisor ends", || bed.processes(Role::Supervisor).is_empty());
    running.kill();
}

#[test]
fn a_lost_box_is_not_waited_for_past_the_ttl() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    let running = app.spawn_run(&["--ttl", "2s"], "sleep 600");
    running.await_output("running on");
    bed.link().fail(Fault::Outage);
    // On a slow machine the TTL comes before the outage, and the box says so itself.
    let outcome = running.wait().says("the lease's TTL is over");
    assert!(matches!(outcome.code, Some(5 | 7)), "{outcome:?}");
}
