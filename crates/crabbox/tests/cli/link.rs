//! What crosses the link, and what happens when it fails.

use crabbox_testbed::{Checkout, Direction, Fault, Outcome, Role, Running, Signal, Testbed, noise, wait_until};
use crabbox_wire::SILENCE;

use crate::fixture::{MIB, Mode, assert_syncs, paused_run, tests};

tests!([ssh, ssh_scanning]: a_warm_run_takes_one_round_trip);
tests!([ssh, ssh_without_keeper]:
    only_changes_are_sent,
    an_unreachable_host_is_one_clear_error,
    a_cut_mid_sync_starts_no_command_on_a_partial_tree,
    a_lost_agent_is_replaced,
    cuts_lose_and_repeat_no_byte,
    a_client_killed_before_it_hears_of_the_start_ends_the_command,
);
tests!([local, ssh]: a_lost_supervisor_leaves_the_outcome_unknown, a_lost_agent_lets_no_other_tree_under_a_command);

/// Counts runs in a file outside the workspace.
const COUNT_RUN: &str = "echo >>~/runs";
pub const GRACE: &str = "CRABBOX_LINK_GRACE";

pub fn runs(bed: &Testbed) -> usize {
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
    let impatient = app.with_env(GRACE, "1s");
    assert_link_error(fail_mid_sync(&bed, &impatient, 1, Fault::Outage).finish());
    assert_eq!(runs(&bed), 0);
    bed.link().restore();

    let resumed = fail_mid_sync(&bed, &app, 2, Fault::Cut).finish();
    resumed.succeeds().says("reconnecting").prints(&app.sh("cksum a.txt large.bin"));
    assert_eq!(runs(&bed), 1);
    assert_syncs(&app);
}

fn a_lost_agent_is_replaced(mode: Mode) {
    let (bed, app) = mode.app();
    let running = paused_run(&app, &[], &format!("{COUNT_RUN}; echo before"), "echo after; exit 9");
    assert_ne!(bed.kill(Role::Agent), 0);
    running.await_output("reconnected to box");
    running.finish().exits(9).prints("before\nafter\n").says("lost the link to box");
    assert_eq!(runs(&bed), 1);
}

fn a_lost_supervisor_leaves_the_outcome_unknown(mode: Mode) {
    let (bed, app) = mode.app();
    let running = paused_run(&app, &[], COUNT_RUN, "");
    assert_ne!(bed.kill(Role::Supervisor), 0);
    running.wait().fails(7, &["outcome is unknown"]);
    app.write("a.txt", "two");
    assert_syncs(&app);
    assert_eq!(runs(&bed), 1);
}

/// The command echoes its stdin, so each cut strikes in the middle of frames in both directions.
fn cuts_lose_and_repeat_no_byte(mode: Mode) {
    let (bed, app) = mode.app();
    let mut running = app.spawn_run(&["--quiet"], &format!("{COUNT_RUN}; echo ready >&2; cat; exit 255"));
    running.await_output("ready");
    let parts =
        [noise(1, 3 * MIB), (0..400_000).flat_map(|n| format!("{n} {:x}\n", n * 7919u64).into_bytes()).collect()];
    for (cuts, part) in parts.iter().enumerate() {
        bed.link().fail_after(3 * MIB / 2, Fault::Cut);
        running.send(part);
        running.await_repeats("reconnected", cuts + 1);
    }
    assert!(running.finish().exits(255).bytes == parts.concat());
    assert_eq!(runs(&bed), 1);
}

fn a_client_killed_before_it_hears_of_the_start_ends_the_command(mode: Mode) {
    let (bed, app) = mode.app();
    app.sync();
    // The new file is the first thing large enough to set the fault off, and the commit follows it.
    app.write("large.bin", noise(1, 60_000));
    bed.link().fail_after(30_000, Fault::Silence);
    let running = app.spawn_run(&[], &format!("{COUNT_RUN}; exec sleep 600"));
    wait_until("the sync is under way", || !bed.link().is_armed());
    bed.link().only(Direction::Up);
    wait_until("the command starts", || runs(&bed) == 1);
    running.kill();
    bed.link().restore();
    wait_until("the command ends", || bed.processes(Role::Supervisor).is_empty());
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

#[test]
fn a_command_whose_start_was_never_confirmed_is_not_run_again() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    let running = start_unanswered(&bed, &app, "echo once; cat; exit 9");
    bed.link().cut();
    bed.link().restore();
    running.finish().exits(9).prints("once\n").says("reconnecting");
    assert_eq!(runs(&bed), 1);
}

/// The cases are in one test so that their timeouts pass together. A stopped client stands for a laptop that sleeps.
#[test]
fn a_silent_link_is_noticed_and_replaced() {
    let [(syncing_bed, syncing_app), (running_bed, running_app), (asleep_bed, asleep_app)] =
        [(); 3].map(|()| Mode::Ssh.app());
    let [running, asleep] = [&running_app, &asleep_app].map(|app| paused_run(app, &[], COUNT_RUN, "echo done"));
    asleep.signal(Signal::STOP);
    running_bed.link().fail(Fault::Silence);
    let syncing = fail_mid_sync(&syncing_bed, &syncing_app, 1, Fault::Silence);

    for (bed, client) in [(&running_bed, &running), (&syncing_bed, &syncing)] {
        client.await_output("reconnecting");
        bed.link().restore();
    }
    wait_until("the box gives the link up", || asleep_bed.processes(Role::Agent).is_empty());
    asleep.signal(Signal::CONT);
    syncing.finish().succeeds().prints(&syncing_app.sh("cksum a.txt large.bin"));
    for client in [running, asleep] {
        client.finish().succeeds().prints("done\n").says("reconnected");
    }
    assert_eq!([&syncing_bed, &running_bed, &asleep_bed].map(runs), [1; 3]);
}

#[test]
fn output_is_compressed_on_the_link() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    bed.link().take_traffic();
    assert_eq!(app.output("yes the same line | head -c 5000000").len(), 5_000_000);
    assert!(bed.link().take_traffic().down < 500_000);
}

/// The command takes stdin all the while, which the second client never hears of.
#[test]
fn a_command_that_prints_nothing_is_not_taken_for_a_silent_link() {
    let (bed, app) = Mode::Ssh.app();
    let script = format!("printf $CRABBOX_RUN_ID >~/id; echo ready; timeout {} cat >/dev/null", SILENCE.as_secs() + 3);
    let owner =
        app.with_env("SCRIPT", script).spawn_sh(r#"while echo; do sleep 0.2; done | crabbox run -q -- "$SCRIPT""#);
    owner.await_output("ready");
    let viewer = app.spawn(&["attach", &bed.box_home().sh("cat id")]);
    for client in [owner, viewer] {
        client.wait().exits(124).omits("reconnect");
    }
}
