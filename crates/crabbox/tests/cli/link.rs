//! What crosses the link, and what happens when it fails.

use std::time::Duration;

use crabbox_testbed::{Checkout, Direction, Fault, Outcome, Role, Running, Testbed, noise, wait_until};

use crate::fixture::{MIB, Mode, assert_syncs, paused_run, tests};

tests!([ssh, ssh_scanning]: a_warm_run_takes_one_round_trip);
tests!([ssh, ssh_without_keeper]:
    only_changes_are_sent,
    an_unreachable_host_is_one_clear_error,
    a_cut_mid_sync_starts_no_command_on_a_partial_tree,
    a_lost_agent_leaves_the_outcome_unknown,
);
tests!([local, ssh]: a_lost_supervisor_leaves_the_outcome_unknown, a_lost_agent_lets_no_other_tree_under_a_command);

/// Counts runs in a file outside the workspace.
const COUNT_RUN: &str = "echo >>~/runs";

fn runs(bed: &Testbed) -> usize {
    std::fs::read(bed.box_home().path().join("runs")).map_or(0, |lines| lines.len())
}

/// Starts a run while nothing can come back from the box, and waits until its command has started.
fn start_unanswered(bed: &Testbed, app: &Checkout, script: &str) -> Running {
    let before = runs(bed);
    bed.link().only(Direction::Up);
    bed.link().take_traffic();
    let running = app.spawn_run(&[], &format!("{COUNT_RUN}; {script}"));
    wait_until("the command starts with no answer from the box", || runs(bed) > before);
    running
}

fn a_warm_run_takes_one_round_trip(mode: Mode) {
    let (bed, app) = mode.app();
    app.sync();
    let changes = [
        ("true", "one\n"),
        ("echo two >a.txt", "two\n"),
        ("rm -r src; put new/file; chmod +x a.txt", "two\n"),
        ("for n in $(seq 500); do echo $n >new/$n; done; echo three >a.txt", "three\n"),
    ];
    for (change, printed) in changes {
        println!("{change}");
        app.output("mkdir -p build; cd build; touch $(seq 100)");
        app.sh(change);
        let running = start_unanswered(&bed, &app, "cat a.txt");
        bed.link().only(Direction::Down);
        running.wait().succeeds().prints(printed);
        assert_eq!(bed.link().take_traffic().direction_changes, 1);
        bed.link().restore();
    }
}

fn only_changes_are_sent(mode: Mode) {
    let (bed, app) = mode.app();
    app.write("large.bin", noise(1, MIB));
    app.sync();
    for change in ["true", "touch large.bin; echo two >a.txt", "chmod +x large.bin", "mv large.bin src/"] {
        bed.kill(Role::Keeper);
        bed.link().take_traffic();
        app.sh(change);
        assert_syncs(&app);
        let sent = bed.link().take_traffic().up;
        assert!(sent < 50_000, "{sent} bytes went up after `{change}`");
    }
}

fn an_unreachable_host_is_one_clear_error(mode: Mode) {
    let (bed, app) = mode.app();
    for _cold_then_warm in 0..2 {
        bed.link().fail(Fault::Outage);
        wait_until("ssh notices", || bed.processes(Role::Ssh).is_empty());
        app.run(&[], "echo started").fails(5, &["box", "connection"]).prints("");
        bed.link().restore();
        assert_syncs(&app);
    }
}

#[test]
fn a_refused_key_fails_with_sshs_own_message() {
    let (_bed, app) = Mode::Ssh.app();
    app.run(&["--host", "stranger"], "echo started").fails(5, &["stranger", "permission denied"]).prints("");
}

#[test]
fn a_connection_cut_while_idle_is_replaced() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    bed.link().cut();
    wait_until("the old agent goes", || bed.processes(Role::Agent).is_empty());
    app.write("a.txt", "two");
    assert_syncs(&app);
}

#[test]
fn a_cut_agent_upload_leaves_the_next_run_right() {
    let (bed, app) = Mode::Ssh.app();
    bed.link().fail_after(100_000, Fault::Outage);
    assert_link_error(app.run(&[], "echo started"));
    bed.link().restore();
    assert_syncs(&app);
}

#[track_caller]
fn assert_link_error(outcome: Outcome) {
    let code = outcome.code.filter(|code| (5..=7).contains(code)).unwrap_or(5);
    outcome.fails(code, &[]).prints("");
}

/// Starts a run whose sync meets `fault` halfway.
fn fail_mid_sync(bed: &Testbed, app: &Checkout, seed: u64, fault: Fault) -> Running {
    app.sync();
    app.write("a.txt", seed.to_string());
    app.write("large.bin", noise(seed, MIB));
    bed.link().fail_after(MIB / 2, fault);
    app.spawn_run(&[], &format!("{COUNT_RUN}; cksum a.txt large.bin"))
}

fn a_cut_mid_sync_starts_no_command_on_a_partial_tree(mode: Mode) {
    let (bed, app) = mode.app();
    assert_link_error(fail_mid_sync(&bed, &app, 1, Fault::Outage).finish());
    assert_eq!(runs(&bed), 0);
    bed.link().restore();

    // Here it is free to reconnect.
    let outcome = fail_mid_sync(&bed, &app, 2, Fault::Cut).finish();
    if outcome.code == Some(0) {
        outcome.prints(&app.sh("cksum a.txt large.bin"));
        assert_eq!(runs(&bed), 1);
    } else {
        assert_link_error(outcome);
        assert_eq!(runs(&bed), 0);
    }
    assert_syncs(&app);
}

fn a_lost_agent_leaves_the_outcome_unknown(mode: Mode) {
    assert_unknown_outcome_after_losing(mode, Role::Agent);
}

fn a_lost_supervisor_leaves_the_outcome_unknown(mode: Mode) {
    assert_unknown_outcome_after_losing(mode, Role::Supervisor);
}

/// The first command may carry on or be ended, as long as it never sees the second tree.
fn a_lost_agent_lets_no_other_tree_under_a_command(mode: Mode) {
    let (bed, app) = mode.app();
    let first = paused_run(&app, &[], "", "cat a.txt");
    assert_ne!(bed.kill(Role::Agent), 0);
    app.write("a.txt", "two");
    app.run(&["--wait-timeout", "100ms"], "true");
    let outcome = first.finish();
    assert!(["one\n", ""].contains(&&*outcome.stdout), "{outcome:?}");
}

fn assert_unknown_outcome_after_losing(mode: Mode, role: Role) {
    let (bed, app) = mode.app();
    let running = paused_run(&app, &[], COUNT_RUN, "");
    assert_ne!(bed.kill(role), 0);
    running.wait().fails(7, &["outcome is unknown"]);
    app.write("a.txt", "two");
    assert_syncs(&app);
    assert_eq!(runs(&bed), 1);
}

#[test]
fn a_command_whose_start_was_never_confirmed_is_not_run_again() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    let running = start_unanswered(&bed, &app, "cat");
    bed.link().cut();
    bed.link().restore();
    running.wait().fails(7, &["outcome is unknown"]);
    assert_syncs(&app);
    assert_eq!(runs(&bed), 1);
}

/// Both cases are in one test so that their timeouts pass together.
#[test]
fn a_silent_link_is_an_error_in_bounded_time() {
    let [(syncing_bed, syncing_app), (running_bed, running_app)] = [Mode::Ssh.app(), Mode::Ssh.app()];
    let syncing = fail_mid_sync(&syncing_bed, &syncing_app, 1, Fault::Silence);
    let running = paused_run(&running_app, &[], COUNT_RUN, "");
    running_bed.link().fail(Fault::Silence);

    let bound = Duration::from_secs(180);
    running.wait_within(bound).fails(7, &["outcome is unknown"]);
    assert_link_error(syncing.wait_within(bound));
    for (bed, app, started) in [(syncing_bed, syncing_app, 0), (running_bed, running_app, 1)] {
        bed.link().restore();
        app.write("a.txt", "two");
        assert_syncs(&app);
        assert_eq!(runs(&bed), started);
    }
}
