//! A link that goes down under a running command, and stays down for a while.

use crabbox_testbed::{Checkout, Fault, Role, Running, Testbed, noise, wait_until};

use crate::fixture::{MIB, Mode, assert_syncs, sleepers, tests, until_file};
use crate::link::{GRACE, runs};

tests!([ssh, ssh_without_keeper]:
    a_command_that_ends_while_the_link_is_down_keeps_its_output_and_code,
    a_link_that_stays_down_ends_the_command_after_the_grace,
    a_client_killed_after_reconnecting_ends_the_command,
);

/// Starts a run, takes the link down, and only then lets the command go on to `script`.
fn run_in_an_outage(bed: &Testbed, app: &Checkout, flags: &[&str], script: &str) -> Running {
    let running =
        app.spawn_run(&[&["--quiet"], flags].concat(), &format!("echo ready >&2; {}; {script}", until_file("go")));
    running.await_output("ready");
    bed.link().fail(Fault::Outage);
    running.await_output("reconnecting");
    bed.box_home().write("go", "");
    running
}

fn a_command_that_ends_while_the_link_is_down_keeps_its_output_and_code(mode: Mode) {
    let (bed, app) = mode.app();
    let running = run_in_an_outage(&bed, &app, &["--pull"], "seq 100000; echo oops >&2; echo two >a.txt; exit 9");
    wait_until("the run ends", || bed.processes(Role::Supervisor).is_empty());
    bed.link().restore();
    running.wait().exits(9).prints(&app.sh("seq 100000")).says("oops").says("reconnected");
    assert_eq!(app.sh("cat a.txt"), "two\n");
}

fn a_link_that_stays_down_ends_the_command_after_the_grace(mode: Mode) {
    let (bed, app) = mode.app();
    let running = run_in_an_outage(&bed, &app.with_env(GRACE, "1s"), &[], "sleep 600");
    let outcome = running.wait().fails(7, &["outcome is unknown", "crabbox attach"]);
    wait_until("the command ends", || bed.processes(Role::Supervisor).is_empty() && sleepers(&bed) == 0);
    bed.link().restore();
    let run = &outcome.stderr[outcome.stderr.find("run_").unwrap()..][..16];
    app.crabbox(&["attach", run]).exits(143).says("run.linkGrace");
    app.write("a.txt", "two");
    assert_syncs(&app);
}

fn a_client_killed_after_reconnecting_ends_the_command(mode: Mode) {
    let (bed, app) = mode.app();
    let running = run_in_an_outage(&bed, &app, &[], "echo going on; exec sleep 600");
    bed.link().restore();
    running.await_output("going on");
    running.kill();
    wait_until("the command ends", || bed.processes(Role::Supervisor).is_empty() && sleepers(&bed) == 0);
}

#[test]
fn ctrl_c_ends_the_wait_for_a_lost_link() {
    let (bed, app) = Mode::Ssh.app();
    let running = run_in_an_outage(&bed, &app, &[], "sleep 600");
    running.interrupt();
    running.wait().exits(130);
}

#[test]
fn a_full_spool_holds_an_attached_command_back() {
    let (bed, app) = Mode::Ssh.app();
    let block = noise(1, MIB);
    bed.box_home().write("block", &block);
    let running = run_in_an_outage(&bed, &app, &[], "for n in $(seq 70); do cat ~/block; echo >>~/runs; done");
    wait_until("the spool is full", || runs(&bed) >= 64);
    // Many attempts to reconnect come and go in the time that the rest would take.
    bed.link().take_traffic();
    let mut attempts = 0;
    wait_until("the client tries twice more", || {
        attempts += bed.link().take_traffic().connections;
        attempts >= 2
    });
    assert!(runs(&bed) < 70);
    bed.link().restore();
    assert!(running.wait().succeeds().bytes == block.repeat(70));
}
